package main

import (
	"fmt"
	"os"
	"slices"
	"time"
)

func firstApplyAsSuperuser(st *stage) {
	st.firstApplies(schemas, true, &st.script, ratio(usualSize, 0.75), flat(), lean())
}

func firstApply(st *stage) {
	st.firstApplies(schemas, false, &st.script, ratio(usualSize, 0.9), flat(), lean())
	st.share()
}

// besideScript times a workload's first apply beside its own script, and then an apply with nothing to do.
func besideScript(w workload, limit target) func(*stage) {
	return func(st *stage) {
		st.firstApplies(w, false, &series{}, limit)
		st.report(row{name: "nothing to do", series: st.own.idleApplies()})
	}
}

// firstApplies takes turns with the script, each on a new server, so that noise falls on both alike.
// It leaves out the script in the rounds for which an earlier scenario has just run it.
func (st *stage) firstApplies(w workload, superuser bool, script *series, targets ...target) {
	edge := min(100, st.n/2)
	var whole, first, last series
	for round := range st.rounds() {
		if len(script.values) <= round && st.keep == "" {
			script.add(st.fresh(w).runScript(st.n))
		}
		s := st.fresh(w)
		if superuser {
			s.admin = s.server.Superuser
		}
		s.add(st.n)
		one := s.timeApply()
		s.checkLogins()
		times := s.deliveryTimes()
		whole.add(one)
		first.add(sample{took: times[edge-1].Sub(one.start)})
		last.add(sample{took: times[st.n-1].Sub(times[st.n-1-edge])})
	}
	st.report(row{series: whole, against: yardstick{"script", *script}, targets: targets})
	st.report(row{name: fmt.Sprintf("first %d tenants", edge), series: first, note: "from the program's start"})
	st.report(row{name: fmt.Sprintf("last %d tenants", edge), series: last})
}

// deliveryTimes returns when each tenant's credentials were written, in order.
func (s *site) deliveryTimes() (times []time.Time) {
	for _, name := range s.tenants {
		times = append(times, got(os.Stat(s.credentialFile(name, reader))).ModTime())
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func nothingToDo(st *stage) {
	script := st.yardstick()
	st.report(row{series: st.applied().idleApplies(), against: script, targets: []target{ratio(usualSize, 0.025), flat(), lean()}})
}

// idleApplies times applies that have nothing to do. The neighbour stays away, as one of its logins
// would be a good part of so short a run.
func (s *site) idleApplies() series {
	s.run("plan", "--detailed-exitcode")
	return s.repeat("apply")
}

// oneMore times an apply that adds a tenant.
func (s *site) oneMore() sample {
	name := s.add(1)
	one := s.time("apply")
	s.checkTenant(roster{}, func(user string) login { return s.login(name, user) })
	return one
}

// lifecycle is the three figures by which tools are compared.
type lifecycle struct{ first, nothing, more series }

// lifecycle adds one run of each on an empty site.
func (s *site) lifecycle(l *lifecycle) {
	s.add(s.stage.n)
	l.first.add(s.timeApply())
	s.checkLogins()
	s.run("plan", "--detailed-exitcode")
	l.nothing.add(s.time("apply"))
	l.more.add(s.oneMore())
}

func (st *stage) reportLifecycle(l lifecycle, peer string, peers lifecycle, targets ...target) {
	st.report(row{name: "first apply", series: l.first, against: yardstick{peer, peers.first}, targets: targets})
	st.report(row{name: "nothing to do", series: l.nothing, against: yardstick{peer, peers.nothing}, targets: targets})
	st.report(row{name: "one more tenant", series: l.more, against: yardstick{peer, peers.more}, targets: targets})
}
