package main

import (
	_ "embed"
	"fmt"
	"net"
	"path/filepath"
	"strings"

	"github.com/grantd/grantd/internal/testenv"
)

const tofuSize = 100

//go:embed tenants.tf
var tofuConfig string

// besideTofu runs both as a superuser. OpenTofu has its default parallelism, and local state.
func besideTofu(st *stage) {
	var ours, theirs lifecycle
	for range st.rounds() {
		st.fresh(schemas).tofuLifecycle(&theirs)
		s := st.fresh(schemas)
		s.admin = s.server.Superuser
		s.lifecycle(&ours)
	}
	st.reportLifecycle(ours, "OpenTofu", theirs, ratio(tofuSize, 1.0/50))
}

func (s *site) tofuLifecycle(l *lifecycle) {
	s.server.Exec(s, "", "CREATE DATABASE "+sharedDatabase)
	s.write("repo/tenants.tf", tofuConfig)
	tofu := testenv.Tool(s, "tofu")
	got(s.try(s.program(tofu, nil, "init", "-no-color", "-plugin-dir="+filepath.Join(filepath.Dir(tofu), "../plugins"))))
	_, port, err := net.SplitHostPort(s.server.Address())
	must(err)
	apply := func(n int) sample {
		names := tenantNames(n)
		s.write("repo/terraform.tfvars", fmt.Sprintf("port = %s\npassword = %q\ndatabase = %q\ntenants = [\"%s\"]\n",
			port, s.server.Password, sharedDatabase, strings.Join(names, `", "`)))
		return s.timeProgram(s.program(tofu, nil, "apply", "-auto-approve", "-input=false", "-no-color"))
	}
	l.first.add(apply(s.stage.n))
	l.nothing.add(apply(s.stage.n))
	s.expect("No changes")
	l.more.add(apply(s.stage.n + 1))
	s.checkScripted(tenantNames(s.stage.n + 1))
}
