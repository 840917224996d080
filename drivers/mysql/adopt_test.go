package mysql_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func (s *scene) discover() drivers.Discovery {
	s.t.Helper()
	found, err := s.Session().Discover(s.t.Context(), func(r tenant.Resource) bool { return !strings.HasPrefix(r.Name, s.expand("$t")) })
	must(s.t, err)
	i := slices.IndexFunc(found, func(d drivers.Discovery) bool { return d.Container == s.acme.Container })
	if i < 0 {
		s.t.Fatalf("the database is not among %+v", found)
	}
	return found[i]
}

func TestAMessyDatabaseIsAdoptedUnderItsClients(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.byHand("CREATE DATABASE $db", "CREATE DATABASE $t_other",
			"CREATE TABLE $db.items (id INT, note TEXT)", "CREATE TABLE $db.gone (id INT)", "CREATE PROCEDURE $db.Tidy() DO 1",
			"CREATE USER $t_app@'%' IDENTIFIED BY 'old', $t_app@'127.0.0.1' IDENTIFIED BY 'old'",
			"GRANT ALL ON $db.* TO $t_app@'%', $t_app@'127.0.0.1'",
			"CREATE DEFINER = $t_app@'%' VIEW $db.notes AS SELECT note FROM $db.items",
			"CREATE USER $t_clerk IDENTIFIED BY 'old' WITH MAX_USER_CONNECTIONS 9 MAX_UPDATES_PER_HOUR 99999",
			"GRANT SELECT (ID), UPDATE (ID, note), INSERT ON $db.items TO $t_clerk", "GRANT SELECT ON $db.gone TO $t_clerk", "DROP TABLE $db.gone",
			"GRANT EXECUTE ON PROCEDURE $db.tidy TO $t_clerk", "GRANT SHOW VIEW ON $whole TO $t_clerk",
			"CREATE USER $t_both, $t_wild, $t_boss, $t_member", "CREATE USER $t_asleep ACCOUNT LOCK", "CREATE ROLE $t_role",
			"GRANT SELECT ON $whole TO $t_both, $t_asleep, $t_role", "GRANT SELECT ON $t_other.* TO $t_both", "GRANT $t_role TO $t_member",
			"GRANT SELECT ON `$t%`.* TO $t_wild", "GRANT SELECT ON $whole TO $t_boss WITH GRANT OPTION")

		found := s.discover()
		left := strings.Join(found.Inexpressible, "\n")
		for _, want := range []string{"$t_both", "$t_wild", "$t_boss", "$t_asleep", "$t_member", `"gone"`, "updates per hour"} {
			if !strings.Contains(left, s.expand(want)) {
				t.Errorf("%s is not listed as inexpressible:\n%s", want, left)
			}
		}
		users := found.Spec.Users
		if len(users) != 2 || users[0].Access != tenant.Owner || len(users[0].Hosts) != 2 || users[1].ConnectionLimit != 9 {
			t.Fatalf("discovered %+v", users)
		}
		users[0].Name, users[1].Name = "app", "clerk"
		declared, err := json.Marshal(users)
		must(t, err)

		clients := map[string][]string{
			"$t_app":   {"SELECT * FROM notes", "INSERT INTO items (id) VALUES (1)"},
			"$t_clerk": {"SELECT id FROM items", "CALL Tidy"},
		}
		var stops []func()
		for login, statements := range clients {
			open := s.open(s.dsn(login, "old")).allowed(s.expand("USE $db"))
			stops = append(stops, keepTrying(t, func() error {
				if err := open.exec(t.Context(), statements[0]); err != nil {
					return err
				}
				return visit(t.Context(), strings.Replace(s.dsn(login, "old"), "/?", "/"+s.acme.Container.Database+"?", 1), statements[1])
			}))
		}
		s.Store.Adoptable = config.Patterns{s.expand("$t*")}
		s.apply("adopt: true\nusers: " + string(declared))
		for _, stop := range stops {
			stop()
		}

		for _, outsider := range []string{"$t_both", "$t_wild", "$t_boss"} {
			s.open(s.dsn(outsider, "")).allowed(s.expand("SELECT * FROM $db.items"))
		}
		lookalike := strings.Replace(s.acme.Container.Database, "_", "x", 1)
		s.open(s.dsn("$t_app", "old")).refused("CREATE DATABASE " + lookalike)
		if limit := s.strings(t, "SELECT max_updates FROM mysql.user WHERE User = ?", s.expand("$t_clerk")); limit[0] != "99999" {
			t.Errorf("the adopted limit is now %s", limit[0])
		}
	})
}

func TestAdoptionIsRefusedWhereItWouldBreakOrExposeSomething(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.Store.Adoptable = config.Patterns{"*"}
		lookalike := strings.Replace(s.acme.Container.Database, "_", "x", 1)
		s.byHand("CREATE DATABASE $db", "CREATE DATABASE "+lookalike,
			"CREATE USER $t_wild, $t_global, $t_boss, $t_local@'10.%'", "CREATE USER $t_open ACCOUNT LOCK",
			"GRANT SELECT ON $db.* TO $t_wild", "GRANT RELOAD ON *.* TO $t_global", "GRANT SELECT ON $whole TO $t_boss WITH GRANT OPTION")
		for user, why := range map[string]string{"wild": "other databases", "global": "reload", "boss": "REVOKE GRANT OPTION", "local": "10.%", "open": "no password"} {
			s.acme.Declare("adopt: true\nusers: [{name: " + user + ", access: readonly}]")
			s.Converge()
			s.acme.Expect(tenant.StateBlocked, fault.AdoptionRefused)
			if message := s.acme.Status().Message; !strings.Contains(message, why) {
				t.Errorf("the refusal of %s does not say %q: %s", user, why, message)
			}
		}
	})
}

// rotateAdopted takes a login through its first rotation, with one attempt cut short.
func (s *scene) rotateAdopted(identified string) {
	t := s.t
	s.byHand("CREATE DATABASE $db", "CREATE USER $t_app "+identified, "GRANT SELECT ON $whole TO $t_app")
	s.Store.Adoptable = config.Patterns{"*"}
	s.apply("adopt: true\nusers: [{name: app, grants: [{privileges: [select]}], rotation: {overlap: 1h}}]")
	old := s.dsn("$t_app", "Old-passw0rd")
	plugin := func() string {
		return fmt.Sprint(s.strings(t, "SELECT plugin FROM mysql.user WHERE User = ?", s.acme.Login("app")))
	}
	was := plugin()

	s.acme.Rotate("app")
	if s.Store.TLS.CAFile == "" { // the proxy cannot read through TLS
		s.Proxy.CutAt(testenv.After, func(request string) bool { return strings.Contains(request, "IDENTIFIED") })
		s.Pass()
		s.Stop()
		s.Proxy.Heal()
		s.open(old)
	}
	s.Converge()
	s.open(old)
	s.as("app")

	s.Advance(time.Hour)
	s.Converge()
	s.shutOut("the password that the login came with", old)
	s.as("app")
	if now := plugin(); now != was && !s.mariaDB() {
		t.Errorf("the plugin changed from %s to %s", was, now)
	}
}

func TestAnAdoptedPasswordLastsThroughItsFirstOverlap(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.rotateAdopted("IDENTIFIED BY 'Old-passw0rd'")
		if !s.mariaDB() {
			newScene(t, s.server).rotateAdopted("IDENTIFIED WITH sha256_password BY 'Old-passw0rd'")
		}
	})
}

func TestAnAdoptedLoginWithNoPasswordKeepsWorkingUntilRevoked(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.byHand("CREATE DATABASE $db", "CREATE USER $t_app")
		s.Store.Adoptable = config.Patterns{"*"}
		s.apply("adopt: true\nusers: [{name: app, access: readonly}]")
		s.acme.Rotate("app")
		s.Pass()
		if !s.mariaDB() {
			s.acme.Expect(tenant.StateBlocked, fault.NoFreeSlot)
		}
		s.open(s.dsn("$t_app", ""))

		s.acme.Revoke("app")
		s.Converge()
		s.shutOut("no password", s.dsn("$t_app", ""))
		s.as("app")
	})
}
