package plan

import (
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
)

// Target returns the step's next record as a driver takes it.
func (s *Step) Target() drivers.Target {
	target := targetOf(s.Next, s.keys)
	target.Adopting = s.adopting()
	return target
}

// TargetOf returns a stored record as a driver takes it, with no password.
func TargetOf(r *tenant.Record) drivers.Target { return targetOf(r, nil) }

func targetOf(r *tenant.Record, keys map[string]userKeys) drivers.Target {
	target := drivers.Target{
		Tenant: r.Tenant, Container: r.Container, OwnerRole: r.OwnerRole, Group: r.Group,
		Drop: r.Phase == tenant.Deleting || r.Phase == tenant.Deleted, Adopted: r.Adopted,
		Extensions: r.Spec.Extensions, Settings: r.Spec.Settings,
	}
	if r.Phase == tenant.Deleted {
		return target
	}
	target.Logins = slices.Grow(target.Logins, len(r.Users))
	for i := range r.Users {
		u := &r.Users[i]
		known := keys[u.Declared.Name]
		older := 0
		if current, _ := u.Slot(tenant.Current); u.Slots[0].State == tenant.Pending || current == 0 && u.Slots[1].State == tenant.Previous {
			older = 1
		}
		switch {
		case !u.Claimed[0]:
		case u.Names.Twin == "":
			target.Logins = append(target.Logins, loginOf(u, known, older, 1-older))
		case u.Claimed[1]:
			target.Logins = append(target.Logins, loginOf(u, known, 0), loginOf(u, known, 1))
		default:
			target.Logins = append(target.Logins, loginOf(u, known, 0))
		}
		for _, name := range u.FormerLogins {
			former := target.Logins[len(target.Logins)-1]
			former.Name, former.Passwords, former.SendPassword = name, nil, false
			if former.State != drivers.Gone {
				former.State = drivers.Idle
			}
			target.Logins = append(target.Logins, former)
		}
	}
	return target
}

// loginOf describes the login that holds these slots, oldest first.
func loginOf(u *tenant.UserRecord, keys userKeys, slots ...int) drivers.Login {
	login := drivers.Login{
		Name: u.Login(slots[0]), User: u.Declared, Names: u.Names,
		State: drivers.Idle, FormerHosts: u.FormerHosts, Revoking: u.Revoke,
	}
	login.User.Auth = u.Declared.Auth.OrDefault()
	login.Adopted = u.Adopted && !login.IsTwin()
	for _, i := range slots {
		slot := u.Slots[i]
		if slot.State == "" {
			continue
		}
		login.State, login.User.Auth, login.ExpiresAt = drivers.Open, slot.Auth, slot.ExpiresAt
		if slot.Auth != tenant.Password {
			continue
		}
		password := drivers.Password{Mark: slot.Mark}
		if key := keys.bySlot[i]; key != nil {
			password.Text = key.Password
			login.SendPassword = login.SendPassword || !keys.sent && (u.Resend || slot.State == tenant.Pending)
		}
		login.Passwords = append(login.Passwords, password)
	}
	switch u.Phase {
	case tenant.Retired:
		login.State = drivers.Locked
	case tenant.Deleting:
		login.State = drivers.Gone
	default:
	}
	return login
}
