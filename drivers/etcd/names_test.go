package etcd_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

func resolve(name string, spec tenant.Spec) (tenant.Names, tenant.Problems) {
	return newDriver("test", config.Store{Name: "kv", Admin: "grantd_admin"}).Resolve(&tenant.Tenant{Name: name, Spec: spec})
}

func TestWhatEtcdCannotHonourIsRefusedAtItsField(t *testing.T) {
	withUser := func(u tenant.User) tenant.Spec { return tenant.Spec{Users: []tenant.User{u}} }
	withGrant := func(g tenant.Grant) tenant.Spec { return withUser(user("app", "", g)) }
	for _, c := range []struct {
		spec         tenant.Spec
		field, words string
	}{
		{tenant.Spec{Database: "d"}, "database", "use prefix"},
		{tenant.Spec{Schema: "s"}, "schema", "use prefix"},
		{tenant.Spec{Extensions: []string{"citext"}}, "extensions", "etcd"},
		{tenant.Spec{Settings: map[string]string{"a": "b"}}, "settings", "etcd"},
		{tenant.Spec{Prefix: "/"}, "prefix", "every other tenant"},
		{tenant.Spec{Prefix: "_grantd"}, "prefix", "ledger"},
		{tenant.Spec{Prefix: "_grantd/records/"}, "prefix", "ledger"},
		{tenant.Spec{Prefix: "/a\n/"}, "prefix", "printed"},
		{tenant.Spec{Prefix: strings.Repeat("a", 2000)}, "prefix", "limit"},
		{withUser(tenant.User{Login: "root"}), "users[0].login", "admin"},
		{withUser(tenant.User{Login: "grantd_admin"}), "users[0].login", "admin"},
		{withUser(tenant.User{Login: "other_app.alt"}), "users[0].login", `".alt"`},
		{withUser(tenant.User{Login: "other_app.alt7"}), "users[0].login", `".alt7"`},
		{withUser(tenant.User{Login: "other_app.role"}), "users[0].login", `".role"`},
		{withUser(tenant.User{Login: strings.Repeat("a", 256)}), "users[0].login", "limit"},
		{withUser(tenant.User{Hosts: []string{"%"}}), "users[0].hosts", "etcd"},
		{withUser(tenant.User{ConnectionLimit: 5}), "users[0].connectionLimit", "etcd"},
		{withUser(tenant.User{ServerPrivileges: []string{"process"}}), "users[0].serverPrivileges", "etcd"},
		{withUser(tenant.User{Auth: tenant.AWSIAM}), "users[0].auth", "aws-iam"},
		{withUser(tenant.User{Auth: tenant.Certificate}), "users[0].auth", "clientCA"},
		{withUser(tenant.User{Rotation: tenant.Rotation{ExpireAfter: 1}}), "users[0].rotation.expireAfter", "certificate"},
		{withGrant(tenant.Grant{Table: "t"}), "users[0].grants[0].table", "use prefix"},
		{withGrant(grant("a", "read", "select")), "users[0].grants[0].privileges[1]", "read, write"},
		{withGrant(grant("/other/", "read")), "users[0].grants[0].prefix", "outside"},
		{withGrant(grant("/acme-eu/", "read")), "users[0].grants[0].prefix", "outside"},
		{withGrant(grant("../other/", "read")), "users[0].grants[0].prefix", "lead out"},
	} {
		_, problems := resolve("acme", c.spec)
		if len(problems) != 1 || problems[0].Field != c.field || !strings.Contains(problems[0].Message, c.words) {
			t.Errorf("%+v: got %q, want one problem at %s that says %q", c.spec, problems, c.field, c.words)
		}
	}
}

func TestDerivedNamesCollideWithNoOtherAndNotWithTheAdmin(t *testing.T) {
	names, problems := resolve("grantd", tenant.Spec{Users: []tenant.User{
		{Name: "app"}, {Name: "app-alt"}, {Name: "app-role"}, {Name: "admin"}, {Name: "admin-user"},
	}})
	if problems != nil || names.Container.Prefix != "/grantd/" {
		t.Fatalf("got %v, %v", names.Container, problems)
	}
	seen := map[string]bool{"grantd_admin": true}
	for _, n := range names.Users {
		for _, name := range []string{n.Login, n.Twin, n.Role} {
			if seen[name] {
				t.Errorf("%q is used twice", name)
			}
			seen[name] = true
		}
	}
}

func TestEndpointsSayWhetherToUseTLS(t *testing.T) {
	remote := []string{"a.example.com:2379", "b.example.com:2379"}
	for want, store := range map[string]config.Store{
		"https://a.example.com:2379,https://b.example.com:2379": {Addresses: remote, Advertise: remote},
		"http://a.example.com:2379":                             {Addresses: remote, Advertise: remote[:1], TLS: config.TLS{Mode: config.TLSDisable}},
		"127.0.0.1:2379":                                        {Addresses: []string{"127.0.0.1:2379"}, Advertise: []string{"127.0.0.1:2379"}},
	} {
		got := newDriver("test", store).Env(drivers.Credential{
			Container: tenant.Container{Prefix: "/acme/"}, Login: "acme_app", Key: secret.Key{Password: "word"},
		})
		if !maps.Equal(got, map[string]string{"DB_USER": "acme_app", "DB_PASSWORD": "word", "DB_PREFIX": "/acme/", "DB_ENDPOINTS": want}) {
			t.Errorf("got %v, want endpoints %s", got, want)
		}
	}
}
