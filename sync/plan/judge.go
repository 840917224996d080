package plan

import (
	"fmt"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

// Seen is what surveys revealed that the record did not say.
type Seen struct {
	Refusal        error // why the declaration cannot be taken whole
	AdoptContainer bool
	AdoptLogins    []string
	Taken          []string // twins' names that a stranger has
	Vanished       bool
	DataBack       bool
}

// Judge looks in a step's first survey for what is not grantd's, or is no longer there. If it
// reports news, the step must start again with it.
func (s *Step) Judge(survey drivers.Survey) (seen Seen, news bool) {
	seen = s.Seen
	if survey.Err != nil {
		if !s.gains || !fault.ReasonOf(survey.Err, fault.ApplyFailed).NeedsPerson() {
			return seen, false
		}
		seen.Refusal = survey.Err
		return seen, true
	}
	if s.judgeContainer(survey, &seen) || s.judgeNames(survey, &seen) {
		return seen, true
	}
	for _, f := range survey.Outside {
		adopted := s.adopting() && (s.Seen.AdoptContainer || slices.Contains(s.Seen.AdoptLogins, f.Subject))
		if sort := sortOf(f); adopted && !slices.Contains(s.Next.Kept, sort) {
			s.Next.Kept = append(s.Next.Kept, sort)
		}
	}
	return seen, false
}

func has(facts []fact.Fact, kind fact.Kind) bool {
	return slices.ContainsFunc(facts, func(f fact.Fact) bool { return f.Kind == kind })
}

func (s *Step) judgeContainer(survey drivers.Survey, seen *Seen) bool {
	r := s.Next
	exists := has(survey.Live, fact.Container)
	last := s.Claims.lastIn(s.Store.Name, r.Container)
	switch {
	case r.Phase == tenant.Deleted:
		// Keys below a deleted prefix may be a later tenant's.
		seen.DataBack = exists && last == s.Old && s.Claims.Rival(nil, revived(r)) == nil
		return seen.DataBack && !s.Seen.DataBack
	case s.Old != nil:
		missing := !exists && (has(survey.Want, fact.Container) || r.Phase == tenant.Retained)
		seen.Vanished = seen.Vanished || missing && (r.Built || r.Phase != tenant.Active)
		return seen.Vanished && !s.Seen.Vanished
	case has(survey.Live, fact.SharedDatabase) && !s.Claims.sharesDatabase(s.Store.Name, r.Container) &&
		!s.Store.Adoptable.Match(r.Container.Database):
		seen.Refusal = s.conflict("database", fmt.Sprintf("database %q exists, and grantd did not make it; "+
			"to put schemas in it, list it in the adoptable of store %q", r.Container.Database, s.Store.Name))
	case !exists || r.Adopted:
		return false
	case last != nil && last.Phase == tenant.Deleted && (!r.Spec.Adopt || !s.approved(fault.DataBack)):
		seen.DataBack = true
	case r.Spec.Adopt && s.Store.Adoptable.Match(r.Container.Name()):
		seen.AdoptContainer = true
	default:
		seen.Refusal = s.notOurs("", r.Container.String(), r.Container.Name())
	}
	return true
}

// revived returns a tombstone's container as a record that claims it.
func revived(r *tenant.Record) *tenant.Record {
	return &tenant.Record{ID: r.ID, Spec: r.Spec, Container: r.Container, Phase: tenant.Retired}
}

// judgeNames finds logins and roles that exist although the record had not claimed them.
func (s *Step) judgeNames(survey drivers.Survey, seen *Seen) (news bool) {
	for _, f := range survey.Live {
		if f.Kind != fact.Login && f.Kind != fact.Role {
			continue
		}
		if s.Old == nil && f.Subject == s.Next.OwnerRole && !s.Next.Adopted {
			seen.Refusal = s.conflict("metadata.name", fmt.Sprintf("role %q exists, and grantd did not make it; drop or rename it", f.Subject))
			return true
		}
		u, was := s.userOf(f.Subject)
		switch {
		case u == nil:
		case f.Subject == u.Names.Twin:
			if !was.Claimed[1] && !slices.Contains(seen.Taken, f.Subject) {
				seen.Taken, news = append(seen.Taken, f.Subject), true
			}
		case was.Claimed[0] && !newHost(f.Host, u, was), slices.Contains(s.Seen.AdoptLogins, u.Names.Login):
		case !was.Claimed[0] && f.Subject == u.Names.Login && s.Next.Spec.Adopt &&
			s.Store.Adoptable.Match(f.Subject) && s.Store.Adoptable.Match(s.Next.Container.Name()):
			seen.AdoptLogins, news = append(seen.AdoptLogins, f.Subject), true
		default:
			name := fmt.Sprintf("%s %q", f.Kind, f.Subject)
			seen.Refusal = s.notOurs(u.Declared.Name, name, f.Subject)
			return true
		}
	}
	return news
}

// userOf returns the user that has a login or role, and its record before the step, which may be zero.
func (s *Step) userOf(name string) (now, was *tenant.UserRecord) {
	for i := range s.Next.Users {
		u := &s.Next.Users[i]
		if !u.Has(name) {
			continue
		}
		if s.Old != nil {
			was = s.Old.User(u.Declared.Name)
		}
		if was == nil {
			was = &tenant.UserRecord{}
		}
		return u, was
	}
	return nil, nil
}

func newHost(host string, now, was *tenant.UserRecord) bool {
	return host != "" && hasHost(hostsOf(now.Declared), host) && !hasHost(hostsOf(was.Declared), host) && !hasHost(was.FormerHosts, host)
}

func (s *Step) notOurs(user, what, name string) error {
	mend := fmt.Sprintf("to take it over, set adopt: true and list %q in the adoptable of store %q", name, s.Store.Name)
	if s.Next.Spec.Adopt {
		mend = fmt.Sprintf("to adopt it, the adoptable of store %q must match %q and each login that exists", s.Store.Name, s.Next.Container.Name())
	}
	field := "metadata.name"
	if d := s.Declaration(); d != nil && user != "" {
		field = fieldOf(d, tenant.Claim{User: user})
	}
	return s.conflict(field, fmt.Sprintf("%s exists, and grantd did not make it; choose another name or, %s", what, mend))
}

func (s *Step) conflict(field, message string) error {
	problem := tenant.Problem{Field: field, Message: message}
	if d := s.Declaration(); d != nil {
		problem = d.Tenant.Problem(field, message)
	}
	return fault.New(fault.Conflict, problem)
}

// adopting reports whether this step is the one that adopts something.
func (s *Step) adopting() bool {
	return s.gains && (s.Seen.AdoptContainer || len(s.Seen.AdoptLogins) > 0)
}

// sortOf leaves out which object a grant is on, so that an outsider's default privileges go on working.
func sortOf(f fact.Fact) fact.Fact {
	f.Object, f.Grantor = fact.Object{Type: f.Object.Type}, ""
	return f
}
