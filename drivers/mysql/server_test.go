package mysql_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// TestServerSettings changes what holds for a whole server, so its cases take turns on one of their own.
func TestServerSettings(t *testing.T) {
	t.Parallel()
	for _, v := range testenv.Versions(tenant.MySQL) {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			options := testenv.Options{LogStatements: true, Flags: []string{"--sql-mode=ANSI,NO_BACKSLASH_ESCAPES"}}
			if v == testenv.MySQL84 {
				options.Flags = append(options.Flags, "--mysql-native-password=ON")
			}
			server := testenv.Private(t, v, options)
			for _, each := range []struct {
				name string
				run  func(*testing.T, *scene)
			}{
				{"no password is in the log", noPasswordIsLogged},
				{"a read-only server is not written to", readOnlyServer},
				{"routine grants that the server forgets are made again or let be", forgottenRoutineGrants},
				{"an adopted login keeps an older plugin", olderPlugins},
				{"grants are exact with partial revokes off and on", partialRevokes},
				{"an anonymous account is named as the cause of a refusal", anonymousAccount},
				{"a password policy", passwordPolicy},
			} {
				t.Run(each.name, func(t *testing.T) { each.run(t, newScene(t, server)) })
			}
		})
	}
}

func noPasswordIsLogged(t *testing.T, s *scene) {
	s.acme.Declare(staff)
	shown := strings.Join(s.Statements(), "\n")
	s.staffed("")
	first := s.acme.Credential("owner").Key().Password
	s.acme.Rotate("owner")
	s.Converge()
	log := s.server.Log(t)
	if !strings.Contains(log, "ALTER USER") || strings.Contains(log, first.Reveal()) || strings.Contains(log, s.acme.Credential("owner").Key().Password.Reveal()) {
		t.Error("the server's log has a password, or no statements")
	}
	if !strings.Contains(shown, "'<hash>'") || strings.Contains(shown, " 0x") || strings.Contains(shown, "'*") {
		t.Errorf("the plan shows a hash, or no account:\n%s", shown)
	}
}

func readOnlyServer(t *testing.T, s *scene) {
	s.staffed("")
	s.acme.Declare(staff + "- {name: late, access: readonly}")
	state := func() string {
		return fmt.Sprint(s.hosts(t, s.acme.Login("late")), s.strings(t, "SELECT SUM(counter) FROM grantd.records"), s.strings(t, "SELECT SUM(connection) FROM grantd.locks"))
	}
	before := state()

	// The first pass still holds the lock that it took on the primary.
	s.byHand("SET GLOBAL read_only = ON")
	for range 2 {
		s.Pass()
		if err := s.Failures(); err == nil || state() != before {
			t.Errorf("a pass on a read-only server gave %v, and changed %s to %s", err, before, state())
		}
	}
	s.acme.Expect(tenant.StateFailed, fault.ReadOnly)
	if failed := findings(s.Session().Doctor(t.Context()), check.Failed); len(failed) != 1 {
		t.Errorf("doctor found: %+v", failed)
	}

	target := s.acme.Target()
	reader := drivers.Trial{Target: target, Login: *target.Login(s.acme.Login("reader")), Key: s.acme.Credential("reader").Key()}
	if failed := findings(s.Session().Verify(t.Context(), reader), check.Failed); len(failed) != 1 || !strings.Contains(failed[0].Message, "read-only") {
		t.Errorf("verify found: %+v", failed)
	}

	s.byHand("SET GLOBAL read_only = OFF")
	s.Converge()
	s.as("late").allowed("SELECT * FROM items")
}

func anonymousAccount(t *testing.T, s *scene) {
	s.byHand("CREATE USER ''@localhost")
	s.Store.Addresses = []string{s.server.Socket()}
	_, err := s.driver().Connect(t.Context())
	mend := regexp.MustCompile(`DROP USER [^)]+`).FindString(fmt.Sprint(err))
	if mend == "" {
		t.Fatalf("logging in gave: %v", err)
	}
	s.byHand(mend)
	s.Session()
}

func forgottenRoutineGrants(_ *testing.T, s *scene) {
	const clerk = "- {name: clerk, grants: [{routine: größe, privileges: [execute]}]}"
	s.apply(staff)
	s.as("owner").allowed("CREATE PROCEDURE größe() DO 1")
	s.apply(staff + clerk)
	s.as("clerk").allowed("CALL größe")

	s.byHand("FLUSH PRIVILEGES") // as a restart does
	s.as("clerk").refused("CALL größe")
	s.Converge()
	s.as("clerk").allowed("CALL größe")

	// The row that the owner got for creating it can no longer be revoked, and grants nothing.
	s.apply("users: [{name: owner, access: readonly}, {name: clerk, access: readonly}]")
	s.as("owner").refused("CALL größe")
	s.as("clerk").refused("CALL größe")
}

func olderPlugins(_ *testing.T, s *scene) {
	switch s.server.Version {
	case testenv.MariaDB:
		s.byHand("INSTALL SONAME 'auth_ed25519'")
		s.rotateAdopted("IDENTIFIED VIA ed25519 USING PASSWORD('Old-passw0rd')")
	case testenv.MySQL84:
		s.rotateAdopted("IDENTIFIED WITH mysql_native_password BY 'Old-passw0rd'")
	default:
		s.rotateAdopted("IDENTIFIED WITH sha256_password BY 'Old-passw0rd'")
	}
}

func partialRevokes(t *testing.T, s *scene) {
	lookalike := s.Tenant("lookalike")
	lookalike.Container.Database = strings.Replace(s.acme.Container.Database, "_", "x", 1)
	lookalike.Declare(staff)
	s.staffed("")
	must(t, lookalike.Dial("owner").Create(t.Context(), lookalike.Container, "items"))
	expectExact := func() {
		t.Helper()
		s.Converge()
		s.as("reader").allowed("SELECT * FROM items").refused("SELECT * FROM " + table(lookalike.Container, "items"))
	}
	expectExact()
	if s.mariaDB() {
		return // it has no such setting
	}

	s.byHand("SET GLOBAL partial_revokes = ON", "CREATE USER $t_auditor", "GRANT SELECT ON *.* TO $t_auditor", "REVOKE SELECT ON $db.* FROM $t_auditor")
	expectExact()
	reaches, err := s.Session().Access(t.Context(), s.acme.Target())
	must(t, err)
	if listed := fmt.Sprint(reaches, s.acme.Status().Notes); strings.Contains(listed, "auditor") || !strings.Contains(fmt.Sprint(lookalike.Status().Notes), "auditor") {
		t.Errorf("a partial revoke was not taken into account: %s", listed)
	}

	s.byHand("DROP USER $t_auditor", "SET GLOBAL partial_revokes = OFF")
	expectExact()
}

func passwordPolicy(t *testing.T, s *scene) {
	if s.mariaDB() {
		s.byHand("INSTALL SONAME 'simple_password_check'")
		s.acme.Declare(staff)
		s.Pass()
		s.acme.Expect(tenant.StateBlocked, fault.MissingPrivilege)
		failed := findings(s.Session().Doctor(t.Context()), check.Failed)
		if len(failed) != 1 || !strings.Contains(s.acme.Status().Message, failed[0].Mend) {
			t.Fatalf("doctor found %+v, and the status says: %s", failed, s.acme.Status().Message)
		}
		s.byHand(failed[0].Mend)
	} else {
		s.byHand("INSTALL COMPONENT 'file://component_validate_password'", "SET GLOBAL validate_password.policy = MEDIUM",
			"SET GLOBAL password_history = 5", "SET GLOBAL password_require_current = ON", "SET GLOBAL default_password_lifetime = 1")
	}
	s.staffed("")
	old := s.acme.Credential("reader").Env["DB_DSN"]
	s.acme.Rotate("reader")
	s.Converge()
	s.open(old)
	s.acme.Revoke("reader")
	s.Converge()
	s.shutOut("the revoked password", old)
	s.as("reader").allowed("SELECT * FROM items")
}

func TestAServerThatFoldsNames(t *testing.T) {
	t.Parallel()
	s := newScene(t, testenv.Private(t, testenv.MariaDB, testenv.Options{Flags: []string{"--lower-case-table-names=1"}}))
	s.staffed("- {name: clerk, grants: [{table: ITEMS, columns: [Id], privileges: [select]}]}")
	s.as("clerk").allowed("SELECT id FROM Items")

	capitals := s.Tenant("capitals")
	capitals.Container.Database = strings.ToUpper(s.acme.Container.Database)
	capitals.Declare(staff)
	s.Converge()
	capitals.Expect(tenant.StateBlocked, fault.Invalid)
}

func TestTheAdminsPasswordMayHoldAnything(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		const password = `^!#@/ :?&"`
		s.useAdmin("ALTER USER $t_admin IDENTIFIED BY '" + password + "'")
		s.Store.Password = config.Secret{File: filepath.Join(t.TempDir(), "password")}
		must(t, os.WriteFile(s.Store.Password.File, []byte("wrong\n"), 0o600))
		if _, err := s.driver().Connect(t.Context()); fault.ReasonOf(err, "") != fault.AdminRefused {
			t.Errorf("a wrong password gave: %v", err)
		}
		must(t, os.WriteFile(s.Store.Password.File, []byte(password+"\n"), 0o600))
		s.Store.Addresses = []string{s.server.Socket()}
		s.Store.Advertise, s.Store.TLS = s.Store.Addresses, config.TLS{}
		s.staffed("")
	})
}

func TestAStockServerThatCannotBeVerifiedSaysWhatToSet(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		mode := config.TLSRequire
		if s.mariaDB() {
			mode = config.TLSDisable
		}
		s.Store = s.server.Store("main")
		s.Store.TLS.Mode = config.TLSVerify
		if _, err := s.driver().Connect(t.Context()); !strings.Contains(fmt.Sprint(err), "set tls.mode: "+string(mode)) {
			t.Errorf("connecting gave: %v", err)
		}
		s.Store.TLS.Mode = mode
		s.Session()
	})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	for _, v := range []testenv.Version{testenv.MySQL84, testenv.MariaDB} {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, testenv.Private(t, v, testenv.Options{ClientCerts: true}))
			s.apply(staff)
			env := s.acme.Credential("owner").Env
			if !strings.Contains(env["DB_DSN"], "tls=true") || !containsAll(env["DATABASE_URL"], "ssl-mode=VERIFY_IDENTITY", "ssl-ca=") {
				t.Errorf("the credential does not ask for TLS: %s", strings.ReplaceAll(env["DB_DSN"]+" "+env["DATABASE_URL"], env["DB_PASSWORD"], "..."))
			}
			password := s.acme.Credential("owner").Key().Password
			must(t, s.probe("owner", nil, password))

			// A tenant does not get to use the admin's certificate.
			s.byHand("ALTER USER $t_owner REQUIRE X509")
			if err := s.probe("owner", nil, password); !errors.Is(err, drivers.ErrKeyRefused) {
				t.Errorf("probing a login that needs a certificate gave: %v", err)
			}

			sound := s.Store.TLS
			for name, spoil := range map[string]func(*config.TLS){
				"another CA":     func(c *config.TLS) { c.CAFile = testenv.NewCA(t).CertFile },
				"another name":   func(c *config.TLS) { c.ServerName = "other.example.com" },
				"no certificate": func(c *config.TLS) { c.CertFile, c.KeyFile = "", "" },
				"no TLS":         func(c *config.TLS) { c.Mode = config.TLSDisable },
			} {
				s.Store.TLS = sound
				spoil(&s.Store.TLS)
				if session, err := s.driver().Connect(t.Context()); err == nil {
					session.Close()
					t.Errorf("the admin connected with %s", name)
				}
			}
		})
	}
}
