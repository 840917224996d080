package etcd_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

const oldPassword = "from before"

// makeMess fills a server as years of tickets would.
func makeMess(h hand) {
	for _, key := range []string{"/shop/k", "/blog/k", "/orphan/k", "/registry/pods/k", "/teams/a/k", "loose", "/kept/old/k"} {
		h.put(key)
	}
	h.addRole("shop-read", read, under("/shop/"))
	h.addRole("shop-write", write, under("/shop/"))
	h.grant("shop-write", write, keys{from: "/shop/k"})
	h.addRole("orders", readWrite, under("/shop/orders/"))
	h.addRole("flag", write, keys{from: "/shop/flag"})
	h.addRole("blog", readWrite, under("/blog"))
	h.addRole("team-a", readWrite, under("/teams/a/"))
	h.addRole("kube", readWrite, under("/registry/"))
	h.addRole("everything", read, keys{"\x00", "\x00"})
	for name, roles := range map[string][]string{
		"Shop App": {"shop-read", "shop-write"}, "packer": {"shop-read", "orders"}, "flagger": {"flag"},
		"both": {"shop-read", "team-a"}, "blogger": {"blog"}, "team_a": {"team-a"},
		"apiserver": {"kube"}, "backup": {"everything"}, "dba": {"root", "orders"}, "idle": nil,
	} {
		h.addUser(name, oldPassword, roles...)
	}
}

// declareFound commits a discovery as import would print it.
func declareFound(t *testing.T, h *drivertest.Harness, found drivers.Discovery) *drivertest.Tenant {
	users := slices.Clone(found.Spec.Users)
	for i := range users {
		users[i].Name = fmt.Sprint("user", i)
	}
	flow, err := json.Marshal(append([]tenant.User{}, users...))
	must(t, err)
	tn := h.Tenant("imported" + strings.ReplaceAll(strings.TrimSuffix(found.Container.Prefix, "/"), "/", "-"))
	tn.Container = found.Container
	tn.Declare("adopt: true\nusers: " + string(flow))
	return tn
}

func TestMessyServerIsImportedAndAdoptedWhileItsClientsWork(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		h, hand, r := drivertest.New(t, backend{s}), byHand(t, s), connect(t, "import", s.Store("kv"))
		h.Store.Adoptable = config.Patterns{"*"}
		kept := h.Tenant("kept")
		kept.Container.Prefix = "/kept/new/"
		kept.Declare("users: [{name: app, access: owner}]")
		h.Converge()
		makeMess(hand)

		found, err := r.session.Discover(t.Context(), func(r tenant.Resource) bool {
			return r.Name == kept.Container.Prefix || strings.HasPrefix(r.Name, kept.Login("app"))
		})
		must(t, err)
		users, leftOut := map[string][]tenant.User{}, ""
		for _, d := range found {
			users[d.Container.Prefix] = d.Spec.Users
			leftOut += strings.Join(d.Inexpressible, "\n")
		}
		if want := map[string][]tenant.User{
			"/blog/": nil, "/orphan/": nil,
			"/shop/": {
				{Login: "Shop App", Access: tenant.ReadWrite},
				{Login: "packer", Access: tenant.ReadOnly, Grants: []tenant.Grant{grant("orders/", "write")}},
			},
			"/teams/a/": {{Login: "team_a", Access: tenant.ReadWrite}},
		}; !reflect.DeepEqual(users, want) {
			t.Fatalf("discovered %+v\nwant %+v", users, want)
		}
		for _, login := range []string{"flagger", "both", "blogger", "backup"} {
			if !strings.Contains(leftOut, fmt.Sprintf("login %q is left out", login)) {
				t.Errorf("nothing says that %s is left out, in:\n%s", login, leftOut)
			}
		}

		clients, before := map[string]*client{}, map[string]string{}
		rights := func(c *client) (all string) {
			for _, key := range []string{"/shop/k", "/shop/flag", "/shop/orders/k", "/blog/k", "/teams/a/k"} {
				all += c.can(t, key) + ","
			}
			return all
		}
		for _, login := range []string{"Shop App", "packer", "flagger", "both", "blogger", "team_a", "backup"} {
			clients[login] = r.dial(login, secret.Key{Password: oldPassword})
			before[login] = rights(clients[login])
		}
		var adopted []*drivertest.Tenant
		for _, d := range found {
			adopted = append(adopted, declareFound(t, h, d))
		}
		meanwhile(t, func(ctx context.Context) error {
			return errors.Join(clients["Shop App"].put(ctx, "/shop/k"), reading(clients["packer"], "/shop/")(ctx))
		}, func() {
			h.Converge()
			h.Stop()
			h.Converge()
		})

		for _, tn := range adopted {
			tn.Expect(tenant.StateReady, "")
		}
		after := map[string]string{}
		for login := range clients {
			after[login] = rights(r.dial(login, secret.Key{Password: oldPassword}))
		}
		if !maps.Equal(before, after) {
			t.Errorf("rights were %v\nand are %v", before, after)
		}
		if n := len(hand.permissions("shop-write")); n != 2 {
			t.Errorf("the old role has %d permissions, want 2", n)
		}

		// From now on the declaration is all that the login has.
		shop := adopted[2]
		shop.Declare("adopt: true\nusers: [{name: user0, login: Shop App, access: readonly}]")
		h.Converge()
		clients["Shop App"].expect(t, map[string]string{"/shop/k": "r"})
		clients["packer"].expect(t, map[string]string{"/shop/orders/k": ""})
	})
}

func TestLoginWithRightsOutsideThePrefixIsNotAdopted(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		h, hand := drivertest.New(t, backend{s}), byHand(t, s)
		h.Store.Adoptable = config.Patterns{"*"}
		makeMess(hand)
		for login, prefix := range map[string]string{"both": "/teams/a/", "blogger": "/blog/", "dba": "/shop/"} {
			before, _ := hand.roles(login)
			tn := declareFound(t, h, drivers.Discovery{
				Container: tenant.Container{Prefix: prefix}, Spec: tenant.Spec{Users: []tenant.User{{Login: login, Access: tenant.Owner}}},
			})
			h.Converge()
			tn.Expect(tenant.StateBlocked, fault.AdoptionRefused)
			if after, _ := hand.roles(login); !slices.Equal(before, after) {
				t.Errorf("%s had roles %q and has %q", login, before, after)
			}
		}
	})
}

func TestOldCertificatesNeverWorkAgain(t *testing.T) {
	onPrivate(t, testenv.Options{ClientCerts: true}, func(t *testing.T, s *testenv.Server) {
		h := drivertest.New(t, backend{s})
		tn := h.Tenant("acme")
		tn.Declare("users: [{name: app, access: readwrite, auth: certificate, rotation: {overlap: 10s}}]")
		h.Converge()
		var old []credential.Credential
		expect := func(c credential.Credential, rights string) {
			t.Helper()
			client, err := dial(t.Context(), c)
			must(t, err)
			defer client.Close()
			client.expect(t, map[string]string{tn.Container.Prefix + "k": rights})
		}
		for round := range 5 {
			old = append(old, tn.Credential("app"))
			if round%2 == 0 {
				tn.Revoke("app")
			} else {
				tn.Rotate("app")
				h.Converge()
				expect(old[round], "rw")
				h.Advance(11 * time.Second)
			}
			h.Converge()
			expect(tn.Credential("app"), "rw")
			for _, c := range old {
				expect(c, "")
			}
		}
	})
}

func TestATenantNamedRegistryGetsNothingOfKubernetes(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		h, root := drivertest.New(t, backend{s}), byHand(t, s)
		root.put("/registry/secrets/default/plans")
		whole, part := h.Tenant("registry"), h.Tenant("part")
		whole.Name, part.Container.Prefix = "registry", "/registry/secrets/"
		whole.Container.Prefix = "/registry/"
		for _, tn := range []*drivertest.Tenant{whole, part} {
			for adopt, reason := range map[string]fault.Reason{"false": fault.Conflict, "true": fault.Denied} {
				tn.Declare("adopt: " + adopt + "\nusers: [{name: app, access: readonly}]")
				h.Converge()
				tn.Expect(tenant.StateBlocked, reason)
				if _, made := root.roles(tn.Login("app")); made || tn.HasCredential("app") {
					t.Errorf("%s got a login or a credential", tn.Name)
				}
			}
			tn.Remove()
		}
	})
}
