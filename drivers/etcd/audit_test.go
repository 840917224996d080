package etcd_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func covers(o fact.Object, key string) bool {
	switch {
	case o.Type == fact.Prefix:
		return strings.HasPrefix(key, o.Name)
	case o.Detail == "":
		return key == o.Name
	}
	return o.Name <= key && key < o.Detail
}

// listed returns what the reaches allow a login on a key, spelled as client.can does.
func listed(reaches []drivers.Reach, login, key string) (said string) {
	for _, privilege := range []string{"read", "write"} {
		if slices.ContainsFunc(reaches, func(r drivers.Reach) bool {
			return r.Login == login && r.Privilege == privilege && covers(r.Object, key)
		}) {
			said += privilege[:1]
		}
	}
	return said
}

// randomRange returns a key, a prefix or a range, with or without an end, among the points.
func randomRange(random *rand.Rand, points []string) keys {
	i := random.IntN(len(points) - 1)
	switch random.IntN(7) {
	case 0:
		return keys{from: points[i]}
	case 1:
		return keys{points[i], "\x00"}
	case 2, 3:
		return keys{points[i], points[i+1+random.IntN(len(points)-i-1)]}
	}
	return under(points[i])
}

// randomGraph makes strangers' roles and users under top, and returns every login with its key.
func (h hand) randomGraph(random *rand.Rand, top string, points []string, target drivers.Target) map[string]secret.Key {
	roles := []string{"root", target.Logins[0].Names.Role}
	for i := range 8 {
		role := fmt.Sprint(top, "role", i)
		h.addRole(role, clientv3.PermissionType(random.IntN(3)), randomRange(random, points))
		h.grant(role, clientv3.PermissionType(random.IntN(3)), randomRange(random, points))
		roles = append(roles, role)
	}
	logins := map[string]secret.Key{target.Logins[0].Name: keyOf(target.Logins[0])}
	for i := range 6 {
		login := fmt.Sprint(top, "user", i)
		h.addUser(login, "password")
		for range random.IntN(3) {
			h.bind(login, roles[random.IntN(len(roles))])
		}
		logins[login] = secret.Key{Password: "password"}
	}
	return logins
}

func TestAccessAgreesWithRealAttemptsOnRandomGrantGraphs(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		r, h := newRig(t, s.Store("kv")), byHand(t, s)
		outcomes := map[string]int{}
		for seed := range uint64(6) {
			random, top := rand.New(rand.NewPCG(seed, 0)), fmt.Sprintf("/%d/", seed)
			var points []string
			for _, key := range []string{"", "a", "b", "b/", "b/a", "b/a/", "b/a/k", "b/m/k", "b/z", "b0", "bb/k", "c"} {
				points = append(points, top+key)
			}
			target := r.declare(tenant.Spec{Prefix: top + "b/", Users: []tenant.User{user("app", "", grant("a", "read"))}})
			r.converge(target)

			logins := h.randomGraph(random, top, points, target)
			reaches, err := r.session.Access(t.Context(), target)
			must(t, err)
			for login, key := range logins {
				c := r.dial(login, key)
				for _, key := range points {
					var want string
					if strings.HasPrefix(key, target.Container.Prefix) {
						want = c.can(t, key)
						outcomes[want]++
					}
					if said := listed(reaches, login, key); said != want {
						t.Errorf("seed %d: access says that %s has %q on %s, but it has %q", seed, login, said, key, want)
					}
				}
			}
		}
		if len(outcomes) != 4 {
			t.Errorf("the graphs gave only the outcomes %v", outcomes)
		}
	})
}

func TestVerifyFailsOnEachPlantedOrMissingGrantAndChangesNoKey(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		target := r.tenant(user("app", "", grant("in", "read"), grant("out", "write")))
		login, p, neighbour := target.Logins[0], target.Container.Prefix, "/"+testenv.Name("n")+"/"
		role := login.Names.Role
		h.put(p + "out/k")
		h.put(neighbour + "k")
		verify := func(key secret.Key) []check.Finding {
			return failures(r.session.Verify(t.Context(), drivers.Trial{
				Target: target, Login: login, Key: key, Neighbours: []tenant.Container{{Prefix: neighbour}},
			}))
		}

		for want, spoil := range map[string]func(){
			"can read prefix \"" + neighbour:  func() { h.grant(role, read, under(neighbour)) },
			"can write key \"" + neighbour:    func() { h.grant(role, write, keys{from: neighbour + "k"}) },
			"can read prefix \"/far" + p:      func() { h.grant(role, read, under("/far"+p)) },
			"can read the keys from \"" + p:   func() { h.grant(role, read, keys{p + "in/", p + "j"}) },
			"can write prefix \"" + p + "in":  func() { h.grant(role, readWrite, under(p+"in/")) },
			"can manage users":                func() { h.bind(login.Name, "root") },
			"cannot write prefix \"" + p:      func() { h.revoke(role, under(p+"out/")) },
			"cannot read prefix \"" + p + "i": func() { h.must(h.etcd.UserRevokeRole(h.ctx, login.Name, role)) },
		} {
			r.converge(target)
			if failed := verify(keyOf(login)); len(failed) > 0 {
				t.Fatalf("a sound login failed: %+v", failed)
			}
			spoil()
			failed := verify(keyOf(login))
			if !slices.ContainsFunc(failed, func(f check.Finding) bool { return strings.HasPrefix(f.Message, want) }) {
				t.Errorf("no failure starts with %s, in %+v", want, failed)
			}
		}
		if failed := verify(secret.Key{Password: "wrong"}); len(failed) != 1 {
			t.Errorf("a wrong password gave %+v", failed)
		}
		if own, others := h.count(p), h.count(neighbour); own != 1 || others != 1 {
			t.Errorf("there are %d and %d keys, want one each", own, others)
		}
	})
}

func TestDoctorWarnsOfARoleThatReachesTheLedger(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		h := byHand(t, s)
		h.addRole("tree", readWrite, under("/"))
		h.addRole("backup", read, keys{"\x00", "\x00"})
		var warned []string
		for _, f := range connect(t, "test", s.Store("kv")).session.Doctor(t.Context()) {
			if f.Result == check.Warning && strings.Contains(f.Message, "ledger") {
				warned = append(warned, f.Message)
			}
		}
		if len(warned) != 1 || !strings.HasPrefix(warned[0], `role "backup" can read every key`) {
			t.Errorf("got %q", warned)
		}
	})
}
