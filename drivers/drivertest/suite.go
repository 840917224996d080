package drivertest

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

var thorough = flag.Bool("thorough", false, "make every cut, and run every test on every version and layout")

// Thorough reports whether the tests were given -thorough. Without it the costly ones take a sample.
func Thorough() bool { return *thorough }

// scenario is one behaviour that every backend must show.
type scenario struct {
	name string
	run  func(t *testing.T, h *Harness)
	// needsTables leaves it out where there is nothing to create, lock or lose.
	needsTables bool
}

// Run runs every scenario on each version of a kind of store, side by side. It calls open for the
// shared server of each version, and for any that it starts itself.
func Run(t *testing.T, kind tenant.Kind, open func(*testenv.Server) Backend) {
	t.Helper()
	for _, v := range testenv.Versions(kind) {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			servers{open, open(testenv.Shared(t, v))}.run(t)
		})
	}
}

// servers hands out backends of one version.
type servers struct {
	open   func(*testenv.Server) Backend
	shared Backend
}

func (s servers) private(t *testing.T) Backend {
	t.Helper()
	return s.open(testenv.Private(t, s.shared.Server().Version, testenv.Options{}))
}

// forTest returns a backend on which other tests do not disturb this one.
func (s servers) forTest(t *testing.T) Backend {
	t.Helper()
	if s.shared.Traits().ReadsWholeStore {
		return s.private(t)
	}
	return s.shared
}

func (s servers) run(t *testing.T) {
	t.Run("a pass that is cut short resumes", func(t *testing.T) {
		t.Parallel()
		cutEverywhere(t, s)
	})
	for _, each := range slices.Concat(
		privilegeScenarios(), lifeScenarios(), driftScenarios(s.shared), ownershipScenarios(),
		rotationScenarios(), auditScenarios(), troubleScenarios(),
	) {
		if each.needsTables && !s.shared.Traits().Tables {
			continue
		}
		t.Run(each.name, func(t *testing.T) {
			t.Parallel()
			h := New(t, s.forTest(t))
			each.run(t, h)
			h.Converge()
		})
	}
}

// The users and the object of a typical tenant.
const (
	owner, writer, reader = "owner", "writer", "reader"
	items                 = "items"

	staff = `users:
- {name: owner, access: owner}
- {name: writer, access: readwrite}
- {name: reader, access: readonly}
`
	deletable = "deletionPolicy: delete\n"
)

// staffed applies a new tenant with one user of each preset, and one row in its items.
func (h *Harness) staffed(name string) *Tenant {
	h.t.Helper()
	tn := h.Tenant(name)
	tn.Declare(staff)
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.make(items)
	return tn
}

// make has the owner create an object with one row.
func (tn *Tenant) make(object string) {
	t := tn.h.t
	t.Helper()
	client := tn.Dial(owner)
	defer client.Close()
	if tn.h.backend.Traits().Tables {
		must(t, client.Create(t.Context(), tn.Container, object))
	}
	must(t, client.Write(t.Context(), tn.Container, object))
}

// rows counts the tenant's items as the superuser.
func (tn *Tenant) rows() int {
	tn.h.t.Helper()
	return tn.h.backend.Count(tn.h.t, tn.Container, items)
}

// rights is what the tenant's staff, and these other logins, could do in its container.
func (tn *Tenant) rights(others ...string) []string {
	tn.h.t.Helper()
	logins := append([]string{tn.Login(owner), tn.Login(writer), tn.Login(reader)}, others...)
	return slices.Sorted(slices.Values(tn.h.backend.Rights(tn.h.t, logins, []tenant.Container{tn.Container})))
}

// readGrant is a declared grant to read one object.
func (h *Harness) readGrant(object string) string {
	if h.backend.Traits().Tables {
		return "{table: " + object + ", privileges: [select]}"
	}
	return "{prefix: " + object + "/, privileges: [read]}"
}

// stranger is a container and a login that grantd did not make.
type stranger struct {
	container  tenant.Container
	login      string
	credential credential.Credential
}

func (h *Harness) legacy(c tenant.Container, login string) stranger {
	h.t.Helper()
	key := secret.Key{Password: secret.NewPassword()}
	h.backend.MakeLegacy(h.t, c, items, login, key.Password.Reveal())
	return stranger{c, login, h.credentialFor(c, login, key)}
}

// stranger makes one whose names no tenant has. Its schema is not in the tenants' database, which
// would then be a stranger's too.
func (h *Harness) stranger() stranger {
	h.t.Helper()
	other := h.Tenant("stranger")
	if other.Container.Schema != "" {
		other.Container.Database += "_legacy"
	}
	return h.legacy(other.Container, other.Login("app"))
}

// tryRead logs in afresh and reads an object.
func (h *Harness) tryRead(key credential.Credential, c tenant.Container, object string) error {
	client, err := h.backend.Dial(h.t.Context(), key)
	if err != nil {
		return err
	}
	defer client.Close()
	_, err = client.Read(h.t.Context(), c, object)
	return err
}

// works fails unless the credential reads the container's items.
func (h *Harness) works(what string, key credential.Credential, c tenant.Container) {
	h.t.Helper()
	expectOutcome(h.t, what+" reading "+c.String(), true, h.tryRead(key, c, items))
}

// refused fails unless the server keeps the credential from the container's items.
func (h *Harness) refused(what string, key credential.Credential, c tenant.Container) {
	h.t.Helper()
	expectOutcome(h.t, what+" reading "+c.String(), false, h.tryRead(key, c, items))
}

func expectOutcome(t testing.TB, what string, allowed bool, err error) {
	t.Helper()
	switch {
	case allowed && err != nil:
		t.Errorf("%s should be allowed: %v", what, err)
	case !allowed && !errors.Is(err, ErrRefused):
		t.Errorf("%s should be refused, but gave: %v", what, err)
	}
}

// expectAccess tries everything on an object, and fails unless exactly the preset is allowed.
func (h *Harness) expectAccess(who string, client Client, c tenant.Container, object string, access tenant.Access) {
	h.t.Helper()
	ctx := h.t.Context()
	expect := func(action string, least tenant.Access, err error) {
		h.t.Helper()
		expectOutcome(h.t, fmt.Sprintf("%s %s %q in %s", who, action, object, c), access.Rank() >= least.Rank(), err)
	}
	rows, err := client.Read(ctx, c, object)
	expect("reading", tenant.ReadOnly, err)
	if err == nil && rows == 0 {
		h.t.Errorf("%s sees no row of %q in %s", who, object, c)
	}
	expect("writing", tenant.ReadWrite, client.Write(ctx, c, object))
	if h.backend.Traits().Tables {
		expect("altering", tenant.Owner, client.Alter(ctx, c, object))
		h.objects++
		expect("creating beside", tenant.Owner, client.Create(ctx, c, "extra"+letters(h.objects)))
	}
}

// letters spells a number in lower-case letters, as objects' names must be.
func letters(n int) string { return string([]byte{'a' + byte(n/26%26), 'a' + byte(n%26)}) }

// expectAccess logs in as a user and fails unless it has exactly the preset on the tenant's items.
func (tn *Tenant) expectAccess(user string, access tenant.Access) {
	tn.h.t.Helper()
	client := tn.Dial(user)
	defer client.Close()
	tn.h.expectAccess(user, client, tn.Container, items, access)
}

func (tn *Tenant) expectStaff() {
	tn.h.t.Helper()
	tn.expectAccess(owner, tenant.Owner)
	tn.expectAccess(writer, tenant.ReadWrite)
	tn.expectAccess(reader, tenant.ReadOnly)
}

// expectCredential fails unless the user's delivered credential is still this one.
func (tn *Tenant) expectCredential(user string, was credential.Credential) {
	tn.h.t.Helper()
	if !tn.Credential(user).Equal(was) {
		tn.h.t.Errorf("the credential of %s changed", user)
	}
}

func (tn *Tenant) expectItsRow() {
	tn.h.t.Helper()
	if got := tn.rows(); got != 1 {
		tn.h.t.Errorf("%s has %d rows, not its one", tn.Container, got)
	}
}

// without returns the members of a that b lacks.
func without(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(s string) bool { return slices.Contains(b, s) })
}

func expectSameRights(t testing.TB, when string, was, now []string) {
	t.Helper()
	if gained, lost := without(now, was), without(was, now); len(gained)+len(lost) > 0 {
		t.Errorf("%s, rights differ\ngained: %q\nlost: %q", when, gained, lost)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
