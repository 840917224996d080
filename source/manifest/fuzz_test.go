package manifest

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/source"
)

const everyField = `apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: acme
  labels: {env: prod, tier: 1}
spec:
  store: pg
  database: Acme Corp
  profile: web
  deletionPolicy: delete
  adopt: true
  paused: true
  extensions: [pgcrypto]
  settings: {statement_timeout: 30s}
  users:
    - &app {name: app, access: readwrite, rotation: {every: 24h, overlap: 1h, expireAfter: 7d}}
    - <<: *app
      name: billing
      login: "Bill's"
      hosts: ["10.0.%"]
      connectionLimit: 5
      serverPrivileges: [replication]
      secret: {namespace: apps, name: billing}
      grants:
        - {schema: sales, table: "Größe", columns: [id], privileges: [select]}
        - {routine: total, privileges: [execute]}
    - {name: ops, auth: entra, entra: {name: Ops, type: group, objectId: 0a1b2c3d-0000-4000-8000-000000000000}}
`

func readOne(t testing.TB, data []byte) (*File, error) {
	t.Helper()
	files, err := Read(nil, &source.Revision{Files: []source.File{{Path: "a.yaml", Hash: "1", Data: data}}})
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

func problemsOf(file *File) tenant.Problems {
	problems := append(tenant.Problems{}, file.Unreadable...)
	for _, list := range [][]Declaration{file.Tenants, file.Profiles} {
		for _, d := range list {
			problems = append(problems, d.Problems...)
		}
	}
	return problems
}

// meaning is what a tenant asks for, as the journal stores it, without where it was typed.
func meaning(t testing.TB, declared *tenant.Tenant) string {
	t.Helper()
	data, err := json.Marshal(tenant.Tenant{Name: declared.Name, Labels: declared.Labels, Spec: declared.Spec})
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// FuzzRead checks that any bytes give declarations or located, printable problems; that the journal
// can keep the result; and that each valid tenant reads back from Render unchanged.
func FuzzRead(f *testing.F) {
	f.Add([]byte(everyField))
	f.Add([]byte("\ufeff" + strings.ReplaceAll(everyField, "\n", "\r\n")))
	f.Add([]byte("%YAML 1.1\n---\napiVersion: grantd.dev/v1\nkind: Profile\nmetadata: {name: web}\nspec:\n  users:\n  - name: |-\n      app\n...\n---\n---\nkind: List\n"))
	f.Add([]byte(`{"apiVersion": "grantd.dev/v1", "kind": "Tenant", "metadata": {"name": "no"}, "spec": {"store": "kv", "prefix": "/a\u00e9"}}`))
	f.Add([]byte("apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: &m {name: !!str 0123, annotations: *m}\nspec:\n\tstore: pg\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := readOne(t, data)
		if err != nil {
			return // the whole revision is past a limit
		}
		for _, problem := range problemsOf(file) {
			if message := problem.Error(); problem.File != "a.yaml" || problem.Line > len(data)+2 || message != text.Printable(message) {
				t.Fatalf("the problem %q is misplaced or not printable", message)
			}
		}
		var kept File
		stored, err := json.Marshal(file)
		if err != nil || json.Unmarshal(stored, &kept) != nil {
			t.Fatalf("the journal cannot keep %s: %v", stored, err)
		}
		if again, err := json.Marshal(kept); err != nil || !bytes.Equal(again, stored) {
			t.Fatalf("the journal turns %s into %s: %v", stored, again, err)
		}
		for _, d := range file.Tenants {
			if len(d.Problems) == 0 {
				rendersBack(t, d.Tenant)
			}
		}
	})
}

func rendersBack(t *testing.T, declared *tenant.Tenant) {
	t.Helper()
	rendered, err := Render(declared)
	if err != nil {
		t.Fatal(err)
	}
	file, err := readOne(t, rendered)
	if err != nil || len(file.Tenants) != 1 || len(problemsOf(file)) > 0 {
		t.Fatalf("%s\ndoes not read: %v %+v", rendered, err, file)
	}
	if got, want := meaning(t, file.Tenants[0].Tenant), meaning(t, declared); got != want {
		t.Fatalf("%s\nreads as\n%s, not\n%s", rendered, got, want)
	}
}
