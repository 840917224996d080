package postgres_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

const staff = `users:
- {name: owner, access: owner}
- {name: writer, access: readwrite}
- {name: reader, access: readonly}
`

// rig is one instance of grantd on one server.
type rig struct {
	*drivertest.Harness
	t *testing.T
	b backend
}

func newRig(t *testing.T, b backend) *rig {
	t.Helper()
	return &rig{drivertest.New(t, b), t, b}
}

func eachVersion(t *testing.T, test func(*testing.T, testenv.Version)) {
	t.Helper()
	t.Parallel()
	for _, v := range testenv.Versions(tenant.Postgres) {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

// eachSetup runs a test on each version's shared server, in each of the setups.
func eachSetup(t *testing.T, test func(*rig)) {
	t.Helper()
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		for name, open := range setups() {
			t.Run(name, func(t *testing.T) { test(newRig(t, open(testenv.Shared(t, v)))) })
		}
	})
}

// withDatabases runs a test on each version's shared server, with a database for each tenant.
func withDatabases(t *testing.T, test func(*rig)) {
	t.Helper()
	eachVersion(t, func(t *testing.T, v testenv.Version) { test(newRig(t, backend{server: testenv.Shared(t, v)})) })
}

// withSchemas is withDatabases with a schema for each tenant.
func withSchemas(t *testing.T, test func(*rig)) {
	t.Helper()
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		test(newRig(t, backend{server: testenv.Shared(t, v), schemas: true}))
	})
}

// app is a tenant in a rig.
type app struct {
	*drivertest.Tenant
	r *rig
}

func (r *rig) app(name string) app { return app{r.Tenant(name), r} }

// applied makes a tenant that is ready, with an owner and a table, items, of one row.
func (r *rig) applied(name, spec string) app {
	r.t.Helper()
	a := r.app(name)
	a.apply(spec)
	a.as("owner").may("CREATE TABLE items (id integer, note text); INSERT INTO items VALUES (1)").Close()
	return a
}

// apply declares the tenant, and fails unless it is then ready.
func (a app) apply(spec string) {
	a.r.t.Helper()
	a.Declare(spec)
	a.r.Converge()
	a.Expect(tenant.StateReady, "")
}

// blocks declares the tenant, and fails unless it is then blocked with a message that has these words.
func (a app) blocks(spec string, reason fault.Reason, words ...string) {
	a.r.t.Helper()
	a.Declare(spec)
	a.r.Pass()
	a.Expect(tenant.StateBlocked, reason)
	mentions(a.r.t, a.Status().Message, words...)
}

// mend runs the statements that the tenant's status gives, and then a pass.
func (a app) mend() {
	a.r.t.Helper()
	database := a.Container.Database
	if !a.r.b.hasDatabase(a.r.t, database) {
		database = ""
	}
	a.r.b.server.Exec(a.r.t, database, mendIn(a.r.t, a.Status().Message))
	a.r.Pass()
}

func mendIn(t *testing.T, message string) string {
	t.Helper()
	found := regexp.MustCompile(`run(?: as a superuser)?: (.*)`).FindStringSubmatch(message)
	if found == nil {
		t.Fatalf("there is no statement in %q", message)
	}
	return found[1]
}

// outliveGrace takes the tenant out of the source, and runs a pass after its grace.
func (a app) outliveGrace() {
	a.r.t.Helper()
	a.Remove()
	a.r.Pass()
	a.r.Advance(drivertest.Grace)
	a.r.Pass()
}

// fill puts in the tenant's names: {database}, {schema}, and for any other word that user's login.
func (a app) fill(sql string) string {
	return regexp.MustCompile(`\{[a-z]+\}`).ReplaceAllStringFunc(sql, func(word string) string {
		switch word = strings.Trim(word, "{}"); word {
		case "database":
			return quote(a.Container.Database)
		case "schema":
			return quote(schemaOf(a.Container))
		}
		return quote(a.Login(word))
	})
}

// byHand runs SQL as the superuser in the tenant's database.
func (a app) byHand(sql string) {
	a.r.t.Helper()
	a.r.b.server.Exec(a.r.t, a.Container.Database, a.fill(sql))
}

// atHome is byHand for a tenant whose database may not exist.
func (a app) atHome(statements ...string) {
	a.r.t.Helper()
	for _, sql := range statements {
		a.r.b.server.Exec(a.r.t, "", a.fill(sql))
	}
}

func (a app) notes() string { return strings.Join(a.Status().Notes, "\n") }

// verify tries a user's delivered credential.
func (a app) verify(user string, neighbours ...tenant.Container) []check.Finding {
	a.r.t.Helper()
	target, delivered := a.Target(), a.Credential(user)
	i := slices.IndexFunc(target.Logins, func(l drivers.Login) bool { return l.Name == delivered.Env["DB_USER"] })
	return a.r.Session().Verify(a.r.t.Context(), drivers.Trial{Target: target, Login: target.Logins[i], Key: delivered.Key(), Neighbours: neighbours})
}

// login is a tenant's connection.
type login struct {
	client
	t *testing.T
}

// as logs in with a user's delivered credential.
func (a app) as(user string) login {
	a.r.t.Helper()
	return a.r.logIn(a.Credential(user))
}

func (r *rig) logIn(c credential.Credential) login {
	r.t.Helper()
	l, err := r.tryLogIn(c)
	must(r.t, err)
	return l
}

func (r *rig) tryLogIn(c credential.Credential) (login, error) {
	conn, err := pgx.Connect(r.t.Context(), c.Env["DATABASE_URL"])
	if err != nil {
		return login{}, refusal(err)
	}
	l := login{client{conn}, r.t}
	r.t.Cleanup(l.Close)
	return l, nil
}

// handMade is the credential of a login that grantd did not deliver.
func (r *rig) handMade(database, name, password string) credential.Credential {
	link := "postgres://" + name + ":" + password + "@" + r.b.server.Address() + "/" + database + "?sslmode=disable"
	return credential.Credential{Env: map[string]string{"DATABASE_URL": link}}
}

func (l login) try(sql string) error {
	_, err := l.conn.Exec(l.t.Context(), sql)
	return refusal(err)
}

func (l login) may(statements ...string) login {
	l.t.Helper()
	for _, sql := range statements {
		if err := l.try(sql); err != nil {
			l.t.Errorf("%s should be allowed: %v", sql, err)
		}
	}
	return l
}

func (l login) mayNot(statements ...string) login {
	l.t.Helper()
	for _, sql := range statements {
		if err := l.try(sql); !errors.Is(err, drivertest.ErrRefused) {
			l.t.Errorf("%s should be refused, but gave: %v", sql, err)
		}
	}
	return l
}

func (l login) sees(query, want string) login {
	l.t.Helper()
	var got string
	if err := l.conn.QueryRow(l.t.Context(), query).Scan(&got); err != nil || got != want {
		l.t.Errorf("%s gave %q, %v; want %q", query, got, err, want)
	}
	return l
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
