package mysql_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/cloud/cloudtest"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// cloud is a scene on a managed server, whose admin logs in with a token from the real SDK.
type cloud struct {
	*scene
	*standIn
}

var socketPlugin sync.Once

func newCloud(t *testing.T, auth tenant.Auth) cloud {
	t.Helper()
	server := testenv.Shared(t, testenv.MySQL84)
	socketPlugin.Do(func() { server.Exec(t, "", "INSTALL PLUGIN auth_socket SONAME 'auth_socket.so'") }) // no other test's account has it
	c := cloud{newScene(t, server), startStandIn(t, server, auth)}
	c.useAdmin("ALTER USER $t_admin " + c.identified)
	c.enrol(c.Store.Admin, principal{c.Store.Admin, cloudtest.ClientID})
	c.Store.Addresses, c.Store.Advertise = []string{c.address}, []string{c.address}
	c.Store.Auth, c.Store.Password, c.Store.TLS = auth, config.Secret{}, config.TLS{CAFile: c.ca.CertFile}
	c.Store.AWS.Region = "eu-west-1"
	c.Token = c.authority.Source(c.Store)
	return c
}

func onEachCloud(t *testing.T, test func(t *testing.T, c cloud)) {
	t.Helper()
	t.Parallel()
	for _, auth := range []tenant.Auth{tenant.EntraID, tenant.AWSIAM} {
		t.Run(string(auth), func(t *testing.T) {
			t.Parallel()
			test(t, newCloud(t, auth))
		})
	}
}

// logIn is an application with a delivered credential. If that has no password, it fetches a token
// as an identity, which on AWS is a login name.
func (c cloud) logIn(delivered credential.Credential, identity string) (visitor, error) {
	t := c.t
	settings, err := gomysql.ParseDSN(delivered.Env["DB_DSN"])
	must(t, err)
	if settings.TLSConfig != "true" {
		t.Errorf("the credential asks for tls=%s", settings.TLSConfig)
	}
	settings.TLS = &tls.Config{RootCAs: c.ca.Pool(), ServerName: "localhost"}
	if settings.Passwd == "" {
		store := c.Store
		store.Admin, store.Entra.ClientID = identity, identity
		token, err := c.authority.Source(store).Token(t.Context())
		must(t, err)
		settings.Passwd = token.Reveal()
	}
	client, err := dialWith(t.Context(), settings)
	if err == nil {
		t.Cleanup(client.Close)
	}
	return visitor{client, t}, err
}

func (c cloud) as(user, identity string) visitor {
	c.t.Helper()
	v, err := c.logIn(c.acme.Credential(user), identity)
	must(c.t, err)
	return v
}

func (c cloud) shutOut(delivered credential.Credential, identity string) {
	c.t.Helper()
	if _, err := c.logIn(delivered, identity); !errors.Is(err, drivertest.ErrRefused) {
		c.t.Errorf("%q should not log in as %s, but gave: %v", identity, delivered.Env["DB_USER"], err)
	}
}

func (c cloud) connectError() error {
	session, err := c.driver().Connect(c.t.Context())
	if err == nil {
		session.Close()
	}
	return err
}

// withItems applies the staff and these users, and has the owner make a table.
func (c cloud) withItems(users string) {
	c.t.Helper()
	c.apply(staff + users)
	c.as("owner", "").allowed("CREATE TABLE items (id INT)")
}

func TestTheAdminLogsInWithAFreshTokenThatIsKeptNowhere(t *testing.T) {
	onEachCloud(t, func(t *testing.T, c cloud) {
		c.withItems("")
		if failed := findings(c.Session().Doctor(t.Context()), check.Failed); len(failed) > 0 {
			t.Errorf("doctor found: %+v", failed)
		}

		// The same driver has to reconnect, when the token that it began with is no longer good.
		c.authority.Expire()
		for _, id := range c.strings(t, "SELECT ID FROM information_schema.PROCESSLIST WHERE USER = ?", c.Store.Admin) {
			_, _ = c.root.ExecContext(t.Context(), "KILL "+id) // it may have gone by itself
		}
		c.acme.Rotate("reader")
		old := c.acme.Credential("reader")
		testenv.Eventually(t, func() error {
			c.Pass()
			return c.Failures()
		})
		if c.acme.Credential("reader").Key() == old.Key() {
			t.Error("the pass after the reconnection did not rotate")
		}

		issued := c.authority.Issued()
		if logins := c.answers.Load(); int64(len(issued)) < logins || logins < 2 {
			t.Errorf("%d logins had %d tokens", logins, len(issued))
		}
		kept := c.Log() + fmt.Sprint(c.acme.History(), c.acme.Status(), c.strings(t, "SELECT body FROM grantd.records"))
		for _, token := range issued {
			if strings.Contains(kept, token.Reveal()) {
				t.Fatal("a token is in the log, the journal or the ledger")
			}
		}
	})
}

func TestATokenIsNeverSentWithoutVerifiedTLS(t *testing.T) {
	onEachCloud(t, func(t *testing.T, c cloud) {
		sound := c.Store.TLS
		expectNothingSent := func(name string, setting config.TLS) {
			c.Store.TLS = setting
			if err := c.connectError(); err == nil || c.answers.Load() > 0 {
				t.Fatalf("with %s, connecting gave %v and sent %d secrets", name, err, c.answers.Load())
			}
		}
		expectNothingSent("no setting, on loopback", config.TLS{})
		expectNothingSent("an unchecked certificate", config.TLS{Mode: config.TLSRequire})
		expectNothingSent("TLS disabled", config.TLS{Mode: config.TLSDisable})
		expectNothingSent("another CA", config.TLS{CAFile: testenv.NewCA(t).CertFile})
		expectNothingSent("another name", config.TLS{CAFile: sound.CAFile, ServerName: "other.example.com"})
		c.plain.Store(true)
		expectNothingSent("a server that offers no TLS", sound)

		source := c.Token
		c.Token, c.Store.Password = nil, c.server.Store("main").Password
		expectNothingSent("a password that the server wants in the clear", config.TLS{})

		c.plain.Store(false)
		c.Token, c.Store.TLS = source, sound
		must(t, c.connectError())
	})
}

func TestARefusedEntraLoginNamesTheIdentityTheLoginAndTheRuleForGroups(t *testing.T) {
	t.Parallel()
	c := newCloud(t, tenant.EntraID)
	group := c.Store.Admin
	c.Store.Admin = cloudtest.IdentityName + "-of-the-group"
	c.Token = c.authority.Source(c.Store)
	c.acme.Declare(staff)
	c.Pass()
	c.acme.Expect(tenant.StateFailed, fault.AdminRefused)
	message := c.acme.Status().Message
	if !containsAll(message, `identity "`+cloudtest.IdentityName+`"`, cloudtest.ObjectID, c.Store.Admin, "group's name") {
		t.Errorf("the status says: %s", message)
	}

	c.Store.Admin = group
	c.Token = c.authority.Source(c.Store)
	c.apply(staff)
}

func TestEntraUsersGroupsAndServicesLogInWithTheirOwnTokens(t *testing.T) {
	t.Parallel()
	c := newCloud(t, tenant.EntraID)
	const (
		analyst, successor = "a-name-that-is-too-long-for-mysql@example.com", "successor@example.com"
		service            = "44444444-4444-4444-8444-444444444444"
	)
	group := c.expand("$t_team")
	users := func(name string) string {
		return fmt.Sprintf(`- {name: analyst, auth: entra, entra: {name: %s}, connectionLimit: 5, grants: [{table: items, privileges: [select]}]}
- {name: team, auth: entra, entra: {name: %s, type: group}, access: readonly}
- {name: worker, auth: entra, entra: {name: worker, objectId: %s, type: service}, access: readwrite}`, name, group, service)
	}
	c.withItems("")
	c.apply(staff + users(analyst))
	c.as("analyst", analyst).allowed("SELECT * FROM items").refused("DELETE FROM items")
	c.as("team", group).allowed("SELECT * FROM items").refused("DELETE FROM items")
	worker := c.as("worker", service).allowed("DELETE FROM items").refused("DROP TABLE items")
	c.shutOut(c.acme.Credential("worker"), analyst)
	delivered := c.acme.Credential("analyst")
	if _, has := delivered.Env[credential.PasswordKey]; has || delivered.Env["DB_USER"] != analyst {
		t.Errorf("the credential has a password, or is for %q", delivered.Env["DB_USER"])
	}

	c.acme.Declare(staff + users(successor))
	c.Converge()
	c.acme.Expect(tenant.StateBlocked, fault.Moved)
	c.as("analyst", analyst).allowed("SELECT * FROM items")
	c.shutOut(delivered, successor)

	c.apply(staff)
	worker.ended()
	c.shutOut(c.acme.Credential("worker"), service)
	c.Advance(drivertest.Grace)
	c.Converge()
	for _, user := range []string{"analyst", "team", "worker"} {
		c.expectHosts(user)
	}
}

func TestACloudUserHasNoPasswordAndLosesOneThatIsSetByHand(t *testing.T) {
	onEachCloud(t, func(t *testing.T, c cloud) {
		identity, auth := c.acme.Login("app"), "auth: aws-iam"
		if c.auth == tenant.EntraID {
			auth = "auth: entra, entra: {name: " + identity + "}"
		}
		c.withItems("- {name: app, access: readonly, " + auth + "}")
		delivered := c.acme.Credential("app")
		if _, has := delivered.Env[credential.PasswordKey]; has {
			t.Error("the credential has a password")
		}
		c.as("app", identity).allowed("SELECT * FROM items").refused("DELETE FROM items")
		c.shutOut(delivered, "another")

		c.byHand("ALTER USER $t_app IDENTIFIED WITH caching_sha2_password BY 'planted'")
		planted := credential.Credential{Env: map[string]string{"DB_DSN": strings.Replace(delivered.Env["DB_DSN"], "@", ":planted@", 1)}}
		_, err := c.logIn(planted, "")
		must(t, err)
		c.Converge()
		c.shutOut(planted, "")
		c.as("app", identity).allowed("SELECT * FROM items").refused("DELETE FROM items")
	})
}
