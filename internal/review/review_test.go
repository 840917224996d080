package review

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/etcd"
	"github.com/grantd/grantd/drivers/mysql"
	"github.com/grantd/grantd/drivers/postgres"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/yamlx/yamltest"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/sync/admit"
)

// specs holds each tenant's spec by its name. The name "web" is a profile.
type specs map[string]string

func (s specs) revision() *source.Revision {
	revision := &source.Revision{}
	for _, name := range slices.Sorted(maps.Keys(s)) {
		kind := "Tenant"
		if name == "web" {
			kind = "Profile"
		}
		data := fmt.Appendf(nil, "apiVersion: grantd.dev/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, name, s[name])
		revision.Files = append(revision.Files, source.File{Path: name + ".yaml", Hash: source.Hash(data), Data: data})
	}
	return revision
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configured(t *testing.T) Reviewer {
	t.Helper()
	cfg, err := config.Parse("c.yaml", []byte("name: n\nsource: {dir: .}\nselector: '!elsewhere'\n"+
		"stores: {pg: {url: 'postgres://a@b', allowDelete: true}, my: {url: 'mysql://a@b'}, kv: {url: 'etcd://a@b'}}"))
	must(t, err)
	rules, err := policies.Compile([]policies.File{{Path: "p.yaml", Data: []byte(
		`rules: [{name: no-interns, each: user, require: "user.name != 'intern'", message: ask first}]`)}})
	must(t, err)
	options := func(store string) drivers.Options { return drivers.Options{Instance: "n", Store: cfg.Stores[store]} }
	return Reviewer{Config: cfg, Rules: rules, Resolvers: map[string]admit.Resolver{
		"pg": postgres.New(options("pg")), "my": mysql.New(options("my")), "kv": etcd.New(options("kv")),
	}}
}

func compare(t *testing.T, r Reviewer, older, newer specs) *Diff {
	t.Helper()
	diff, err := r.Compare(older.revision(), newer.revision())
	must(t, err)
	return diff
}

func prints(t *testing.T, diff *Diff, want string) {
	t.Helper()
	var out strings.Builder
	p := report.NewPrinter(&out)
	PrintDiff(p, diff)
	if must(t, p.Flush()); strings.TrimSpace(out.String()) != strings.TrimSpace(want) {
		t.Errorf("got:\n%s\nwant:%s", &out, want)
	}
}

func TestDeletionsRemovalsAndDenialsComeFirst(t *testing.T) {
	const reader = "users: [{name: app, access: readonly}]"
	prints(t, compare(t, configured(t), specs{
		"web": reader, "b-profiled": "store: pg, profile: web", "c-shrunk": "store: pg, " + reader, "d-moved": "store: pg", "same": "store: kv, " + reader,
		"x-denied": "store: pg", "y-retained": "store: my, deletionPolicy: delete", "z-deleted": "store: pg, deletionPolicy: delete, " + reader,
	}, specs{
		"web": "users: [{name: app, access: readwrite, rotation: {every: 30d}}]", "a-new": "store: kv, users: [{name: app, access: owner}]",
		"b-profiled": "store: pg, profile: web", "c-shrunk": "store: pg", "d-moved": "store: my", "same": reader + ", store: kv",
		"x-denied": "store: pg, users: [{name: intern, access: readonly}]",
	}), `
z-deleted: deleted (database "z_deleted" on store "pg")
  ! its logins are locked, and after 3d its data is DELETED
  - app loses read on everything in the tenant

y-retained: removed (database "y_retained" on store "my")
  ! its logins are locked, and its data is retained

x-denied: denied (database "x_denied" on store "pg")
  ! x-denied.yaml:4:27: users[0]: denied by rule "no-interns" (p.yaml:1): ask first
  ! nothing that it adds is granted, and what it takes away still goes
  + intern asks for read on everything in the tenant

d-moved: blocked (database "d_moved" on store "my")
  ! a tenant never moves; it stays at database "d_moved" on store "pg" and keeps working

c-shrunk: changed (database "c_shrunk" on store "pg")
  - app is removed, and its login is locked
  - app loses read on everything in the tenant

b-profiled: changed (database "b_profiled" on store "pg")
  + app gains write on everything in the tenant
  ~ app rotation.every: 30d

a-new: added (prefix "/a-new/" on store "kv")
  + app gains read, write on everything in the tenant

1 tenant deleted, 1 tenant removed, 1 tenant denied, 1 tenant blocked, 2 tenants changed, 1 tenant added.`)
}

func TestDroppingAColumnListOrAHostListShowsAsWidening(t *testing.T) {
	prints(t, compare(t, Reviewer{},
		specs{"a": "store: my, users: [{name: u, hosts: [10.0.0.1], grants: [{table: t, columns: [id], privileges: [select]}]}]"},
		specs{"a": "store: my, users: [{name: u, grants: [{table: t, privileges: [SELECT]}]}]"}), `
a: changed (on store "my")
  ~ u loses select on column "id" of table "t" (a wider right still gives it)
  + u gains select on table "t"
  ~ u hosts: any (was 10.0.0.1)

1 tenant changed.`)
}

func TestARenameThatTheDaemonWouldBlockIsShownAsBlocked(t *testing.T) {
	for _, r := range []Reviewer{{}, configured(t)} {
		prints(t, compare(t, r, specs{
			"acme": "store: pg, database: acme", "b": "store: pg, database: b, users: [{name: u}]",
			"same": "store: kv, users: [{name: u}]",
		}, specs{
			"acme-corp": "store: pg, database: acme", "b": "store: pg, database: b, users: [{name: u, login: other}]",
			"same": "store: kv, prefix: /same, users: [{name: u}]",
		}), `
acme: removed (database "acme" on store "pg")
  ! its logins are locked, and its data is retained
  ! tenant "acme-corp" asks for its data, so the removal is held for `+"`grantd approve`"+`

acme-corp: blocked (database "acme" on store "pg")
  ! a tenant cannot be renamed, and database "acme" is still the data of tenant "acme"

b: blocked (database "b" on store "pg")
  ! the login of user "u" is never replaced; add a user with a new name, and remove this one
  ~ u login: other

1 tenant removed, 2 tenants blocked.`)
	}
}

func TestAGainCannotBeSlippedInThroughAnInvalidRevision(t *testing.T) {
	diff := compare(t, Reviewer{},
		specs{"a": "store: pg, typo: 1, users: [{name: u, access: owner}]"}, specs{"a": "store: pg, users: [{name: u, access: owner}]"})
	if got := diff.Markdown(); !strings.Contains(got, "+ u gains read, write, schema changes") {
		t.Error(got)
	}
}

func TestMovingUsersIntoAProfileChangesNoAccess(t *testing.T) {
	const users = "users: [{name: app, access: owner}]"
	diff := compare(t, Reviewer{}, specs{"a": "store: pg, " + users}, specs{"a": "store: pg, profile: web", "web": users})
	prints(t, diff, "a: changed (on store \"pg\")\n  ~ profile: web\n\n1 tenant changed.")
}

func TestABrokenFileIsShownFirstWithTheRemovalThatItHolds(t *testing.T) {
	got := compare(t, Reviewer{}, specs{"a": "store: pg"}, specs{"a": "store: [pg"}).Markdown()
	if file, held := strings.Index(got, "! a.yaml:4:"), strings.Index(got, "the removal is held"); file < 0 || held < file {
		t.Error(got)
	}
}

func TestMarkdownKeepsUsersTextInsideItsFences(t *testing.T) {
	const nasty = "\"x\\n```\\r~~~\\u2028\\e[2J\\u202e @everyone <img src=x> [a](b)\""
	newer := specs{
		"a": "store: pg, users: [{name: u, login: N, hosts: [N], grants: [{table: N, columns: [N], privileges: [select]}]}]",
		"b": "store: N, database: N, settings: {N: N}", "c": "store: pg, N: 1",
	}
	for name, spec := range newer {
		newer[name] = strings.ReplaceAll(spec, "N", nasty)
	}
	got := compare(t, Reviewer{}, nil, newer).Markdown()
	if strings.ContainsAny(got, "\r\x1b\u2028\u202e") || strings.Count(got, "@everyone") < 7 {
		t.Errorf("%q", got)
	}
	fenced := false
	for line := range strings.Lines(got) {
		switch {
		case line == "```diff\n" && !fenced, line == "```\n" && fenced:
			fenced = !fenced
		case fenced && !strings.ContainsAny(line[:1], "@!+-~\n"), strings.HasPrefix(line, "~~"), !fenced && strings.ContainsAny(line, "@<[`"):
			t.Errorf("%q escapes", line)
		}
	}
}

func TestMarkdownFitsInACommentAndCutsTheLeastImportant(t *testing.T) {
	newer := specs{}
	for i := range 900 {
		newer[fmt.Sprint("t", i)] = "store: pg, users: [{name: app, access: owner}]"
	}
	got := compare(t, Reviewer{}, specs{"zz": "store: pg"}, newer).Markdown()
	if len(got) > 65_536 || !strings.Contains(got, "zz: removed") || !strings.Contains(got, "```\n\n**This comment is too long") {
		t.Errorf("got %d bytes, which end in %s", len(got), got[len(got)-200:])
	}
}

func TestValidateFindsWhatEachStoreCannotHonourAndTyposInOthersTenants(t *testing.T) {
	files := specs{
		"a": "store: kv, database: x", "b": "store: pg, users: [{name: u, hosts: [h]}]", "c": "store: my, deletionPolicy: delete",
		"d-e": "store: pg, users: [{name: f}]", "d": "store: pg, users: [{name: e-f}]",
	}.revision().Files
	files = append(files, source.File{Path: "z.yaml", Data: []byte("apiVersion: grantd.dev/v1\nkind: Tenant\n" +
		"metadata: {name: z, labels: {elsewhere: yes}}\nspec: {store: theirs, paused: maybe}\n")})
	v, err := configured(t).Validate(files)
	must(t, err)
	yamltest.Says(t, v.Problems, "a.yaml:4:29: database: ", "b.yaml:4:37: users[0].hosts: ",
		`d-e.yaml:4:27: …user "d/e-f"`, `d.yaml:4:27: …user "d-e/f"`, "z.yaml:4:31: paused: ")
	if yamltest.Says(t, v.Warnings, "c.yaml:4:35: deletionPolicy: …allowDelete"); v.Valid || v.Tenants != 6 {
		t.Errorf("got %+v", v)
	}
}

// With no config, validate and push go by a list of their own, which must not fall behind the drivers'.
func TestWithNoConfigJustThePrivilegesThatSomeStoreGivesAreTaken(t *testing.T) {
	valid := func(r Reviewer, store, object, privilege string) bool {
		v, err := r.Validate(specs{"a": fmt.Sprintf("store: %s, users: [{name: u, grants: [{%sprivileges: [%s]}]}]", store, object, privilege)}.revision().Files)
		must(t, err)
		return v.Valid
	}
	withConfig := configured(t)
	for privilege := range strings.SplitSeq("select,insert,update,delete,truncate,references,trigger,maintain,usage,execute,create,connect,"+
		"temporary,temp,alter,drop,index,event,create view,show view,create routine,alter routine,create temporary tables,lock tables,"+
		"delete history,show create routine,read,write,readwrite,all,all privileges,grant option", ",") {
		given := false
		for _, store := range []string{"pg", "my", "kv"} {
			for _, object := range []string{"", "table: t, ", "sequence: s, ", "routine: r, ", "schema: s, "} {
				given = given || valid(withConfig, store, object, privilege)
			}
		}
		if valid(Reviewer{}, "pg", "", privilege) != given {
			t.Errorf("%s: some store gives it: %v", privilege, given)
		}
	}
}
