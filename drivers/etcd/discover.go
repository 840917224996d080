package etcd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// kubernetesPrefix is where a Kubernetes API server keeps its objects by default.
const kubernetesPrefix = "/registry/"

// Discover implements drivers.Auditor. etcd has no containers, so they are inferred: the outermost
// prefixes that each hold all the rights of some user, and then any other top-level prefix with keys.
func (s *session) Discover(ctx context.Context, managed func(tenant.Resource) bool) ([]drivers.Discovery, error) {
	occupied, err := s.topLevelPrefixes(ctx)
	if err != nil {
		return nil, fmt.Errorf("look for keys: %w", err)
	}
	var discoveries []drivers.Discovery
	err = s.lookAfresh(ctx, func(auth *authStore) {
		d := discoverer{authStore: auth, admin: s.conn.who.name, managed: func(kind tenant.ResourceType, name string) bool {
			return managed(tenant.Resource{Store: s.Store.Name, Type: kind, Name: name})
		}}
		for _, prefix := range d.containers(occupied) {
			discoveries = append(discoveries, d.describe(prefix))
		}
	})
	return discoveries, err
}

// topLevelPrefixes lists the prefixes such as /a/ and a/ that hold keys, skipping over each one's keys.
func (s *session) topLevelPrefixes(ctx context.Context) ([]string, error) {
	const page = 100
	var prefixes []string
	for from := "\x00"; ; {
		reply, err := s.kv.Get(ctx, from, clientv3.WithFromKey(), clientv3.WithKeysOnly(), clientv3.WithLimit(page))
		if err != nil {
			return nil, err
		}
		for _, kv := range reply.Kvs {
			key := string(kv.Key)
			if slash := strings.IndexByte(key[1:], '/'); slash < 0 {
				from = key + "\x00"
			} else if key >= from {
				prefixes = append(prefixes, key[:slash+2])
				from = prefixSpan(key[:slash+2]).end
			}
		}
		if !reply.More {
			return prefixes, nil
		}
	}
}

type discoverer struct {
	*authStore
	admin   string
	managed func(kind tenant.ResourceType, name string) bool
}

func (d discoverer) isCandidate(user string) bool {
	return user != d.admin && !slices.Contains(d.users[user], root) && !d.managed(tenant.LoginResource, user)
}

// isFree reports whether a prefix could be declared.
func (d discoverer) isFree(prefix string) bool {
	system := prefix == "" || prefix == "/" || strings.HasPrefix(prefix, reservedPrefix) || strings.HasPrefix(prefix, kubernetesPrefix)
	return !system && text.Printable(prefix) == prefix && !d.managed(tenant.PrefixResource, prefix) &&
		!slices.ContainsFunc(d.reaching(prefix), func(p permission) bool { return d.managed(tenant.LoginResource, p.role) })
}

func (d discoverer) containers(occupied []string) []string {
	var homes []string
	for user, roles := range d.users {
		if home := commonHome(d.permissions(roles)); d.isCandidate(user) && d.isFree(home) {
			homes = append(homes, home)
		}
	}
	var containers []string
	taken := map[string]bool{} // the containers, and each folder above one
	for _, home := range distinct(homes) {
		if len(containers) == 0 || !strings.HasPrefix(home, containers[len(containers)-1]) {
			containers = append(containers, home)
			for _, folder := range folders(home) {
				taken[folder] = true
			}
		}
	}
	for _, prefix := range occupied {
		if !taken[prefix] && d.isFree(prefix) {
			containers = append(containers, prefix)
		}
	}
	return distinct(containers)
}

// commonHome returns the longest prefix that ends in a slash and holds all the permissions.
func commonHome(held []permission) string {
	if len(held) == 0 {
		return ""
	}
	for _, folder := range slices.Backward(folders(held[0].span.key)) {
		if !slices.ContainsFunc(held, func(p permission) bool { return !p.span.within(folder) }) {
			return folder
		}
	}
	return ""
}

func (d discoverer) describe(prefix string) drivers.Discovery {
	discovery := drivers.Discovery{Container: tenant.Container{Prefix: prefix}, Spec: tenant.Spec{Prefix: prefix}}
	logins := map[string]bool{}
	for _, p := range d.reaching(prefix) {
		for _, login := range d.holders.get(p.role) {
			logins[login] = true
		}
	}
	for _, login := range slices.Sorted(maps.Keys(logins)) {
		if !d.isCandidate(login) {
			continue
		}
		if user, obstacle := d.declare(login, prefix); obstacle == "" {
			discovery.Spec.Users = append(discovery.Spec.Users, user)
		} else {
			discovery.Inexpressible = append(discovery.Inexpressible, fmt.Sprintf("login %q is left out and keeps its roles: it %s", login, obstacle))
		}
	}
	return discovery
}

// declare returns a user with exactly a login's rights, or else says what stands in the way.
func (d discoverer) declare(login, prefix string) (user tenant.User, obstacle string) {
	if excess := d.excess(login, prefix); excess != "" {
		return user, excess
	}
	if reservedEnding.MatchString(login) || text.Printable(login) != login || len(login) > maxLoginBytes {
		return user, "has a name that cannot be declared"
	}
	held := permissions{}
	for _, p := range d.permissions(d.users[login]) {
		held[p.span] |= p.access
	}
	// enclosing returns what the login has on all of a span through the prefixes around it.
	enclosing := func(s span) (a access) {
		for _, folder := range folders(s.home()) {
			if outer := prefixSpan(folder); outer != s {
				a |= held[outer]
			}
		}
		return a
	}

	user.Login = login
	for _, s := range held.spans() {
		a := held[s] &^ enclosing(s)
		switch {
		case a == 0:
		case !s.isPrefix() || !strings.HasSuffix(s.key, "/") || text.Printable(s.key) != s.key:
			return user, fmt.Sprintf("can %s %s, and a grant can name only a prefix that ends in a slash", a.verbs(), s)
		case s.key == prefix && a == readWrite:
			user.Access = tenant.ReadWrite
		case s.key == prefix && a == read:
			user.Access = tenant.ReadOnly
		default:
			grant := tenant.Grant{Prefix: strings.TrimPrefix(s.key, prefix)}
			if strings.HasPrefix(grant.Prefix, "/") || grantPrefix(prefix, grant) != s.key {
				grant.Prefix = s.key
			}
			for _, one := range a.each() {
				grant.Privileges = append(grant.Privileges, one.String())
			}
			user.Grants = append(user.Grants, grant)
		}
	}
	return user, ""
}
