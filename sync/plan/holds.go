package plan

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

// Removals are held when, within one grace, they take logins from more than manyTenants, or from
// more than fewTenants that are also more than largeShare of all.
const (
	manyTenants = 25
	fewTenants  = 3
	largeShare  = 0.10
)

// Verdict says whether what a revision takes from one tenant may go.
type Verdict struct {
	// Hold is for the record, so that it outlasts the revision.
	Hold tenant.Hold
	// Broken holds the removal only while a file is unreadable, and cannot be approved.
	Broken   bool
	Approved bool
}

// Held reports whether the removal must wait.
func (v Verdict) Held() bool { return v.Broken || v.Hold != tenant.Hold{} }

// removalOf returns what a revision takes from an active tenant.
func removalOf(r *tenant.Record, revision *Revision) tenant.Removal {
	if r.Phase != tenant.Active {
		return tenant.Removal{}
	}
	d := revision.Declarations[r.Tenant]
	if d != nil && (d.Unselected || len(d.Invalid) > 0 || pauses(r, d)) {
		return tenant.Removal{}
	}
	removal := tenant.Removal{Tenant: d == nil}
	for i := range r.Users {
		name := r.Users[i].Declared.Name
		if r.Users[i].Phase == tenant.Active &&
			(d == nil || !slices.ContainsFunc(d.Tenant.Spec.Users, func(u tenant.User) bool { return u.Name == name })) {
			removal.Users = append(removal.Users, name)
		}
	}
	return removal
}

// Weigh judges a revision's removals across all of an instance's records, and returns a verdict
// for each record that loses something, by ID. The earlier verdicts have the holds that no pass has
// put in a record yet.
func Weigh(
	records []*tenant.Record, revision *Revision, earlier map[string]Verdict, requests []tenant.Request, now time.Time, grace time.Duration,
) map[string]Verdict {
	holdOf := func(r *tenant.Record) tenant.Hold { return cmp.Or(r.Hold, earlier[r.ID].Hold) }
	claimed := sync.OnceValue(func() map[place]bool { return claimedAnew(records, revision) })
	approvals := map[string][]tenant.Removal{}
	for _, r := range requests {
		if r.Kind == tenant.ApproveRemoval {
			approvals[r.Tenant] = append(approvals[r.Tenant], r.Removal)
		}
	}

	verdicts := map[string]Verdict{}
	var unjudged []*tenant.Record
	var total, losing int
	for _, r := range records {
		removal := removalOf(r, revision)
		lost := lostLoginsSince(r, now.Add(-grace))
		switch {
		case removal.Empty():
		case removal.Tenant && len(revision.Unreadable) > 0:
			verdicts[r.ID] = Verdict{Hold: holdOf(r), Broken: true}
		case slices.ContainsFunc(approvals[r.Tenant], func(a tenant.Removal) bool { return covers(a, removal) }):
			verdicts[r.ID] = Verdict{Approved: true}
		default:
			unjudged = append(unjudged, r)
			lost = lost || len(removal.Users) > 0
		}
		if lost {
			losing++
		}
		if lost || r.Phase == tenant.Active {
			total++
		}
	}

	mass := losing > manyTenants || losing > fewTenants && float64(losing) > largeShare*float64(total)
	for _, r := range unjudged {
		hold := tenant.Hold{Revision: revision.ID}
		switch {
		case holdOf(r) != tenant.Hold{}:
			hold = holdOf(r)
		case len(revision.Declarations) == 0:
			hold.Reason = fault.EmptySource
		case r.Source != revision.Source:
			hold.Reason = fault.SourceChanged
		case revision.Declarations[r.Tenant] == nil && claimed()[place{r.Spec.Store, r.Container}]:
			hold.Reason = fault.Renamed
		case mass:
			hold.Reason = fault.MassRemoval
		default:
			hold = tenant.Hold{}
		}
		verdicts[r.ID] = Verdict{Hold: hold}
	}
	return verdicts
}

// claimedAnew returns the containers that names with no live tenant ask for.
func claimedAnew(records []*tenant.Record, revision *Revision) map[place]bool {
	live := make(map[string]bool, len(records))
	for _, r := range records {
		live[r.Tenant] = live[r.Tenant] || r.Phase.Live()
	}
	claimed := map[place]bool{}
	for name, d := range revision.Declarations {
		if !live[name] {
			claimed[place{d.Tenant.Spec.Store, d.Names.Container}] = true
		}
	}
	return claimed
}

func lostLoginsSince(r *tenant.Record, since time.Time) bool {
	for i := range r.Users {
		u := &r.Users[i]
		if u.Phase == tenant.Retired && !u.Approved && (u.RetiredAt.IsZero() || u.RetiredAt.After(since)) {
			return true
		}
	}
	return false
}

func covers(approved, removal tenant.Removal) bool {
	return approved.Tenant || !removal.Tenant &&
		!slices.ContainsFunc(removal.Users, func(u string) bool { return !slices.Contains(approved.Users, u) })
}
