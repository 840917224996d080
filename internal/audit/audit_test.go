package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
)

func expectPrinted[T any](t *testing.T, show func(*report.Printer, T), value T, want string) {
	t.Helper()
	var out strings.Builder
	p := report.NewPrinter(&out)
	show(p, value)
	if err := p.Flush(); err != nil || "\n"+out.String() != want {
		t.Errorf("it printed (%v):\n%s\nand not:%s", err, &out, want)
	}
}

func TestImportedTenantsGetDistinctLabels(t *testing.T) {
	names, long := newNamer(), strings.Repeat("x", longestLabel)
	for _, test := range []struct {
		container tenant.Container
		want      string
	}{
		{tenant.Container{Database: "Café Ltd."}, "cafe-ltd"},
		{tenant.Container{Database: "cafe_ltd"}, "cafe-ltd-pg"},
		{tenant.Container{Database: "cafe-ltd"}, "cafe-ltd-pg-2"},
		{tenant.Container{Database: "eu", Schema: "cafe_ltd"}, "eu-cafe-ltd"},
		{tenant.Container{Database: "顧客"}, "tenant"},
		{tenant.Container{Prefix: "/clusters/blue/"}, "clusters-blue"},
		{tenant.Container{Database: long + "a"}, long},
		{tenant.Container{Database: long + "b"}, long[2:] + "-2"},
	} {
		if got := names.tenant(test.container, "pg"); got != test.want {
			t.Errorf("%s is named %s, not %s", test.container, got, test.want)
		}
	}
}

func TestImportedUsersNeverShareASecret(t *testing.T) {
	names := newNamer()
	first := names.user("a-b", tenant.Container{Database: "a_b"}, "a_b_c")
	second := names.user("a", tenant.Container{Database: "a"}, "b_c")
	if first != "c" || second != "b-c-2" {
		t.Errorf("the users are a-b/%s and a/%s", first, second)
	}
}

func TestVerifySaysEachThingOnceAndEndsWithTheFailures(t *testing.T) {
	a, b, c := newVerdict("a", "pg"), newVerdict("b", "pg"), newVerdict("c", "pg")
	a.add("app", check.Fail("cannot read", "sync"), check.Warn("is slow", ""))
	a.add("reports", check.Fail("cannot read", "sync"), check.Fail("can write", "sync"))
	b.add("", check.Warn("etl can read it", ""))
	c.add("", check.Warn("etl can read it", ""))
	expectPrinted(t, PrintVerification, &Verification{Tenants: []Verdict{a, b, c, newVerdict("d", "pg")}}, `
b, c on pg
  warning  etl can read it

a on pg
  warning  app: is slow
  failed   app, reports: cannot read
  failed   reports: can write
           mend: sync

4 tenants: 1 ok, 2 with warnings, 1 failed. 0 logins tried, and 0 checks passed.
`)
}

func TestAccessCountsTheLoginsThatPublicLetsIn(t *testing.T) {
	access := &Access{Tenant: "shop", Store: "pg", Container: tenant.Container{Database: "shop"}}
	add := func(login, path, privilege, schema, table string) {
		object := fact.Object{Type: fact.Table, Schema: schema, Name: table}
		access.Entries = append(access.Entries, Entry{Login: login, Path: path, Privilege: privilege, Object: object})
	}
	for _, privilege := range []string{"select", "insert"} {
		add("etl", "direct grant", privilege, "public", "orders")
		add("etl", "direct grant", privilege, "old", "orders, too")
	}
	for i := range 100 {
		add(fmt.Sprint("login", i), fact.Public, "select", "public", "prices")
	}
	expectPrinted(t, PrintAccess, access, `
shop on pg, database "shop"

LOGIN       USER         PATH          SINCE (UTC)  ACCESS
etl         not managed  direct grant  -            select, insert on tables orders, old."orders, too"
100 logins  -            PUBLIC        -            select on table prices

-o csv and -o json list each login and object that is only counted here.
`)
}
