package mysql

import (
	"fmt"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

// checkAdoption refuses to take over a login that something else depends on, or that the admin
// could not look after.
func (t *surveyor) checkAdoption() error {
	for i := range t.target.Logins {
		if login := &t.target.Logins[i]; login.Adopted {
			if err := t.checkAdoptedLogin(login); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *surveyor) checkAdoptedLogin(login *drivers.Login) error {
	refuse := func(format string, args ...any) error {
		return fault.New(fault.AdoptionRefused, fmt.Errorf("login %q cannot be adopted: %s", login.Name, fmt.Sprintf(format, args...)))
	}
	hosts, accounts := t.hostsOf(login), t.accounts[login.Name]
	ours := slices.DeleteFunc(slices.Clone(accounts), func(a *account) bool { return !hosts.isDeclared(a.host) })
	if len(ours) == 0 && len(accounts) > 0 {
		return refuse("its account is %s, so list that host under hosts", accounts[0].accountID)
	}

	var needed privileges
	for _, r := range t.declare(t.database, login.User).rights {
		needed |= r.privileges
	}
	for _, a := range ours {
		if why := t.obstacle(a, t.database, privilegesNamed(login.User.ServerPrivileges)); why != "" {
			return refuse("%s", why)
		}
		if a.locked && login.State == drivers.Open && len(a.hashes) > 0 && a.hashes[0].stored == "" {
			return refuse("account %s is locked and has no password, so unlocking it would let anybody in", a.accountID)
		}
		for _, g := range t.grantsOf[a.accountID] {
			needed |= g.privileges
		}
	}
	if missing := needed &^ t.admin.grantable; missing != 0 {
		return t.lacks(missing.sql(), fmt.Sprintf("to adopt login %q", login.Name))
	}
	return nil
}

// obstacle says why an account is more than a user of one database, or nothing if it is no more.
func (c *catalog) obstacle(a *account, database string, allowed privileges) string {
	switch id := a.accountID; {
	case a.role || len(c.members[id]) > 0:
		return fmt.Sprintf("account %s is a role", id)
	case a.global&^allowed != 0:
		return fmt.Sprintf("account %s has %s on the whole server", id, a.global&^allowed)
	case len(a.dynamic) > 0:
		return fmt.Sprintf("account %s has %s on the whole server", id, a.dynamic[0].name)
	case len(c.roles[id]) > 0:
		return fmt.Sprintf("account %s has role %s: grant its privileges directly, and revoke it", id, c.roles[id][0])
	case len(c.proxies[id]) > 0:
		return fmt.Sprintf("account %s may act as %s", id, c.proxies[id][0])
	}
	for _, g := range c.grantsOf[a.accountID] {
		switch {
		case !c.reaches(g, database):
			return fmt.Sprintf("account %s has %s on %s, outside database %q", a.accountID, g.privileges, describe(g.object), database)
		case !c.confined(g, database):
			return fmt.Sprintf("account %s has a wildcard grant on %s, which reaches other databases too", a.accountID, identifier(g.object.Detail))
		case g.privileges.has(privGrantOption):
			return fmt.Sprintf("account %s may pass its privileges on, which no tenant may: REVOKE GRANT OPTION ON %s FROM %s;",
				a.accountID, c.on(g.object), c.quote(a.accountID))
		}
	}
	return ""
}
