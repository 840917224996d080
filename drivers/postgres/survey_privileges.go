package postgres

import (
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// privileges surveys all that is granted in the container.
func (v *surveyor) privileges() {
	v.holders = append(make([]rights, 0, 1+len(v.Logins)), v.ownersRights())
	for i := range v.Logins {
		l := &v.Logins[i]
		if l.IsTwin() || !v.exists(l) {
			continue
		}
		r := v.rightsOf(l.Name, &l.User)
		if l.User.Access == tenant.Owner {
			r = rights{holder: l.Name} // it works as the owner
		}
		if v.connectsDirectly(l) {
			r.rules = append(r.rules, rule{kind: fact.Database, allows: canConnect})
		}
		if l.Name == v.owner {
			v.holders[0].rules = append(v.holders[0].rules, r.rules...)
		} else {
			v.holders = append(v.holders, r)
		}
	}
	v.databasePrivileges()
	for _, s := range v.schemas {
		v.onOne(fact.Object{Type: fact.Schema, Database: v.db.name, Schema: s.name}, s.owner, s.acl)
		for _, kind := range []fact.ObjectType{fact.Table, fact.Sequence, routine} {
			v.onAll(s, kind)
		}
		v.onColumns(s)
	}
	v.ownership()
	v.defaultPrivileges()
	for _, name := range v.Extensions {
		// Those that are not declared are left alone, since dropping one can drop data.
		f := fact.Fact{Kind: fact.Extension, Name: name, Object: databaseObject(v.db.name), Grantor: v.spell(v.owner, v.owner)}
		v.want(f, slices.Contains(v.in.extensions, name))
	}
}

func (v *surveyor) ownersRights() rights {
	has := func(match func(drivers.Login) bool) bool { return slices.ContainsFunc(v.Logins, match) }
	r := rights{holder: v.owner}
	switch {
	case !v.Adopted, has(func(l drivers.Login) bool {
		return l.User.Access == tenant.Owner && !l.Adopted && l.State != drivers.Gone
	}):
		r.rules = presetRules(tenant.Owner)
	case has(func(l drivers.Login) bool { return l.User.Access == tenant.Owner && l.State != drivers.Gone }):
		// An adopted owner keeps its rights on schemas and the database as they are.
		r.rules = slices.DeleteFunc(presetRules(tenant.Owner), func(r rule) bool { return r.kind == fact.Database || r.kind == fact.Schema })
	case has(func(l drivers.Login) bool { return l.State == drivers.Gone }):
		r.rules = []rule{{kind: fact.Schema, allows: canUse | canCreate}} // so that it can be given what they own
	}
	return r
}

func (v *surveyor) databasePrivileges() {
	list := v.db.acl
	if v.shared() {
		// The rest is other tenants', or the operator's.
		list = nil
		for _, e := range v.db.acl {
			if isOwnRole(v.Target, e.grantee) || e.grantee == publicGrantee && v.db.madeShared {
				list = append(list, e)
			}
		}
	}
	v.onOne(databaseObject(v.db.name), v.db.owner, list)
}

// actual returns the role behind an owner or grantor.
func (v *surveyor) actual(role string) string {
	if role == databaseOwner {
		return v.db.owner
	}
	return role
}

// spell returns a fact's Grantor, which is empty where the keeper or the owner role grants on its own object.
func (v *surveyor) spell(grantor, owner string) string {
	if grantor = v.actual(grantor); grantor == v.actual(owner) && (grantor == v.keeper || grantor == v.OwnerRole) {
		return ""
	}
	return grantor
}

// granting is an access list, and how grantd can add to it.
type granting struct {
	owner string
	acl   acl
	// as is the role that grantd grants as: the owner, or else the admin by its own grant options.
	as    string
	power privileges // what that role can grant
}

func (v *surveyor) granting(kind fact.ObjectType, owner string, list acl) granting {
	g := granting{owner: owner, acl: list, as: owner, power: privilegesOn(kind)}
	if !v.mayActAs(v.actual(owner)) {
		g.as, g.power = v.admin, list.grantableBy(v.admin)
		if kind == fact.Database && v.shared() {
			g.power = v.db.acl.grantableBy(v.admin)
		}
	}
	return g
}

// counts returns the part of an entry that can serve as a declared privilege. One that rests on a
// third role's grant option does not, where grantd can grant it soundly.
func (v *surveyor) counts(g *granting, e *aclEntry) privileges {
	if e.grantor == g.owner || e.grantor == v.admin {
		return e.held
	}
	return e.held &^ g.power
}

func (v *surveyor) held(g *granting, holder string) (held privileges) {
	for i := range g.acl {
		if e := &g.acl[i]; e.grantee == holder {
			held |= v.counts(g, e)
		} else if e.grantee == publicGrantee {
			held |= e.held &^ g.power
		}
	}
	return held
}

// wantOn records privileges that a role should hold on one object, or on all of a sort in a schema.
func (v *surveyor) wantOn(o fact.Object, g *granting, holder string, wanted privileges) {
	if wanted == 0 {
		return
	}
	held := v.held(g, holder)
	if holder == v.actual(g.owner) {
		held |= v.held(g, g.owner)
	}
	if missing := wanted &^ held &^ g.power; missing != 0 {
		v.beyondAdmin(o, v.actual(g.owner), holder, missing)
	}
	for p, name := range (wanted & (held | g.power)).each() {
		v.want(fact.Fact{Kind: fact.Privilege, Subject: holder, Name: name, Object: o, Grantor: v.spell(g.as, g.owner)}, held&p != 0)
	}
}

// onOne surveys a database or a schema.
func (v *surveyor) onOne(o fact.Object, owner string, list acl) {
	g := v.granting(o.Type, owner, list)
	allowed := func(r *rights) privileges {
		if o.Type == fact.Database && v.shared() {
			return r.on(o, false) & canConnect // the rest comes from an entrance, or not at all
		}
		return r.on(o, false)
	}
	for i := range v.holders {
		v.wantOn(o, &g, v.holders[i].holder, allowed(&v.holders[i]))
	}
	for i := range list {
		e := &list[i]
		var due privileges
		if r := v.rightsHeldBy(e.grantee); r != nil {
			due = allowed(r)
		}
		v.surplusOn(o, &g, e, due)
	}
}

func (v *surveyor) rightsHeldBy(role string) *rights {
	for i := range v.holders {
		if v.holders[i].holder == role {
			return &v.holders[i]
		}
	}
	return nil
}

// onAll surveys a schema's objects of one sort. Where they are all alike, one fact stands for them.
func (v *surveyor) onAll(s *schema, kind fact.ObjectType) {
	var batches []*batch
	alike := true
	for i := range s.batches {
		if b := &s.batches[i]; b.kind == kind {
			alike = alike && len(batches) == 0 && !b.extension
			batches = append(batches, b)
		}
	}
	all := fact.Object{Type: kind, Database: v.db.name, Schema: s.name}
	for _, b := range batches {
		if b.extension {
			v.noteNamedInExtension(all, b)
			continue
		}
		g := v.granting(kind, b.owner, b.acl)
		for i := range v.holders {
			r := &v.holders[i]
			wanted := r.onEvery(kind, s.name, b.definer)
			v.wantNamed(all, b, &g, r, wanted)
			if alike {
				v.wantOn(all, &g, r.holder, wanted)
			} else if missing := wanted &^ v.held(&g, r.holder); missing != 0 {
				// Those that are in place need no facts, of which a large schema would have thousands.
				for j := range b.names {
					v.wantOn(b.object(all.Database, s.name, j), &g, r.holder, missing)
				}
			}
		}
		for i := range b.acl {
			v.surplusIn(all, b, &g, &b.acl[i], alike)
		}
	}
}

// noteNamedInExtension reports the declared grants that an extension's own privileges do not cover.
func (v *surveyor) noteNamedInExtension(all fact.Object, b *batch) {
	for _, r := range v.holders {
		for i := 0; i < len(b.names) && r.named != nil; i++ {
			o := b.object(all.Database, all.Schema, i)
			if missing := r.named[o] &^ b.acl.heldBy(publicGrantee) &^ b.acl.heldBy(r.holder); missing != 0 {
				v.note("%s is part of an extension, so grantd does not grant %s on it to %q", describe(o), missing, r.holder)
			}
		}
	}
}

func (v *surveyor) wantNamed(all fact.Object, b *batch, g *granting, r *rights, covered privileges) {
	if r.named == nil {
		return
	}
	for i := range b.names {
		o := b.object(all.Database, all.Schema, i)
		v.wantOn(o, g, r.holder, r.named[o]&^covered)
	}
}

func (v *surveyor) surplusIn(all fact.Object, b *batch, g *granting, e *aclEntry, alike bool) {
	r := v.rightsHeldBy(e.grantee)
	if r == nil {
		r = &rights{}
	}
	due := r.onEvery(b.kind, all.Schema, b.definer)
	switch {
	case e.grantee == b.owner, e.grantable == 0 && e.held == v.counts(g, e)&due:
	case alike && r.named == nil && e.grantable == 0 && e.grantor == g.as && len(b.names) > 1:
		v.surplusOn(all, g, e, due)
	default:
		for i := range b.names {
			o := b.object(all.Database, all.Schema, i)
			v.surplusOn(o, g, e, due|r.named[o])
		}
	}
}

func (v *surveyor) onColumns(s *schema) {
	lists := map[fact.Object]acl{}
	for i := range s.columns {
		lists[s.columns[i].object(v.db.name, s.name, 0)] = s.columns[i].acl
	}
	// What can be granted on a column is what can be on its table.
	grantingOn := func(o fact.Object) granting {
		for i := range s.batches {
			if b := &s.batches[i]; b.kind == fact.Table && slices.Contains(b.names, o.Name) {
				g := v.granting(fact.Table, b.owner, b.acl)
				g.acl = lists[o]
				return g
			}
		}
		return granting{}
	}
	for i := range v.holders {
		r := &v.holders[i]
		for _, o := range r.columnsIn(s.name) {
			g := grantingOn(o)
			v.wantOn(o, &g, r.holder, r.named[o])
		}
	}
	for i := range s.columns {
		o := s.columns[i].object(v.db.name, s.name, 0)
		g := grantingOn(o)
		if !v.Adopted && g.as == g.owner {
			g.acl = g.withImpliedOptions()
		}
		for j := range g.acl {
			var due privileges
			if r := v.rightsHeldBy(g.acl[j].grantee); r != nil {
				due = r.named[o]
			}
			v.surplusOn(o, &g, &g.acl[j], due)
		}
	}
}

// withImpliedOptions adds to a column's access list the grant options that its grantors hold, or once
// held, on the whole table. Revoking those there leaves what they granted on the column.
func (g *granting) withImpliedOptions() acl {
	list := slices.Clone(g.acl)
	for _, e := range g.acl {
		if implied := e.held &^ list.grantableBy(e.grantor); implied != 0 && e.grantor != g.owner {
			list = append(list, aclEntry{grantee: e.grantor, grantor: g.owner, held: implied, grantable: implied})
		}
	}
	return list
}

// surplusOn records what an entry gives beyond what is due.
func (v *surveyor) surplusOn(o fact.Object, g *granting, e *aclEntry, due privileges) {
	if e.grantee == g.owner || e.grantee == v.actual(g.owner) {
		return
	}
	record := func(name, value string) {
		f := fact.Fact{Kind: fact.Privilege, Subject: e.grantee, Name: name, Value: value, Object: o, Grantor: v.spell(e.grantor, g.owner)}
		standing := v.standingOf(f)
		if standing != tolerated {
			v.revoke(f, standing, v.mayActAs(v.actual(e.grantor)) || v.fallsWithGrantor(g, e))
		}
	}
	for _, name := range (e.held &^ (due & v.counts(g, e))).each() {
		record(name, "")
	}
	for _, name := range e.grantable.each() {
		record(name, fact.GrantOption)
	}
}

// fallsWithGrantor reports whether an entry rests on a grant option that is itself to be revoked.
func (v *surveyor) fallsWithGrantor(g *granting, e *aclEntry) bool {
	return !v.Adopted && g.as == g.owner && !v.Store.KeepGrantees.Match(e.grantor) && e.held&^g.acl.grantableBy(e.grantor) == 0
}
