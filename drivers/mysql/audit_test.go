package mysql_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// attempt is a statement that needs one privilege, on one column if it names any.
type attempt struct{ privilege, table, column, statement string }

func attempts() []attempt {
	var all []attempt
	for _, name := range []string{"one", "two"} {
		all = append(all, attempt{"delete", name, "", "DELETE FROM $db." + name})
		for _, column := range []string{"a", "b"} {
			all = append(all,
				attempt{"select", name, column, fmt.Sprintf("SELECT %s FROM $db.%s", column, name)},
				attempt{"insert", name, column, fmt.Sprintf("INSERT INTO $db.%s (%s) VALUES (1)", name, column)})
		}
	}
	return all
}

// randomGraph makes logins and roles with grants of every sort. It returns each login's roles.
func (s *scene) randomGraph(random *rand.Rand) map[string][]string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	logins, roles := []string{"$t_u0", "$t_u1", "$t_u2", "$t_u3", "$t_u4", "$t_u5"}, []string{"$t_r0", "$t_r1", "$t_r2"}
	statements := []string{
		"CREATE DATABASE $db", "CREATE TABLE $db.one (a INT, b INT)", "CREATE TABLE $db.two (a INT, b INT)",
		"CREATE USER " + strings.Join(logins, ", "), "CREATE ROLE " + strings.Join(roles, ", "),
	}
	for _, holder := range slices.Concat(logins, roles) {
		s.dropAtEnd(holder)
		wildcard := pick("$db.*", "`$t%`.*", "`%$t`.*", "`$t_`.*") // the last one matches nothing
		for range random.IntN(4) {
			privilege := pick("SELECT", "INSERT", "DELETE")
			on := pick("$whole", wildcard, wildcard, "$db.one", "$db.two", "column", "column", pick("*.*", "$db.one", "$db.two"))
			if on == "column" {
				privilege, on = pick("SELECT", "INSERT")+" ("+pick("a", "b")+")", pick("$db.one", "$db.two")
			}
			statements = append(statements, fmt.Sprintf("GRANT %s ON %s TO %s", privilege, on, holder))
		}
	}
	if random.IntN(2) == 0 {
		statements = append(statements, "GRANT $t_r0 TO $t_r1")
	}
	held := map[string][]string{}
	for _, login := range logins {
		held[s.expand(login)] = []string{"NONE"}
		for _, role := range roles {
			if random.IntN(4) == 0 {
				statements = append(statements, "GRANT "+role+" TO "+login)
				held[s.expand(login)] = append(held[s.expand(login)], role)
			}
		}
	}
	s.byHand(statements...)
	s.t.Log(strings.Join(statements[5:], "\n"))
	return held
}

func TestAccessAgreesWithAttemptsOverRandomGrants(t *testing.T) {
	t.Parallel()
	testenv.Each(t, tenant.MySQL, func(t *testing.T, server *testenv.Server) {
		t.Parallel()
		for seed := range *accessSeeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { newScene(t, server).checkAccess(seed) })
		}
	})
}

var accessSeeds = flag.Uint64("seeds", 4, "how many random grant graphs to try on each server")

func (s *scene) checkAccess(seed uint64) {
	t := s.t
	logins := s.randomGraph(rand.New(rand.NewPCG(seed, 0)))
	reaches, err := s.Session().Access(t.Context(), drivers.Target{Container: s.acme.Container})
	must(t, err)
	for login, roles := range logins {
		client, worked := s.open(s.dsn(login, "")), map[attempt]bool{}
		for _, role := range roles {
			client.allowed(s.expand("SET ROLE " + role))
			for _, a := range attempts() {
				err := client.exec(t.Context(), s.expand(a.statement))
				if !errors.Is(err, drivertest.ErrRefused) {
					must(t, err)
					worked[a] = true
				}
			}
		}
		for _, a := range attempts() {
			listed := slices.ContainsFunc(reaches, func(r drivers.Reach) bool {
				return r.Login == login && r.Privilege == a.privilege &&
					(r.Object.Name == "" || r.Object.Name == a.table) && (r.Object.Column == "" || r.Object.Column == a.column)
			})
			if listed != worked[a] {
				t.Errorf("%s, %s: listed %t, but worked %t", login, a.statement, listed, worked[a])
			}
		}
	}
}

func TestAccessNamesEachPath(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.staffed("")
		everyone := "GRANT DELETE ON $whole TO PUBLIC"
		if !s.mariaDB() {
			// The anonymous account is at a host that no other test's client comes from.
			everyone = "CREATE USER ''@'$t.example', $t_far@'$t.example'; GRANT DELETE ON $whole TO ''@'$t.example'"
			s.dropAtEnd("''@'$t.example'")
		}
		s.byHand("CREATE USER $t_guest ACCOUNT LOCK", "CREATE ROLE $t_role", "GRANT $t_role TO $t_guest", "CREATE USER $t_reader@'127.0.0.1'",
			"GRANT INSERT ON $db.items TO $t_role", "GRANT UPDATE ON `$t%`.* TO $t_guest", everyone)
		s.open(s.dsn("$t_reader", "")).allowed(s.expand("SELECT * FROM $db.items"))

		reaches, err := s.Session().Access(t.Context(), s.acme.Target())
		must(t, err)
		var lines []string
		for _, r := range reaches {
			lines = append(lines, fmt.Sprintf("%s@%s %s: %s (locked %t)", r.Login, r.Host, r.Privilege, r.Path, r.Locked))
		}
		public := "$t_far@$t.example delete: PUBLIC (locked false)"
		if s.mariaDB() {
			public = "$t_reader@% delete: PUBLIC (locked false)"
		}
		for _, want := range []string{
			"$t_reader@% select: direct grant (locked false)", "$t_reader@127.0.0.1 select: namesake of $t_reader@% (locked false)",
			"$t_guest@% insert: member of $t_role (locked true)", "$t_guest@% update: wildcard grant on $t% (locked true)",
			"root@% drop: global grant (locked false)", public,
		} {
			if !slices.Contains(lines, s.expand(want)) {
				t.Errorf("access does not list %q", s.expand(want))
			}
		}

		s.Converge()
		if left := s.strings(t, "SELECT User FROM mysql.db WHERE Db = REPLACE(?, '_', '\\\\_') AND User IN ('', 'PUBLIC')", s.acme.Container.Database); len(left) > 0 {
			t.Error("the grant to everyone was not revoked")
		}
	})
}

func TestVerifyFailsOnPlantedAndMissingGrants(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		neighbour := s.Tenant("next")
		neighbour.Declare(staff)
		s.staffed("- {name: clerk, grants: [{table: items, columns: [id], privileges: [select, update]}, {table: items, privileges: [delete]}]}\n" +
			"- {name: far, access: readonly, hosts: [10.1.2.3]}")
		session, target := s.Session(), s.acme.Target()
		verify := func(user string) []check.Finding {
			i := slices.IndexFunc(target.Logins, func(l drivers.Login) bool { return l.User.Name == user })
			return session.Verify(t.Context(), drivers.Trial{
				Target: target, Login: target.Logins[i], Key: s.acme.Credential(user).Key(), Neighbours: []tenant.Container{neighbour.Container},
			})
		}
		if all := verify("far"); len(findings(all, check.Failed)) > 0 || len(findings(all, check.Warning)) != 1 {
			t.Errorf("a login for another host gave: %+v", all)
		}

		// Each fault shows both in the grant tables and when it is tried.
		for _, fault := range []struct{ make, undo, read, tried string }{
			{"REVOKE UPDATE (id) ON $db.items FROM $t_clerk", "GRANT UPDATE (id) ON $db.items TO $t_clerk", "lacks update", "cannot update"},
			{"REVOKE DELETE ON $db.items FROM $t_clerk", "GRANT DELETE ON $db.items TO $t_clerk", "lacks delete", "cannot delete"},
			{"GRANT SELECT (note) ON $db.items TO $t_clerk", "REVOKE SELECT (note) ON $db.items FROM $t_clerk", `has select on column "note"`, `can select on column "note"`},
			{"GRANT DROP ON $whole TO $t_clerk", "REVOKE DROP ON $whole FROM $t_clerk", "has drop", "can drop"},
			{
				"GRANT CREATE ON " + table(neighbour.Container, "x") + " TO $t_clerk", "REVOKE CREATE ON " + table(neighbour.Container, "x") + " FROM $t_clerk",
				"has create", "can use database",
			},
		} {
			if all := verify("clerk"); len(all) != len(findings(all, check.Passed)) {
				t.Fatalf("a sound login gave: %+v", all)
			}
			s.byHand(fault.make)
			if failed := fmt.Sprint(findings(verify("clerk"), check.Failed)); !containsAll(failed, fault.read, fault.tried) {
				t.Errorf("after %s, verify found: %s", fault.make, failed)
			}
			s.byHand(fault.undo)
		}
		if rows := s.Count(t, s.acme.Container, "items"); rows != 1 {
			t.Errorf("verify left %d rows", rows)
		}
	})
}

func TestDoctorsMendsAreEnough(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.useAdmin("REVOKE ALL PRIVILEGES, GRANT OPTION FROM $t_admin")
		s.Store.ServerPrivileges = map[string]config.Patterns{"reload": {"*"}}
		failed := findings(s.Session().Doctor(t.Context()), check.Failed)
		if len(failed) != 3 {
			t.Fatalf("doctor found: %+v", failed)
		}
		for _, f := range failed {
			s.byHand(f.Mend)
		}
		if failed := findings(s.Session().Doctor(t.Context()), check.Failed); len(failed) > 0 {
			t.Fatalf("after its mends, doctor found: %+v", failed)
		}
		s.apply("users: [{name: app, access: owner, serverPrivileges: [reload]}]")
		app := s.as("app")
		s.acme.Remove()
		s.Converge()
		app.ended()
	})
}
