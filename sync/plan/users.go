package plan

import (
	"slices"
	"strings"
	"time"

	"github.com/grantd/grantd/internal/tenant"
)

// take makes a spec the last applied one. A narrowed spec comes with no names, and adds no user.
func (s *Step) take(spec tenant.Spec, names tenant.Names) {
	r := s.Next
	declared := map[string]bool{}
	for _, u := range s.Declaration().Tenant.Spec.Users {
		declared[u.Name] = true
	}
	for i, user := range spec.Users {
		u := r.User(user.Name)
		if u == nil {
			r.Users = append(r.Users, tenant.UserRecord{Declared: user, Phase: tenant.Active})
			u = &r.Users[len(r.Users)-1]
		}
		if len(names.Users) > 0 {
			s.name(u, names.Users[i])
		}
		s.restoreUser(u)
		if u.Claimed[0] {
			u.FormerHosts = without(append(u.FormerHosts, hostsOf(u.Declared)...), hostsOf(user))
		}
		u.Declared = user
	}
	r.Spec = spec
	r.Spec.Users = nil

	left := func(name string) bool { return !declared[name] }
	if r.Hold = s.Removal.Hold; !s.Removal.Held() {
		s.retireUsers(left)
	}
	s.endGraces(left)
}

// name gives a user its names. Logins that it has claimed keep theirs.
func (s *Step) name(u *tenant.UserRecord, names tenant.UserNames) {
	if !u.Claimed[0] {
		u.Names = names
	}
	u.Names.Secret = names.Secret
	u.StaleSecrets = slices.DeleteFunc(slices.Clone(u.StaleSecrets), func(ref tenant.SecretRef) bool { return ref == names.Secret })
	if !u.Claimed[0] && slices.Contains(s.Seen.AdoptLogins, u.Names.Login) {
		u.Adopted = true
	}
}

func (s *Step) restoreUser(u *tenant.UserRecord) {
	if u.Phase == tenant.Retired {
		s.act("restore user %q", u.Declared.Name)
		if s.graceOver(u.RetiredAt) {
			// Its keys should have gone with the grace, and may be in other hands.
			u.Slots, u.Turning = [2]tenant.Slot{}, true
		}
	}
	u.Phase, u.RetiredAt, u.Approved = tenant.Active, time.Time{}, false
}

func (s *Step) retireUsers(left func(name string) bool) {
	for i := range s.Next.Users {
		if u := &s.Next.Users[i]; u.Phase == tenant.Active && left(u.Declared.Name) {
			u.Phase, u.Approved = tenant.Retired, s.Removal.Approved
			if s.Next.Phase == tenant.Active {
				s.act("retire user %q", u.Declared.Name)
			}
		}
	}
}

func (s *Step) endGraces(left func(name string) bool) {
	for i := range s.Next.Users {
		if u := &s.Next.Users[i]; u.Phase == tenant.Retired && left(u.Declared.Name) && s.graceOver(u.RetiredAt) {
			s.removeUser(u)
		}
	}
}

func (s *Step) removeUser(u *tenant.UserRecord) {
	if u.Phase == tenant.Deleting {
		return
	}
	s.act("remove user %q and its credential", u.Declared.Name)
	for i := range u.Slots {
		emptySlot(u, i)
	}
	u.StaleSecrets = append(u.StaleSecrets, u.Names.Secret)
	u.Phase, u.Rotate, u.Revoke = tenant.Deleting, false, false
}

// hostsOf returns a user's MySQL hosts. Other backends' facts have no host, so the default is harmless there.
func hostsOf(u tenant.User) []string {
	if len(u.Hosts) == 0 {
		return []string{anyHost}
	}
	return u.Hosts
}

const anyHost = "%"

func hasHost(hosts []string, host string) bool {
	return slices.ContainsFunc(hosts, func(h string) bool { return strings.EqualFold(h, host) })
}

// without returns the hosts that are not excluded, once each.
func without(hosts, excluded []string) []string {
	var rest []string
	for _, host := range hosts {
		if !hasHost(excluded, host) && !hasHost(rest, host) {
			rest = append(rest, host)
		}
	}
	return rest
}
