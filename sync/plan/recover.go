package plan

import (
	"time"

	"github.com/grantd/grantd/internal/tenant"
)

// Overrule returns the journal's record for a store whose ledger has an older copy, or none. The
// store may be as old as its ledger, so passwords are set again and users that are back are retired.
func Overrule(journal, ledger *tenant.Record) *tenant.Record {
	r := journal.Clone()
	for i := range r.Users {
		r.Users[i].Resend = r.Users[i].Phase != tenant.Deleting
	}
	if ledger == nil || r.Phase == tenant.Deleted {
		return r
	}
	for _, u := range ledger.Users {
		if known := r.User(u.Declared.Name); known != nil {
			for slot, claimed := range u.Claimed {
				if login := u.Login(slot); claimed && known.Claimed[0] && login != known.Login(slot) {
					known.FormerLogins = append(known.FormerLogins, login)
				}
			}
			// A previous key cannot be set again, and what the store has in its place may have been revoked.
			if i, ok := known.Slot(tenant.Previous); ok && u.Slots[i].Fingerprint != known.Slots[i].Fingerprint {
				emptySlot(known, i)
			}
		} else {
			r.Users = append(r.Users, tenant.UserRecord{
				Declared: u.Declared, Names: u.Names, Claimed: u.Claimed, Adopted: u.Adopted,
				FormerHosts: u.FormerHosts, Serials: u.Serials, FormerLogins: u.FormerLogins, Phase: tenant.Deleting,
			})
		}
	}
	return r
}

// RestartGrace returns a record whose graces start again, so that restoring a backup never drops
// data a second time. It returns the record itself if it has none running.
func RestartGrace(old *tenant.Record, now time.Time) *tenant.Record {
	r := old.Clone()
	if r.Phase == tenant.Retired || r.Phase == tenant.Deleting {
		r.Phase, r.RetiredAt = tenant.Retired, now
	}
	for i := range r.Users {
		if u := &r.Users[i]; u.Phase == tenant.Retired && !u.RetiredAt.IsZero() {
			u.RetiredAt = now
		}
	}
	if tenant.Same(r, old) {
		return old
	}
	return r
}
