package mysql_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/mysql"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

func offline(store config.Store) drivers.Driver {
	store.Admin = "ops_admin"
	return mysql.New(drivers.Options{Store: store})
}

func TestDerivedNamesFitAndStayApart(t *testing.T) {
	t.Parallel()
	resolve := func(name string, users ...string) tenant.Names {
		declared := &tenant.Tenant{Name: name}
		for _, user := range users {
			declared.Spec.Users = append(declared.Spec.Users, tenant.User{Name: user})
		}
		names, problems := offline(config.Store{}).Resolve(declared)
		if len(problems) > 0 {
			t.Fatal(problems)
		}
		return names
	}
	if n := resolve("acme-eu", "app"); n.Container.Database != "acme_eu" || n.Users[0] != (tenant.UserNames{Login: "acme_eu_app"}) {
		t.Errorf("plain names gave %+v", n)
	}
	if n := resolve("grantd"); n.Container.Database != "tenant_grantd" {
		t.Errorf("the ledger's name gave %+v", n)
	}
	if n := resolve("ops", "admin"); n.Users[0].Login != "tenant_ops_admin" {
		t.Errorf("the admin's name gave %+v", n)
	}

	long := strings.Repeat("a-", 31)
	a, b := resolve(long+"a", "reader-1", "reader-2"), resolve(long+"b")
	if escaped := strings.ReplaceAll(a.Container.Database, "_", `\_`); len(escaped) > 64 || a.Container == b.Container {
		t.Errorf("long names gave databases %s and %s", a.Container, b.Container)
	}
	if len(a.Users[0].Login) > 32 || a.Users[0] == a.Users[1] {
		t.Errorf("long names gave logins %+v", a.Users)
	}
}

func TestResolveRefusesWhatMySQLCannotHonour(t *testing.T) {
	t.Parallel()
	user := func(u tenant.User) tenant.Spec { return tenant.Spec{Users: []tenant.User{u}} }
	grant := func(g tenant.Grant) tenant.Spec { return user(tenant.User{Grants: []tenant.Grant{g}}) }
	for _, c := range []struct {
		field string
		spec  tenant.Spec
	}{
		{"schema", tenant.Spec{Schema: "s"}},
		{"prefix", tenant.Spec{Prefix: "/p/"}},
		{"extensions", tenant.Spec{Extensions: []string{"citext"}}},
		{"settings", tenant.Spec{Settings: map[string]string{"a": "b"}}},
		{"database", tenant.Spec{Database: "MySQL"}},
		{"database", tenant.Spec{Database: "grantd"}},
		{"database", tenant.Spec{Database: "trailing "}},
		{"database", tenant.Spec{Database: "shop🙂"}},
		{"database", tenant.Spec{Database: strings.Repeat("_", 33)}},
		{"users[0].login", user(tenant.User{Login: strings.Repeat("x", 36)})},
		{"users[0].login", user(tenant.User{Login: "root"})},
		{"users[0].login", user(tenant.User{Login: "public"})},
		{"users[0].login", user(tenant.User{Login: "ops_admin"})},
		{"users[0].login", user(tenant.User{Login: " root"})},
		{"users[0].auth", user(tenant.User{Auth: tenant.Certificate})},
		{"users[0].rotation.expireAfter", user(tenant.User{Rotation: tenant.Rotation{ExpireAfter: tenant.Duration(time.Hour)}})},
		{"users[0].serverPrivileges[0]", user(tenant.User{ServerPrivileges: []string{"super"}})},
		{"users[0].serverPrivileges[0]", user(tenant.User{ServerPrivileges: []string{"select"}})},
		{"users[0].hosts[0]", user(tenant.User{Hosts: []string{"a`b"}})},
		{"users[0].hosts[0]", user(tenant.User{Hosts: []string{"10.1.2.3/8"}})},
		{"users[0].hosts[0]", user(tenant.User{Hosts: []string{"fd00::/8"}})},
		{"users[0].hosts", user(tenant.User{Auth: tenant.EntraID, Entra: tenant.Entra{Name: "ops"}, Hosts: []string{"%"}})},
		{"users[0].entra", user(tenant.User{Auth: tenant.EntraID, Entra: tenant.Entra{Name: "app", Type: tenant.EntraService}})},
		{"users[0].grants[0].sequence", grant(tenant.Grant{Sequence: "s"})},
		{"users[0].grants[0].schema", grant(tenant.Grant{Schema: "s"})},
		{"users[0].grants[0].privileges[0]", grant(tenant.Grant{Privileges: []string{"all"}})},
		{"users[0].grants[0].privileges[0]", grant(tenant.Grant{Privileges: []string{"grant option"}})},
		{"users[0].grants[0].privileges[0]", grant(tenant.Grant{Table: "t", Privileges: []string{"execute"}})},
		{"users[0].grants[0].privileges[0]", grant(tenant.Grant{Table: "t", Columns: []string{"c"}, Privileges: []string{"delete"}})},
	} {
		_, problems := offline(config.Store{}).Resolve(&tenant.Tenant{Name: "acme", Spec: c.spec})
		if len(problems) != 1 || problems[0].Field != c.field {
			t.Errorf("%+v should be refused at %s, but gave: %v", c.spec, c.field, problems)
		}
	}
}

func TestACredentialReadsBackAndAsksForTheStoresTLS(t *testing.T) {
	t.Parallel()
	c := drivers.Credential{Container: tenant.Container{Database: "a/b ?c"}, Login: "x@y/z", Key: secret.Key{Password: secret.NewPassword()}}
	for _, want := range []struct {
		address          string
		mode             config.TLSMode
		inDSN, inAddress string
	}{
		{"db.example.com:3306", "", "true", "VERIFY_IDENTITY"},
		{"db.example.com:3306", config.TLSRequire, "skip-verify", "REQUIRED"},
		{"db.example.com:3306", config.TLSDisable, "", ""},
		{"127.0.0.1:3306", "", "preferred", ""},
	} {
		env := offline(config.Store{Addresses: []string{want.address}, Advertise: []string{"[fd00::1]:6033"}, TLS: config.TLS{Mode: want.mode}}).Env(c)
		dsn, err := gomysql.ParseDSN(env["DB_DSN"])
		must(t, err)
		address, err := url.Parse(env["DATABASE_URL"])
		must(t, err)
		password, _ := address.User.Password()
		for _, got := range [][4]string{
			{dsn.User, dsn.Passwd, dsn.Addr, dsn.DBName},
			{address.User.Username(), password, address.Host, address.Path[1:]},
			{env["DB_USER"], env["DB_PASSWORD"], "[" + env["DB_HOST"] + "]:" + env["DB_PORT"], env["DB_NAME"]},
		} {
			if got != [4]string{c.Login, c.Key.Password.Reveal(), "[fd00::1]:6033", c.Container.Database} {
				t.Errorf("a credential reads back as %q", got)
			}
		}
		if dsn.TLSConfig != want.inDSN || address.Query().Get("ssl-mode") != want.inAddress || !dsn.ParseTime {
			t.Errorf("%+v gave %s and %s", want, env["DB_DSN"], address.Redacted())
		}
	}
}

func TestACredentialAsksOnlyForThePrivateCAWhereTheCertificateIsForAnotherName(t *testing.T) {
	t.Parallel()
	store := config.Store{Addresses: []string{"10.0.0.5:3306"}, TLS: config.TLS{CAFile: "ca.pem", ServerName: "db.example.com"}}
	for advertised, mode := range map[string]string{"10.0.0.5:3306": "VERIFY_CA", "db.example.com:3306": "VERIFY_IDENTITY"} {
		store.Advertise = []string{advertised}
		if got := offline(store).Env(drivers.Credential{Login: "app", CAFile: "ca.crt"})["DATABASE_URL"]; !strings.HasSuffix(got, "ssl-mode="+mode) {
			t.Errorf("%s should ask for %s", got, mode)
		}
	}
}
