package postgres_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/testenv"
)

// tangle is a random graph of roles and grants around one tenant.
type tangle struct {
	app
	*rand.Rand
	logins, groups []string
	script         []string
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func (g *tangle) add(format string, args ...any) {
	g.script = append(g.script, fmt.Sprintf(format, args...))
}

func (g *tangle) grow(ownerRole string) {
	roles := slices.Concat(g.logins, g.groups)
	for _, name := range g.logins {
		g.add("CREATE ROLE %s LOGIN PASSWORD 'password' %s", name, oneOf(g.Rand, "INHERIT", "INHERIT", "NOINHERIT"))
	}
	for _, name := range g.groups {
		g.add("CREATE ROLE %s %s", name, oneOf(g.Rand, "INHERIT", "INHERIT", "INHERIT", "NOINHERIT", "NOINHERIT", "SUPERUSER"))
	}
	// A role joins only those after it, so there is no cycle.
	joinable := append(slices.Clone(roles), ownerRole, "pg_read_all_data", "pg_write_all_data")
	for i, member := range roles {
		for range g.IntN(3) {
			options := ""
			if !g.r.b.is15() {
				options = fmt.Sprintf(" WITH INHERIT %t, SET %t", g.IntN(3) > 0, g.IntN(3) > 0)
			}
			g.add("GRANT %s TO %s%s", quote(oneOf(g.Rand, joinable[i+1:]...)), member, options)
		}
	}
	for range 20 {
		g.add("GRANT %s TO %s", oneOf(g.Rand,
			"CONNECT ON DATABASE {database}", "CONNECT ON DATABASE {database}", "USAGE ON SCHEMA {schema}", "USAGE ON SCHEMA {schema}",
			"SELECT ON {schema}.items", "INSERT ON {schema}.items", "SELECT (id) ON {schema}.items", "SELECT, INSERT ON {schema}.orders",
		), oneOf(g.Rand, append(roles, "PUBLIC")...))
	}
}

// attempts returns what a login can really do, as itself or as any role that it can switch to.
func (g *tangle) attempts(name, ownerRole string) (can []string) {
	l, err := g.r.tryLogIn(g.r.handMade(g.Container.Database, name, "password"))
	if errors.Is(err, drivertest.ErrRefused) {
		return nil
	}
	must(g.r.t, err)
	defer l.Close()
	for _, role := range slices.Concat(g.logins, g.groups, []string{ownerRole, "pg_read_all_data", "pg_write_all_data"}) {
		if l.try("SET ROLE "+quote(role)) != nil {
			continue
		}
		for _, table := range []string{"items", "orders"} {
			for privilege, sql := range map[string]string{"select": "SELECT id FROM %s", "insert": "INSERT INTO %s VALUES (1)"} {
				if err := l.try(fmt.Sprintf(sql, tableIn(g.Container, table))); !errors.Is(err, drivertest.ErrRefused) {
					must(g.r.t, err)
					can = append(can, privilege+" "+table)
				}
			}
		}
	}
	return distinct(can)
}

func distinct(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }

func listed(reaches []drivers.Reach, login string) (can []string) {
	for _, r := range reaches {
		if r.Login == login && (r.Privilege == "select" || r.Privilege == "insert") {
			can = append(can, r.Privilege+" "+r.Object.Name)
		}
	}
	return distinct(can)
}

func TestAccessAgreesWithAttemptsOverRandomGraphs(t *testing.T) {
	eachSetup(t, func(r *rig) {
		a := r.applied("acme", staff)
		a.as("owner").may("CREATE TABLE orders (id integer)")
		session, target, seeds := r.Session(), a.Target(), uint64(8)
		if drivertest.Thorough() {
			seeds = 50
		}
		outcomes := map[int]bool{}
		for seed := range seeds {
			g := tangle{app: a, Rand: rand.New(rand.NewPCG(seed, 0))}
			for i := range 4 {
				g.logins, g.groups = append(g.logins, a.Login(fmt.Sprint("login", i))), append(g.groups, a.Login(fmt.Sprint("group", i)))
			}
			g.grow(target.OwnerRole)
			a.byHand(strings.Join(g.script, ";\n"))
			reaches, err := session.Access(r.t.Context(), target)
			must(r.t, err)
			for _, name := range g.logins {
				done, said := g.attempts(name, target.OwnerRole), listed(reaches, name)
				if outcomes[len(done)] = true; !slices.Equal(done, said) {
					r.t.Fatalf("seed %d: %s can %q, but is listed with %q after:\n%s", seed, name, done, said, strings.Join(g.script, ";\n"))
				}
			}
			roles := strings.Join(slices.Concat(g.logins, g.groups), ", ")
			a.byHand("DROP OWNED BY " + roles + "; DROP ROLE " + roles + "; REVOKE ALL ON DATABASE {database} FROM PUBLIC;" +
				"REVOKE ALL ON SCHEMA {schema} FROM PUBLIC; REVOKE ALL ON ALL TABLES IN SCHEMA {schema} FROM PUBLIC")
		}
		if len(outcomes) < 3 {
			r.t.Errorf("the graphs are too alike to prove much: %v", outcomes)
		}
	})
}

func TestVerifyDoesNotWaitForAMigration(t *testing.T) {
	t.Parallel()
	r := newRig(t, backend{server: testenv.Shared(t, testenv.Postgres18), schemas: true})
	a := r.applied("acme", staff)
	a.as("owner").may("BEGIN; CREATE INDEX ON items (id)")
	for _, f := range a.verify("writer") {
		if f.Result != check.Passed {
			t.Errorf("verify found: %+v", f)
		}
	}
}
