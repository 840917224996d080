package admit

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx/yamltest"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/manifest"
)

// declare returns a tenant with its metadata on line 3 and its spec on line 4.
func declare(metadata, spec string) string {
	return fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: {name: %s}\nspec: {%s}\n", metadata, spec)
}

func profile(users string) string {
	return strings.Replace(declare("web", "users: ["+users+"]"), "Tenant", "Profile", 1)
}

// daemon admits one revision after another, under a config with the stores pg and kv.
type daemon struct {
	*Admitter
	t     rapid.TB
	files []*manifest.File
}

func newDaemon(t rapid.TB, settings string) *daemon {
	t.Helper()
	cfg, err := config.Parse("c.yaml", []byte("name: n\nsource: {dir: .}\nstores: {pg: {url: 'postgres://a@b'}, kv: {url: 'etcd://a@b'}}\n"+settings))
	if err != nil {
		t.Fatal(err)
	}
	admitter, err := New(cfg, map[string]Resolver{"pg": anyStore{}, "kv": anyStore{}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &daemon{Admitter: admitter, t: t}
}

// admit takes the files 0.yaml, 1.yaml and so on, without the empty ones.
func (d *daemon) admit(contents ...string) *Result {
	d.t.Helper()
	revision := &source.Revision{}
	for i, content := range contents {
		if content != "" {
			revision.Files = append(revision.Files, source.File{Path: fmt.Sprint(i, ".yaml"), Hash: content, Data: []byte(content)})
		}
	}
	var err error
	if d.files, err = manifest.Read(d.files, revision); err != nil {
		d.t.Fatal(err)
	}
	return d.Admit(d.files)
}

func problems(r *Result) tenant.Problems {
	all := slices.Concat(r.Unreadable, r.Loose)
	for _, name := range slices.Sorted(maps.Keys(r.Declarations)) {
		d := r.Declarations[name]
		all = slices.Concat(all, d.Invalid, d.Denied)
		for _, c := range d.Collisions {
			all = append(all, c.Problem)
		}
	}
	return all
}

func TestTwoUsersThatDeriveOneLoginOrSecretAreEachToldOfTheOther(t *testing.T) {
	ab := declare("a-b", "store: pg, users: [{name: c}]")
	yamltest.Says(t, problems(newDaemon(t, "").admit(ab, declare("a", "store: pg, users: [{name: b-c}]"))),
		`1.yaml:4:27: users[0].login: user "a/b-c" and user "a-b/c" (0.yaml:4:27) both resolve to login "a_b_c"`,
		`0.yaml:4:27: users[0].login: user "a-b/c" and user "a/b-c" (1.yaml:4:27) both resolve to login "a_b_c"`)

	elsewhere := declare("a", "store: kv, users: [{name: b-c}]")
	yamltest.Says(t, problems(newDaemon(t, "").admit(ab, elsewhere)))
	yamltest.Says(t, problems(newDaemon(t, "credentials: {kubernetes: {namespaces: [apps]}}").admit(ab, elsewhere)),
		`1.yaml:4:27: users[0].secret: …Secret "apps/a-b-c"`, `0.yaml:4:27: users[0].secret: …Secret "apps/a-b-c"`)
}

func TestContainersCollideOnlyIfOneReachesTheOther(t *testing.T) {
	for specs, want := range map[[2]string]string{
		{"database: x", "database: x"}:                       `both resolve to database "x"`,
		{"database: x, schema: s", "database: x, schema: s"}: `both resolve to schema "x.s"`,
		{"database: x", "database: x, schema: s"}:            "overlaps",
		{"prefix: /x", "prefix: /x/y/z/"}:                    "overlaps",
		{"database: x, schema: s", "database: x, schema: t"}: "",
		{"prefix: /x", "prefix: /xx"}:                        "",
		{"prefix: /x/a", "prefix: /x/b"}:                     "",
	} {
		got := problems(newDaemon(t, "").admit(declare("a", "store: pg, "+specs[0]), declare("b", "store: pg, "+specs[1])))
		if want == "" {
			yamltest.Says(t, got)
		} else {
			yamltest.Says(t, got, "0.yaml:4:…"+want, "1.yaml:4:…"+want)
		}
	}
}

func TestAProfilesUsersFollowTheTenantsOwnAndKeepTheirPlaces(t *testing.T) {
	r := newDaemon(t, "").admit(declare("a", "store: pg, profile: web, users: [{name: own}]"), profile("{name: app}, {name: bad, login: root}"))
	want := []tenant.UserNames{{Login: "a_own"}, {Login: "a_app"}, {Login: "root"}}
	if got := r.Declarations["a"].Names.Users; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	yamltest.Says(t, problems(r), `1.yaml:4:48: users[2].login: "root" is a system account`)
}

func TestDeclarationsFromTheJournalKeepTheirPlaces(t *testing.T) {
	d := newDaemon(t, "")
	d.admit(declare("a", "store: pg, profile: web, users: [{name: own, login: postgres}]"), profile("{name: bad, login: root}"))
	stored, err := json.Marshal(d.files)
	if err != nil {
		t.Fatal(err)
	}
	var files []*manifest.File
	if err := tenant.Decode(stored, &files); err != nil {
		t.Fatal(err)
	}
	yamltest.Says(t, problems(newDaemon(t, "").Admit(files)), `0.yaml:4:60: users[0].login`, `1.yaml:4:35: users[1].login`)
}

func TestWhatCannotBeUnderstoodBlocksThatTenantAlone(t *testing.T) {
	uses := declare("a", "store: pg, profile: web, users: [{name: app}]")
	for name, c := range map[string]struct{ files, want []string }{
		"no such profile":  {[]string{uses}, []string{`0.yaml:4:28: profile: no Profile is named "web"`}},
		"user of both":     {[]string{uses, profile("{name: app}")}, []string{`0.yaml:4:…already declared by profile "web" at 1.yaml:4:23`}},
		"invalid profile":  {[]string{uses, profile("{name: X}")}, []string{"1.yaml:4:23: users[0].name", `0.yaml:4:28: profile: profile "web" is invalid`}},
		"declared twice":   {[]string{declare("a", "store: pg"), declare("a", "store: kv")}, []string{`1.yaml:3:18: …already declared at 0.yaml:3:18`}},
		"no such store":    {[]string{declare("a", "store: PG")}, []string{`0.yaml:4:15: store: "PG" is not one of the config's stores: kv, pg; did you mean "pg"?`}},
		"secret, to files": {[]string{declare("a", "store: pg, users: [{name: u, secret: {name: s}}]")}, []string{"0.yaml:4:…delivered as files here"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newDaemon(t, "").admit(append(c.files, declare("good", "store: pg"))...)
			if yamltest.Says(t, problems(r), c.want...); r.Declarations["good"].Names.Container.Database != "good" {
				t.Error("the other tenant was not admitted")
			}
		})
	}
	secret := declare("a", "store: pg, users: [{name: u, secret: {namespace: kube-system}}]")
	yamltest.Says(t, problems(newDaemon(t, "credentials: {kubernetes: {namespaces: [apps]}}").admit(secret)), "0.yaml:4:…not one of the config's")
}

func TestTheSelectorTakesTenantsButNotProfilesAndTrustsNoBrokenLabels(t *testing.T) {
	r := newDaemon(t, "selector: env in (prod),!frozen").admit(
		profile("{name: app}"),
		declare("ours, labels: {env: prod}", "store: pg, database: x, profile: web"),
		declare("theirs, labels: {env: dev}", "store: unknown, database: x"),
		declare("frozen, labels: {env: prod, frozen: true}", "store: pg"),
		declare("typo, lables: {env: prod}", "store: pg"))
	for name, want := range map[string]bool{"ours": false, "theirs": true, "frozen": true, "typo": false} {
		if r.Declarations[name].Unselected != want {
			t.Errorf("Unselected of %s is not %v", name, want)
		}
	}
	yamltest.Says(t, problems(r), `4.yaml:3:24: metadata: unknown key "lables"`)
}

func TestOnlyWhatAChangeAffectsIsJudgedAgain(t *testing.T) {
	d := newDaemon(t, "")
	both := declare("plain", "store: pg") + "---\n" + declare("user", "store: pg, profile: web")
	before := d.admit(both, profile("{name: app}"))
	after := d.admit(both+"# a comment\n", profile("{name: other}"))
	if after.Declarations["plain"] != before.Declarations["plain"] || after.Declarations["user"].Names.Users[0].Login != "user_other" {
		t.Errorf("got %+v and %+v", after.Declarations["plain"], after.Declarations["user"])
	}
}

func TestAVerdictDoesNotDependOnEarlierRevisions(t *testing.T) {
	document := rapid.Custom(func(t *rapid.T) string {
		pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "part") }
		users := pick("{name: c}", "{name: b-c}", "{name: c, login: x}, {name: d, login: x}", "{name: X}")
		if pick("tenant", "tenant", "profile") == "profile" {
			return profile(users)
		}
		return declare(pick("a", "a-b", "c", "d")+pick("", ", labels: {skip: yes}"), "store: pg, users: ["+users+"]"+
			pick("", ", profile: web")+pick("", ", database: a", ", database: a, schema: s", ", prefix: /a", ", prefix: /a/b"))
	})
	rapid.Check(t, func(t *rapid.T) {
		const settings = "selector: '!skip'"
		running, files := newDaemon(t, settings), make([]string, 4)
		for range 8 {
			files[rapid.IntRange(0, len(files)-1).Draw(t, "file")] = strings.Join(rapid.SliceOfN(document, 0, 2).Draw(t, "documents"), "---\n")
			if got, want := running.admit(files...), newDaemon(t, settings).admit(files...); !reflect.DeepEqual(got, want) {
				t.Fatalf("a running daemon finds\n%s\nand a new one\n%s", problems(got), problems(want))
			}
		}
	})
}
