package postgres

import (
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// standing is what becomes of a privilege that no declaration asks for.
type standing int

const (
	tolerated standing = iota
	surplus            // the tenant's own, so it is revoked
	foreign            // the caller decides
)

func (v *surveyor) standingOf(f fact.Fact) standing {
	l := v.Login(f.Subject)
	plain := f.Value != fact.GrantOption
	onData := f.Object.Type != fact.Database && f.Object.Type != fact.Schema
	switch {
	case f.Subject == v.admin, f.Subject == v.keeper:
		return tolerated
	case f.Subject == v.OwnerRole && plain && (onData || v.Adopted), f.Subject == v.owner && v.owner != v.OwnerRole:
		return tolerated
	case f.Subject == v.OwnerRole, l != nil && l.State == drivers.Gone:
		return surplus
	case l == nil, l.Adopted && (!plain || !onData || l.User.Access == tenant.Owner):
		return foreign
	case l.User.Access == tenant.Owner && plain && f.Name != "create":
		// It was a lesser user, and the connections that it opened then do not work as the owner role.
		return tolerated
	}
	return surplus
}

// revoke records a privilege that is not wanted.
func (v *surveyor) revoke(f fact.Fact, as standing, revocable bool) {
	switch {
	case as == foreign && (revocable || v.Adopting):
		v.outside(f)
	case revocable:
		v.unwanted(f)
	case as == foreign && v.Store.KeepGrantees.Match(f.Subject):
	default:
		where := string(f.Object.Type) + "s"
		if f.Kind == fact.DefaultPrivilege {
			where, f.Grantor = "future "+where, f.Value
		}
		const format = "the privileges on %[2]s that %[3]q granted to %[1]s stay, since the admin cannot act as that role"
		// A default that was there at adoption is no right yet. Each object that it gives too much on is judged itself.
		if as == surplus && (f.Kind != fact.DefaultPrivilege || !v.Adopted) {
			v.noteBeyond(f.Subject, format, grantee(f.Subject), where, f.Grantor)
		} else {
			v.note(format, grantee(f.Subject), where, f.Grantor)
		}
	}
}

// ungrantable is the Value of a wanted Privilege fact that the admin cannot make true. Apply refuses
// it and does the rest, whereas a failed survey would also stop the tenant's rotations.
const ungrantable = "ungrantable"

// beyondAdmin records privileges that are wanted on an object whose owner the admin cannot act as.
func (v *surveyor) beyondAdmin(o fact.Object, owner, holder string, missing privileges) {
	// What a stranger adds to a container of grantd's is only noted, unless the tenant cannot work without it.
	switch {
	case v.Adopted, o.Type == fact.Database, o.Type == fact.Schema && o.Schema == publicSchema:
	case o.Type == fact.Schema:
		v.note("schema %q belongs to %q, so grantd cannot grant on it; hand it over with ALTER %s OWNER TO %s",
			o.Schema, owner, objectSQL(o), ident(v.OwnerRole))
		return
	default:
		v.note("some %ss in schema %q belong to %q, so grantd cannot grant on them; hand them over with ALTER %s ... OWNER TO %s",
			o.Type, o.Schema, owner, strings.ToUpper(string(o.Type)), ident(v.OwnerRole))
		return
	}
	o.Column = ""
	l := v.cannotGrant(o, owner)
	if !v.stranger(owner).superuser {
		l.mend, l.database = "GRANT "+ident(owner)+" TO "+ident(v.admin), ""
	}
	v.lack(l)
	for _, name := range missing.each() {
		v.want(fact.Fact{Kind: fact.Privilege, Subject: holder, Name: name, Value: ungrantable, Object: o, Grantor: owner}, false)
	}
}

func (v *surveyor) lack(l lack) {
	if !slices.ContainsFunc(v.lacks, func(old lack) bool { return old.mend == l.mend }) {
		v.lacks = append(v.lacks, l)
		v.note("%s", l)
	}
}

// owners returns the roles that own the container or anything in it.
func (v *surveyor) owners() []string {
	var owners []string
	add := func(owner string) {
		if owner = v.actual(owner); !slices.Contains(owners, owner) {
			owners = append(owners, owner)
		}
	}
	for _, s := range v.schemas {
		for i := range s.batches {
			if !s.batches[i].extension {
				add(s.batches[i].owner)
			}
		}
	}
	slices.Sort(owners)
	for _, s := range v.schemas {
		add(s.owner)
	}
	if !v.shared() {
		add(v.db.owner)
	}
	return owners
}

// ownership finds logins that own objects, which gives them every privilege on those.
func (v *surveyor) ownership() {
	for _, owner := range v.owners() {
		switch l := v.Login(owner); {
		case l == nil, l.State == drivers.Gone:
		case !v.Adopted:
			v.unwanted(fact.Fact{Kind: fact.Attribute, Subject: owner, Name: attrOwnsObjects, Value: yes})
		case l.User.Access != tenant.Owner:
			v.noteBeyond(owner, "login %q owns objects in this tenant, so it can do more than it is declared to", owner)
		}
	}
}
