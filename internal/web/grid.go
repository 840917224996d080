package web

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
)

// grid is who may do what, as last applied: a column for each user, and a row for each object.
type grid struct {
	Users []column
	Rows  []row
}

type column struct {
	Name   string
	Locked bool
}

type row struct {
	object
	Cells []cell
}

type object struct {
	Kind, Name string
	schema     string // that holds it
}

type cell struct {
	Preset     tenant.Access
	Privileges []string
	Inherited  []string // what the user has on the container, schemas or prefixes around the object
}

func newGrid(record *tenant.Record, kind tenant.Kind) grid {
	var g grid
	whole := row{containerObject(record.Container), make([]cell, len(record.Users))}
	server := row{object{Kind: "server"}, make([]cell, len(record.Users))}
	parts := map[object][]cell{}
	for i, user := range record.Users {
		g.Users = append(g.Users, column{user.Declared.Name, user.Phase != tenant.Active || record.Phase != tenant.Active})
		whole.Cells[i].Preset, server.Cells[i].Privileges = user.Declared.Access, user.Declared.ServerPrivileges
		for _, grant := range user.Declared.Grants {
			cells := whole.Cells
			if part, ok := grantObject(record.Container, grant); ok {
				if parts[part] == nil {
					parts[part] = make([]cell, len(record.Users))
				}
				cells = parts[part]
			}
			cells[i].add(grant)
		}
	}
	g.Rows = []row{whole}
	enclosing := []row{whole} // in this order, a schema or prefix comes before what it holds
	for _, part := range slices.SortedFunc(maps.Keys(parts), func(a, b object) int {
		return cmp.Or(cmp.Compare(a.schema, b.schema), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	}) {
		r := row{part, parts[part]}
		for i, outer := range enclosing {
			if i == 0 || outer.holds(part) {
				r.inherit(outer, kind)
			}
		}
		if g.Rows = append(g.Rows, r); part.schema == "" {
			enclosing = append(enclosing, r)
		}
	}
	if slices.ContainsFunc(server.Cells, func(c cell) bool { return len(c.Privileges) > 0 }) {
		g.Rows = append(g.Rows, server)
	}
	return g
}

func (c *cell) add(grant tenant.Grant) {
	for _, privilege := range grant.Privileges {
		if len(grant.Columns) > 0 {
			privilege += " (" + strings.Join(grant.Columns, ", ") + ")"
		}
		c.Privileges = append(c.Privileges, privilege)
	}
}

// inherit passes on only what reaches this kind of object. A reader could write through a routine, so
// readonly gets none on MySQL, and only some on PostgreSQL.
func (r row) inherit(outer row, kind tenant.Kind) {
	routine := r.Kind == "routine"
	for i, from := range outer.Cells {
		c := &r.Cells[i]
		switch {
		case from.Preset == "":
		case !routine || from.Preset != tenant.ReadOnly:
			c.Inherited = append(c.Inherited, string(from.Preset))
		case kind == tenant.Postgres:
			c.Inherited = append(c.Inherited, "readonly, unless SECURITY DEFINER")
		}
		for _, privilege := range from.Privileges {
			if r.Kind == "schema" || routine == (privilege == "execute" || privilege == "alter routine") {
				c.Inherited = append(c.Inherited, privilege)
			}
		}
	}
}

func (o object) holds(inner object) bool {
	return o.Kind == "schema" && o.Name == inner.schema || o.Kind == "prefix" && strings.HasPrefix(inner.Name, o.Name)
}

func containerObject(c tenant.Container) object {
	switch {
	case c.Prefix != "":
		return object{Kind: "all of prefix", Name: c.Prefix}
	case c.Schema != "":
		return object{Kind: "all of schema", Name: c.Schema}
	}
	return object{Kind: "all of database", Name: c.Database}
}

// grantObject gives an object one spelling, however it was declared. A grant on the whole container has none.
func grantObject(c tenant.Container, g tenant.Grant) (object, bool) {
	usual := cmp.Or(c.Schema, "public")
	schema := cmp.Or(g.Schema, usual)
	for _, o := range []object{{"table", g.Table, schema}, {"sequence", g.Sequence, schema}, {"routine", g.Routine, schema}} {
		if o.Name != "" {
			if schema != usual {
				o.Name = schema + "." + o.Name
			}
			return o, true
		}
	}
	if prefix := strings.TrimPrefix(g.Prefix, c.Prefix); prefix != "" {
		return object{Kind: "prefix", Name: prefix}, true
	}
	return object{Kind: "schema", Name: g.Schema}, g.Schema != "" && g.Schema != c.Schema
}
