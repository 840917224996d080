package postgres

import (
	"cmp"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

const (
	replication = "replication"
	bypassRLS   = "bypassrls"
)

// serverPrivileges lists those that a user can ask for: two attributes, and the predefined roles
// that give no hold on tenants' tables or the server's files.
func serverPrivileges() []string {
	return []string{
		replication, bypassRLS, "pg_monitor", "pg_read_all_settings", "pg_read_all_stats",
		"pg_stat_scan_tables", "pg_signal_backend", "pg_checkpoint",
	}
}

// rule gives privileges on every object of one sort, now and later.
type rule struct {
	kind   fact.ObjectType
	allows privileges
	schema string // empty for the whole container
	// invokersOnly leaves out routines that run with their owner's rights, through which a reader
	// could write. Default privileges cannot tell them apart, so it covers a new routine only at a sweep.
	invokersOnly bool
}

// rights is all that one role should hold in a container.
type rights struct {
	holder string
	rules  []rule
	named  map[fact.Object]privileges
}

const canWrite = canSelect | canInsert | canUpdate | canDelete

func presetRules(access tenant.Access) []rule {
	switch access {
	case tenant.Owner:
		return []rule{
			{kind: fact.Database, allows: canUseTemporary | canCreate},
			{kind: fact.Schema, allows: canUse | canCreate},
			{kind: fact.Table, allows: onTable &^ canMaintain},
			{kind: fact.Sequence, allows: canUse | canSelect | canUpdate},
			{kind: routine, allows: canExecute},
		}
	case tenant.ReadWrite:
		return []rule{
			{kind: fact.Database, allows: canUseTemporary},
			{kind: fact.Schema, allows: canUse},
			{kind: fact.Table, allows: canWrite},
			{kind: fact.Sequence, allows: canUse | canSelect | canUpdate},
			{kind: routine, allows: canExecute},
		}
	case tenant.ReadOnly:
		return []rule{
			{kind: fact.Schema, allows: canUse},
			{kind: fact.Table, allows: canSelect},
			{kind: fact.Sequence, allows: canSelect},
			{kind: routine, allows: canExecute, invokersOnly: true},
		}
	}
	return nil
}

// onEvery returns what the rules give on each object of a sort in a schema.
func (r *rights) onEvery(kind fact.ObjectType, schema string, definer bool) (allowed privileges) {
	for _, rule := range r.rules {
		if rule.kind == kind && (rule.schema == "" || rule.schema == schema) && (!definer || !rule.invokersOnly) {
			allowed |= rule.allows
		}
	}
	return allowed
}

// on returns what the holder should have on one object or column.
func (r *rights) on(o fact.Object, definer bool) privileges {
	allowed := r.onEvery(o.Type, o.Schema, definer) | r.named[o]
	o.Column = ""
	return allowed | r.named[o]
}

// columnsIn returns the named columns of one schema's tables, in order.
func (r *rights) columnsIn(schema string) (columns []fact.Object) {
	for o := range r.named {
		if o.Column != "" && o.Schema == schema {
			columns = append(columns, o)
		}
	}
	slices.SortFunc(columns, func(a, b fact.Object) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Column, b.Column))
	})
	return columns
}

// schemaOf returns the schema of the object that a grant names.
func schemaOf(g *tenant.Grant, c tenant.Container) string {
	switch {
	case g.Schema != "":
		return g.Schema
	case c.Schema != "":
		return c.Schema
	}
	return publicSchema
}

// rightsOf works out what a user may do, given the objects that exist.
func (v *surveyor) rightsOf(holder string, u *tenant.User) rights {
	r := rights{holder: holder, rules: presetRules(u.Access)}
	for i := range u.Grants {
		g := &u.Grants[i]
		var asked privileges
		for _, name := range g.Privileges {
			asked |= privilegeNamed(name)
		}
		if asked&canMaintain != 0 && v.version < maintainVersion {
			v.invalid("user %q asks for maintain, which PostgreSQL has from version 17", u.Name)
		}
		if kind, _ := objectOf(g); kind == "" {
			v.grantOnAll(&r, g, asked)
		} else {
			v.grantOnOne(&r, g, asked)
		}
	}
	return r
}

func (v *surveyor) grantOnAll(r *rights, g *tenant.Grant, asked privileges) {
	in := g.Schema
	if v.shared() {
		in = ""
	}
	if in != "" && v.in.schemas[in] == nil {
		v.await(fact.Object{Type: fact.Schema, Schema: in})
		return
	}
	r.rules = append(r.rules, rule{kind: fact.Database, allows: asked & canUseTemporary})
	if asked&^(canConnect|canUseTemporary) == 0 {
		return
	}
	if asked&canInsert != 0 {
		asked |= canUse // or an insert could not fill a serial column
	}
	r.rules = append(r.rules,
		rule{kind: fact.Schema, allows: canUse, schema: in},
		rule{kind: fact.Table, allows: asked & onTable, schema: in},
		rule{kind: fact.Sequence, allows: asked & canUse, schema: in},
		rule{kind: routine, allows: asked & canExecute, schema: in})
}

func (v *surveyor) grantOnOne(r *rights, g *tenant.Grant, asked privileges) {
	kind, name := objectOf(g)
	asking := fact.Object{Type: kind, Database: v.Container.Database, Schema: schemaOf(g, v.Container), Name: name}
	s := v.in.schemas[asking.Schema]
	if s != nil {
		r.rules = append(r.rules, rule{kind: fact.Schema, allows: canUse, schema: s.name})
	}
	found := s.find(asking)
	if len(found) == 0 {
		v.await(asking)
		v.noteOverloads(s, asking)
		return
	}
	if r.named == nil {
		r.named = map[fact.Object]privileges{}
	}
	for _, o := range found {
		if len(g.Columns) == 0 {
			r.named[o] |= asked
		}
		for _, o.Column = range g.Columns {
			if slices.Contains(v.in.tables[asking].columns, o.Column) {
				r.named[o] |= asked
			} else {
				v.await(o)
			}
		}
	}
	if asked&canInsert != 0 {
		for _, sequence := range v.in.tables[asking].sequences {
			r.named[sequence] |= canUse
		}
	}
}

// noteOverloads says how the server spells a routine that a grant names with other argument types.
func (v *surveyor) noteOverloads(s *schema, asking fact.Object) {
	typed := asking.Name
	asking.Name, _, _ = strings.Cut(typed, "(")
	if asking.Type != routine {
		return
	}
	for _, o := range s.find(asking) {
		v.note("there is no routine %q, but there is %q; spell argument types as the server does", typed, o.Name+"("+o.Detail+")")
	}
}

// find returns the objects of a name. A routine's name stands for all its overloads, unless it is
// followed by argument types as the server prints them.
func (s *schema) find(asking fact.Object) (found []fact.Object) {
	if s == nil {
		return nil
	}
	for i := range s.batches {
		b := &s.batches[i]
		if b.kind != asking.Type {
			continue
		}
		for j, name := range b.names {
			if name == asking.Name || b.kind == routine && name+"("+b.details[j]+")" == asking.Name {
				found = append(found, b.object(asking.Database, s.name, j))
			}
		}
	}
	return found
}
