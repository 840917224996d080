package plan

import (
	"slices"
	"time"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
)

// Advance starts a step: it decides the tenant's next record.
func Advance(in Input) *Step {
	s := &Step{Input: in}
	s.startFrom(in.Record)
	d := s.Declaration()
	live := s.Next != nil && s.Next.Phase.Live()
	if live {
		s.Next.Offered = d != nil && d.Unselected
	}
	switch {
	case d == nil, !live && (d.Unselected || d.Tenant.Spec.Store != s.Store.Name):
		s.undeclared()
	case d.Unselected:
		s.block(fault.NotSelected, "it no longer matches this instance's selector, and is kept as it was; "+
			"run `grantd approve %s` on the instance that now selects it, or restore its labels", s.Tenant)
	case live:
		s.update(d)
	default:
		s.arrive(d)
	}
	if s.Next != nil {
		s.limitScope()
		for i := range s.Next.Users {
			s.takeRequests(&s.Next.Users[i])
		}
	}
	return s
}

// undeclared retires a tenant that has left the source, and ends its grace.
func (s *Step) undeclared() {
	r := s.Next
	switch {
	case r == nil:
	case r.Phase == tenant.Active:
		if r.Hold = s.Removal.Hold; s.Removal.Held() {
			return
		}
		r.Phase, r.Spec.Paused = tenant.Retired, false
		fate := "its data stays"
		if s.mayDelete() {
			fate = "its data is deleted when the grace ends"
		}
		s.act("retire the tenant: its logins are locked, and %s", fate)
		s.retireUsers(func(string) bool { return true })
	case r.Phase == tenant.Retired && s.mayEndGrace():
		s.endGraces(func(string) bool { return true })
		if s.graceOver(r.RetiredAt) {
			s.endGrace()
		}
	case r.Phase == tenant.Deleting && !s.mayDelete():
		r.Phase = tenant.Retained
	case r.Phase == tenant.Deleted && s.Seen.DataBack:
		if !s.approved(fault.DataBack) {
			s.block(fault.DataBack, "%s was deleted and is there again, perhaps from a backup; grantd leaves it alone. "+
				"Declare the tenant to keep it, or run `grantd approve %s` to retire it with a new grace", r.Container, s.Tenant)
			return
		}
		r.Phase, r.RetiredAt, r.Built = tenant.Retired, time.Time{}, true
		s.act("retire the data that came back, with a new grace")
	}
}

func (s *Step) mayDelete() bool {
	return s.Next.Spec.DeletionPolicy == tenant.Delete && s.Store.AllowDelete
}

func (s *Step) endGrace() {
	for i := range s.Next.Users {
		s.removeUser(&s.Next.Users[i])
	}
	if s.mayDelete() {
		s.Next.Phase = tenant.Deleting
		s.act("the grace has ended: delete the tenant")
	} else {
		s.Next.Phase = tenant.Retained
		s.act("the grace has ended: retain %s", s.Next.Container)
	}
}

// update brings a live tenant to its declaration, or as near as is allowed.
func (s *Step) update(d *admit.Declaration) {
	r := s.Next
	if len(d.Invalid) > 0 {
		s.refuse(fault.New(fault.Invalid, d.Invalid))
		return
	}
	if policy := d.Tenant.Spec.DeletionPolicy; policy != tenant.Delete {
		r.Spec.DeletionPolicy = policy // also where the rest is paused or refused
	}
	if s.refuse(s.moved(d)); s.Block != nil {
		return
	}
	if r.Phase == tenant.Retired && s.graceOver(r.RetiredAt) && !s.approved(fault.RetainedData) {
		s.blockRetained(r)
		return
	}
	if s.Seen.Vanished && r.Phase == tenant.Active {
		s.vanished()
	}
	s.refuse(s.objection(d))
	switch {
	case pauses(r, d):
		r.Spec.Paused, r.Hold = true, tenant.Hold{}
	case s.Block != nil && r.Phase == tenant.Active:
		s.take(narrow(r, d.Tenant.Spec), tenant.Names{})
	case s.Block != nil, d.Tenant.Spec.Paused:
	default:
		if r.Phase == tenant.Retired {
			s.act("restore the tenant")
		}
		s.accept(d)
	}
}

// pauses reports whether a declaration pauses a tenant. One that is denied cannot start a pause.
func pauses(r *tenant.Record, d *admit.Declaration) bool {
	return d.Tenant.Spec.Paused && r.Phase == tenant.Active && (r.Spec.Paused || len(d.Denied) == 0)
}

func (s *Step) vanished() {
	r := s.Next
	if !s.approved(fault.Vanished) {
		s.block(fault.Vanished, "%s has vanished from the store; restore it from a backup, "+
			"or run `grantd approve %s` to make it again, empty", r.Container, s.Tenant)
		return
	}
	r.Built, r.Adopted, r.Kept, s.Seen.Vanished = false, false, nil, false
}

// arrive makes a record for a declaration that has no live one, or takes over one that it may have.
func (s *Step) arrive(d *admit.Declaration) {
	if s.Next != nil && s.Next.Phase == tenant.Deleting {
		s.Next.Phase = tenant.Retained // whoever declares it again may want the data
	}
	switch {
	case len(d.Invalid) > 0:
		s.refuse(fault.New(fault.Invalid, d.Invalid))
		return
	case s.Elsewhere != "":
		return // that store's step reports the move
	case s.Seen.Vanished && s.Next != nil && s.Next.Phase == tenant.Retained:
		s.again = true // its tombstone comes first
		return
	}

	own := s.Next
	if !s.inherit(d) {
		return
	}
	if s.refuse(s.objection(d)); s.Block != nil || d.Tenant.Spec.Paused {
		s.Old, s.Next, s.Actions = s.Record, own, nil
		return
	}
	if s.Next == nil {
		s.Next = &tenant.Record{
			Format: tenant.RecordFormat, ID: s.NewID, CreatedAt: s.Now,
			Container: d.Names.Container, OwnerRole: d.Names.OwnerRole, Group: s.Group,
			Adopted: s.Seen.AdoptContainer, Built: s.Seen.AdoptContainer,
		}
		for _, earlier := range []*tenant.Record{s.Record, s.Claims.lastIn(s.Store.Name, d.Names.Container)} {
			if earlier != nil {
				s.Next.Certified = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Next.Certified, earlier.Certified))))
			}
		}
		if s.Next.Adopted {
			s.act("adopt %s", s.Next.Container)
		}
	}
	s.Next.Instance, s.Next.Tenant, s.Next.Offered = s.Instance, s.Tenant, false
	s.accept(d)
}

// inherit starts the step from the record that has the declaration's container, or from none. It
// reports false if that needs an approval which was not given.
func (s *Step) inherit(d *admit.Declaration) bool {
	former := s.Claims.lastIn(s.Store.Name, d.Names.Container)
	switch {
	case former == nil:
		s.startFrom(nil)
	case former.Instance != s.Instance && former.Offered && former.Tenant == s.Tenant:
		if !s.approved(fault.Offered) {
			s.block(fault.Offered, "instance %q manages this tenant and no longer selects it; "+
				"run `grantd approve %s` to take it over", former.Instance, s.Tenant)
			return false
		}
		s.startFrom(former)
		s.act("take the tenant over from instance %q", former.Instance)
	case former.Instance == s.Instance && (former.Phase == tenant.Retained || former == s.Record && former.Phase == tenant.Deleting):
		if !s.approved(fault.RetainedData) {
			s.blockRetained(former)
			return false
		}
		s.startFrom(former)
		s.act("give the retained data of %q to this tenant", former.Tenant)
	case former.Phase == tenant.Deleted && s.Seen.DataBack:
		if !s.approved(fault.DataBack) {
			s.block(fault.DataBack, "%s was deleted with tenant %q and is there again, perhaps from a backup; "+
				"run `grantd approve %s` to give that data to this tenant", former.Container, former.Tenant, s.Tenant)
			return false
		}
		s.startFrom(former)
		s.Next.Built = true
		s.act("give the data that came back to this tenant")
	default:
		s.startFrom(nil)
	}
	return true
}

func (s *Step) blockRetained(r *tenant.Record) {
	s.block(fault.RetainedData, "%s holds the data of tenant %q, retired on %s, which may be another customer's; "+
		"run `grantd approve %s` to give that data to this tenant, or declare another name for it",
		r.Container, r.Tenant, r.RetiredAt.Format(time.DateOnly), s.Tenant)
}

func (s *Step) accept(d *admit.Declaration) {
	s.Next.Phase, s.Next.RetiredAt, s.gains = tenant.Active, time.Time{}, true
	s.take(d.Tenant.Spec, d.Names)
	if !s.Removal.Held() {
		s.Next.Source = s.Revision.Source
	}
}

// limitScope keeps the step from making or dropping what it must not.
func (s *Step) limitScope() {
	r := s.Next
	switch {
	case r.Phase == tenant.Deleted:
		s.scope = nothing
	case s.Seen.Vanished && r.Phase == tenant.Retained:
		r.Phase = tenant.Deleting // there is no data to retain, and only roles to tidy away
	case r.Spec.Paused:
		s.scope = renewals
	case s.Seen.Vanished:
		s.scope = removals
	}
	if s.Seen.Vanished && r.Phase == tenant.Active && s.Block == nil {
		s.block(fault.Vanished, "%s has vanished from the store; restore it from a backup", r.Container)
	}
}
