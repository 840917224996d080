package policies_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx/yamltest"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/manifest"
)

// subject reads a tenant whose spec is on line 4, and gives it the usual names.
func subject(t *testing.T, kind tenant.Kind, labels, spec string) policies.Subject {
	t.Helper()
	content := fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: {name: acme, labels: {%s}}\nspec: {%s}\n", labels, spec)
	files, err := manifest.Read(nil, &source.Revision{Files: []source.File{{Path: "a.yaml", Data: []byte(content)}}})
	if err != nil || len(files[0].Tenants) != 1 || len(files[0].Tenants[0].Problems) > 0 {
		t.Fatalf("%s: %v %+v", spec, err, files)
	}
	declared := files[0].Tenants[0].Tenant
	s := policies.Subject{Tenant: declared, Store: &config.Store{
		Name: declared.Spec.Store, Kind: kind, Admin: "admin", Adoptable: config.Patterns{"legacy_*"},
		ServerPrivileges: map[string]config.Patterns{"replication": {"cdc"}, "superuser": {"*"}, "file": {"*"}, "select": {"*"}, "pg_read_all_data": {"*"}},
	}}
	s.Names.Container = tenant.Container{Prefix: declared.Spec.Prefix}
	if kind != tenant.Etcd {
		s.Names.Container = tenant.Container{Database: cmp.Or(declared.Spec.Database, "acme"), Schema: declared.Spec.Schema}
	}
	for _, user := range declared.Spec.Users {
		s.Names.Users = append(s.Names.Users, tenant.UserNames{Login: cmp.Or(user.Login, "acme_"+user.Name)})
	}
	return s
}

func compile(t *testing.T, content string) *policies.Rules {
	t.Helper()
	rules, err := policies.Compile([]policies.File{{Path: "p.yaml", Data: []byte(content)}})
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

// denies fails unless there is just this denial on the spec's line, or none if it is empty.
func denies(t *testing.T, rules *policies.Rules, s policies.Subject, want string) {
	t.Helper()
	if want == "" {
		yamltest.Says(t, rules.Check(s))
	} else {
		yamltest.Says(t, rules.Check(s), "a.yaml:…"+want)
	}
}

func TestCeilingsHoldWhateverTheConfigAndRulesAllow(t *testing.T) {
	const pg, my, kv = tenant.Postgres, tenant.MySQL, tenant.Etcd
	const inSchema = "database: shared, schema: acme, "
	user := func(fields string) string { return "users: [{name: app, " + fields + "}]" }
	anything := compile(t, "rules: [{name: anything, require: 'true', message: never}]")
	for _, c := range []struct {
		kind       tenant.Kind
		spec, want string
	}{
		{pg, "database: grantd", `database: "grantd" is a system database`},
		{my, "database: GrantD", "is a system database"},
		{pg, "database: template1", "is a system database"},
		{pg, "database: postgres, schema: acme", "is a system database"},
		{my, "database: MySQL", "is a system database"},
		{pg, "database: mysql", ""},
		{pg, "database: shared, schema: public", `schema: "public" is a schema of the whole database`},
		{pg, "database: shared, schema: pg_catalog", "is a schema of the whole database"},
		{kv, "prefix: /", "holds every other tenant's keys"},

		{pg, user("login: Admin"), `users[0].login: "Admin" is the store's admin`},
		{pg, user("auth: entra, entra: {name: admin}"), `users[0].entra.name: "admin" is the store's admin`},
		{kv, user("login: root"), "is a system account"},
		{pg, user("login: pg_monitor"), "is a system account"},
		{pg, user("login: rds_superuser"), "is a system account"},
		{my, user("login: mysql.sys"), "is a system account"},

		{pg, user("serverPrivileges: [SUPERUSER]"), "no config can allow it"},
		{pg, user("serverPrivileges: [pg_read_all_data]"), "no config can allow it"},
		{my, user("serverPrivileges: [file]"), "no config can allow it"},
		{my, user("serverPrivileges: [select]"), "no config can allow it"},
		{pg, user("serverPrivileges: [replication]"), `does not allow "replication" for login "acme_app"`},
		{pg, user("login: cdc, serverPrivileges: [replication]"), ""},

		{my, user("grants: [{privileges: [GRANT  OPTION]}]"), "give access that nobody declared"},
		{pg, user("grants: [{table: t, privileges: [select with grant option]}]"), "give access that nobody declared"},
		{pg, user("grants: [{schema: pg_catalog, table: pg_authid, privileges: [select]}]"), "is a system schema"},
		{pg, inSchema + user("grants: [{schema: globex, privileges: [select]}]"), `"globex" is outside the tenant`},
		{pg, inSchema + user("grants: [{schema: acme, privileges: [select]}]"), ""},

		{pg, "adopt: true", `does not allow adopting database "acme"`},
		{pg, "adopt: true, database: legacy_crm", ""},

		{pg, "settings: {ROLE: admin}", "only grantd sets it"},
		{pg, "settings: {session_preload_libraries: x}", "not among the settings"},
		{pg, "settings: {log_statement: none}", "not among the settings"},
		{pg, "settings: {statement_timout: 1s}", `did you mean "statement_timeout"?`},
		{pg, "settings: {search_path: 'app, PG_CATALOG'}", "is a system schema"},
		{pg, inSchema + "settings: {search_path: 'acme, globex'}", `remove "globex"`},
		{pg, inSchema + "settings: {search_path: 'acme, public', work_mem: 8MB, app.plan: gold}", ""},
	} {
		t.Run(c.spec, func(t *testing.T) {
			s := subject(t, c.kind, "", "store: s, "+c.spec)
			denies(t, nil, s, c.want)
			denies(t, anything, s, c.want)
		})
	}
}

func TestWithNoConfigOnlyWhatNoConfigAllowsIsDenied(t *testing.T) {
	s := subject(t, tenant.Postgres, "", "store: s, adopt: true, users: [{name: app, serverPrivileges: [replication, superuser]}]")
	s.Store = nil
	denies(t, nil, s, `serverPrivileges[1]: "superuser"`)
}

const monthly = `rules:
  - name: monthly
    each: user
    require: user.rotation.every <= duration('720h')
    message: rotate monthly
  - {name: no-delete, each: grant, when: "user.name != 'ops'", require: "!('delete' in grant.privileges)", message: keep rows}
`

func TestADenialNamesTheRuleAndBothPlaces(t *testing.T) {
	s := subject(t, tenant.Postgres, "", "store: s, users: [\n  {name: ops, grants: [&g {privileges: [delete]}]},\n"+
		"  {name: app, rotation: {every: 30d}, grants: [{privileges: [select]}, *g]}]")
	yamltest.Says(t, compile(t, monthly).Check(s),
		`a.yaml:5:3: users[0]: denied by rule "monthly" (p.yaml:2): rotate monthly`,
		`a.yaml:6:72: users[1].grants[1]: denied by rule "no-delete" (p.yaml:6): keep rows`)
	for name, content := range yamltest.AsSaved(t, monthly) {
		t.Run(name, func(t *testing.T) {
			yamltest.Says(t, compile(t, content).Check(s), "a.yaml:5:3: …rotate monthly", "a.yaml:6:72: …keep rows")
		})
	}
}

func TestRulesSeeDefaultsAndOneThatFailsDenies(t *testing.T) {
	s := subject(t, tenant.MySQL, "", "store: s, users: [{name: app}]")
	ten := "[0,1,2,3,4,5,6,7,8,9]"
	for expression, want := range map[string]string{
		"tenant.database == 'acme' && tenant.deletionPolicy == 'retain' && store.kind == 'mysql'": "",
		"tenant.users.all(u, u.login == 'acme_app' && u.auth == 'password' && u.hosts == ['%'])":  "",
		"tenant.users[0].rotation.expireAfter < duration('87600h')":                               "denied by rule",
		"tenant.labels.env != 'prod'":                                       "could not be worked out: no such key: env",
		strings.Repeat(ten+".all(x, ", 7) + "true" + strings.Repeat(")", 7): "cost limit exceeded",
	} {
		denies(t, compile(t, fmt.Sprintf("rules: [{name: r, require: %q, message: m}]", expression)), s, want)
	}
	denies(t, compile(t, `rules: [{name: r, when: "tenant.labels.env == 'prod'", require: 'true', message: m}]`), s, "no such key: env")
}

func TestFaultsInRulesAreFoundTogetherWhenTheyLoad(t *testing.T) {
	_, err := policies.Compile([]policies.File{{Path: "p.yaml", Data: []byte(`rules:
  - {name: a, message: m, require: tenant.nmae == 'x'}
  - {name: b, message: m, require: user.access == 'owner'}
  - {name: c, message: m, require: tenant.name}
  - {name: a, message: m, require: "duration('30d') > duration('1h')"}
  - {name: e, require: 'true', when: }
  - name: f
    message: m
    require: !tenant.adopt
  - {name: g, message: m, each: users, require: user.access == 'owner'}
`)}, {Path: "empty.yaml"}})
	problems, _ := errors.AsType[tenant.Problems](err)
	yamltest.Says(t, problems,
		"p.yaml:2:36: rules[0].require: …undefined field 'nmae'",
		"p.yaml:3:36: rules[1].require: …add each: user",
		"p.yaml:4:36: rules[2].require: must be true or false",
		`p.yaml:5:12: rules[3].name: rule "a" is already at p.yaml:2:5`,
		"p.yaml:5:36: rules[3].require: …30 days is '720h'",
		"p.yaml:6:5: rules[4].message: is required",
		"p.yaml:6:…rules[4].when: has no value",
		"p.yaml:9:14: rules[5].require: …put text that starts with ! in quotes",
		`p.yaml:10:33: rules[6].each: …did you mean "user"?`,
		"empty.yaml: the file is empty")
}

func TestEachExampleRuleDeniesItsOwnCaseAlone(t *testing.T) {
	content, err := os.ReadFile("../examples/policies.yaml")
	if err != nil {
		t.Fatal(err)
	}
	rules := compile(t, string(content))
	const good = "store: prod, users: [{name: migrator, access: owner, rotation: {every: 30d}, connectionLimit: 5}]"
	for spec, want := range map[string]string{
		good: "",
		"store: dev, deletionPolicy: delete, users: [{name: app}]":             "",
		"store: prod, users: [{name: app, auth: aws-iam, connectionLimit: 5}]": "",
		strings.Replace(good, "30d", "32d", 1):                                 "production-rotates-monthly",
		strings.Replace(good, "rotation: {every: 30d}, ", "", 1):               "production-rotates-monthly",
		good + ", deletionPolicy: delete":                                      "production-data-is-retained",
		strings.Replace(good, "migrator", "app", 1):                            "only-the-migrator-owns",
		strings.Replace(good, ", connectionLimit: 5", "", 1):                   "connections-are-capped",
	} {
		denies(t, rules, subject(t, tenant.Postgres, "team: web", spec), want)
	}
	denies(t, rules, subject(t, tenant.Postgres, "", good), "every-tenant-has-a-team")
	denies(t, rules, subject(t, tenant.Etcd, "team: web", "store: prod, users: [{name: app, access: owner, rotation: {every: 1d}}]"), "")
}
