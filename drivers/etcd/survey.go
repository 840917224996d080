package etcd

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// Survey implements drivers.Session.
func (s *session) Survey(ctx context.Context, targets []drivers.Target) ([]drivers.Survey, error) {
	surveys := make([]drivers.Survey, len(targets))
	err := s.cache.look(ctx, targets, func(auth *authStore) {
		for i, target := range targets {
			surveys[i] = drivers.Survey{
				Want:    wantedFacts(target),
				Live:    auth.liveFacts(target),
				Outside: auth.outsideFacts(target),
				Notes:   auth.notes(target),
				Err:     auth.refusal(target, s.conn.who.name),
			}
		}
	})
	if err != nil {
		return nil, err
	}

	prefixes := make([]span, len(targets))
	for i, target := range targets {
		prefixes[i] = prefixSpan(target.Container.Prefix)
	}
	firstKeys, err := s.get(ctx, prefixes, clientv3.WithLimit(1), clientv3.WithKeysOnly())
	if err != nil {
		return nil, fmt.Errorf("look for keys: %w", err)
	}
	for i, target := range targets {
		if len(firstKeys[i]) == 0 {
			continue
		}
		container := fact.Fact{Kind: fact.Container, Object: prefixes[i].object()}
		surveys[i].Live = append(surveys[i].Live, container)
		if !target.Drop {
			surveys[i].Want = append(surveys[i].Want, container)
		}
	}
	return surveys, nil
}

func wantedFacts(target drivers.Target) []fact.Fact {
	var facts []fact.Fact
	roles := map[string]bool{}
	for _, login := range target.Logins {
		if login.State == drivers.Gone {
			continue
		}
		if role := login.Names.Role; !roles[role] {
			roles[role] = true
			facts = append(facts, fact.Fact{Kind: fact.Role, Subject: role})
			facts = append(facts, declaredPermissions(target.Container.Prefix, login.User).facts(role)...)
		}
		if login.State == drivers.Idle { // deleting it is the only way to refuse a certificate
			continue
		}
		facts = append(facts, fact.Fact{Kind: fact.Login, Subject: login.Name})
		if hasPassword(login) {
			facts = append(facts, fact.Fact{Kind: fact.Password, Subject: login.Name})
		}
		if login.State == drivers.Open {
			facts = append(facts, fact.Fact{Kind: fact.Open, Subject: login.Name})
		}
	}
	return facts
}

func hasPassword(login drivers.Login) bool {
	kept := login.State == drivers.Open || login.State == drivers.Locked
	return kept && login.User.Auth.OrDefault() == tenant.Password && len(login.Passwords) > 0
}

// passwordOf returns a login's password, which is empty if grantd does not have it.
func passwordOf(login drivers.Login) secret.Text {
	if !hasPassword(login) {
		return ""
	}
	return login.Passwords[len(login.Passwords)-1].Text
}

func rolesOf(target drivers.Target) []string {
	roles := make([]string, len(target.Logins))
	for i, login := range target.Logins {
		roles[i] = login.Names.Role
	}
	return distinct(roles)
}

func (a *authStore) liveFacts(target drivers.Target) []fact.Fact {
	var facts []fact.Fact
	for _, role := range rolesOf(target) {
		if held, exists := a.roles[role]; exists {
			facts = append(append(facts, fact.Fact{Kind: fact.Role, Subject: role}), held.facts(role)...)
		}
	}
	for _, login := range target.Logins {
		roles, exists := a.users[login.Name]
		if !exists {
			continue
		}
		facts = append(facts, fact.Fact{Kind: fact.Login, Subject: login.Name})
		if hasPassword(login) && (!login.SendPassword || passwordOf(login) == "") {
			facts = append(facts, fact.Fact{Kind: fact.Password, Subject: login.Name})
		}
		for _, role := range roles {
			if role == login.Names.Role {
				facts = append(facts, fact.Fact{Kind: fact.Open, Subject: login.Name})
			} else {
				facts = append(facts, fact.Fact{Kind: fact.Membership, Subject: login.Name, Name: role})
			}
		}
	}
	return facts
}

// outsideFacts lists the bindings of other users to the tenant's roles.
func (a *authStore) outsideFacts(target drivers.Target) []fact.Fact {
	var facts []fact.Fact
	for _, role := range rolesOf(target) {
		for _, user := range a.holders.get(role) {
			if target.Login(user) == nil {
				facts = append(facts, fact.Fact{Kind: fact.Membership, Subject: user, Name: role})
			}
		}
	}
	return facts
}

// notes describes the other roles that reach the tenant's keys.
func (a *authStore) notes(target drivers.Target) []string {
	var notes []string
	own := rolesOf(target)
	for _, p := range a.reaching(target.Container.Prefix) {
		if !slices.Contains(own, p.role) {
			notes = append(notes, fmt.Sprintf("role %q, held by %s, can %s %s", p.role, someOf(a.holders.get(p.role)), p.access.verbs(), p.span))
		}
	}
	return notes
}

func someOf(names []string) string {
	const shown = 3
	if len(names) == 0 {
		return "nobody"
	}
	quoted := make([]string, min(len(names), shown))
	for i := range quoted {
		quoted[i] = strconv.Quote(names[i])
	}
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(quoted, ", "), len(names)-shown)
	}
	return strings.Join(quoted, ", ")
}

// refusal says why grantd must not manage one of the target's logins.
func (a *authStore) refusal(target drivers.Target, admin string) error {
	for _, login := range target.Logins {
		// Resolve cannot know the name in the admin's certificate.
		if login.Name == admin || login.Name == root {
			return fault.New(fault.Conflict, fmt.Errorf("login %q is an admin of this store; choose another login", login.Name))
		}
		if !target.Adopting || !login.Adopted {
			continue
		}
		if excess := a.excess(login.Name, target.Container.Prefix); excess != "" {
			return fault.New(fault.AdoptionRefused, fmt.Errorf("login %q %s; take that away, or leave the login out", login.Name, excess))
		}
	}
	return nil
}

// excess describes the first right that a user has outside a prefix, or is empty.
func (a *authStore) excess(user, prefix string) string {
	if slices.Contains(a.users[user], root) {
		return "has the root role"
	}
	for _, p := range a.permissions(a.users[user]) {
		if !p.span.within(prefix) {
			return fmt.Sprintf("can %s %s through role %q, which goes beyond prefix %q", p.access.verbs(), p.span, p.role, prefix)
		}
	}
	return ""
}
