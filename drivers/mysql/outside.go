package mysql

import (
	"fmt"

	"github.com/grantd/grantd/internal/fact"
)

// maxNotes keeps a server with thousands of global grants from filling each tenant's status.
const maxNotes = 20

// outside finds what others hold on the tenant. What is theirs alone to lose is a fact. A global or
// wildcard grant also serves them elsewhere, so it is only noted.
func (t *surveyor) outside() {
	for _, g := range t.grantsIn[t.database] {
		t.outsideGrant(g)
	}
	for _, g := range t.wildcards {
		switch {
		case !matchPattern(g.object.Detail, t.database):
		case g.object.Detail == t.database && t.confined(g, t.database):
			t.outsideGrant(g)
		case t.worthNoting(g.holder):
			t.noteOutsider("%s has %s through a wildcard grant on %s", t.whom(g.holder), g.privileges, identifier(g.object.Detail))
		}
	}
	for _, a := range t.powerful {
		if held := a.globalOn(t.database); held != 0 && t.worthNoting(a.accountID) {
			t.noteOutsider("%s has %s through a global grant", t.whom(a.accountID), held)
		}
	}
	for i := range t.target.Logins {
		login := &t.target.Logins[i]
		for _, host := range t.hostsOf(login).declared {
			t.borrowers(accountID{login.Name, host})
		}
	}
}

func (t *surveyor) outsideGrant(g grant) {
	switch {
	case t.isEveryone(g.holder):
		t.Outside = rights{{t.factObject(g), g.privileges}}.appendFacts(t.Outside, accountID{fact.Public, g.holder.host})
	case t.isOwn(g.holder):
	case !t.session.untouchable(t.server, g.holder.user):
		t.Outside = rights{{t.factObject(g), g.privileges}}.appendFacts(t.Outside, g.holder)
	case t.worthNoting(g.holder):
		t.noteOutsider("%s has %s on %s", t.whom(g.holder), g.privileges, describe(g.object))
	}
}

// borrowers finds who can use one of the tenant's accounts. MySQL lets any account be granted as a role.
func (t *surveyor) borrowers(id accountID) {
	for _, member := range t.members[id] {
		switch {
		case t.isOwn(member):
		case t.mayRevokeRoles() && !t.session.untouchable(t.server, member.user):
			t.Outside = append(t.Outside, membership(member, id))
		case t.worthNoting(member):
			t.noteOutsider("account %s has %s as a role, which the admin cannot revoke without: %s", member, id, t.mend("ROLE_ADMIN"))
		}
	}
	for _, proxy := range t.proxied[id] {
		if t.worthNoting(proxy) {
			t.noteOutsider("account %s may act as %s through a proxy grant", proxy, id)
		}
	}
}

// isOwn reports whether an account is one of the tenant's, and not just a namesake.
func (t *surveyor) isOwn(id accountID) bool {
	login := t.target.Login(id.user)
	return login != nil && t.hostsOf(login).isOurs(id.host)
}

// worthNoting leaves out the accounts that the operator expects to reach every tenant.
func (t *surveyor) worthNoting(id accountID) bool {
	expected := systemLogin(id.user) || id.user == t.admin.user || t.session.Store.KeepGrantees.Match(id.user)
	return len(t.Notes) <= maxNotes && !expected && !t.isOwn(id)
}

func (t *surveyor) noteOutsider(format string, args ...any) {
	if len(t.Notes) == maxNotes {
		t.note("more accounts reach this tenant: see grantd access %s", t.target.Tenant)
		return
	}
	t.note(format, args...)
}

func (f flavour) whom(id accountID) string {
	if f.isEveryone(id) {
		return "every login (" + fact.Public + ")"
	}
	return fmt.Sprintf("account %s", id)
}
