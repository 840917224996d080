package plan

import (
	"slices"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// Explained is some of a step's changes, and why they are made.
type Explained struct {
	Cause   tenant.Cause
	Changes []fact.Change
	Actions []string
}

// Backlog is the declared work that an earlier pass left undone, which is therefore no drift.
type Backlog int

// The backlogs.
const (
	NoBacklog     Backlog = iota
	AwaitedGrants         // on objects that were missing
	Unfinished            // anything
)

// Explain groups a step's actions and changes by cause.
func (s *Step) Explain(changes []fact.Change, actions []string, backlog Backlog) []Explained {
	if len(changes)+len(actions) == 0 {
		return nil
	}
	if cause, ok := s.lifeCause(); ok {
		return []Explained{{Cause: cause, Changes: changes, Actions: actions}}
	}
	parts := []Explained{{Cause: tenant.CauseDeclared}, {Cause: tenant.CauseDrift}, {Cause: tenant.CauseRotation}}
	declared, drift, rotation := &parts[0], &parts[1], &parts[2]
	rest := drift
	if backlog == Unfinished {
		rest = declared
	}
	for _, c := range changes {
		part := rest
		if s.rotates(c) && s.turning(c) {
			part = rotation
		} else if backlog == AwaitedGrants && c.Op == fact.Add && c.Kind == fact.Privilege {
			part = declared
		}
		part.Changes = append(part.Changes, c)
	}
	if len(rotation.Changes) > 0 {
		rest = rotation
	}
	rest.Actions = actions
	return slices.DeleteFunc(parts, func(part Explained) bool { return len(part.Changes)+len(part.Actions) == 0 })
}

func (s *Step) turning(c fact.Change) bool {
	u, _ := s.userOf(c.Subject)
	return u.Turning
}

// lifeCause reports why the record asks for something else than it did, if it does.
func (s *Step) lifeCause() (cause tenant.Cause, changed bool) {
	old, next := s.Old, s.Next
	switch {
	case old == nil || old.Instance != next.Instance || old.Built && !next.Built:
		return tenant.CauseDeclared, true
	case old.Phase != next.Phase && !next.Phase.Live():
		return tenant.CauseGraceEnded, true
	case old.Phase != next.Phase || !tenant.Same(&old.Spec, &next.Spec):
		return tenant.CauseDeclared, true
	}
	for i := range next.Users {
		u := &next.Users[i]
		switch was := old.User(u.Declared.Name); {
		case was != nil && was.Phase != u.Phase && u.Phase == tenant.Deleting:
			cause, changed = tenant.CauseGraceEnded, true
		case was == nil || was.Phase != u.Phase || !tenant.Same(&was.Declared, &u.Declared):
			return tenant.CauseDeclared, true
		}
	}
	return cause, changed
}
