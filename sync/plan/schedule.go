package plan

import (
	"hash/fnv"
	"math"
	"time"

	"github.com/grantd/grantd/internal/tenant"
)

const (
	// unscheduledOverlap is how long an old key works when no next rotation is due to end it.
	unscheduledOverlap = 24 * time.Hour
	// certificateLifetime applies when a certificate user has no expireAfter.
	certificateLifetime = 90 * 24 * time.Hour
	// spread is the share of its period by which a rotation may come early, so that users who were
	// made together do not rotate together.
	spread = 0.1
)

// lifetime is how long the server accepts a user's key, or 0 for ever.
func lifetime(u tenant.User) time.Duration {
	if u.Rotation.ExpireAfter == 0 && u.Auth == tenant.Certificate {
		return max(certificateLifetime, 2*u.Rotation.Every.Std()+u.Rotation.Overlap.Std())
	}
	return u.Rotation.ExpireAfter.Std()
}

// period is the time between a user's rotations, or 0 if none is scheduled.
func period(u tenant.User) time.Duration {
	if u.Rotation.Every != 0 {
		return u.Rotation.Every.Std()
	}
	return lifetime(u) / 2
}

// renewsAt is when the current key is due to be replaced, or zero for never.
func renewsAt(u *tenant.UserRecord) time.Time {
	i, ok := u.Slot(tenant.Current)
	every := period(u.Declared)
	if !ok || every == 0 || u.Declared.Auth.Cloud() {
		return time.Time{}
	}
	current := u.Slots[i]
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(current.Fingerprint + u.Names.Login)) // a hash never fails to write
	early := time.Duration(float64(every) * spread * float64(hash.Sum32()) / math.MaxUint32)
	due := current.DeliveredAt.Add(every - early).Truncate(time.Millisecond)
	if promised := promisedUntil(u); promised.After(due) {
		return promised
	}
	return due
}

// NextRenewal returns when the first of a record's keys is due to be replaced, or zero for never. The
// record may be nil.
func NextRenewal(r *tenant.Record) (next time.Time) {
	if r == nil {
		return next
	}
	for i := range r.Users {
		if u := &r.Users[i]; u.Phase == tenant.Active {
			if at := renewsAt(u); !at.IsZero() && (next.IsZero() || at.Before(next)) {
				next = at
			}
		}
	}
	return next
}

// RenewalDue reports whether one of the tenant's keys is due to be replaced.
func (s *Step) RenewalDue() bool {
	at := NextRenewal(s.Next)
	return !at.IsZero() && !at.After(s.Now)
}

// overlapEndsAt is when the previous key stops working, or zero if it works until the next rotation.
func overlapEndsAt(u *tenant.UserRecord) time.Time {
	previous, hasPrevious := u.Slot(tenant.Previous)
	current, hasCurrent := u.Slot(tenant.Current)
	overlap := u.Declared.Rotation.Overlap.Std()
	switch {
	case !hasPrevious || !hasCurrent || u.Slots[previous].Lost:
		return time.Time{}
	case overlap == 0 && period(u.Declared) > 0:
		return time.Time{}
	case overlap == 0:
		overlap = unscheduledOverlap
	}
	return u.Slots[current].DeliveredAt.Add(overlap)
}

// promisedUntil is the end of a declared overlap, which not even a next rotation may cut short.
func promisedUntil(u *tenant.UserRecord) time.Time {
	if u.Declared.Rotation.Overlap == 0 {
		return time.Time{}
	}
	return overlapEndsAt(u)
}

// WakeAt returns when the tenant is next due something, or zero if it is due nothing.
func (s *Step) WakeAt() time.Time {
	var soonest time.Time
	consider := func(at time.Time) {
		if at.After(s.Now) && (soonest.IsZero() || at.Before(soonest)) {
			soonest = at
		}
	}
	if s.Next == nil {
		return soonest
	}
	consider(s.graceEnd(s.Next.RetiredAt))
	for i := range s.Next.Users {
		if u := &s.Next.Users[i]; u.Phase == tenant.Active {
			consider(renewsAt(u))
			consider(overlapEndsAt(u))
		} else {
			consider(s.graceEnd(u.RetiredAt))
		}
	}
	return soonest
}

func (s *Step) graceEnd(retiredAt time.Time) time.Time {
	if retiredAt.IsZero() {
		return time.Time{}
	}
	return retiredAt.Add(s.Grace)
}
