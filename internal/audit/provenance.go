package audit

import (
	"context"
	"slices"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

// Origin says how a managed login came by a privilege.
type Origin string

// The origins. Only the first two come with a revision.
const (
	Declared   Origin = "declared"   // grantd granted it for a revision
	Repaired   Origin = "repaired"   // it had been taken away, and grantd granted it again
	Adopted    Origin = "adopted"    // the login had it before it was adopted
	Undeclared Origin = "undeclared" // grantd did not grant it
	Unrecorded Origin = "unrecorded" // it is not in this journal's history
)

// Provenance says since when a privilege has held.
type Provenance struct {
	Origin   Origin    `json:"origin,omitempty"`
	Revision string    `json:"revision,omitempty"`
	Author   string    `json:"author,omitempty"`
	Since    time.Time `json:"since,omitzero"`
}

// tracer finds privileges in the journal's history.
type tracer struct {
	auditor  *Auditor
	store    *store
	record   *tenant.Record // of the tenant that was asked about
	drift    []fact.Change
	former   map[string]bool // the roles that had a hold on it at adoption, or that its logins should be in
	lineages map[*tenant.UserRecord]*lineage
}

func newTracer(a *Auditor, s *store, r *tenant.Record, survey drivers.Survey) *tracer {
	t := &tracer{
		auditor: a, store: s, record: r, drift: plan.Drift(s.config, r, survey),
		former: map[string]bool{}, lineages: map[*tenant.UserRecord]*lineage{},
	}
	for _, f := range r.Kept {
		t.former[f.Subject] = true
	}
	for _, f := range slices.Concat(r.Kept, survey.Want) {
		if f.Kind == fact.Membership {
			t.former[f.Name] = true
		}
	}
	return t
}

// trace dates a privilege by the last of its links to be made: the grant to its holder, the
// memberships that lead there, and the opening of the user's logins.
func (t *tracer) trace(ctx context.Context, owner holder, reach drivers.Reach) (Provenance, error) {
	u := owner.user
	switch {
	case u == nil, t.surplus(u, reach), reach.Holder == fact.Public && !u.Adopted:
		return Provenance{Origin: Undeclared}, nil
	case !t.store.owns(owner.record) || t.auditor.Journal == nil:
		return Provenance{Origin: Unrecorded}, nil
	}
	l := t.lineages[u]
	if l == nil {
		events, err := t.auditor.Journal.History(ctx, owner.record.Tenant, 0)
		if err != nil {
			return Provenance{}, err
		}
		l = newLineage(u, slices.DeleteFunc(events, func(e state.Event) bool { return e.Store != t.store.config.Name }))
		t.lineages[u] = l
	}

	granted := l.granted(reach)
	joined, member := l.joined[reach.Holder]
	switch {
	case u.Has(reach.Holder) && granted != nil, member:
	case u.Adopted && granted != nil && reach.Holder != fact.Public:
		// Its membership is older than its adoption.
	case u.Adopted && (t.former[reach.Holder] || owner.record.ID == t.record.ID && u.Has(reach.Holder)):
		return Provenance{Origin: Adopted}, nil
	case u.Has(reach.Holder) && reach.Path == "direct grant", l.opened == nil && !u.Adopted, reach.Holder == u.Names.Role:
		return Provenance{Origin: Unrecorded}, nil
	default:
		return Provenance{Origin: Undeclared}, nil
	}
	e := later(later(granted, joined), l.opened)
	origin := Declared
	if e.Cause == tenant.CauseDrift {
		origin = Repaired
	}
	return Provenance{Origin: origin, Revision: e.Revision, Author: e.Author, Since: e.Time}, nil
}

// surplus reports whether the next sweep would take a privilege away, whatever the history says of it.
func (t *tracer) surplus(u *tenant.UserRecord, reach drivers.Reach) bool {
	return slices.ContainsFunc(t.drift, func(c fact.Change) bool {
		return c.Op == fact.Remove && (c.Kind == fact.Privilege && c.Value == "" && c.Grantor == "" && gives(c.Fact, reach) ||
			c.Kind == fact.Membership && c.Name == reach.Holder && c.Subject == reach.Login && !u.Has(c.Name))
	})
}

func gives(f fact.Fact, reach drivers.Reach) bool {
	return f.Subject == reach.Holder && f.Name == reach.Privilege && f.Host == reach.Host && covers(f.Object, reach)
}

func later(a, b *state.Event) *state.Event {
	if a == nil || b != nil && b.ID > a.ID {
		return b
	}
	return a
}

// lineage is a tenant's history, as it bears on one user. The user's logins count as one, so that a
// rotation dates nothing.
type lineage struct {
	grants map[grantKey][]step     // newest first
	joined map[string]*state.Event // by role: when the user's way to it was complete
	opened *state.Event            // when the user last became able to log in
	// adoption is the first event to change an adopted user. Its default privileges date nothing,
	// since an object that it did not have to grant on may be older than it.
	adoption *state.Event
}

type grantKey struct{ holder, privilege string }

// step is one change, and the event that made it. An addition that failed may have taken effect, and
// is made again if it did not; a removal that failed may not have.
type step struct {
	*fact.Change
	event *state.Event
}

// newLineage takes events newest first.
func newLineage(u *tenant.UserRecord, events []state.Event) *lineage {
	l := &lineage{grants: map[grantKey][]step{}, joined: map[string]*state.Event{}}
	var memberships, openings []step
	for i := range events {
		e := &events[i]
		for j := range e.Changes {
			s := step{&e.Changes[len(e.Changes)-1-j], e}
			if u.Adopted && u.Has(s.Subject) {
				l.adoption = e
			}
			switch {
			case s.Op == fact.Remove && e.Outcome != state.Applied:
			case s.Kind == fact.DefaultPrivilege, s.Kind == fact.Privilege && s.Value == "":
				key := grantKey{s.Subject, s.Name}
				l.grants[key] = append(l.grants[key], s)
			case s.Kind == fact.Membership:
				memberships = append(memberships, s)
			case s.Kind == fact.Open && u.Has(s.Subject):
				openings = append(openings, s)
			}
		}
	}
	l.follow(memberships, u.Names.Login, nil)
	l.findOpening(openings)
	return l
}

// follow notes each role that grantd made a member of, directly or through other roles.
func (l *lineage) follow(memberships []step, member string, since *state.Event) {
	removed := map[fact.Fact]bool{}
	for _, s := range memberships {
		switch {
		case s.Subject != member || l.joined[s.Name] != nil:
		case s.Op == fact.Remove:
			removed[s.Fact] = true
		case !removed[s.Fact]:
			l.joined[s.Name] = later(since, s.event)
			l.follow(memberships, s.Name, l.joined[s.Name])
		}
	}
}

func (l *lineage) findOpening(openings []step) {
	open := map[fact.Fact]bool{}
	for _, s := range slices.Backward(openings) {
		if s.Op == fact.Remove {
			delete(open, s.Fact)
			continue
		}
		// A login that is opened although it seemed to be open had been closed by hand.
		if delete(open, s.Fact); len(open) == 0 && s.event.Cause != tenant.CauseRotation {
			l.opened = s.event
		}
		open[s.Fact] = true
	}
}

// granted returns the event that gave a privilege to its holder. grantd grants only what is missing,
// so that is the newest grant that covers the object. An object that has had none since the last
// revocation was made under a default privilege.
func (l *lineage) granted(reach drivers.Reach) (byDefault *state.Event) {
	for _, s := range l.grants[grantKey{reach.Holder, reach.Privilege}] {
		switch {
		case !gives(s.Fact, reach):
		case s.Kind == fact.DefaultPrivilege:
			if s.Op == fact.Add && byDefault == nil && (l.adoption == nil || s.event.Revision != l.adoption.Revision) {
				byDefault = s.event
			}
		case s.Op == fact.Add:
			return s.event
		case s.Grantor == "": // another grantor's is beside grantd's own
			return byDefault
		}
	}
	return byDefault
}
