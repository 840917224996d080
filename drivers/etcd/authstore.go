package etcd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

// readers is how many users or roles are read at once. etcd gives them out only one by one, each
// through the raft log, where reads that arrive together share a disk sync.
const readers = 16

// authStore is a copy of some or all of a cluster's users and roles. Its indexes let a question
// about one tenant cost nothing for the others.
type authStore struct {
	users map[string][]string // each user's roles
	roles map[string]permissions

	holders index // users by role
	atHome  index // roles by the home of each of their spans
	beneath index // roles by each folder of those homes
}

func newAuthStore() *authStore {
	return &authStore{
		users: map[string][]string{}, roles: map[string]permissions{},
		holders: index{}, atHome: index{}, beneath: index{},
	}
}

// readAuthStore reads every user and role.
func readAuthStore(ctx context.Context, from clientv3.Auth) (*authStore, error) {
	users, err := from.UserList(ctx)
	if err != nil {
		return nil, fmt.Errorf("list users: %w", err)
	}
	roles, err := from.RoleList(ctx)
	if err != nil {
		return nil, fmt.Errorf("list roles: %w", err)
	}
	a := newAuthStore()
	return a, a.read(ctx, from, users.Users, roles.Roles)
}

// read brings the named users and roles up to date, with any other role that those users hold.
func (a *authStore) read(ctx context.Context, from clientv3.Auth, users, roles []string) error {
	var mu sync.Mutex
	err := forEach(ctx, users, func(ctx context.Context, name string) error {
		reply, err := from.UserGet(ctx, name)
		if err != nil && !errors.Is(err, rpctypes.ErrUserNotFound) {
			return fmt.Errorf("read user %q: %w", name, err)
		}
		mu.Lock()
		defer mu.Unlock()
		a.dropUser(name)
		if err == nil {
			a.addUser(name, reply.Roles)
			roles = append(roles, reply.Roles...)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return forEach(ctx, roles, func(ctx context.Context, name string) error {
		if name == root { // its power is in its name, whatever permissions it lists
			return nil
		}
		reply, err := from.RoleGet(ctx, name)
		if err != nil && !errors.Is(err, rpctypes.ErrRoleNotFound) {
			return fmt.Errorf("read role %q: %w", name, err)
		}
		mu.Lock()
		defer mu.Unlock()
		a.dropRole(name)
		if err == nil {
			a.addRole(name, permissionsOf(reply.Perm))
		}
		return nil
	})
}

// forEach runs do once for each distinct name, several at a time.
func forEach(ctx context.Context, names []string, do func(context.Context, string) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for _, name := range distinct(names) {
		group.Go(func() error { return do(ctx, name) })
	}
	return group.Wait()
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (a *authStore) addUser(name string, roles []string) {
	a.users[name] = roles
	for _, role := range roles {
		a.holders.add(role, name)
	}
}

func (a *authStore) dropUser(name string) {
	for _, role := range a.users[name] {
		a.holders.remove(role, name)
	}
	delete(a.users, name)
}

func (a *authStore) addRole(name string, held permissions) {
	a.roles[name] = held
	a.file(name, index.add)
}

func (a *authStore) dropRole(name string) {
	a.file(name, index.remove)
	delete(a.roles, name)
}

// file adds a role to the indexes by key, or removes it.
func (a *authStore) file(role string, edit func(index, string, string)) {
	for s := range a.roles[role] {
		home := s.home()
		edit(a.atHome, home, role)
		for _, folder := range folders(home) {
			edit(a.beneath, folder, role)
		}
	}
}

// permission is one span of one role.
type permission struct {
	role   string
	span   span
	access access
}

// reaching lists each permission that covers any key under a prefix, by role and then by key.
func (a *authStore) reaching(prefix string) []permission {
	candidates := append(a.beneath.get(prefix), a.atHome.get("")...)
	for _, folder := range folders(prefix) {
		candidates = append(candidates, a.atHome.get(folder)...)
	}
	keys := prefixSpan(prefix)
	return slices.DeleteFunc(a.permissions(distinct(candidates)), func(p permission) bool { return !p.span.overlaps(keys) })
}

// permissions lists what the roles hold.
func (a *authStore) permissions(roles []string) []permission {
	var all []permission
	for _, role := range roles {
		for _, s := range a.roles[role].spans() {
			all = append(all, permission{role, s, a.roles[role][s]})
		}
	}
	return all
}

// index maps a key to a set of names.
type index map[string]map[string]struct{}

func (x index) add(key, name string) {
	if x[key] == nil {
		x[key] = map[string]struct{}{}
	}
	x[key][name] = struct{}{}
}

func (x index) remove(key, name string) {
	if delete(x[key], name); len(x[key]) == 0 {
		delete(x, key)
	}
}

func (x index) get(key string) []string { return slices.Sorted(maps.Keys(x[key])) }
