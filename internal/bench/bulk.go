package main

import (
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// editProfile takes writing from every tenant's writer, and gives it back.
func editProfile(st *stage) {
	s := st.applied()
	s.useProfile()
	var revoking, granting series
	for range st.rounds() {
		revoking.add(s.timeProfile(roster{demoted: true}))
		granting.add(s.timeProfile(roster{}))
	}
	st.report(row{name: "take a privilege", series: revoking})
	st.report(row{name: "give a privilege", series: granting})
}

func (s *site) timeProfile(r roster) sample {
	s.setProfile(r)
	one := s.timeApply()
	s.checkRoster(r)
	return one
}

func rotateAll(st *stage) {
	s := st.applied()
	s.useProfile()
	var runs series
	for range st.rounds() {
		old := s.passwords()
		runs.add(s.timeProfile(roster{rotating: true}))
		for user, password := range s.passwords() {
			if password == old[user] {
				failf("%s has not rotated", user)
			}
		}
	}
	s.useProfile()
	st.report(row{series: runs, note: "the first run also makes each user's second login"})
}

func (s *site) passwords() map[string]string {
	passwords := map[string]string{}
	for _, name := range s.tenants {
		for _, user := range users {
			passwords[name+"/"+user] = s.login(name, user).password
		}
	}
	return passwords
}

// retireMany times the apply that follows the approval, as so many removals are held.
func retireMany(st *stage) {
	s := st.applied()
	names := s.tenants[:min(st.n, usualSize)]
	var retiring, restoring series
	for range st.rounds() {
		s.undeclare(names...)
		revision := s.commit()
		if _, err := s.try(s.grantd("apply")); err == nil {
			failf("the removal of %d tenants was not held", len(names))
		}
		s.run("approve", revision)
		retiring.add(s.timeApply())
		for _, name := range spread(names) {
			if s.as(s.login(name, owner), create) == nil {
				failf("%s still works", name)
			}
		}
		s.declare(names...)
		s.commit()
		restoring.add(s.timeApply())
		s.checkLogins()
	}
	st.report(row{name: fmt.Sprintf("%d tenants", len(names)), series: retiring})
	st.report(row{name: "restore them", series: restoring})
}

const createTables = `DO $$ BEGIN FOR i IN 1..200 LOOP
	EXECUTE format('CREATE TABLE table%s (id int, total int)', i);
END LOOP; END $$`

func manyTables(st *stage) {
	s := st.fresh(schemas)
	s.add(st.n)
	s.useProfile()
	var owners errgroup.Group
	owners.SetLimit(runtime.NumCPU())
	for _, name := range s.tenants {
		db := got(s.openSQL(s.login(name, owner)))
		owners.Go(func() error {
			defer db.Close()
			_, err := db.ExecContext(s.ctx, createTables)
			return err
		})
	}
	must(owners.Wait())
	st.report(row{name: "nothing to do", series: s.idleApplies()})

	var revoking series
	for range st.rounds() {
		revoking.add(s.timeProfile(roster{demoted: true}))
		s.useProfile()
	}
	st.report(row{name: "take a privilege from each", series: revoking})
	var adding series
	adding.add(s.timeProfile(roster{auditor: true}))
	st.report(row{name: "add a reader to each", series: adding})
}
