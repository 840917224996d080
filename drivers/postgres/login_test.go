package postgres_test

import (
	"bytes"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/postgres"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/cloud/cloudtest"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// connect logs in as a store's admin, and out again.
func connect(t *testing.T, store config.Store, token drivers.TokenSource) error {
	t.Helper()
	session, err := postgres.New(drivers.Options{Instance: "main", Store: store, Token: token}).Connect(t.Context())
	if err == nil {
		session.Close()
	}
	return err
}

func expectError(t *testing.T, err error, reason fault.Reason, words ...string) {
	t.Helper()
	if err == nil || fault.ReasonOf(err, "") != reason {
		t.Fatalf("want an error for %s, got %v (%s)", reason, err, fault.ReasonOf(err, ""))
	}
	mentions(t, err.Error(), words...)
}

func TestRefusalOnLoopbackGivesItsCauseAlone(t *testing.T) {
	t.Parallel()
	store := testenv.Shared(t, testenv.Postgres18).Store("main")
	store.Admin, store.TLS = "nobody", config.TLS{}
	refused := connect(t, store, nil)
	expectError(t, refused, fault.AdminRefused, "password authentication failed")
	store.Addresses = []string{testenv.FreeAddress(t)}
	down := connect(t, store, nil)
	expectError(t, down, fault.Unreachable, "connection refused")
	if both := refused.Error() + down.Error(); strings.Contains(both, "TLS") || strings.Contains(both, "\n") {
		t.Errorf("the errors say more than their cause: %s", both)
	}
}

func TestTLSIsVerifiedUnlessTheConfigSaysOtherwise(t *testing.T) {
	t.Parallel()
	server, plain := testenv.Private(t, testenv.Postgres18, testenv.Options{TLS: true}), testenv.Shared(t, testenv.Postgres18)
	// The unspecified address leads to the same listener, but does not count as loopback.
	remote := func(s *testenv.Server, tls config.TLS) config.Store {
		store := s.Store("main")
		store.Addresses, store.TLS = []string{strings.Replace(s.Address(), "127.0.0.1", "0.0.0.0", 1)}, tls
		return store
	}
	ours, other := server.CA.CertFile, testenv.NewCA(t).CertFile
	expectError(t, connect(t, remote(server, config.TLS{}), nil), fault.Unreachable, "certificate")
	expectError(t, connect(t, remote(server, config.TLS{CAFile: other, ServerName: "localhost"}), nil), fault.Unreachable, "unknown authority")
	expectError(t, connect(t, remote(server, config.TLS{CAFile: ours}), nil), fault.Unreachable, "not 0.0.0.0")
	expectError(t, connect(t, remote(plain, config.TLS{}), nil), fault.Unreachable, "refused TLS")
	expectError(t, connect(t, remote(plain, config.TLS{Mode: config.TLSRequire}), nil), fault.Unreachable, "refused TLS")

	must(t, connect(t, remote(server, config.TLS{CAFile: ours, ServerName: "localhost"}), nil))
	must(t, connect(t, remote(server, config.TLS{Mode: config.TLSRequire}), nil))
	must(t, connect(t, remote(plain, config.TLS{Mode: config.TLSDisable}), nil))
	local := server.Store("main")
	local.TLS = config.TLS{}
	must(t, connect(t, local, nil))
	local.Addresses = []string{server.Socket()}
	must(t, connect(t, local, nil))
}

func TestAdminLogsInByCertificateAndTenantsGetItsCA(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		server := testenv.Private(t, v, testenv.Options{ClientCerts: true})
		r := newRig(t, backend{server: server})
		r.Store = server.Store("main")
		a := r.applied("acme", staff)
		a.Rotate("reader") // whose proof must not offer the admin's certificate
		r.Converge()
		mentions(t, a.Credential("reader").Env["DATABASE_URL"], "sslmode=verify-full&sslrootcert="+r.Config.Credentials.Dir)
		a.as("reader").may("TABLE items")

		store, stranger := r.Store, server.CA.Issue(t, "stranger")
		store.TLS.CertFile, store.TLS.KeyFile = stranger.CertFile, stranger.KeyFile
		expectError(t, connect(t, store, nil), fault.AdminRefused, "certificate authentication failed")
	})
}

// byToken makes a rig whose admin logs in with a cloud's token.
func byToken(t *testing.T, b backend, auth tenant.Auth) (*rig, *cloudtest.Authority, *cloudtest.Front) {
	t.Helper()
	r, authority := newRig(t, b), cloudtest.Start(t)
	front := authority.PostgresFront(t, b.server)
	r.Store.Auth, r.Store.Password, r.Store.AWS.Region = auth, config.Secret{}, "eu-west-1"
	r.Store.Addresses, r.Store.TLS = []string{front.Address}, config.TLS{CAFile: front.CAFile}
	r.Store.Advertise = r.Store.Addresses
	r.Token = authority.Source(r.Store)
	return r, authority, front
}

func TestAdminsTokenIsFetchedForEachConnection(t *testing.T) {
	t.Parallel()
	for _, auth := range []tenant.Auth{tenant.EntraID, tenant.AWSIAM} {
		t.Run(string(auth), func(t *testing.T) {
			t.Parallel()
			r, authority, front := byToken(t, backend{server: testenv.Shared(t, testenv.Postgres18)}, auth)
			r.applied("acme", staff)
			authority.Expire()
			r.applied("later", staff) // the running session must connect to a new database
			if issued, offered := authority.Issued(), front.Offered(); len(issued) != len(offered) || len(issued) < 4 {
				t.Errorf("%d tokens were fetched for %d connections", len(issued), len(offered))
			}
			if log := r.Log(); slices.ContainsFunc(front.Offered(), func(token string) bool { return strings.Contains(log, token) }) {
				t.Error("a token is in the log")
			}
		})
	}
}

func TestAdminsTokenIsSentOnlyOverVerifiedTLS(t *testing.T) {
	t.Parallel()
	server := testenv.Shared(t, testenv.Postgres18)
	r, _, front := byToken(t, backend{server: server}, tenant.EntraID)
	for _, tls := range []config.TLS{{}, {Mode: config.TLSRequire}, {Mode: config.TLSDisable}} {
		store := r.Store
		store.TLS = tls
		expectError(t, connect(t, store, r.Token), fault.AdminRefused, "verified TLS")
	}
	store := r.Store
	store.Addresses = []string{server.Socket()}
	expectError(t, connect(t, store, r.Token), fault.AdminRefused, "verified TLS")
	store.Addresses = server.Addresses
	expectError(t, connect(t, store, r.Token), fault.Unreachable, "refused TLS")
	store.Addresses, store.TLS.CAFile = r.Store.Addresses, testenv.NewCA(t).CertFile
	expectError(t, connect(t, store, r.Token), fault.Unreachable, "unknown authority")
	if offered := front.Offered(); len(offered) > 0 {
		t.Errorf("%d tokens were sent", len(offered))
	}

	store = r.Store
	store.Admin = "dba-team"
	expectError(t, connect(t, store, r.Token), fault.AdminRefused, cloudtest.IdentityName, "dba-team", "group")
}

func TestDatabaseURLAsksForAsMuchTLSAsItCanCheck(t *testing.T) {
	t.Parallel()
	const remote = "pg.example.com:5432"
	for _, c := range []struct {
		address, caFile string
		tls             config.TLS
		want            string
	}{
		{remote, "", config.TLS{}, "sslmode=require"},
		{remote, "/my certs/ca.crt", config.TLS{CAFile: "ca.pem"}, "sslmode=verify-full&sslrootcert=/my%20certs/ca.crt"},
		{remote, "/ca.crt", config.TLS{CAFile: "ca.pem", ServerName: "other"}, "sslmode=verify-ca&sslrootcert=/ca.crt"},
		{remote, "", config.TLS{Mode: config.TLSDisable}, "sslmode=disable"},
		{"/run/postgresql/.s.PGSQL.5433", "", config.TLS{}, "sslmode=disable&host=/run/postgresql&port=5433"},
	} {
		store := config.Store{Addresses: []string{c.address}, Advertise: []string{c.address}, TLS: c.tls}
		env := postgres.New(drivers.Options{Store: store}).Env(drivers.Credential{
			Container: tenant.Container{Database: "acme"}, Login: "app", Key: secret.Key{Password: "secret"}, CAFile: c.caFile,
		})
		link, err := url.Parse(env["DATABASE_URL"])
		must(t, err)
		if password, _ := link.User.Password(); link.RawQuery != c.want || password != env[credential.PasswordKey] {
			t.Errorf("%+v gave %s", c, link)
		}
	}
}

func TestTwinThatTheHostRulesLeaveOutIsNotDelivered(t *testing.T) {
	t.Parallel()
	app, elsewhere := testenv.Name("app"), testenv.Name("elsewhere")
	server := testenv.Private(t, testenv.Postgres18, testenv.Options{HBA: []string{
		"host all postgres," + testenv.Admin + "," + app + " 127.0.0.1/32 scram-sha-256", "host all all 127.0.0.1/32 reject",
	}})
	r := newRig(t, backend{server: server, schemas: true})
	a := r.app("acme")
	a.apply("users: [{name: app, login: " + app + "}, {name: elsewhere, login: " + elsewhere + "}]")
	a.Rotate("app")
	a.Rotate("elsewhere")
	r.Pass()
	a.Expect(tenant.StateFailed, fault.ApplyFailed)
	mentions(t, a.Status().Message, "pg_hba.conf", "+"+quote(app))
	a.as("app").sees("SELECT session_user::text", app)
	if login := a.Credential("elsewhere").Env["DB_USER"]; login != elsewhere+".2" {
		t.Errorf("a user that grantd's address cannot try at all should be rotated, but is %s", login)
	}
	if findings := a.verify("elsewhere"); len(findings) != 1 || findings[0].Result != check.Warning {
		t.Errorf("verify should say that it could not try: %+v", findings)
	}

	hba := filepath.Join(server.Dir, "data", "pg_hba.conf")
	rules, err := os.ReadFile(hba)
	must(t, err)
	must(t, os.WriteFile(hba, bytes.Replace(rules, []byte(app), []byte("+"+quote(app)), 1), 0o600))
	server.Restart(t)
	r.Stop()
	r.Converge()
	a.as("app").sees("SELECT session_user::text", app+".2")
}
