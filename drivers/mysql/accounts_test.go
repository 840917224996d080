package mysql_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func (s *scene) expectHosts(user string, want ...string) {
	s.t.Helper()
	if got := s.hosts(s.t, s.acme.Login(user)); !slices.Equal(got, want) {
		s.t.Errorf("%s has accounts at %q, not %q", user, got, want)
	}
}

func TestAnAccountLimitedToOneHostIsNeverMadeForAll(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.Store.AllowDelete = true
		s.apply("deletionPolicy: delete\nusers: [{name: near, access: owner, hosts: [127.0.0.0/8]}, {name: far, access: owner, hosts: [App.Example.COM]}]")
		s.acme.Rotate("far")
		s.Converge()
		s.as("near")
		far := s.acme.Credential("far")
		s.shutOut("a login for another host", far.Env["DB_DSN"])
		// MySQL's answer depends on a plugin that it draws for each name.
		for i := range 16 {
			if err := s.probe("far"+strings.Repeat("r", i), []string{"App.Example.COM"}, far.Key().Password); !errors.Is(err, drivers.ErrHostRefused) {
				t.Errorf("probing from the wrong host gave: %v", err)
			}
		}
		if err := s.probe("near", []string{"127.0.0.0/8"}, "wrong"); !errors.Is(err, drivers.ErrKeyRefused) {
			t.Errorf("probing with the wrong password gave: %v", err)
		}

		s.acme.Remove()
		s.Converge()
		s.Advance(drivertest.Grace)
		s.Converge()
		s.expectHosts("near")
		s.expectHosts("far")
		for _, request := range s.Proxy.Requests() {
			if strings.Contains(request, "@`%`") || strings.Contains(request, "@%'") {
				t.Errorf("a statement names every host: %s", request)
			}
		}
	})
}

func TestALoginLimitedToANetworkIsNarrowedAndMoved(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.staffed("- {name: app, access: readwrite, hosts: [127.0.0.0/8]}")
		open := s.as("app").allowed("DELETE FROM items")
		s.apply(staff + "- {name: app, access: readonly, hosts: [127.0.0.0/8]}")
		open.ended()
		s.as("app").refused("DELETE FROM items")

		s.apply(staff + "- {name: app, access: readonly, hosts: [10.0.0.0/255.0.0.0]}")
		s.expectHosts("app", "10.0.0.0/255.0.0.0")
	})
}

func TestChangingHostsFailsNoLogin(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.staffed("- {name: app, access: readonly}")
		old := s.acme.Credential("app").Env["DB_DSN"]
		s.acme.Rotate("app")
		s.Converge()

		// grantd no longer has the old password, so each new account must get its hash.
		stop := keepTrying(t, func() error { return visit(t.Context(), old, "SELECT * FROM items") })
		s.apply(staff + `- {name: app, access: readonly, hosts: ["%", 127.0.0.1, "10.%"]}`)
		stop()
		s.expectHosts("app", "%", "10.%", "127.0.0.1")

		open := s.as("app")
		s.apply(staff + `- {name: app, access: readonly, hosts: [127.0.0.1]}`)
		s.expectHosts("app", "127.0.0.1")
		s.open(old).allowed("SELECT * FROM items")

		s.apply(staff + `- {name: app, access: readonly, hosts: ["10.%"]}`)
		s.expectHosts("app", "10.%")
		open.ended()
		s.shutOut("a host that is no longer declared", old)
	})
}

func TestAHalfBuiltAccountShadowsNothingAndIsClearedAway(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.staffed("")
		for _, next := range []struct {
			declared string
			hosts    []string
		}{{`["%"]`, []string{"%"}}, {`["%", 127.0.0.1]`, []string{"%", "127.0.0.1"}}} {
			declare := func(hosts string) {
				s.acme.Declare("users: [{name: owner, access: owner}, {name: reader, access: readonly, hosts: " + hosts + "}]")
			}
			declare(`["%", 127.0.0.1]`)
			s.Proxy.CutAt(testenv.After, func(request string) bool { return strings.Contains(request, "CREATE USER `") })
			s.Pass()
			if !s.Proxy.Broken() {
				t.Fatal("no account was made")
			}
			s.as("reader").allowed("SELECT * FROM items")

			s.Stop()
			s.Proxy.Heal()
			declare(next.declared)
			s.Converge()
			s.expectHosts("reader", next.hosts...)
			s.as("reader").allowed("SELECT * FROM items")
		}
	})
}

func TestANamesakeOnAnotherHostIsAStranger(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.byHand("CREATE USER $t_reader@'10.1.2.3'")
		s.acme.Declare(staff)
		s.Converge()
		s.acme.Expect(tenant.StateBlocked, fault.Conflict)

		s.byHand("DROP USER $t_reader@'10.1.2.3'")
		s.staffed("")
		s.byHand("CREATE USER $t_reader@'127.0.0.1' IDENTIFIED BY 'theirs'", "GRANT INSERT ON $db.items TO $t_reader@'127.0.0.1'")
		stranger := s.open(s.dsn("$t_reader", "theirs"))
		insert := s.expand("INSERT INTO $db.items (id) VALUES (2)")
		stranger.allowed(insert)
		s.Converge()
		stranger.refused(insert)
		s.expectNote(s.acme.Login("reader"), "127.0.0.1", "not grantd's")

		s.apply("users: [{name: owner, access: owner}]")
		s.Advance(drivertest.Grace)
		s.Converge()
		s.expectHosts("reader", "127.0.0.1")
		stranger.allowed("DO 1")
	})
}

func TestADefinerStaysLockedWhileItsObjectsDo(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.Store.AllowDelete = true
		const rest = "deletionPolicy: delete\nusers:\n- {name: reader, access: readonly}\n- {name: heir, access: owner}\n"
		s.staffed("")
		s.as("owner").allowed("CREATE VIEW notes AS SELECT note FROM items")
		owner := s.acme.Credential("owner").Env["DB_DSN"]
		outlive := func() {
			s.Converge()
			s.Advance(drivertest.Grace)
			s.Converge()
			s.Converge()
		}

		s.acme.Declare(rest)
		outlive()
		s.expectHosts("owner", "%")
		s.shutOut("a removed definer", owner)
		s.as("reader").allowed("SELECT * FROM notes")

		s.as("heir").allowed("DROP VIEW notes", "CREATE PROCEDURE tidy() DO 1")
		s.Converge()
		s.expectHosts("owner")

		s.acme.Remove()
		outlive()
		s.expectHosts("heir")
		if s.HasContainer(t, s.acme.Container) {
			t.Error("the database is still there")
		}
	})
}

func TestADefinerAtAFormerHostKeepsItsViewsAndItsClientsWorking(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		declare := func(host string) {
			s.apply("users: [{name: reader, access: readonly}, {name: owner, access: owner, hosts: ['" + host + "']}]")
		}
		declare("127.0.0.1")
		s.as("owner").allowed("CREATE TABLE items (id INT)", "CREATE VIEW ids AS SELECT id FROM items")

		// The server goes on choosing the former account for this client.
		declare("127.%")
		s.acme.Revoke("owner")
		s.Converge()
		owner := s.as("owner").allowed("SELECT * FROM ids")

		declare("10.%")
		owner.ended()
		s.shutOut("a host that is no longer declared", s.acme.Credential("owner").Env["DB_DSN"])
		s.as("reader").allowed("SELECT * FROM ids")
		s.expectHosts("owner", "10.%", "127.0.0.1")
	})
}

func TestADroppedDefinerIsMadeAgain(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.useAdmin()
		s.staffed("")
		s.as("owner").allowed("CREATE VIEW notes AS SELECT note FROM items")
		s.byHand("DROP USER $t_owner")
		if !s.mariaDB() {
			s.Pass()
			s.acme.Expect(tenant.StateBlocked, fault.MissingPrivilege)
			_, mend, _ := strings.Cut(s.acme.Status().Message, ": GRANT ")
			s.byHand("GRANT " + mend)
		}
		s.Converge()
		s.as("owner").allowed("SELECT * FROM notes")
	})
}

func TestASecondPasswordAddedByHandIsTakenAway(t *testing.T) {
	onEach(t, func(_ *testing.T, s *scene) {
		s.staffed("")
		old := s.acme.Credential("reader").Env["DB_DSN"]
		s.acme.Rotate("reader")
		s.Converge()
		if s.mariaDB() {
			s.byHand("ALTER USER $t_reader IDENTIFIED VIA unix_socket OR mysql_native_password USING PASSWORD('planted')")
		} else {
			s.byHand("ALTER USER $t_reader IDENTIFIED BY 'planted' RETAIN CURRENT PASSWORD")
		}
		s.open(s.dsn("$t_reader", "planted"))
		s.Converge()
		s.shutOut("the planted password", s.dsn("$t_reader", "planted"))
		s.shutOut("a password that neither grantd nor the server has", old)
		s.as("reader").allowed("SELECT * FROM items")
	})
}

func TestApplyRefusesWhatIsNotTheTenants(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		s.staffed("")
		s.byHand("CREATE USER $t_reader@'10.1.2.3', $t_guest")
		s.Stop()
		session, sound := s.Session(), s.acme.Target()
		_, err := session.Lock(t.Context(), "test")
		must(t, err)

		named := func(login string) drivers.Target {
			return drivers.Target{Container: sound.Container, Logins: []drivers.Login{{Name: login}}}
		}
		database := func(name string) fact.Object { return fact.Object{Type: fact.Database, Database: name} }
		reader, guest, own := s.acme.Login("reader"), s.expand("$t_guest"), database(sound.Container.Database)
		work := func(target drivers.Target, op fact.Op, f fact.Fact) drivers.Work {
			return drivers.Work{Target: target, Changes: []fact.Change{{Op: op, Fact: f}}}
		}
		cases := map[string]drivers.Work{
			"locking root":       work(named("root"), fact.Remove, fact.Fact{Kind: fact.Open, Subject: "root", Host: "%"}),
			"dropping the admin": work(named(testenv.Admin), fact.Remove, fact.Fact{Kind: fact.Login, Subject: testenv.Admin, Host: "%"}),
			"revoking from root": work(sound, fact.Remove, fact.Fact{Kind: fact.Privilege, Subject: "root", Host: "%", Name: "select", Object: own}),
			"dropping the ledger": work(drivers.Target{Container: tenant.Container{Database: "grantd"}, Drop: true},
				fact.Remove, fact.Fact{Kind: fact.Container, Object: database("grantd")}),
			"dropping data that is to stay": work(sound, fact.Remove, fact.Fact{Kind: fact.Container, Object: own}),
			"dropping a namesake":           work(sound, fact.Remove, fact.Fact{Kind: fact.Login, Subject: reader, Host: "10.1.2.3"}),
			"dropping a stranger":           work(sound, fact.Remove, fact.Fact{Kind: fact.Login, Subject: guest, Host: "%"}),
			"granting to a stranger":        work(sound, fact.Add, fact.Fact{Kind: fact.Privilege, Subject: guest, Host: "%", Name: "select", Object: own}),
			"granting elsewhere":            work(sound, fact.Add, fact.Fact{Kind: fact.Privilege, Subject: reader, Host: "%", Name: "select", Object: database("mysql")}),
			"granting the grant option":     work(sound, fact.Add, fact.Fact{Kind: fact.Privilege, Subject: reader, Host: "%", Name: "grant option", Object: own}),
			"granting on every database": work(sound, fact.Add,
				fact.Fact{Kind: fact.Privilege, Subject: reader, Host: "%", Name: "select", Object: fact.Object{Type: fact.Server}}),
		}
		for name, w := range cases {
			// A statement would reach the shared server, so none is sent unless the driver has none to send.
			if statements := session.Statements(w); len(statements) > 0 {
				t.Fatalf("%s would send %q", name, statements)
			}
			if err := session.Apply(t.Context(), []drivers.Work{w})[0]; fault.ReasonOf(err, "") != fault.Denied {
				t.Errorf("%s gave: %v", name, err)
			}
		}
	})
}
