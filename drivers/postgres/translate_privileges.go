package postgres

import (
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

func (j *job) defaultPrivilege(c *fact.Change) {
	head := "ALTER DEFAULT PRIVILEGES FOR ROLE " + ident(c.Value)
	if c.Object.Schema != "" {
		head += " IN SCHEMA " + ident(c.Object.Schema)
	}
	on := " ON " + strings.ToUpper(string(c.Object.Type)) + "S"
	name, isOption := strings.CutSuffix(c.Name, withGrantOption)
	st := j.withRightsOf(grantingObjects, head+" GRANT ", c.Value)
	st.item, st.tail = strings.ToUpper(name), on+" TO "+grantee(c.Subject)
	if c.Op == fact.Remove {
		st.phase, st.head, st.tail = revokingObjects, head+" "+revokeVerb(isOption), on+" FROM "+grantee(c.Subject)
	}
	j.addInside(st)
}

func revokeVerb(onlyOption bool) string {
	if onlyOption {
		return "REVOKE GRANT OPTION FOR "
	}
	return "REVOKE "
}

func (j *job) privilege(c *fact.Change) {
	switch {
	case c.Object.Type == fact.Database && c.Subject == entrancesOf(j.keeper, c.Object.Database).readers:
		j.needsKeeper, j.needsEntrance = true, true
	case c.Value == ungrantable:
		j.lacks = append(j.lacks, j.cannotGrant(c.Object, c.Grantor))
	case c.Op == fact.Add:
		j.addPrivilege(j.grant(c.Fact), c.Object)
	case !j.fallsByCascade(c.Fact):
		if c.Object.Column != "" && c.Value == fact.GrantOption {
			// The option may be only implied, and CASCADE follows just those that the column lists.
			j.addInside(j.asGrantor(grantingSchemas, c.Fact, "GRANT ", " TO ", " WITH GRANT OPTION"))
		}
		j.addPrivilege(j.revoke(c.Fact), c.Object)
		if c.Object.Type == fact.Table && c.Object.Column == "" && c.Value == "" {
			j.restoreColumns(c.Fact)
		}
	}
}

func (j *job) addPrivilege(st statement, on fact.Object) {
	if on.Type != fact.Database {
		j.addInside(st)
		return
	}
	if j.Target.Container.Schema != "" {
		st.phase = sharing
	}
	j.add(st)
}

// asGrantor returns a GRANT or REVOKE that the server takes to come from a fact's grantor.
func (j *job) asGrantor(in phase, f fact.Fact, verb, preposition, end string) statement {
	st := j.byRole(in, verb, f.Grantor)
	switch {
	case f.Grantor != "":
	case f.Object.Type == fact.Database:
		st = j.byKeeper(in, verb)
	default:
		st = j.byKeeper(in, verb, j.Target.OwnerRole)
	}
	privilege := strings.ToUpper(f.Name)
	if f.Object.Column != "" {
		privilege += " (" + ident(f.Object.Column) + ")"
	}
	on := " ON " + objectSQL(f.Object) + preposition
	if isContainer(f.Object.Type) { // few privileges, and many grantees
		st.head, st.item, st.tail = verb+privilege+on, grantee(f.Subject), end
	} else {
		st.item, st.tail = privilege, on+grantee(f.Subject)+end
	}
	return st
}

func isContainer(kind fact.ObjectType) bool { return kind == fact.Database || kind == fact.Schema }

func (j *job) grant(f fact.Fact) statement {
	in := grantingObjects
	if isContainer(f.Object.Type) {
		in = grantingSchemas
	}
	return j.asGrantor(in, f, "GRANT ", " TO ", "")
}

func (j *job) revoke(f fact.Fact) statement {
	in := revokingObjects
	switch {
	case isContainer(f.Object.Type):
		in = revokingSchemas
	case f.Object.Column != "" && f.Grantor != "": // while the grantor has its option on the table
		in = revokingAsOthers
	}
	return j.asGrantor(in, f, revokeVerb(f.Value == fact.GrantOption), " FROM ", " CASCADE")
}

// fallsByCascade reports whether a privilege goes when its grantor's grant option is revoked.
func (j *job) fallsByCascade(f fact.Fact) bool {
	return f.Grantor != "" && f.Grantor != f.Subject && slices.ContainsFunc(j.Changes, func(c fact.Change) bool {
		return c.Op == fact.Remove && c.Value == fact.GrantOption && c.Subject == f.Grantor && c.Name == f.Name && c.Object == f.Object
	})
}

// restoreColumns grants again the column privileges that revoking one on their table takes with it.
func (j *job) restoreColumns(revoked fact.Fact) {
	for i := range j.Live {
		f := &j.Live[i]
		if f.Object.Column != "" && f.Value == "" && f.Subject == revoked.Subject && f.Name == revoked.Name && f.Grantor == revoked.Grantor &&
			f.Object.Schema == revoked.Object.Schema && (revoked.Object.Name == "" || f.Object.Name == revoked.Object.Name) &&
			!j.has(fact.Remove, *f) {
			j.addInside(j.grant(*f))
		}
	}
}
