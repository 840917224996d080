package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/grantd/grantd/internal/text"
)

func readingCommands(st *stage) {
	targets := []target{under(smallSize, 0.05), under(largeSize, 1)}
	s := st.applied()
	name := s.add(1) // for diff to find
	s.run("apply")
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"validate", "."}, "no problems in " + text.Count(len(s.tenants), "tenant")},
		{[]string{"diff", "HEAD~", "HEAD"}, name},
		{[]string{"status"}, "ready"},
		{[]string{"history"}, name},
		{[]string{"access", name}, name + "_" + reader},
	} {
		runs := s.repeat(c.args...)
		s.expect(c.want)
		st.report(row{name: c.args[0], series: runs, targets: targets})
	}

	d := s.startDaemon()
	d.sweep()
	var runs series
	for range st.rounds() {
		start := time.Now()
		page := d.request(http.MethodGet, "http://"+d.page, http.StatusOK)
		runs.add(sample{took: time.Since(start), peak: peakMiB(d.pid)})
		if !strings.Contains(page, s.tenants[0]) {
			failf("the status page does not list %s", s.tenants[0])
		}
	}
	d.stop()
	st.report(row{name: "status page", series: runs, targets: targets})
}

func verifyAll(st *stage) { st.report(row{series: st.applied().repeat("verify")}) }

func importAll(st *stage) {
	s := st.fresh(schemas)
	s.runScript(st.n)
	runs := s.repeat("import", storeName)
	out := s.output()
	for _, name := range tenantNames(st.n) {
		if !strings.Contains(out, "name: "+name) {
			failf("import leaves out %s", name)
		}
	}
	st.report(row{series: runs})
}
