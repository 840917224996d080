package postgres

import (
	"cmp"
	"context"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
)

// applier carries out some jobs, one step for all of them at a time.
type applier struct {
	*session
	jobs []*job
}

func (s *session) Apply(ctx context.Context, work []drivers.Work) []error {
	a := applier{session: s, jobs: make([]*job, len(work))}
	for i := range work {
		a.jobs[i] = s.translate(&work[i], scramVerifier)
	}
	// Connections to tenants' databases override a read-only default, so they would not notice one.
	a.failAll(s.atHome(ctx, checkWritable))

	a.prepare(ctx, func(j *job) bool { return len(j.takeOver) > 0 }, a.makeKeeper)
	a.together(ctx, func(j *job) transaction { return transaction{statements: j.passAdminOption(j.takeOver...)} })
	a.together(ctx, func(j *job) transaction { return transaction{statements: j.closing} })
	a.disconnectAll(ctx, func(j *job) []string { return j.disconnect })

	a.prepare(ctx, func(j *job) bool { return j.needsKeeper }, a.makeKeeper)
	a.prepare(ctx, func(j *job) bool { return j.needsEntrance }, a.makeEntrance)
	a.together(ctx, func(j *job) transaction { return transaction{statements: j.identities} })
	a.each(func(j *job) error { return j.makeOwnDatabase(ctx) })
	a.together(ctx, func(j *job) transaction { return transaction{statements: j.opening} })
	a.together(ctx, (*job).mainTransaction)
	a.each(func(j *job) error { return j.sendApart(ctx) })
	a.disconnectAll(ctx, func(j *job) []string { return j.demoted })

	a.remove(ctx)
	a.together(ctx, func(j *job) transaction { return transaction{statements: j.declared} })

	errs := make([]error, len(work))
	for i, j := range a.jobs {
		errs[i] = cmp.Or(j.err, j.refused)
	}
	return errs
}

func (s *session) Statements(w drivers.Work) []string {
	j := s.translate(&w, func(secret.Text) (string, error) { return "placeholder", nil })
	var shown []string
	show := func(t transaction) {
		t.keeper = j.keeper
		for _, st := range s.script(&t) {
			shown = append(shown, st.shown())
		}
	}
	showAlone := func(statements ...statement) { show(transaction{statements: statements}) }
	database := w.Target.Container.Database

	showAlone(j.passAdminOption(j.takeOver...)...)
	showAlone(j.closing...)
	show(j.termination(j.disconnect))
	newlyShared := j.has(fact.Add, fact.Fact{Kind: fact.SharedDatabase, Object: databaseObject(database)})
	if newlyShared {
		showAlone(s.createDatabase(database, s.admin))
		showAlone(openShared(database)...)
	}
	if doors := entrancesOf(j.keeper, database); newlyShared {
		showAlone(admit(database, j.keeper, []string{doors.readers, doors.writers})...)
	} else if j.has(fact.Add, fact.Fact{Kind: fact.Privilege, Subject: doors.readers, Name: "connect", Object: databaseObject(database)}) {
		showAlone(admit(database, j.keeper, nil)...)
	}
	showAlone(j.identities...)
	if j.makesDatabase {
		showAlone(s.createDatabase(database, j.keeper))
	}
	showAlone(j.opening...)
	showAlone(j.main...)
	for _, t := range j.apart {
		show(t)
	}
	show(j.termination(j.demoted))
	if j.dropsContainer {
		showAlone(j.dropContainer())
	}
	show(j.release(placeOf(&w.Target)))
	show(j.dropRoles())
	showAlone(j.declared...)
	return shown
}

// failAll stops every job that is still going.
func (a *applier) failAll(err error) {
	for _, j := range a.jobs {
		j.err = cmp.Or(j.err, err)
	}
}

// fail stops some jobs, or all of them if it is the store that failed.
func (a *applier) fail(err error, jobs ...*job) {
	if isStoreWide(err) {
		a.failAll(err)
	}
	for _, j := range jobs {
		j.err = cmp.Or(j.err, err)
	}
}

func (a *applier) each(step func(*job) error) {
	for _, j := range a.jobs {
		if j.err == nil {
			a.fail(step(j), j)
		}
	}
}

// groups splits the jobs that are still going and need a step, by keeper and by where it happens.
func (a *applier) groups(needs func(*job) (place, bool)) (groups [][]*job) {
	type key struct {
		at     place
		keeper string
	}
	index := map[key]int{}
	for _, j := range a.jobs {
		at, needed := needs(j)
		if j.err != nil || !needed {
			continue
		}
		i, known := index[key{at, j.keeper}]
		if !known || len(groups[i]) == groupSize {
			i = len(groups)
			index[key{at, j.keeper}], groups = i, append(groups, nil)
		}
		groups[i] = append(groups[i], j)
	}
	return groups
}

// prepare takes a step once for all the tenants that have a keeper and a shared database in common.
func (a *applier) prepare(ctx context.Context, needs func(*job) bool, step func(context.Context, *job) error) {
	groups := a.groups(func(j *job) (place, bool) {
		if at := placeOf(&j.Target); !at.brief {
			return at, needs(j)
		}
		return place{}, needs(j)
	})
	for _, group := range groups {
		if group[0].err == nil {
			a.fail(step(ctx, group[0]), group...)
		}
	}
}

// makeKeeper matters after a restore from an older backup, which no MakeGroups need follow.
func (a *applier) makeKeeper(ctx context.Context, j *job) error {
	return a.makeKeepers(ctx, []string{j.keeper})
}

func (a *applier) makeEntrance(ctx context.Context, j *job) error {
	return a.share(ctx, j.Target.Container.Database, j.keeper)
}

// together sends a step as one transaction for each group. If that fails, each tenant tries alone.
func (a *applier) together(ctx context.Context, step func(*job) transaction) {
	parts := make(map[*job]transaction, len(a.jobs))
	groups := a.groups(func(j *job) (place, bool) {
		t := step(j)
		t.keeper = j.keeper
		parts[j] = t
		return t.at, len(t.statements) > 0
	})
	for _, group := range groups {
		if len(group) > 1 && group[0].err == nil {
			all := parts[group[0]]
			all.statements = nil
			for _, j := range group {
				all.statements = append(all.statements, parts[j].statements...)
			}
			err := a.send(ctx, all)
			if err == nil || isStoreWide(err) {
				a.fail(err, group...)
				continue
			}
		}
		for _, j := range group {
			if j.err == nil {
				a.fail(j.insist(ctx, parts[j]), j)
			}
		}
	}
}

// insist sends one tenant's transaction, and tries again if another got in the way.
func (j *job) insist(ctx context.Context, t transaction) error {
	return persist(ctx, func() error {
		err := j.send(ctx, t)
		if hasCode(err, codeLockTimeout) && !t.undone && len(j.disconnect) > 0 {
			// A login could otherwise stay open for ever, by leaving a change to itself uncommitted.
			if failed := j.send(ctx, j.termination(j.disconnect)); failed != nil {
				return failed
			}
		}
		return err
	})
}

func (j *job) mainTransaction() transaction {
	if j.inside {
		return transaction{at: placeOf(&j.Target), statements: j.main}
	}
	return transaction{statements: j.main}
}

// makeOwnDatabase fails if the database has appeared since the survey, as it may be a stranger's.
func (j *job) makeOwnDatabase(ctx context.Context) error {
	if !j.makesDatabase {
		return nil
	}
	name := j.Target.Container.Database
	err := j.sendAlone(ctx, "", j.createDatabase(name, j.keeper))
	if hasCode(err, codeDuplicateDatabase, codeUniqueViolation) {
		// The server finishes the statement of a process that was killed.
		if db, _ := j.lookUpDatabase(ctx, name); db != nil && db.owner == j.keeper && db.halfMade() {
			return nil
		}
	}
	return err
}

func (j *job) sendApart(ctx context.Context) error {
	for _, t := range j.apart {
		err := j.insist(ctx, t)
		if isStoreWide(err) {
			return err
		}
		j.refused = cmp.Or(j.refused, err)
	}
	return nil
}
