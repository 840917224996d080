package postgres

import (
	"maps"
	"slices"

	"github.com/grantd/grantd/internal/fact"
)

// future is what one role should hold on the objects of one sort that another will make.
type future struct {
	maker, schema, holder string
	kind                  fact.ObjectType
	wanted, held          privileges
}

// makers returns the roles whose new objects the presets must cover.
func (v *surveyor) makers() []string {
	makers := []string{v.owner}
	if !v.Adopted {
		return makers
	}
	for _, owner := range v.owners() {
		if owner != v.owner && v.mayActAs(owner) {
			makers = append(makers, owner)
		}
	}
	return makers
}

func (v *surveyor) futures(makers []string) (futures []future) {
	add := func(f future) {
		for i, old := range futures {
			if old.maker == f.maker && old.schema == f.schema && old.holder == f.holder && old.kind == f.kind {
				futures[i].wanted |= f.wanted
				return
			}
		}
		futures = append(futures, f)
	}
	for _, maker := range makers {
		for i := range v.holders {
			holder := v.holders[i].holder
			for _, r := range v.holders[i].rules {
				switch {
				case holder == maker, r.invokersOnly, r.allows == 0, r.kind == fact.Database:
				case r.kind == fact.Schema && (v.shared() || r.schema != ""):
				case v.shared() && v.Adopted: // its makers may have other schemas
					add(future{maker: maker, schema: v.Container.Schema, holder: holder, kind: r.kind, wanted: r.allows})
				default:
					add(future{maker: maker, schema: r.schema, holder: holder, kind: r.kind, wanted: r.allows})
				}
			}
		}
	}
	return futures
}

// defaultACLs returns the default privileges that bear on the container.
func (v *surveyor) defaultACLs() (rows []defaultACL) {
	makers := ownRoles(v.Target)
	if !v.shared() {
		makers = slices.Sorted(maps.Keys(v.in.defaults))
	}
	for _, maker := range makers {
		rows = append(rows, v.in.defaults[maker]...)
	}
	// With no row to say otherwise, PUBLIC may execute each new routine. Apply writes that row as it
	// makes a container.
	unsaid := !slices.ContainsFunc(rows, func(d defaultACL) bool { return d.maker == v.OwnerRole && d.kind == routine })
	if unsaid && !v.Adopted && v.roles[v.OwnerRole] != nil && !v.foreseen {
		rows = append(rows, defaultACL{maker: v.OwnerRole, kind: routine, acl: acl{{grantee: publicGrantee, held: canExecute}}})
	}
	for _, s := range v.schemas {
		rows = append(rows, s.defaults...)
	}
	return rows
}

func (v *surveyor) defaultPrivileges() {
	makers := v.makers()
	futures := v.futures(makers)
	for _, row := range v.defaultACLs() {
		for _, e := range row.acl {
			i := slices.IndexFunc(futures, func(f future) bool {
				return f.maker == row.maker && f.schema == row.schema && f.holder == e.grantee && f.kind == row.kind
			})
			if i >= 0 {
				futures[i].held |= e.held
				e.held &^= futures[i].wanted
			}
			if e.grantee != row.maker {
				v.surplusDefaults(&row, &e, slices.Contains(makers, row.maker))
			}
		}
	}
	for _, f := range futures {
		for p, name := range f.wanted.each() {
			v.want(v.defaultFact(f.maker, f.schema, f.kind, f.holder, name), f.held&p != 0)
		}
	}
	if v.Adopting && v.Adopted {
		v.foreseeOutside(fact.Fact{Subject: publicGrantee, Name: "execute", Object: fact.Object{Type: routine}})
	}
}

func (v *surveyor) defaultFact(maker, schema string, kind fact.ObjectType, holder, privilege string) fact.Fact {
	return fact.Fact{
		Kind: fact.DefaultPrivilege, Subject: holder, Name: privilege, Value: maker,
		Object: fact.Object{Type: kind, Database: v.db.name, Schema: schema},
	}
}

// withGrantOption ends the Name of a DefaultPrivilege fact for the option, as its Value is taken.
const withGrantOption = " with grant option"

func (v *surveyor) surplusDefaults(row *defaultACL, e *aclEntry, isMaker bool) {
	record := func(name, option string) {
		f := v.defaultFact(row.maker, row.schema, row.kind, e.grantee, name)
		like := f // the privilege that it leads to
		like.Value = option
		standing := v.standingOf(like)
		if option != "" {
			f.Name += withGrantOption
		}
		switch {
		case standing == tolerated:
		case standing == foreign && v.Adopting:
			v.outside(f)
			v.foreseeOutside(like)
		case option == "" && !isMaker && v.Adopted && v.wouldHold(like):
			// A role that owns nothing here yet has defaults that agree with the declaration.
		default:
			v.revoke(f, standing, v.mayActAs(row.maker))
		}
	}
	for _, name := range e.held.each() {
		record(name, "")
	}
	for _, name := range e.grantable.each() {
		record(name, fact.GrantOption)
	}
}

func (v *surveyor) wouldHold(f fact.Fact) bool {
	r := v.rightsHeldBy(f.Subject)
	return r != nil && r.onEvery(f.Object.Type, f.Object.Schema, true)&privilegeNamed(f.Name) != 0
}

// foreseeOutside shows the caller, at adoption, a grant that outsiders will get on later objects, so
// that it is kept like those on today's.
func (v *surveyor) foreseeOutside(f fact.Fact) {
	if len(v.schemas) > 0 {
		f.Kind, f.Object.Database, f.Object.Schema = fact.Privilege, v.db.name, v.schemas[0].name
		v.outside(f)
	}
}
