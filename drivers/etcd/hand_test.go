package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.etcd.io/etcd/api/v3/authpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

const (
	read      = clientv3.PermissionType(authpb.Permission_READ)
	write     = clientv3.PermissionType(authpb.Permission_WRITE)
	readWrite = clientv3.PermissionType(authpb.Permission_READWRITE)
)

// keys is a range as etcd spells it.
type keys struct{ from, end string }

func under(prefix string) keys { return keys{prefix, clientv3.GetPrefixRangeEnd(prefix)} }

// hand is root at a terminal. Any error fails the test.
type hand struct {
	t    testing.TB
	ctx  context.Context
	etcd *clientv3.Client
}

func byHand(t testing.TB, s *testenv.Server) hand {
	return hand{t, context.WithoutCancel(t.Context()), s.Etcd(t)}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h hand) must(_ any, err error) {
	h.t.Helper()
	must(h.t, err)
}

func (h hand) put(key string) { h.must(h.etcd.Put(h.ctx, key, "value")) }

func (h hand) addRole(role string, p clientv3.PermissionType, k keys) {
	h.must(h.etcd.RoleAdd(h.ctx, role))
	h.grant(role, p, k)
}

func (h hand) grant(role string, p clientv3.PermissionType, k keys) {
	h.must(h.etcd.RoleGrantPermission(h.ctx, role, k.from, k.end, p))
}

func (h hand) revoke(role string, k keys) {
	h.must(h.etcd.RoleRevokePermission(h.ctx, role, k.from, k.end))
}

func (h hand) addUser(name, password string, roles ...string) {
	h.must(h.etcd.UserAddWithOptions(h.ctx, name, password, &clientv3.UserAddOptions{NoPassword: password == ""}))
	for _, role := range roles {
		h.bind(name, role)
	}
}

func (h hand) bind(user, role string) { h.must(h.etcd.UserGrantRole(h.ctx, user, role)) }

func (h hand) roles(user string) (roles []string, exists bool) {
	reply, err := h.etcd.UserGet(h.ctx, user)
	if errors.Is(err, rpctypes.ErrUserNotFound) {
		return nil, false
	}
	must(h.t, err)
	return reply.Roles, true
}

// ownRole returns the role of a login that has just one.
func (h hand) ownRole(login string) string {
	roles, _ := h.roles(login)
	if len(roles) != 1 {
		h.t.Fatalf("%s has roles %q, want one", login, roles)
	}
	return roles[0]
}

func (h hand) permissions(role string) []*authpb.Permission {
	reply, err := h.etcd.RoleGet(h.ctx, role)
	must(h.t, err)
	return reply.Perm
}

func (h hand) count(prefix string) int {
	reply, err := h.etcd.Get(h.ctx, prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	must(h.t, err)
	return int(reply.Count)
}

func (b backend) MakeLegacy(t testing.TB, c tenant.Container, object, login, password string) {
	h := byHand(t, b.server)
	h.put(objectPrefix(c, object) + "old")
	h.addRole(login+"-rw", readWrite, under(c.Prefix))
	h.addUser(login, password, login+"-rw")
}

func (b backend) HasContainer(t testing.TB, c tenant.Container) bool {
	return byHand(t, b.server).count(c.Prefix) > 0
}

func (b backend) DropContainer(t testing.TB, c tenant.Container) {
	h := byHand(t, b.server)
	h.must(h.etcd.Delete(h.ctx, c.Prefix, clientv3.WithPrefix()))
}

func (b backend) Count(t testing.TB, c tenant.Container, object string) int {
	return byHand(t, b.server).count(objectPrefix(c, object))
}

func (b backend) HasLogin(t testing.TB, login string) bool {
	_, exists := byHand(t, b.server).roles(login)
	return exists
}

func (b backend) DropLogin(t testing.TB, login string) {
	h := byHand(t, b.server)
	h.must(h.etcd.UserDelete(h.ctx, login))
}

func (b backend) SetPassword(t testing.TB, login, password string) {
	h := byHand(t, b.server)
	h.must(h.etcd.UserChangePassword(h.ctx, login, password))
}

func (b backend) GrantRead(t testing.TB, login string, c tenant.Container, object string) {
	h := byHand(t, b.server)
	h.grant(h.ownRole(login), read, under(objectPrefix(c, object)))
}

func (b backend) GrantWrite(t testing.TB, login string, c tenant.Container, object string) {
	h := byHand(t, b.server)
	h.grant(h.ownRole(login), write, under(objectPrefix(c, object)))
}

func (b backend) RevokeRead(t testing.TB, login string, c tenant.Container, _ string) {
	h := byHand(t, b.server)
	h.revoke(h.ownRole(login), under(c.Prefix))
}

func (b backend) Drifts() []drivertest.Drift {
	drift := func(name string, spoil func(h hand, s drivertest.Scene)) drivertest.Drift {
		return drivertest.Drift{Name: name, Make: func(t testing.TB, s drivertest.Scene) { spoil(byHand(t, b.server), s) }}
	}
	return []drivertest.Drift{
		drift("root role", func(h hand, s drivertest.Scene) { h.bind(s.Reader, "root") }),
		drift("another user's role", func(h hand, s drivertest.Scene) { h.bind(s.Reader, h.ownRole(s.Writer)) }),
		drift("a stranger's role", func(h hand, s drivertest.Scene) { h.bind(s.Reader, h.ownRole(s.Stranger)) }),
		drift("a stranger bound to the tenant's role", func(h hand, s drivertest.Scene) { h.bind(s.Stranger, h.ownRole(s.Writer)) }),
		drift("unbound", func(h hand, s drivertest.Scene) { h.must(h.etcd.UserRevokeRole(h.ctx, s.Writer, h.ownRole(s.Writer))) }),
		drift("role deleted", func(h hand, s drivertest.Scene) { h.must(h.etcd.RoleDelete(h.ctx, h.ownRole(s.Writer))) }),
		drift("widened", func(h hand, s drivertest.Scene) { h.grant(h.ownRole(s.Reader), readWrite, under(s.Container.Prefix)) }),
		drift("swapped", func(h hand, s drivertest.Scene) { h.grant(h.ownRole(s.Reader), write, under(s.Container.Prefix)) }),
		drift("a single key", func(h hand, s drivertest.Scene) {
			h.grant(h.ownRole(s.Reader), write, keys{from: s.Container.Prefix + "\xff\x00"})
		}),
		drift("a longer range from the same key", func(h hand, s drivertest.Scene) {
			h.grant(h.ownRole(s.Reader), read, keys{s.Container.Prefix, under(s.Container.Prefix).end + "z"})
		}),
	}
}

func (b backend) Rights(t testing.TB, logins []string, _ []tenant.Container) []string {
	h := byHand(t, b.server)
	defer h.etcd.Close()
	var rights []string
	for _, login := range logins {
		roles, _ := h.roles(login)
		for _, role := range roles {
			if role == "root" {
				rights = append(rights, login+" is root")
				continue
			}
			for _, p := range h.permissions(role) {
				if p.PermType != authpb.Permission_WRITE {
					rights = append(rights, fmt.Sprintf("%s reads %q to %q", login, p.Key, p.RangeEnd))
				}
				if p.PermType != authpb.Permission_READ {
					rights = append(rights, fmt.Sprintf("%s writes %q to %q", login, p.Key, p.RangeEnd))
				}
			}
		}
	}
	return rights
}
