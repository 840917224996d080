package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

// Status says where the tenant stands after the step, given its last survey and what failed. It
// reports false for a name that has nothing to show on this store.
func (s *Step) Status(survey drivers.Survey, failure error) (tenant.Status, bool) {
	status := tenant.Status{Name: s.Tenant, Store: s.Store.Name, Notes: survey.Notes}
	d, r := s.Declaration(), s.Next
	declared := d != nil && !d.Unselected && d.Tenant.Spec.Store == s.Store.Name && s.Elsewhere == ""
	if d != nil {
		status.File = d.Tenant.Origin.File
	}
	if r != nil && r.Phase == tenant.Deleted {
		r = nil
	}
	if r != nil {
		status.Container = r.Container
		status.Notes = slices.Concat(s.notes, status.Notes, KeptNotes(r, survey.Outside), credentialNotes(r))
		for i := range r.Users {
			if r.Users[i].Phase != tenant.Deleting {
				status.Users = append(status.Users, s.userStatus(&r.Users[i]))
			}
		}
		if s.Removal.Held() {
			status.Held = removalOf(r, s.Revision)
			status.Held.Since, status.Held.Deletes = s.Removal.Hold.Revision, status.Held.Tenant && s.mayDelete()
		}
	}

	is := func(state tenant.State, reason fault.Reason, message string) (tenant.Status, bool) {
		status.State, status.Reason, status.Message = state, reason, message
		return status, true
	}
	switch reason := fault.ReasonOf(failure, fault.ApplyFailed); {
	case s.Block != nil:
		if failure != nil && reason != fault.Queued {
			status.Notes = append(status.Notes, "its last pass also failed: "+failure.Error())
		}
		return is(tenant.StateBlocked, fault.ReasonOf(s.Block, fault.Invalid), s.Block.Error())
	case r == nil && !declared:
		return status, false
	case !status.Held.Empty():
		reason, message := s.describeHold(status.Held)
		return is(tenant.StateHeld, reason, message)
	case reason == fault.Queued:
		return is(tenant.StatePending, reason, failure.Error())
	case failure != nil && reason.NeedsPerson():
		return is(tenant.StateBlocked, reason, failure.Error())
	case failure != nil:
		return is(tenant.StateFailed, reason, failure.Error())
	case r != nil && r.Spec.Paused, declared && d.Tenant.Spec.Paused:
		reason, message := s.describeDrift(survey)
		return is(tenant.StatePaused, reason, message)
	case r == nil || s.again:
		return is(tenant.StatePending, fault.Queued, "waiting for its turn")
	case r.Phase != tenant.Active:
		reason, message := s.describeRetired()
		return is(tenant.StateRetired, reason, message)
	case len(survey.Pending) > 0:
		return is(tenant.StatePending, fault.MissingObject, "waiting for "+text.List(survey.Pending, 5)+" to exist")
	}
	return is(tenant.StateReady, "", "")
}

func (s *Step) describeHold(removal tenant.Removal) (fault.Reason, string) {
	if s.Removal.Broken {
		return fault.BrokenFile, "its declaration is missing, and it stays as it is until every file reads; the first fault is " + s.Revision.Unreadable[0].Error()
	}
	what := "its removal"
	if removal.Deletes {
		what += ", which deletes " + s.Next.Container.String() + " after the grace,"
	} else if !removal.Tenant {
		what = "the removal of user " + text.List(removal.Users, 5)
	}
	why := "too many tenants lose logins within one grace"
	switch s.Removal.Hold.Reason {
	case fault.EmptySource:
		why = "the source declared nothing"
	case fault.SourceChanged:
		why = "the source's address, ref, paths or exclude changed in the config"
	case fault.Renamed:
		why = "a new name asked for " + s.Next.Container.String() + ", and grantd does not rename tenants"
	default:
	}
	return s.Removal.Hold.Reason, fmt.Sprintf("%s is held, because %s; declare it again, or run `grantd approve %s`",
		what, why, text.ShortRevision(s.Revision.ID))
}

func (s *Step) describeDrift(survey drivers.Survey) (fault.Reason, string) {
	if s.Next == nil {
		return "", "nothing is made for it while it is paused"
	}
	if _, left := s.Changes(survey); len(left) > 0 {
		return fault.Drifted, "it has drifted; if it were not paused, grantd would " + text.List(fact.Sentences(left), 5)
	}
	return "", ""
}

func (s *Step) describeRetired() (fault.Reason, string) {
	r := s.Next
	if r.Phase != tenant.Retired {
		return fault.Retained, fmt.Sprintf("its logins are gone, and %s is retained", r.Container)
	}
	fate := "its data stays"
	if s.mayDelete() {
		fate = r.Container.String() + " is deleted"
	} else if r.Spec.DeletionPolicy == tenant.Delete {
		fate += ", because the store has no allowDelete"
	}
	if s.graceOver(r.RetiredAt) && !s.mayEndGrace() {
		return fault.GraceOver, "its logins are locked; once the source can be fetched and every file reads, they go and " + fate
	}
	end := cmp.Or(r.RetiredAt, s.Now).Add(s.Grace).Format(time.RFC3339)
	return fault.InGrace, fmt.Sprintf("its logins are locked; unless it is declared again by %s, they go and %s", end, fate)
}

func (s *Step) userStatus(u *tenant.UserRecord) tenant.UserStatus {
	status := tenant.UserStatus{
		Name: u.Declared.Name, Login: u.Names.Login, Access: u.Declared.Access, Auth: u.Declared.Auth.OrDefault(),
		Retired: u.Phase != tenant.Active, RemovedAt: s.graceEnd(u.RetiredAt),
	}
	if i, ok := u.Slot(tenant.Current); ok {
		status.Login, status.ExpiresAt = u.Login(i), u.Slots[i].ExpiresAt
		if !u.Slots[i].Inherited() {
			status.DeliveredAt = u.Slots[i].DeliveredAt
		}
	}
	if !status.Retired {
		status.RenewsAt = renewsAt(u)
		if _, ok := u.Slot(tenant.Previous); ok {
			status.OverlapEndsAt = cmp.Or(overlapEndsAt(u), status.RenewsAt)
		}
	}
	return status
}

// KeptNotes says whose grants stay because they were there at adoption.
func KeptNotes(r *tenant.Record, outside []fact.Fact) []string {
	var subjects []string
	for _, f := range outside {
		if !slices.Contains(subjects, f.Subject) && slices.Contains(r.Kept, sortOf(f)) {
			subjects = append(subjects, f.Subject)
		}
	}
	if len(subjects) == 0 {
		return nil
	}
	slices.Sort(subjects)
	return []string{"grants that were there at adoption stay, for " + strings.Join(subjects, ", ")}
}

func credentialNotes(r *tenant.Record) []string {
	var notes, inherited []string
	for i := range r.Users {
		u := &r.Users[i]
		note := func(what string) { notes = append(notes, fmt.Sprintf("user %q: %s", u.Declared.Name, what)) }
		for _, slot := range u.Slots {
			switch {
			case u.Phase != tenant.Active:
			case slot.State == tenant.Previous && slot.Lost:
				note("its credential was missing or altered, and was replaced; the old one works until the next rotation")
			case slot.State == tenant.Current && slot.Inherited():
				inherited = append(inherited, u.Declared.Name)
			case slot.State == tenant.Current && slot.Unverified:
				note("its credential is unverified, because the server's host rules refuse a login from grantd")
			}
		}
		if until := promisedUntil(u); u.Rotate && !until.IsZero() {
			note("its rotation waits for the overlap to end at " + until.Format(time.RFC3339))
		}
		if u.Phase == tenant.Deleting && len(u.StaleSecrets) == 0 && r.Phase != tenant.Deleting {
			note(fmt.Sprintf("login %q stays, locked, while data depends on it", u.Names.Login))
		}
	}
	if len(inherited) > 0 {
		notes = append(notes, "adopted passwords stay, and no credential is delivered until the first rotation, for "+strings.Join(inherited, ", "))
	}
	return notes
}
