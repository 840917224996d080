package mysql_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

const staff = `users:
- {name: owner, access: owner}
- {name: reader, access: readonly}
`

// scene is a harness with one tenant, which is not declared yet.
type scene struct {
	*drivertest.Harness
	backend
	t    *testing.T
	acme *drivertest.Tenant
}

func newScene(t *testing.T, s *testenv.Server) *scene {
	t.Helper()
	h := drivertest.New(t, backend{s})
	return &scene{h, backend{s}, t, h.Tenant("acme")}
}

// onEach runs a test on the shared server of each version.
func onEach(t *testing.T, test func(t *testing.T, s *scene)) {
	t.Helper()
	t.Parallel()
	testenv.Each(t, tenant.MySQL, func(t *testing.T, s *testenv.Server) {
		t.Parallel()
		test(t, newScene(t, s))
	})
}

func (s *scene) driver() drivers.Driver { return s.Harness.Driver() }

// apply declares the tenant and fails unless it ends ready.
func (s *scene) apply(spec string) {
	s.t.Helper()
	s.acme.Declare(spec)
	s.Converge()
	s.acme.Expect(tenant.StateReady, "")
}

// staffed applies the tenant with an owner, a reader and these users, after the owner has made a table.
func (s *scene) staffed(users string) {
	s.t.Helper()
	s.apply(staff)
	s.as("owner").allowed("CREATE TABLE items (id INT, note TEXT)", "INSERT INTO items VALUES (1, 'first')")
	if users != "" {
		s.apply(staff + users)
	}
}

// byHand runs statements as the superuser. $db is the tenant's database, $whole is that in an exact
// grant, and $t is what the names of its logins begin with.
func (s *scene) byHand(statements ...string) {
	s.t.Helper()
	s.exec(s.t, s.expand(strings.Join(statements, ";\n")))
}

func (s *scene) expand(text string) string {
	c := s.acme.Container
	return strings.NewReplacer("$db", quote(c.Database), "$whole", whole(c), "$t", tenant.Derive(s.acme.Name)).Replace(text)
}

// visitor is a tenant's connection in a test.
type visitor struct {
	*client
	t *testing.T
}

func (s *scene) as(user string) visitor {
	s.t.Helper()
	return s.open(s.acme.Credential(user).Env["DB_DSN"])
}

func (s *scene) open(dsn string) visitor {
	s.t.Helper()
	c, err := dial(s.t.Context(), dsn)
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return visitor{c, s.t}
}

// dsn is for a login that grantd delivered nothing for.
func (s *scene) dsn(login, password string) string {
	return fmt.Sprintf("%s:%s@tcp(%s)/?tls=preferred", s.expand(login), password, s.server.Address())
}

func (s *scene) shutOut(what, dsn string) {
	s.t.Helper()
	c, err := dial(s.t.Context(), dsn)
	if err == nil {
		c.Close()
	}
	if !errors.Is(err, drivertest.ErrRefused) {
		s.t.Errorf("%s should not log in, but gave: %v", what, err)
	}
}

func (v visitor) allowed(statements ...string) visitor {
	v.t.Helper()
	for _, statement := range statements {
		if err := v.exec(v.t.Context(), statement); err != nil {
			v.t.Fatalf("%s should be allowed: %v", statement, err)
		}
	}
	return v
}

func (v visitor) refused(statements ...string) visitor {
	v.t.Helper()
	for _, statement := range statements {
		if err := v.exec(v.t.Context(), statement); !errors.Is(err, drivertest.ErrRefused) {
			v.t.Errorf("%s should be refused, but gave: %v", statement, err)
		}
	}
	return v
}

func (v visitor) ended() {
	v.t.Helper()
	if err := v.exec(v.t.Context(), "DO 1"); err == nil {
		v.t.Error("a connection that should have been ended is alive")
	}
}

// keepTrying repeats an action until the function that it returns is called. Any failure fails the test.
func keepTrying(t *testing.T, action func() error) (stop func()) {
	t.Helper()
	stopping, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		for {
			last := stopping.Err() != nil
			if err := action(); err != nil || last {
				done <- err
				return
			}
		}
	}()
	return func() {
		t.Helper()
		cancel()
		if err := <-done; err != nil {
			t.Errorf("a client failed: %v", err)
		}
	}
}

// visit logs in afresh and runs a statement.
func visit(ctx context.Context, dsn, statement string) error {
	c, err := dial(ctx, dsn)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.exec(ctx, statement)
}

func (s *scene) expectNote(parts ...string) {
	s.t.Helper()
	notes := s.acme.Status().Notes
	if !slices.ContainsFunc(notes, func(note string) bool { return containsAll(note, parts...) }) {
		s.t.Errorf("no note has %q: %q", parts, notes)
	}
}

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

func (s *scene) probe(user string, hosts []string, password secret.Text) error {
	s.t.Helper()
	return s.driver().Probe(s.t.Context(), drivers.Credential{
		Container: s.acme.Container, Login: s.acme.Login(user), User: tenant.User{Hosts: hosts}, Key: secret.Key{Password: password},
	})
}

// useAdmin makes an admin for this test alone. It has the manual's privileges, changed by the statements.
func (s *scene) useAdmin(statements ...string) {
	s.t.Helper()
	manual, err := os.ReadFile("../../docs/mysql.md")
	must(s.t, err)
	_, recipe, _ := strings.Cut(string(manual), "```sql\n")
	recipe, _, _ = strings.Cut(recipe, ";\n```")
	recipe = strings.NewReplacer("grantd", "$t_admin", "choose one", s.server.Password).Replace(recipe)
	if s.mariaDB() {
		recipe = strings.Replace(recipe, "CONNECTION_ADMIN", "CONNECTION ADMIN, DELETE HISTORY", 1)
	}
	s.byHand(append([]string{recipe}, statements...)...)
	s.Store.Admin = s.expand("$t_admin")
	s.dropAtEnd("$t_admin")
}

// dropAtEnd keeps an account with global rights out of other tests' way.
func (s *scene) dropAtEnd(account string) {
	db := s.server.DB(s.t, "")
	s.t.Cleanup(func() {
		_, err := db.ExecContext(context.WithoutCancel(s.t.Context()), s.expand("DROP USER IF EXISTS "+account))
		must(s.t, err)
	})
}

func findings(all []check.Finding, result check.Result) []check.Finding {
	return slices.DeleteFunc(slices.Clone(all), func(f check.Finding) bool { return f.Result != result })
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
