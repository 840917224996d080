package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/grantd/grantd/internal/testenv"
)

// moment is when -keep stops the run.
type moment string

const (
	before moment = "before"
	after  moment = "after"
)

// stage is where the scenarios of one size run, one at a time.
type stage struct {
	options
	ctx   context.Context
	n     int
	table *table

	scenario scenario
	waits    waits // of the scenario's neighbours

	script series // the script's times for W(n)
	shared *site  // an applied W(n)
	own    *site  // the scenario's newest site
}

// play runs a scenario. One that fails gets a row that says so, and the next ones go on.
func (st *stage) play(s scenario) {
	st.scenario, st.waits = s, waits{}
	fmt.Fprintf(os.Stderr, "... %s at %d\n", s.name, st.n)
	err := attempt(func() { s.run(st) })
	if st.waits.logins > 0 {
		st.report(st.waits.row())
	}
	if err != nil && st.ctx.Err() == nil {
		fmt.Fprintf(os.Stderr, "%s at %d: %v\n", s.name, st.n, err)
		st.table.fail(s.name, st.n)
	}
	if site := cmp.Or(st.own, st.shared); site != nil {
		st.hold(after, site, "apply")
	}
	st.closeOwn()
	if err != nil {
		st.close() // nobody knows what state the shared site is in
	}
}

// rounds is how many runs stand behind a median.
func (st *stage) rounds() int { return cmp.Or(max(st.repeat, 0), st.scenario.repeat) }

// report prints a row under the scenario's name.
func (st *stage) report(r row) {
	r.name, r.n = strings.TrimSuffix(st.scenario.name+": "+r.name, ": "), st.n
	st.table.add(r)
}

// fresh closes the scenario's last site, and returns an empty one on a new server.
func (st *stage) fresh(w workload) *site {
	st.closeOwn()
	st.own = &site{scope: newScope(st.ctx), stage: st, workload: w, admin: testenv.Admin}
	st.own.start()
	return st.own
}

// applied returns the shared site.
func (st *stage) applied() *site {
	if st.shared == nil {
		s := st.fresh(schemas)
		s.add(st.n)
		s.run("apply")
		s.checkLogins()
		st.share()
	}
	return st.shared
}

// share makes the scenario's site the shared one.
func (st *stage) share() {
	if st.shared != nil {
		st.shared.close()
	}
	st.shared, st.own = st.own, nil
}

// yardstick returns the script's times for W(n), and runs it if no scenario has, unless this run is
// only for -keep. It closes the scenario's site, so call it first.
func (st *stage) yardstick() yardstick {
	if len(st.script.values) == 0 && st.keep == "" {
		st.script.add(st.fresh(schemas).runScript(st.n))
		st.closeOwn()
	}
	return yardstick{"script", st.script}
}

func (st *stage) closeOwn() {
	if st.own != nil {
		st.own.close()
		st.own = nil
	}
}

func (st *stage) close() {
	st.closeOwn()
	st.share()
}

// hold waits for an interrupt, if -keep names this moment, and says how to use the site meanwhile.
func (st *stage) hold(at moment, s *site, args ...string) {
	if st.keep != at || st.ctx.Err() != nil {
		return
	}
	fmt.Fprintf(os.Stderr, "\nThe site stays up until this program (pid %d) is interrupted.\n\n"+
		"  cd %s && %s %s %s\n\nThat folder is the Git repository. The server is at %s, with its log in %s.\n"+
		"The password of %s and of %s is in %s.\n",
		os.Getpid(), s.repo(), strings.Join(s.env, " "), st.binary, strings.Join(args, " "),
		s.server.Address(), s.server.LogFile, s.server.Superuser, testenv.Admin, s.path("../password"))
	<-st.ctx.Done()
}
