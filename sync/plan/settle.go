package plan

import (
	"slices"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// Sent notes changes that the store has carried out and that no survey can confirm.
func (s *Step) Sent(changes []fact.Change) {
	s.gains = false
	for _, c := range changes {
		u, _ := s.userOf(c.Subject)
		switch {
		case u == nil:
		case c.Kind == fact.Connection && c.Host == "":
			u.Disconnect = slices.DeleteFunc(slices.Clone(u.Disconnect), func(login string) bool { return login == c.Subject })
		case c.Kind == fact.Login && c.Op == fact.Add:
			if _, known := s.keys[u.Declared.Name]; !known {
				u.Resend = true // it was made again while retired, or while its credential could not be read
			}
		case c.Kind == fact.Password && c.Op == fact.Add:
			if keys, ok := s.keys[u.Declared.Name]; ok {
				keys.sent = true
				s.keys[u.Declared.Name] = keys
			}
		}
	}
}

// Works reports whether a user's new key can be delivered while these changes are still to be made.
func (s *Step) Works(u *tenant.UserRecord, remaining []fact.Change) bool {
	_, replaces := u.Slot(tenant.Current)
	return !slices.ContainsFunc(remaining, func(c fact.Change) bool {
		if replaces {
			return s.turns(u, c)
		}
		return c.Op == fact.Add
	})
}

// Settle finishes the record, once a survey shows nothing left for the step to change.
func (s *Step) Settle(survey drivers.Survey, now time.Time) {
	r := s.Next
	for i := range r.Users {
		u := &r.Users[i]
		if keys, ok := s.keys[u.Declared.Name]; ok && keys.bySlot != [2]*secret.Key{} && s.scope == everything {
			u.Resend = false
		}
		u.Turning, u.FormerLogins = false, nil
	}
	if s.scope == renewals || s.scope == nothing {
		return
	}
	r.Built = r.Built || r.Phase == tenant.Active && s.scope == everything || has(survey.Live, fact.Container)
	if r.Phase == tenant.Retired && r.RetiredAt.IsZero() {
		r.RetiredAt = now
	}
	for i := range r.Users {
		u := &r.Users[i]
		u.FormerHosts = slices.DeleteFunc(slices.Clone(u.FormerHosts), func(host string) bool { return !hasLogin(survey.Live, u, host) })
		if u.Phase == tenant.Retired && u.RetiredAt.IsZero() {
			u.RetiredAt = now
		}
	}
}

// Tidy forgets users whose logins and credentials are gone, and leaves a deleted tenant's tombstone.
// It follows Settle and the removal of stale credentials.
func (s *Step) Tidy(survey drivers.Survey) {
	r := s.Next
	stale := func(u tenant.UserRecord) bool { return len(u.StaleSecrets) > 0 }
	switch {
	case s.scope == renewals || s.scope == nothing:
	case r.Phase == tenant.Deleting:
		if !slices.ContainsFunc(r.Users, stale) && !has(survey.Live, fact.Container) {
			// The users' names stay, in case a backup brings their logins back.
			r.Phase, r.Kept = tenant.Deleted, nil
		}
	default:
		r.Users = slices.DeleteFunc(r.Users, func(u tenant.UserRecord) bool {
			return u.Phase == tenant.Deleting && !stale(u) &&
				!slices.ContainsFunc(slices.Concat(hostsOf(u.Declared), u.FormerHosts), func(host string) bool { return hasLogin(survey.Live, &u, host) })
		})
	}
}

func hasLogin(live []fact.Fact, u *tenant.UserRecord, host string) bool {
	return slices.ContainsFunc(live, func(f fact.Fact) bool {
		return f.Kind == fact.Login && f.Subject == u.Names.Login && hasHost([]string{host}, f.Host)
	})
}
