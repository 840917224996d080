package drivertest

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

// Tenant is a tenant's name in a harness, whether or not it is declared.
type Tenant struct {
	Name string
	// Container is at first the one that the name implies. Declare types any other into the spec.
	Container tenant.Container

	h *Harness
}

// Tenant names a tenant, with a prefix that sets it apart from other tests' on a shared server.
func (h *Harness) Tenant(name string) *Tenant {
	h.t.Helper()
	tn := &Tenant{Name: h.prefix + "-" + name, h: h}
	tn.Container = tn.resolve().Container
	return tn
}

// resolve returns the names that the driver derives for the tenant with these users.
func (tn *Tenant) resolve(users ...tenant.User) tenant.Names {
	h := tn.h
	h.t.Helper()
	spec := tenant.Spec{Store: h.Store.Name, Users: users}
	if h.backend.Traits().Schemas {
		spec.Database, spec.Schema = h.SharedDatabase(), tenant.Derive(tn.Name)
	}
	names, problems := h.Driver().Resolve(&tenant.Tenant{Name: tn.Name, Spec: spec})
	if len(problems) > 0 {
		h.t.Fatal(problems)
	}
	return names
}

// SharedDatabase is the database of this instance's schema tenants.
func (h *Harness) SharedDatabase() string { return tenant.Derive(h.Config.Name, "shared") }

func (tn *Tenant) names(user string) tenant.UserNames {
	tn.h.t.Helper()
	return tn.resolve(tenant.User{Name: user}).Users[0]
}

// Login returns the name that is derived for a user's first login.
func (tn *Tenant) Login(user string) string {
	tn.h.t.Helper()
	return tn.names(user).Login
}

// Declare puts the tenant in the source. The spec is unindented YAML, less the store and container.
func (tn *Tenant) Declare(spec string) {
	tn.h.t.Helper()
	fields := "store: " + tn.h.Store.Name + "\n"
	switch c := tn.Container; {
	case c.Schema != "":
		fields += fmt.Sprintf("database: %q\nschema: %q\n", c.Database, c.Schema)
	case c == tn.resolve().Container:
	case c.Prefix != "":
		fields += fmt.Sprintf("prefix: %q\n", c.Prefix)
	default:
		fields += fmt.Sprintf("database: %q\n", c.Database)
	}
	tn.h.source.set(tn.Name+".yaml", fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: {name: %s}\nspec:\n  %s\n",
		tn.Name, strings.ReplaceAll(fields+spec, "\n", "\n  ")))
}

// Remove takes the tenant out of the source.
func (tn *Tenant) Remove() { tn.h.source.set(tn.Name+".yaml", "") }

// Status returns where the last pass left the tenant. It is zero if the tenant has none.
func (tn *Tenant) Status() tenant.Status {
	t := tn.h.t
	t.Helper()
	statuses, err := tn.h.Journal().Statuses(t.Context(), tn.Name)
	must(t, err)
	return append(statuses, tenant.Status{})[0]
}

// Expect fails unless the tenant is in this state for this reason.
func (tn *Tenant) Expect(state tenant.State, reason fault.Reason) {
	tn.h.t.Helper()
	if s := tn.Status(); s.State != state || s.Reason != reason {
		tn.h.t.Fatalf("%s is %q (%s), not %q (%s): %s", tn.Name, s.State, s.Reason, state, reason, s.Message)
	}
}

// Target returns the applied tenant as a driver takes it, with no passwords.
func (tn *Tenant) Target() drivers.Target {
	t := tn.h.t
	t.Helper()
	records, err := tn.h.Journal().Records(t.Context(), tn.Name)
	must(t, err)
	i := slices.IndexFunc(records, func(r state.Record) bool { return r.Phase != tenant.Deleted })
	if i < 0 {
		t.Fatalf("%s has no record", tn.Name)
	}
	return plan.TargetOf(records[i].Record)
}

// History returns the tenant's journaled events, newest first.
func (tn *Tenant) History() []state.Event {
	t := tn.h.t
	t.Helper()
	events, err := tn.h.Journal().History(t.Context(), tn.Name, 0)
	must(t, err)
	return events
}

// Rotate asks the next pass to rotate a user's credential.
func (tn *Tenant) Rotate(user string) { tn.ask(tenant.Request{Kind: tenant.Rotate, User: user}) }

// Revoke is Rotate with --revoke.
func (tn *Tenant) Revoke(user string) {
	tn.ask(tenant.Request{Kind: tenant.Rotate, User: user, Revoke: true})
}

// Approve lets the next pass go ahead with what the tenant is blocked on.
func (tn *Tenant) Approve() {
	tn.ask(tenant.Request{Kind: tenant.ApproveTenant, Reason: tn.Status().Reason})
}

func (tn *Tenant) ask(request tenant.Request) {
	t := tn.h.t
	t.Helper()
	request.Tenant, request.Store = tn.Name, tn.h.Store.Name
	_, err := tn.h.Journal().Ask(t.Context(), request)
	must(t, err)
}

// Credential returns a user's delivered credential, and fails if there is none.
func (tn *Tenant) Credential(user string) credential.Credential {
	t := tn.h.t
	t.Helper()
	found := files.New(tn.h.Config.Credentials).Read(t.Context(), []credential.Ref{{Tenant: tn.Name, User: user}})[0]
	must(t, found.Err)
	if len(found.Env) == 0 {
		t.Fatalf("%s/%s has no credential; the status is %+v", tn.Name, user, tn.Status())
	}
	return found.Credential
}

// HasCredential reports whether a user has a credential file.
func (tn *Tenant) HasCredential(user string) bool {
	_, err := os.Stat(tn.credentialFile(user))
	return err == nil
}

func (tn *Tenant) credentialFile(user string) string {
	return filepath.Join(tn.h.Config.Credentials.Dir, tn.Name, user+".env")
}

// Dial logs in with a user's delivered credential.
func (tn *Tenant) Dial(user string) Client {
	tn.h.t.Helper()
	return tn.h.Dial(tn.Credential(user))
}

// Dial logs in with a credential. The client closes when the test ends, if not before.
func (h *Harness) Dial(c credential.Credential) Client {
	h.t.Helper()
	client, err := h.backend.Dial(h.t.Context(), c)
	if err != nil {
		h.t.Fatalf("log in as %s: %v", c.Env["DB_USER"], err)
	}
	h.t.Cleanup(client.Close)
	return client
}

// credentialFor makes a credential for a login or password that grantd did not deliver.
func (h *Harness) credentialFor(c tenant.Container, login string, key secret.Key) credential.Credential {
	user := tenant.User{Auth: tenant.Password}
	return credential.Credential{Env: h.Driver().Env(drivers.Credential{Container: c, Login: login, User: user, Key: key})}
}

func (h *Harness) credentialFiles() map[string]fs.FileInfo {
	h.t.Helper()
	return filesIn(h.t, h.Config.Credentials.Dir)
}

// filesIn lists the files below a folder, by path.
func filesIn(t testing.TB, dir string) map[string]fs.FileInfo {
	t.Helper()
	found := map[string]fs.FileInfo{}
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			found[path] = info
		}
		return err
	}))
	return found
}

// expectSameFiles fails if a file was added, removed or written again, even with the same content.
func expectSameFiles(t testing.TB, was, now map[string]fs.FileInfo) {
	t.Helper()
	if !maps.EqualFunc(was, now, func(a, b fs.FileInfo) bool { return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime()) }) {
		t.Error("a credential was written or removed")
	}
}
