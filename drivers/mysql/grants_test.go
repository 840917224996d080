package mysql_test

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/sync/plan"
)

func TestNamesStayNames(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		const odd, column, routine = "Größe `a`.'b'; \\%_", "Ünit \"x\", `y`", "Do It.`now`"
		s.acme.Container.Database += " Ü`'.%\\x"
		owner := fmt.Sprintf("users:\n- {name: owner, access: owner, login: %q}\n", s.expand("$t O'`@\\é"))
		s.apply(owner)
		s.as("owner").allowed(
			fmt.Sprintf("CREATE TABLE %s (%s INT, secret INT)", quote(odd), quote(column)),
			"CREATE TABLE Items (id INT)", "CREATE TABLE items (id INT)",
			fmt.Sprintf("CREATE PROCEDURE %s() DO 1", quote(routine)),
			fmt.Sprintf("CREATE FUNCTION %s() RETURNS INT DETERMINISTIC RETURN 1", quote(routine)),
			"CREATE PROCEDURE other() DO 1")

		// Columns and routines are named without case, and tables with it.
		s.apply(owner + fmt.Sprintf(`- name: clerk
  grants:
  - {table: %q, columns: [%q], privileges: [select, update]}
  - {table: Items, privileges: [select]}
  - {routine: %q, privileges: [execute]}`, odd, strings.ToLower(column), strings.ToUpper(routine)))
		uses := []string{
			fmt.Sprintf("SELECT %s FROM %s", quote(column), quote(odd)), fmt.Sprintf("UPDATE %s SET %s = 1", quote(odd), quote(column)),
			"CALL " + quote(routine), "SELECT " + quote(routine) + "()",
		}
		s.as("clerk").allowed(uses...).allowed("SELECT * FROM Items").refused("SELECT secret FROM "+quote(odd), "SELECT * FROM items", "CALL other")

		s.apply(owner + "- {name: clerk, grants: [{table: Items, privileges: [select]}]}")
		s.as("clerk").refused(uses...)
	})
}

func TestALongLoginIsShortenedIfDerivedAndRefusedIfTyped(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		const long = "reporting-service-of-eu-"
		typed := s.Tenant("typed")
		typed.Declare("users: [{name: app, access: owner, login: " + s.expand("$t_") + strings.Repeat("x", 23) + "}]")
		s.staffed("- {name: " + long + "a, access: readwrite}\n- {name: " + long + "b, access: readonly}")
		s.as(long + "a").allowed("DELETE FROM items")
		s.as(long + "b").allowed("SELECT * FROM items").refused("DELETE FROM items")

		typed.Expect(tenant.StateBlocked, fault.Invalid)
		if message := typed.Status().Message; !strings.Contains(message, "has 36 characters") || s.HasContainer(t, typed.Container) {
			t.Errorf("the database was made, or the status does not say why not: %s", message)
		}
	})
}

func TestEveryPrivilegeListedByNameConverges(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		onTable := "select, insert, update, delete, create, drop, references, index, alter, create view, show view, trigger"
		if s.mariaDB() {
			onTable += ", delete history"
		}
		s.staffed("")
		s.as("owner").allowed("CREATE PROCEDURE tidy() DO 1")
		s.ExpectEmptyPlan() // although the server has granted the routine to its creator
		s.apply(staff + `- name: all
  grants:
  - privileges: [` + onTable + `, create temporary tables, lock tables, execute, create routine, alter routine, event]
  - {table: items, privileges: [` + onTable + `]}
  - {table: items, columns: [id, note], privileges: [select, insert, update, references]}
  - {routine: tidy, privileges: [execute, alter routine]}`)
		s.as("all").allowed("CREATE EVENT later ON SCHEDULE AT '2037-01-01' DO DO 1", "DROP EVENT later")

		s.apply("users: [{name: owner, access: readonly}, {name: all}]")
		s.as("owner").refused("CALL tidy", "DROP PROCEDURE tidy")
		if rights := s.Rights(s.t, []string{s.acme.Login("all")}, []tenant.Container{s.acme.Container}); len(rights) > 0 {
			s.t.Errorf("rights are left: %q", rights)
		}

		if !s.mariaDB() {
			s.acme.Declare("users: [{name: all, grants: [{privileges: [delete history]}]}, {name: owner}]")
			s.Converge()
			s.acme.Expect(tenant.StateBlocked, fault.Invalid)
		}
	})
}

func TestNarrowingATableToColumnsKeepsThoseColumns(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.staffed("- {name: clerk, grants: [{table: items, privileges: [select]}]}")
		clerk := s.as("clerk").allowed("SELECT note FROM items")
		s.Proxy.Reset()
		s.apply(staff + "- {name: clerk, grants: [{table: items, columns: [id], privileges: [select]}]}")
		clerk.allowed("SELECT id FROM items").refused("SELECT note FROM items")
		for _, request := range s.Proxy.Requests() {
			if strings.Contains(request, "REVOKE") && !strings.Contains(request, "GRANT SELECT (`id`)") {
				t.Errorf("a cut after %q would leave the column unreadable", request)
			}
		}
	})
}

func TestAGrantOutlivesItsTable(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.staffed("- {name: clerk, grants: [{table: items, columns: [id], privileges: [select]}, {table: items, privileges: [delete]}]}")
		owner := s.as("owner").allowed("DROP TABLE items")
		s.Converge()
		s.acme.Expect(tenant.StatePending, fault.MissingObject)
		owner.allowed("CREATE TABLE items (id INT)")
		s.as("clerk").allowed("SELECT id FROM items", "DELETE FROM items")
	})
}

func TestServerPrivilegesWaitForAnAdminThatHoldsThem(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.useAdmin()
		s.Store.ServerPrivileges = map[string]config.Patterns{"process": {"*"}, "replication": {"*"}}
		s.acme.Declare("users: [{name: cdc, access: readonly, serverPrivileges: [process, replication]}]")
		s.Pass()
		s.acme.Expect(tenant.StateBlocked, fault.MissingPrivilege)
		_, mend, _ := strings.Cut(s.acme.Status().Message, ": GRANT ")
		s.byHand("GRANT " + mend)

		s.Converge()
		s.acme.Expect(tenant.StateReady, "")
		const needsProcess = "SHOW ENGINE INNODB STATUS"
		replicas := "SHOW REPLICAS"
		if s.mariaDB() {
			replicas = "SHOW MASTER STATUS"
		}
		cdc := s.as("cdc").allowed(needsProcess, replicas)

		s.apply("users: [{name: cdc, access: readonly}]")
		cdc.ended()
		s.as("cdc").refused(needsProcess, replicas)
	})
}

func TestConnectionLimit(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.apply("users: [{name: app, access: readonly, connectionLimit: 2}]")
		s.apply("users: [{name: app, access: readonly, connectionLimit: 1}]")
		s.as("app")
		delivered := s.acme.Credential("app")
		if err := visit(t.Context(), delivered.Env["DB_DSN"], "DO 1"); err == nil || !strings.Contains(err.Error(), "max_user_connections") {
			t.Errorf("a second connection gave: %v", err)
		}
		must(t, s.probe("app", nil, delivered.Key().Password))
		if s.probe("app", nil, "wrong") == nil {
			t.Error("a wrong password passed the probe of a busy login")
		}
		s.apply("users: [{name: app, access: readonly}]")
		s.as("app")
	})
}

func TestStrangersWideGrantsAreReportedAndLeftAlone(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.staffed("")
		s.byHand("CREATE USER $t_global, $t_wild, $t_near",
			"GRANT SELECT ON *.* TO $t_global", "GRANT SELECT ON `$t%`.* TO $t_wild", "GRANT SELECT ON `$t%x`.* TO $t_near")
		s.dropAtEnd("$t_global")
		s.Converge()
		s.expectNote(s.expand("$t_global"), "global grant")
		s.expectNote(s.expand("$t_wild"), "wildcard grant")
		if notes := strings.Join(s.acme.Status().Notes, "\n"); strings.Contains(notes, s.expand("$t_near")) {
			s.t.Errorf("a pattern that does not match was noted: %s", notes)
		}
		for _, login := range []string{"$t_global", "$t_wild"} {
			s.open(s.dsn(login, "")).allowed(s.expand("SELECT * FROM $db.items"))
		}
	})
}

func TestAStrangerLosesTheDatabaseOnItsOpenConnectionToo(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.staffed("")
		s.byHand("CREATE USER $t_guest", "GRANT SELECT ON $db.* TO $t_guest")
		inside := s.open(s.dsn("$t_guest", "")).allowed(s.expand("USE $db"), "SELECT * FROM items")
		elsewhere := s.open(s.dsn("$t_guest", ""))
		s.Converge()
		inside.ended()
		elsewhere.refused(s.expand("SELECT * FROM $db.items"))
	})
}

func TestRolesAreRevokedOrReported(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.useAdmin()
		s.staffed("")
		s.byHand("CREATE ROLE $t_role", "GRANT DELETE ON `%$t`.* TO $t_role", "GRANT $t_role TO $t_reader")
		reader := s.as("reader").allowed(s.expand("SET ROLE $t_role"), "DELETE FROM items")
		if !s.mariaDB() {
			s.byHand("CREATE USER $t_guest", "GRANT $t_owner TO $t_guest")
			s.Converge()
			s.expectNote(s.expand("$t_role"), "ROLE_ADMIN")
			s.expectNote(s.expand("$t_guest"), "ROLE_ADMIN")
			s.byHand("GRANT ROLE_ADMIN ON *.* TO $t_admin")
		}
		s.Converge()
		reader.ended()
		s.as("reader").allowed("SELECT * FROM items").refused("DELETE FROM items")
		if !s.mariaDB() {
			s.open(s.dsn("$t_guest", "")).allowed("SET ROLE ALL").refused(s.expand("SELECT * FROM $db.items"))
		}
	})
}

func TestASurveyIsOneRoundTripHoweverManyTenantsItReads(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.staffed("- {name: clerk, grants: [{table: items, privileges: [select]}]}")
		s.Stop()
		session, targets := s.Session(), []drivers.Target{s.acme.Target()}
		statements := func() int {
			s.Proxy.Reset()
			_, err := session.Survey(t.Context(), targets)
			must(t, err)
			requests := s.Proxy.Requests()
			if len(requests) != 1 || testenv.Writes(requests[0]) {
				t.Fatalf("a survey of %d tenants sent %.80q", len(targets), requests)
			}
			return strings.Count(requests[0], ";\n") + 1
		}
		alone := statements()
		for i := range 200 {
			next := s.acme.Target()
			next.Container.Database += strconv.Itoa(i)
			targets = append(targets, next)
		}
		if together := statements(); together != alone || alone > 12 {
			t.Errorf("a survey of one tenant took %d statements, and of %d took %d", alone, len(targets), together)
		}
	})
}

func TestANewTenantTakesOneStatementForItsAccountsAndOneGrantForEach(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.acme.Declare(staff + "- {name: writer, access: readwrite}")
		s.Pass()
		s.acme.Expect(tenant.StateReady, "")
		var sent []string
		for _, request := range s.Proxy.Requests() {
			if testenv.Writes(request) && !strings.Contains(request, " grantd.") {
				sent = append(sent, regexp.MustCompile(`(?m)^(CREATE \w+|GRANT|ALTER|REVOKE|DROP|RENAME|FLUSH|KILL)`).FindAllString(request, -1)...)
			}
		}
		if want := []string{"CREATE DATABASE", "CREATE USER", "GRANT", "GRANT", "GRANT"}; !slices.Equal(sent, want) {
			t.Errorf("it took %q, want %q", sent, want)
		}
	})
}

func TestAStatementThatFailsAmongANewTenantsIsNamedAndHoldsUpNoOtherLogin(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.acme.Declare("users: [{name: first, access: readonly}, {name: second, access: readonly}, {name: third, access: readonly}]")
		s.Converge()
		s.Stop()
		s.byHand("DROP DATABASE $db", "DROP USER $t_first, $t_second, $t_third")
		session, target := s.Session(), s.acme.Target()
		_, err := session.Lock(t.Context(), "the test")
		must(t, err)
		surveys, err := session.Survey(t.Context(), []drivers.Target{target})
		must(t, err)
		// The account that is left out makes its GRANT fail.
		changes := slices.DeleteFunc(plan.Diff(surveys[0].Want, surveys[0].Live), func(c fact.Change) bool {
			return c.Subject == s.acme.Login("second") && c.Kind != fact.Privilege
		})
		err = session.Apply(t.Context(), []drivers.Work{{Target: target, Live: surveys[0].Live, Changes: changes}})[0]
		if err == nil || !strings.Contains(err.Error(), "TO `"+s.acme.Login("second")) {
			t.Errorf("it failed with: %v", err)
		}
		for _, user := range []string{"first", "third"} {
			if len(s.Rights(t, []string{s.acme.Login(user)}, []tenant.Container{s.acme.Container})) == 0 {
				t.Errorf("%s was granted nothing", user)
			}
		}
	})
}
