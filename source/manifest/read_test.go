package manifest

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx/yamltest"
	"github.com/grantd/grantd/source"
)

const head = "apiVersion: grantd.dev/v1\nkind: Tenant\n"

func named(name string) string { return head + "metadata: {name: " + name + "}\nspec: {store: pg}\n" }

// withSpec returns a tenant whose further spec starts at line 6, column 3.
func withSpec(lines string) string {
	return head + "metadata: {name: acme}\nspec:\n  store: pg\n  " + strings.ReplaceAll(lines, "\n", "\n  ") + "\n"
}

func sourceOf(path, content string) source.File {
	return source.File{Path: path, Hash: source.Hash([]byte(content)), Data: []byte(content)}
}

// read reads a.yaml, after each of its earlier versions.
func read(t *testing.T, versions ...string) *File {
	t.Helper()
	var files []*File
	for _, content := range versions {
		var err error
		if files, err = Read(files, &source.Revision{Files: []source.File{sourceOf("a.yaml", content)}}); err != nil {
			t.Fatal(err)
		}
	}
	return files[0]
}

func only(t *testing.T, content string) *tenant.Tenant {
	t.Helper()
	file := read(t, content)
	if problems := problemsOf(file); len(file.Tenants) != 1 || len(problems) > 0 {
		t.Fatalf("got %d tenants and these problems:\n%s", len(file.Tenants), problems)
	}
	return file.Tenants[0].Tenant
}

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	want := meaning(t, only(t, everyField))
	forms := yamltest.AsSaved(t, everyField)
	forms["keywords in capitals"] = strings.NewReplacer("Tenant", "tenant", "readwrite", "ReadWrite", "select", "SELECT", "delete", "Delete",
		"true", "Yes", "24h", "24H", "statement_timeout", "Statement_Timeout").Replace(everyField)
	forms["among other tools' documents"] = "apiVersion: v1\nkind: ConfigMap\n---\n" + everyField + "---\n- a list\n"
	for name, content := range forms {
		t.Run(name, func(t *testing.T) {
			if got := meaning(t, only(t, content)); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestTextThatYAMLWouldConvertStaysAsTyped(t *testing.T) {
	for _, word := range []string{"no", "0123", "1e3", "true", "0x1f", "2027-01-02", "08"} {
		got := only(t, fmt.Sprintf("%smetadata: {name: %s, labels: {%[2]s: %[2]s, v: 1.10}}\nspec: {store: %[2]s, users: [{name: %[2]s}]}\n", head, word))
		want := &tenant.Tenant{Name: word, Labels: map[string]string{word: word, "v": "1.10"}, Spec: tenant.Spec{Store: word, Users: []tenant.User{{Name: word}}}}
		if meaning(t, got) != meaning(t, want) {
			t.Errorf("%s reads as %s", word, meaning(t, got))
		}
		rendersBack(t, got)
	}
}

func TestAUsersOwnKeysWinOverMergedOnesAndEarlierMergesOverLater(t *testing.T) {
	users := only(t, withSpec("users:\n- &a {name: a, access: readonly}\n- &b {name: b, access: owner, connectionLimit: 3}\n- {<<: [*a, *b], name: c}")).Spec.Users
	if want := (tenant.User{Name: "c", Access: tenant.ReadOnly, ConnectionLimit: 3}); !reflect.DeepEqual(users[2], want) {
		t.Errorf("got %+v", users[2])
	}
}

func TestEveryFaultIsReportedInOneRunWithItsPlace(t *testing.T) {
	content := withSpec("databse: x\nusers:\n  - {name: app, access: readwirte}\n  - name: App\n    rotation: {every: 1 week}") +
		"---\n" + head + "spec: [unclosed\n---\n" + head + "metadata: {name: b}\nspec: {}\n"
	for _, content := range []string{content, "\ufeff" + strings.ReplaceAll(content, "\n", "\r\n")} {
		yamltest.Says(t, problemsOf(read(t, content)),
			"a.yaml:15:1: not valid YAML: …starts on line 14",
			`a.yaml:6:3: spec: unknown key "databse"; did you mean "database"?`,
			`a.yaml:8:27: users[0].access: "readwirte" is not one of owner, readwrite, readonly`,
			`a.yaml:9:13: users[1].name: "App" is not a user's name`,
			`a.yaml:10:25: users[1].rotation.every: "1 week" is not a duration`,
			"a.yaml:19:7: store: is required")
	}
}

func TestAFaultySpecNamesItsCause(t *testing.T) {
	for spec, want := range map[string]string{
		"store: my":                       `a.yaml:6:3: spec: the key "store" is already on line 5`,
		"users:\n\t- name: a":             "a.yaml:7:…indent with spaces, not tabs",
		"users: *shared":                  "a.yaml:6:…an anchor must come first",
		"users: {name: a}":                "a.yaml:6:10: users: must be a list",
		"users:":                          "a.yaml:6:9: users: has no items",
		"users: [{name:app}]":             `a.yaml:6:12: users[0]: put a space after "name:"`,
		"users: [{name: a}, {name: a}]":   `a.yaml:6:29: users[1].name: user "a" is already declared at a.yaml:6:18`,
		"database: null":                  "a.yaml:6:13: database: null means no value; put it in quotes",
		"database: !vault x":              "a.yaml:6:13: database: YAML tags have no meaning",
		"database: \"a\\0\"":              "a.yaml:6:13: database: holds a NUL",
		"database: caf\xe9":               "a.yaml:6:…save the file as UTF-8",
		"paused: maybe":                   `a.yaml:6:11: paused: "maybe" is not true or false`,
		"schema: s":                       "a.yaml:1:1: database: is required with schema",
		"prefix: /a\ndatabase: a":         "a.yaml:6:11: prefix: is for etcd",
		"settings: {a: 1, A: 2}":          "a.yaml:6:23: settings.A: is also set in other letter case",
		"users: [{name: a, hosts: []}]":   "a.yaml:6:21: users[0].hosts: lists no host",
		"users: [{name: a, auth: entra}]": "a.yaml:6:11: users[0].entra: is required",

		"users: [{name: a, connectionLimit: 010}]":                           "a.yaml:6:38: users[0].connectionLimit: …leading zero",
		"users: [{name: a, rotation: {every: 3M}}]":                          `a.yaml:6:39: users[0].rotation.every: "3M" could be months or minutes`,
		"users: [{name: a, rotation: {every: 0s}}]":                          "a.yaml:6:39: users[0].rotation.every: must be more than zero",
		"users: [{name: a, rotation: {every: 1h, overlap: 2h}}]":             "a.yaml:6:52: users[0].rotation.overlap: 2h is longer",
		"users: [{name: a, rotation: {every: 1h, expireAfter: 1h}}]":         "a.yaml:6:56: users[0].rotation.expireAfter: …before it is replaced",
		"users: [{name: a, auth: aws-iam, rotation: {every: 1h}}]":           "a.yaml:6:36: users[0].rotation: …no credential to rotate",
		`users: [{name: a, grants: [{table: "", privileges: [select]}]}]`:    "a.yaml:6:38: users[0].grants[0].table: is empty",
		"users: [{name: a, grants: [{table: , privileges: [select]}]}]":      "a.yaml:6:…users[0].grants[0].table: has no value",
		"users: [{name: a, grants: [{columns: [a], privileges: [select]}]}]": "a.yaml:6:30: users[0].grants[0].table: is required with columns",
		"users: [{name: a, grants: [{table: t, privileges: []}]}]":           "a.yaml:6:41: users[0].grants[0].privileges: lists no privilege",
	} {
		t.Run(spec, func(t *testing.T) { yamltest.Says(t, problemsOf(read(t, withSpec(spec))), want) })
	}
}

func TestWhatLooksOursMustBeValidAndTheRestIsPassedOver(t *testing.T) {
	for content, want := range map[string]string{
		"apiVersion: capsule.example/v1\nkind: Tenant\nspec: {owners: []}\n": "",
		"store: {{ .Values.store }\n":                                        "",
		"# grantd.dev\n":                                                     "",
		"":                                                                   "",
		strings.Replace(named("a"), "/v1", "/v2", 1):       `a.yaml:1:13: apiVersion: "grantd.dev/v2" is not one of`,
		strings.Replace(named("a"), "grantd", "grant", 1):  "a.yaml:1:13: apiVersion: ",
		strings.Replace(named("a"), "Tenant", "Tenent", 1): `a.yaml:2:7: kind: …did you mean "Tenant"?`,
		named("Acme_Corp"):                                  "a.yaml:3:18: metadata.name: …not a DNS label",
		"- {apiVersion: grantd.dev/v1}\n":                   "a.yaml:1:1: declarations cannot be items of a list",
		named("a") + "<<<<<<< HEAD\na: 1\n=======\n":        "a.yaml:…resolve the merge conflict",
		strings.Replace(named("a"), " ", "\u00a0", 1):       "a.yaml:2:…if line 1 was pasted, replace its no-break spaces",
		"```yaml\n" + named("a") + "```\n":                  "a.yaml:1:1: …remove the ``` lines",
		named("a") + "kind: Tenant\n":                       "a.yaml:5:1: …put a line of --- between two documents",
		strings.Join(strings.Split(named("a"), ""), "\x00"): "a.yaml:1:1: …save the file as UTF-8",
	} {
		file := read(t, content)
		if file.Ours != (want != "") {
			t.Errorf("Ours is %v for %q", file.Ours, content)
		} else if file.Ours {
			yamltest.Says(t, problemsOf(file), want)
		}
	}
}

func TestAFileCutShortAnywhereNeverLooksLikeARemoval(t *testing.T) {
	whole := withSpec("users: [{name: app}]")
	for i := range whole {
		if file := read(t, whole, whole[:i]); len(file.Tenants)+len(file.Unreadable) == 0 {
			t.Errorf("%q removes the tenant", whole[:i])
		}
	}
	for _, onPurpose := range []string{"# " + strings.ReplaceAll(whole, "\n", "\n# "), "apiVersion: v1\nkind: ConfigMap\n"} {
		if file := read(t, whole, onPurpose); file.Ours {
			t.Errorf("%q holds the removal: %s", onPurpose, file.Unreadable)
		}
	}
}

func TestASlipInAFileOfManyDocumentsNeverLooksLikeARemoval(t *testing.T) {
	const foreign = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
	headless := strings.TrimPrefix(named("b"), head)
	for content, want := range map[string]string{
		named("a") + named("b"):         "a.yaml:7:18: metadata.name: …on line 3; keep one of them, or put a line of ---",
		foreign + named("b"):            "a.yaml:6:18: metadata.name: …put a line of ---",
		named("a") + headless:           "a.yaml:5:18: metadata.name: …put a line of ---",
		named("a, name: b"):             "a.yaml:3:27: metadata.name: …keep one of them",
		named("a") + "---\n" + headless: "a.yaml:6:1: kind: is required",
	} {
		yamltest.Says(t, read(t, named("a")+"---\n"+named("b"), content).Unreadable, want)
	}
}

func TestAnEditReadsAsIfAfreshAndParsesOnlyWhatChanged(t *testing.T) {
	join := func(documents ...string) string { return "---\n" + strings.Join(documents, "---\n") }
	invalid := withSpec("users: [{name: a}, {name: a}]")
	versions := []string{
		join(named("a"), named("b"), invalid),
		join(named("new"), named("a"), invalid, named("b"), named("b")),
		join(named("b"), "{", named("a")),
	}
	for i := range versions {
		if got, want := read(t, versions[:i+1]...), read(t, versions[i]); !reflect.DeepEqual(got, want) {
			t.Errorf("version %d reads as %+v, not %+v", i, got, want)
		}
	}
	before := read(t, versions[0])
	edited := sourceOf("a.yaml", join(named("a"), named("c")))
	after, err := Read([]*File{before}, &source.Revision{Files: []source.File{edited}})
	if err != nil || after[0].Tenants[0].Tenant != before.Tenants[0].Tenant {
		t.Fatalf("an unchanged document was parsed again: %v", err)
	}
	edited.Data = nil
	if again, err := Read(after, &source.Revision{Files: []source.File{edited}}); err != nil || again[0] != after[0] {
		t.Errorf("an unchanged file was read again: %v", err)
	}
}

func TestTheLimitOfDeclarationsIsExactHoweverTheyAreWritten(t *testing.T) {
	known := &File{Path: "known.yaml", Hash: "1", Tenants: make([]Declaration, MaxDeclarations-1)}
	const flow = "---\n{apiVersion: grantd.dev/v1, kind: Tenant, metadata: {name: a}, spec: {store: pg}}\n"
	for content, want := range map[string]error{
		named("a"): nil, flow: nil, named("a") + "---\n" + named("b"): ErrTooMany, flow + flow: ErrTooMany,
	} {
		_, err := Read([]*File{known}, &source.Revision{Files: []source.File{{Path: known.Path, Hash: known.Hash}, sourceOf("a.yaml", content)}})
		if !errors.Is(err, want) {
			t.Errorf("%q gives %v, not %v", content, err, want)
		}
	}
}

func TestBombsAreRefusedInLittleMemory(t *testing.T) {
	var laughs, merges strings.Builder
	laughs.WriteString(head + "a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	merges.WriteString(head + "a0: &a0 {k: v}\n")
	for i := range 40 {
		nine := strings.Repeat(fmt.Sprintf("*a%d, ", i), 9)
		fmt.Fprintf(&laughs, "a%d: &a%[1]d [%s]\n", i+1, nine)
		fmt.Fprintf(&merges, "a%d: &a%[1]d {<<: [%s]}\n", i+1, nine)
	}
	for content, want := range map[string]string{
		laughs.String():                "aliases make the document grow",
		merges.String() + "<<: *a40\n": "aliases make the document grow",
		head + "a: &a [*a]\n":          "aliases make the document grow",
		head + "a: [" + strings.Repeat("0,", 300_000) + "]\n": "past the limit of about 250000 values",
		head + "a: " + strings.Repeat("[", 20_000):            "not valid YAML",
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		yamltest.Says(t, read(t, content).Unreadable, "a.yaml:…"+want)
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 50<<20 {
			t.Errorf("%.60q took %d MiB", content, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

func TestManyModestAliasesCannotAddUpToABomb(t *testing.T) {
	one := "---\n" + head + "a: &a [" + strings.Repeat("x,", 100) + "]\nb: [" + strings.Repeat("*a,", 60) + "]\n"
	if _, err := readOne(t, []byte(strings.Repeat(one, 100))); !errors.Is(err, ErrAliases) {
		t.Errorf("got %v", err)
	}
}

func TestABundleTakesNothingOfOtherToolsFiles(t *testing.T) {
	foreign := []source.File{
		sourceOf("secret.yaml", "apiVersion: v1\nkind: Secret\nstringData: {password: hunter2}\n"),
		sourceOf("values.yaml", "password: hunter2\n"),
	}
	if kept, err := WithoutForeign(foreign); err != nil || kept != nil {
		t.Errorf("got %v, %v", kept, err)
	}
	kept, err := WithoutForeign(append(foreign, sourceOf("a.yaml", named("a"))))
	want := []source.File{{Path: "values.yaml", Hash: source.Hash(nil)}, sourceOf("a.yaml", named("a"))}
	if err != nil || !reflect.DeepEqual(kept, want) {
		t.Errorf("got %q, %v", kept, err)
	}
}
