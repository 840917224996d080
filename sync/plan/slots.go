package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// userKeys are the keys of one user that this step knows.
type userKeys struct {
	bySlot [2]*secret.Key
	fill   bool // the pending slot is given a new key in this step
	sent   bool // the store has taken the keys
}

// Delivered is what the sink holds for one user.
type Delivered struct {
	Key     secret.Key
	Present bool
}

// Holders lists the users whose delivered credentials Renew needs.
func (s *Step) Holders() []*tenant.UserRecord {
	if s.Next == nil || s.Next.Phase != tenant.Active || s.scope == removals {
		return nil
	}
	var users []*tenant.UserRecord
	for i := range s.Next.Users {
		if s.Next.Users[i].Phase == tenant.Active {
			users = append(users, &s.Next.Users[i])
		}
	}
	return users
}

// Renew moves one user's slots on. It reports whether it made a slot pending, which the caller must
// then Fill. It is not called for a user whose credential could not be read.
func (s *Step) Renew(u *tenant.UserRecord, delivered Delivered) bool {
	holds := func(state tenant.SlotState) (int, bool) {
		i, ok := u.Slot(state)
		return i, ok && delivered.Present && u.Slots[i].Fingerprint == delivered.Key.Fingerprint()
	}
	if _, ok := holds(tenant.Pending); ok {
		s.Promote(u, s.Now) // an earlier pass delivered it, and was cut short
		s.takeRequests(u)   // they are about that key too
	}
	if i, ok := holds(tenant.Previous); ok && u.Slots[i].Lost {
		s.reinstate(u, i)
	}
	if u.Adopted && !u.Claimed[0] && !u.Declared.Auth.Cloud() {
		u.Slots[0] = tenant.Slot{State: tenant.Current, Auth: u.Declared.Auth.OrDefault(), DeliveredAt: s.Now}
		if u.Claimed[0] = true; u.Declared.Auth == tenant.Certificate {
			s.Next.Certified = append(s.Next.Certified, u.Names.Login)
		}
		s.act("adopt login %q, which keeps its password", u.Names.Login)
	}
	if end := overlapEndsAt(u); !end.IsZero() && !s.Now.Before(end) {
		previous, _ := u.Slot(tenant.Previous)
		s.act("end the overlap of user %q: its previous credential stops working", u.Declared.Name)
		emptySlot(u, previous)
	}

	var keys userKeys
	current, trusted := holds(tenant.Current)
	if trusted = trusted || current >= 0 && u.Declared.Auth.Cloud(); trusted {
		keys.bySlot[current] = &delivered.Key
		if u.Declared.Auth.Cloud() {
			keys.bySlot[current] = &secret.Key{}
		}
	}
	if slot, ok := s.slotToFill(u, trusted); ok {
		emptySlot(u, slot)
		s.avoidCertified(u, slot)
		u.Slots[slot] = s.pendingSlot(u)
		u.Claimed[slot], keys.fill = true, true
		if u.Revoke && u.Names.Twin != "" {
			disconnect(u, u.Login(slot))
		}
	}
	if s.keys == nil {
		s.keys = map[string]userKeys{}
	}
	s.keys[u.Declared.Name] = keys
	return keys.fill
}

// reinstate makes a lost key the current one again, when it is back in its place: after a restored
// backup, a volume that was mounted late, or a spell under a process with another credentials.dir.
func (s *Step) reinstate(u *tenant.UserRecord, slot int) {
	back, standIn := &u.Slots[slot], &u.Slots[1-slot]
	back.State, back.Lost = tenant.Current, false
	standIn.State, standIn.Lost = tenant.Previous, true
	if back.Lifetime == 0 {
		back.DeliveredAt = s.Now // whoever has the stand-in gets a whole overlap
	}
	s.act("the lost credential of user %q is back; the one that replaced it works until the next rotation", u.Declared.Name)
}

// avoidCertified gives a slot that is about to be filled a new login, if its last one has had a
// certificate. The serial is the time, so that it cannot repeat in a later incarnation.
func (s *Step) avoidCertified(u *tenant.UserRecord, slot int) {
	login := u.Login(slot)
	if u.Serials[slot] == 0 && !slices.Contains(s.Next.Certified, login) {
		if u.Declared.Auth == tenant.Certificate {
			s.Next.Certified = append(s.Next.Certified, login)
		}
		return
	}
	if u.Claimed[slot] {
		u.FormerLogins = append(u.FormerLogins, login)
	}
	u.Serials[slot] = max(s.Now.Unix(), u.Serials[0]+1, u.Serials[1]+1)
}

// takeRequests notes rotations in the record, where they wait for as long as they cannot start.
func (s *Step) takeRequests(u *tenant.UserRecord) {
	for _, r := range s.Requests {
		switch {
		case r.Kind != tenant.Rotate, u.Phase == tenant.Deleting, !u.Claimed[0], r.User != "" && r.User != u.Declared.Name:
		case !u.Declared.Auth.Cloud():
			u.Rotate, u.Revoke = true, u.Revoke || r.Revoke
		case r.Revoke:
			disconnect(u, u.Names.Login)
		}
	}
}

// slotToFill decides whether a user needs a new key now, and where it goes.
func (s *Step) slotToFill(u *tenant.UserRecord, trusted bool) (int, bool) {
	name := u.Declared.Name
	current, hasCurrent := u.Slot(tenant.Current)
	pending, hasPending := u.Slot(tenant.Pending)
	if !hasCurrent {
		s.act("deliver the credential of user %q", name)
		return max(pending, 0), true
	}
	free := 1 - current
	due := renewsAt(u)
	wanted := u.Rotate || s.outdated(u, u.Slots[current]) || !due.IsZero() && !s.Now.Before(due)
	missing := !trusted && !u.Slots[current].Inherited()
	lost := missing && !wanted
	occupied := u.Slots[free].State == tenant.Previous
	promised := occupied && !u.Revoke && s.Now.Before(promisedUntil(u))
	switch {
	case !wanted && !lost && !hasPending:
		return 0, false
	case slices.Contains(s.Seen.Taken, u.Login(free)):
		s.blockUser(fault.Conflict, "user %q cannot rotate: its second login %q exists, and grantd did not make it; "+
			"drop or rename that login", name, u.Login(free))
		return 0, false
	case lost && occupied, missing && promised:
		gently := ", or the same without --revoke to keep the newer one working for an overlap"
		if promised {
			gently = ", or wait for the overlap to end and rotate"
		}
		s.blockUser(fault.NoFreeSlot, "the delivered credential of user %q is missing or altered, and both of its keys may be in use; "+
			"run `grantd rotate --revoke %s/%s` to end them both%s", name, s.Tenant, name, gently)
		return 0, false
	case promised:
		return 0, false
	case occupied && u.Slots[free].Auth != u.Declared.Auth.OrDefault():
		// A login cannot change its method in place, so it is emptied first.
		emptySlot(u, free)
		s.again = true
		return 0, false
	case lost:
		u.Slots[current].Lost = true
		s.act("replace the missing or altered credential of user %q; the old one works until the next rotation", name)
	case u.Revoke:
		s.act("rotate the credential of user %q, and revoke the old one", name)
	default:
		s.act("rotate the credential of user %q", name)
	}
	return free, true
}

// blockUser blocks the tenant for one user's sake. If something else already does, it leaves a note.
func (s *Step) blockUser(reason fault.Reason, format string, args ...any) {
	if s.Block != nil {
		s.notes = append(s.notes, fmt.Sprintf(format, args...))
	}
	s.block(reason, format, args...)
}

// outdated reports whether a key no longer fits its user's declaration.
func (s *Step) outdated(u *tenant.UserRecord, slot tenant.Slot) bool {
	if slot.Inherited() || u.Declared.Auth.Cloud() {
		return false
	}
	fresh := s.pendingSlot(u)
	return slot.Auth != fresh.Auth || slot.Lifetime != fresh.Lifetime || slot.Secret != fresh.Secret
}

func (s *Step) pendingSlot(u *tenant.UserRecord) tenant.Slot {
	slot := tenant.Slot{
		State: tenant.Pending, Auth: u.Declared.Auth.OrDefault(),
		Secret: u.Names.Secret, Lifetime: tenant.Duration(lifetime(u.Declared)),
	}
	if slot.Lifetime > 0 {
		slot.ExpiresAt = s.Now.Add(slot.Lifetime.Std() + time.Second - 1).Truncate(time.Second)
	}
	return slot
}

// Fill gives a user's pending slot its new key, and the store's mark for it.
func (s *Step) Fill(u *tenant.UserRecord, key secret.Key, mark string) {
	slot, _ := u.Slot(tenant.Pending)
	u.Slots[slot].Fingerprint, u.Slots[slot].Mark, u.Turning = key.Fingerprint(), mark, true
	keys := s.keys[u.Declared.Name]
	keys.bySlot[slot] = &key
	s.keys[u.Declared.Name] = keys
}

// Forget undoes Renew's hold on a user's keys, when its pending slot cannot be filled.
func (s *Step) Forget(u *tenant.UserRecord) { delete(s.keys, u.Declared.Name) }

// Promote notes that a user's pending key has been delivered, which starts the overlap.
func (s *Step) Promote(u *tenant.UserRecord, now time.Time) {
	pending, _ := u.Slot(tenant.Pending)
	if old, ok := u.Slot(tenant.Current); ok {
		u.Slots[old].State = tenant.Previous
		if u.Revoke {
			emptySlot(u, old)
			disconnect(u, u.Login(old))
			s.again = true
		}
	}
	u.Slots[pending].State, u.Slots[pending].DeliveredAt = tenant.Current, now
	u.Rotate, u.Revoke, s.Next.Built = false, false, true
}

// Key returns the slot and key that a user's delivered credential should hold, if the step knows them.
func (s *Step) Key(u *tenant.UserRecord) (slot int, key secret.Key, known bool) {
	keys := s.keys[u.Declared.Name]
	state := tenant.Current
	if keys.fill {
		state = tenant.Pending
	}
	slot, ok := u.Slot(state)
	if !ok || keys.bySlot[slot] == nil {
		return 0, secret.Key{}, false
	}
	return slot, *keys.bySlot[slot], true
}

func emptySlot(u *tenant.UserRecord, i int) {
	if u.Slots[i].State == "" {
		return
	}
	// A zero place is a file, which a sink of Secrets cannot remove, nor a sink of files tell apart.
	place, none := u.Slots[i].Secret, tenant.SecretRef{}
	if place != none && u.Names.Secret != none && place != u.Names.Secret && place != u.Slots[1-i].Secret {
		u.StaleSecrets = append(u.StaleSecrets, place)
	}
	u.Slots[i], u.Turning = tenant.Slot{}, true
}

func disconnect(u *tenant.UserRecord, login string) {
	if !slices.Contains(u.Disconnect, login) {
		u.Disconnect = append(u.Disconnect, login)
	}
}
