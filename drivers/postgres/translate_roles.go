package postgres

import (
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
)

// onlyAdminOption makes a membership that gives none of the role's privileges.
const onlyAdminOption = " WITH ADMIN TRUE, INHERIT FALSE, SET FALSE"

// alteration is all that changes in one role's row.
type alteration struct {
	create, open, close, drop  bool
	setPassword, clearPassword bool
	disconnect                 bool
	options                    string
	identity                   *fact.Change
}

// passwordOf returns the password that a login should have, if grantd has it.
func passwordOf(l *drivers.Login) secret.Text {
	if l == nil || len(l.Passwords) == 0 {
		return ""
	}
	return l.Passwords[len(l.Passwords)-1].Text
}

// alterRoles turns the changes to each role's row into one statement.
func (j *job) alterRoles() {
	for _, name := range ownRoles(&j.Target) {
		var a alteration
		for i := range j.Changes {
			if c := &j.Changes[i]; c.Subject == name {
				j.gather(&a, c)
			}
		}
		j.alterRole(name, &a)
	}
}

func (j *job) gather(a *alteration, c *fact.Change) {
	added := c.Op == fact.Add
	switch c.Kind {
	case fact.Role, fact.Login:
		a.create, a.drop = added, !added
	case fact.Open:
		a.open, a.close = added, !added
	case fact.Password:
		a.setPassword, a.clearPassword = added, !added
	case fact.Connection:
		a.disconnect = true
	case fact.Attribute:
		switch option := roleOption(c); c.Name {
		case attrOwnsObjects:
		case attrIdentity:
			a.identity = c
		case "superuser", replication, bypassRLS:
			// Only a role that has one of these can give or take it, and no keeper has.
			st := statement{head: "ALTER ROLE " + ident(c.Subject) + option}
			if added {
				st.mend = j.empower(option)
			}
			j.addApart(place{}, st)
		default:
			a.options += option
		}
	default:
	}
}

// empower lets the admin give an attribute. To give it by hand would not do on PostgreSQL 15, where
// only a superuser can then rotate or lock a replication login.
func (s *server) empower(option string) string {
	if !s.hasMembershipOptions() {
		option = " SUPERUSER"
	}
	return "ALTER ROLE " + ident(s.admin) + option
}

// roleOption spells a change of an attribute as an option of ALTER ROLE.
func roleOption(c *fact.Change) string {
	added := c.Op == fact.Add
	switch {
	case c.Name == attrLimit && added:
		return " CONNECTION LIMIT " + c.Value
	case c.Name == attrLimit:
		return " CONNECTION LIMIT -1"
	case c.Name == attrValidUntil && added:
		return " VALID UNTIL " + literal(c.Value)
	case c.Name == attrValidUntil:
		return " VALID UNTIL 'infinity'"
	case added == (c.Value == yes):
		return " " + strings.ToUpper(c.Name)
	}
	return " NO" + strings.ToUpper(c.Name)
}

func (j *job) alterRole(name string, a *alteration) {
	alter := "ALTER ROLE " + ident(name)
	var verifier string
	if password := passwordOf(j.Target.Login(name)); a.setPassword && password != "" {
		var err error
		if verifier, err = j.hash(password); err != nil {
			j.err = err
		}
	}
	if a.drop {
		j.drops = append(j.drops, name)
	}
	if a.drop || a.disconnect {
		j.disconnect = append(j.disconnect, name)
	}

	// A login's old key must be dead before its connections are ended, or they would come back.
	var closing string
	if a.close || a.drop && slices.Contains(j.Live, fact.Fact{Kind: fact.Open, Subject: name}) {
		closing = " NOLOGIN"
	}
	if a.clearPassword {
		closing += " PASSWORD NULL"
	}
	if rekeyed := a.disconnect && !a.create && verifier != ""; closing != "" || rekeyed {
		st := j.byKeeper(0, alter+closing)
		if rekeyed {
			st.verifier, verifier = verifier, ""
		}
		j.closing = append(j.closing, st)
	}

	if a.open {
		a.options += " LOGIN"
	}
	st := j.byKeeper(alteringRoles, alter+a.options)
	switch {
	case a.create && a.identity != nil:
		j.makeEntraLogin(name, a.identity.Value)
	case a.create:
		st = j.byKeeper(makingRoles, "CREATE ROLE "+ident(name)+a.options)
	case a.identity != nil:
		j.relabel(a.identity)
	}
	j.needsKeeper = j.needsKeeper || a.create
	if st.verifier = verifier; st.head != alter || verifier != "" {
		j.add(st)
	}
}

// makeEntraLogin makes a closed login for an Entra principal. Azure lets only an Entra admin do that.
func (j *job) makeEntraLogin(name, identity string) {
	kind, id, _ := strings.Cut(identity, " ")
	j.identities = append(j.identities,
		statement{head: "SELECT pgaadauth_create_principal_with_oid(" + list([]string{name, id, kind}, literal) + ", false, false)"},
		statement{head: "ALTER ROLE " + ident(name) + " NOLOGIN"})
	if j.hasMembershipOptions() && !j.superuser {
		j.identities = append(j.identities, j.passAdminOption(name)...)
	}
}

// relabel changes which Entra principal an existing login stands for.
func (j *job) relabel(c *fact.Change) {
	label := "NULL"
	if kind, id, _ := strings.Cut(c.Value, " "); c.Op == fact.Add {
		label = literal("aadauth,oid=" + id + ",type=" + kind)
	}
	j.addApart(place{}, statement{head: `SECURITY LABEL FOR "pgaadauth" ON ROLE ` + ident(c.Subject) + " IS " + label})
}

// passAdminOption takes all the roles in one statement, so that one mend covers them.
func (j *job) passAdminOption(roles ...string) []statement {
	if len(roles) == 0 {
		return nil
	}
	grant := "GRANT " + list(roles, ident) + " TO "
	return []statement{{head: grant + ident(j.keeper) + onlyAdminOption, mend: grant + ident(j.admin) + onlyAdminOption}}
}

func (j *job) setting(c *fact.Change) {
	alter := "ALTER ROLE " + ident(c.Subject)
	if c.Object.Database != "" {
		alter += " IN DATABASE " + ident(c.Object.Database)
	}
	set := j.byKeeper(configuring, alter+" SET "+setting{c.Name, c.Value}.sql())
	// The server wants this even for an application's own setting. To set it by hand would leave out later logins.
	set.mend = "GRANT SET ON PARAMETER " + ident(c.Name) + " TO " + ident(j.keeper)
	switch reset := j.byKeeper(configuring, alter+" RESET "+ident(c.Name)); {
	case c.Op == fact.Add && (c.Name == roleSetting || c.Name == searchPath):
		j.add(set)
	case c.Op == fact.Add:
		j.declared = append(j.declared, set)
	case c.Name == roleSetting:
		j.add(reset)
	default: // it may be one that only a superuser can change
		j.addApart(place{}, reset)
	}
}

func revokeMembershipSQL(f fact.Fact) string {
	sql := "REVOKE "
	if f.Value == adminOption {
		sql += "ADMIN OPTION FOR "
	}
	sql += ident(f.Name) + " FROM " + ident(f.Subject)
	if f.Grantor != "" {
		sql += " GRANTED BY " + ident(f.Grantor) + " CASCADE"
	}
	return sql
}

func (j *job) membership(c *fact.Change) {
	doors := entrancesOf(j.keeper, j.Target.Container.Database)
	isDoor := doors.has(c.Name)
	if c.Op == fact.Remove {
		j.leave(c, isDoor)
		return
	}
	st := j.byKeeper(joining, "GRANT "+ident(c.Name)+" TO ")
	st.item, st.tail = ident(c.Subject), j.options("INHERIT TRUE, SET TRUE")
	switch {
	case c.Value == adminOption:
		j.takeOver = append(j.takeOver, c.Name)
		return
	case c.Value == withoutInherit:
		st.tail = j.options("INHERIT FALSE, SET TRUE")
	case isDoor:
		j.needsKeeper, j.needsEntrance = true, true
		if j.hasMembershipOptions() { // an upgrade from PostgreSQL 15 leaves the keeper without the option
			st.mend = "GRANT " + ident(doors.readers) + ", " + ident(doors.writers) + " TO " + ident(j.keeper) + onlyAdminOption
		}
	case strings.HasPrefix(c.Name, "pg_") || c.Name == iamRole || c.Name == "rds_replication":
		st.as, st.mend = "", "GRANT "+ident(c.Name)+" TO "+ident(j.admin)+" WITH ADMIN OPTION"
		if c.Name != iamRole {
			j.addApart(place{}, st)
			return
		}
	}
	j.add(st)
}

func (j *job) leave(c *fact.Change, isDoor bool) {
	st := j.byKeeper(leaving, revokeMembershipSQL(c.Fact))
	if c.Grantor != "" && c.Grantor != j.keeper {
		st = j.withRightsOf(leaving, st.head, c.Grantor)
	}
	j.add(st)
	l := j.Target.Login(c.Subject)
	rejoins := slices.ContainsFunc(j.Changes, func(other fact.Change) bool {
		return other.Op == fact.Add && other.Kind == fact.Membership && other.Subject == c.Subject && other.Name == c.Name
	})
	if l == nil || isDoor || rejoins || c.Value == adminOption || c.Name == iamRole {
		return
	}
	j.demoted = append(j.demoted, l.Name)
	if twin := j.Target.Login(l.Names.Twin); twin != nil && twin != l && slices.Contains(j.Live, fact.Fact{Kind: fact.Login, Subject: twin.Name}) {
		j.demoted = append(j.demoted, twin.Name)
	}
}
