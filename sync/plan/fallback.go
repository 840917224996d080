package plan

import (
	"slices"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// Fallback returns the changes to try by themselves after more than that many have failed together,
// so that one failing statement keeps no login open, lets no key expire and stops no revocation.
func (s *Step) Fallback(changes []fact.Change, failed int) []fact.Change {
	// What a user is to gain may stand in for what it loses. The key nil is the tenant's own role.
	gaining := map[*tenant.UserRecord]bool{}
	for _, c := range changes {
		if u, _ := s.userOf(c.Subject); c.Op == fact.Add && !s.rotates(c) {
			gaining[u] = true
		}
	}
	revokes := func(c fact.Change) bool {
		u, _ := s.userOf(c.Subject)
		return c.Op == fact.Remove && (c.Kind == fact.Privilege || c.Kind == fact.Membership) && u != nil && !gaining[u] && !gaining[nil]
	}
	if some := s.urgent(changes, revokes); len(some) < failed {
		return some
	}
	if some := s.urgent(changes, func(fact.Change) bool { return false }); len(some) < failed {
		return some
	}
	return nil
}

// urgent returns the changes that shut a login out or turn its keys, and any others that are wanted.
func (s *Step) urgent(changes []fact.Change, also func(fact.Change) bool) []fact.Change {
	keeps := map[string]bool{} // logins that are still to lose something afterwards
	for _, c := range changes {
		keeps[c.Subject] = keeps[c.Subject] || sticks(c) && !also(c)
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c fact.Change) bool {
		switch u, _ := s.userOf(c.Subject); {
		case u == nil:
			return true
		case u.Phase != tenant.Active:
			return !also(c) && (c.Op == fact.Add || c.Kind != fact.Open && c.Kind != fact.Connection)
		case c.Kind == fact.Connection && keeps[c.Subject] && !u.Turning:
			return true // each retry would end the application's connections for nothing
		}
		return !also(c) && !s.rotates(c)
	})
}

// Turned notes whose slots the store has followed, while these changes are still to be made.
func (s *Step) Turned(remaining []fact.Change) {
	for i := range s.Next.Users {
		u := &s.Next.Users[i]
		u.Turning = u.Turning && slices.ContainsFunc(remaining, func(c fact.Change) bool { return s.turns(u, c) })
	}
}
