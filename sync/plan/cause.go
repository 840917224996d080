package plan

import (
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// Explained is some of a step's changes, and why they are made.
type Explained struct {
	Cause   tenant.Cause
	Changes []fact.Change
	Actions []string
}

// Explain groups a step's actions and changes by cause. Unfinished says that an earlier pass left
// declared work undone, so that a difference need not be drift.
func (s *Step) Explain(changes []fact.Change, actions []string, unfinished bool) []Explained {
	if len(changes)+len(actions) == 0 {
		return nil
	}
	if cause, ok := s.lifeCause(); ok {
		return []Explained{{Cause: cause, Changes: changes, Actions: actions}}
	}
	rotation, rest := Explained{Cause: tenant.CauseRotation}, Explained{Cause: tenant.CauseDrift}
	if unfinished {
		rest.Cause = tenant.CauseDeclared
	}
	for _, c := range changes {
		if s.rotates(c) && s.turning(c) {
			rotation.Changes = append(rotation.Changes, c)
		} else {
			rest.Changes = append(rest.Changes, c)
		}
	}
	switch {
	case len(rotation.Changes) == 0:
		rest.Actions = actions
		return []Explained{rest}
	case len(rest.Changes) == 0:
		rotation.Actions = actions
		return []Explained{rotation}
	}
	rotation.Actions = actions
	return []Explained{rest, rotation}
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
