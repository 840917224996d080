package plan

import (
	"cmp"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// Diff returns the changes that turn live facts into wanted ones, in a safe order.
func Diff(want, live []fact.Fact) []fact.Change {
	if slices.Equal(want, live) {
		return nil
	}
	const isWanted, isLive = 1, 2
	in := make(map[fact.Fact]int, len(want))
	for _, f := range live {
		in[f] = isLive
	}
	var changes []fact.Change
	replaced := map[fact.Fact]bool{}
	for _, f := range want {
		if in[f] == 0 {
			changes = append(changes, fact.Change{Op: fact.Add, Fact: f})
			if f.Kind == fact.Attribute || f.Kind == fact.Setting {
				replaced[valueless(f)] = true
			}
		}
		in[f] |= isWanted
	}
	for _, f := range live {
		if in[f] == isLive && !replaced[valueless(f)] {
			changes = append(changes, fact.Change{Op: fact.Remove, Fact: f})
			in[f] |= isWanted // once is enough
		}
	}
	order(changes)
	return changes
}

func valueless(f fact.Fact) fact.Fact {
	f.Value = ""
	return f
}

// order sorts changes so that at no point does a login lack what it keeps, or have what it should
// not: logins close first and open last, and between those, additions come before removals.
func order(changes []fact.Change) {
	const closing, adding, removing, disconnecting, dropping, opening, handingOver = 0, 1, 2, 3, 4, 5, 6
	kinds := fact.Kinds()
	opened := map[string][]string{}
	for _, c := range changes {
		if c.Op == fact.Add && c.Kind == fact.Open {
			opened[c.Subject] = append(opened[c.Subject], c.Host)
		}
	}
	stage := func(c fact.Change) int {
		switch {
		case c.Op == fact.Add && c.Kind == fact.Open:
			return opening
		case c.Op == fact.Add:
			return adding
		case c.Kind == fact.Open:
			return closing
		case c.Kind == fact.Connection:
			return disconnecting
		case c.Kind == fact.Container, c.Kind == fact.Login, c.Kind == fact.Role:
			return dropping
		}
		return removing
	}
	rank := func(c fact.Change) int {
		within := slices.Index(kinds, c.Kind)
		if c.Op == fact.Add {
			return stage(c)*len(kinds) + within
		}
		at := stage(c)
		if hosts := opened[c.Subject]; c.Host != "" && len(hosts) > 0 && !slices.Contains(hosts, c.Host) {
			at += handingOver // an account that moves to another host works until the new one does
		}
		return at*len(kinds) + len(kinds) - 1 - within
	}
	slices.SortStableFunc(changes, func(a, b fact.Change) int { return cmp.Compare(rank(a), rank(b)) })
}

// Changes returns what the step does about a survey, and the differences that it leaves alone.
func (s *Step) Changes(survey drivers.Survey) (changes, left []fact.Change) {
	if s.scope == nothing {
		return nil, nil
	}
	live := managed(s.Store, s.Next, survey)
	for i := range s.Next.Users {
		for _, login := range s.Next.Users[i].Disconnect {
			live = append(live, fact.Fact{Kind: fact.Connection, Subject: login})
		}
	}
	for _, c := range Diff(survey.Want, live) {
		switch {
		case s.forbids(c):
		case s.scope == everything, s.scope == removals && c.Op == fact.Remove, s.scope == renewals && s.renews(c):
			changes = append(changes, c)
		default:
			left = append(left, c)
		}
	}
	return changes, left
}

// Drift returns how a store differs from a record.
func Drift(store config.Store, r *tenant.Record, survey drivers.Survey) []fact.Change {
	return Diff(survey.Want, managed(store, r, survey))
}

// managed returns the live facts that grantd answers for: the tenant's own, and those of outsiders
// whose grants do not stay.
func managed(store config.Store, r *tenant.Record, survey drivers.Survey) []fact.Fact {
	live := slices.Clip(survey.Live)
	for _, f := range survey.Outside {
		if !store.KeepGrantees.Match(f.Subject) && !slices.Contains(r.Kept, sortOf(f)) {
			live = append(live, f)
		}
	}
	return live
}

// forbids is the last guard against losing data or a stranger's account, whatever a survey says.
func (s *Step) forbids(c fact.Change) bool {
	switch {
	case c.Kind == fact.Container && c.Op == fact.Add:
		return s.Next.Built || s.Next.Phase != tenant.Active
	case c.Op == fact.Add:
		return false
	case c.Kind == fact.Container:
		return s.Next.Phase != tenant.Deleting || s.Seen.Vanished
	case c.Kind == fact.Login && c.Host != "":
		u, _ := s.userOf(c.Subject)
		return u == nil || !hasHost(hostsOf(u.Declared), c.Host) && !hasHost(u.FormerHosts, c.Host)
	}
	return c.Kind == fact.SharedDatabase
}

// renews reports whether a change makes the store follow a user's slots.
func (s *Step) renews(c fact.Change) bool {
	u, _ := s.userOf(c.Subject)
	if u == nil || u.Phase != tenant.Active || !u.Turning && len(u.Disconnect) == 0 {
		return false
	}
	switch c.Kind {
	case fact.Password, fact.Connection:
		return true
	case fact.Login, fact.Open, fact.Attribute:
		return u.Names.Twin != ""
	default:
		return c.Subject == u.Names.Twin
	}
}

// turns reports whether a change makes the store follow one user's slots.
func (s *Step) turns(u *tenant.UserRecord, c fact.Change) bool {
	owner, _ := s.userOf(c.Subject)
	return owner == u && s.renews(c)
}

// rotates reports whether a change is part of a rotation, other than a user's first delivery.
func (s *Step) rotates(c fact.Change) bool {
	if !s.renews(c) {
		return false
	}
	u, _ := s.userOf(c.Subject)
	_, delivered := u.Slot(tenant.Current)
	return delivered
}

// NoteLostPrivileges records which logins must be disconnected, on a backend whose connections keep
// the privileges on a database or the server that they started with.
func (s *Step) NoteLostPrivileges(changes []fact.Change) (noted bool) {
	for _, c := range changes {
		if !sticks(c) {
			continue
		}
		u, _ := s.userOf(c.Subject)
		if u != nil && u.Phase == tenant.Active && hasHost(hostsOf(u.Declared), c.Host) && !slices.Contains(u.Disconnect, c.Subject) {
			disconnect(u, c.Subject)
			noted = true
		}
	}
	return noted
}

// sticks reports whether a change takes away something that such a connection keeps.
func sticks(c fact.Change) bool {
	return c.Op == fact.Remove &&
		(c.Kind == fact.Membership || c.Kind == fact.Privilege && (c.Object.Type == fact.Database || c.Object.Type == fact.Server))
}
