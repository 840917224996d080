package review

import (
	"fmt"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
)

// Right is some privileges on one object.
type Right struct {
	Privileges []string `json:"privileges"`
	Object     string   `json:"object"`
	// Covered says that a wider right on the other side of the change gives the same, so that the
	// user can do no more and no less than before.
	Covered bool `json:"covered,omitempty"`
}

// object is what a privilege is on. The zero value is the whole container.
type object struct {
	schema, kind, name, column string
}

const serverKind = "server"

func (o object) String() string {
	var words string
	switch {
	case o == object{}:
		return "everything in the tenant"
	case o.kind == serverKind:
		return "the whole server"
	case o.kind == "":
		return fmt.Sprintf("everything in schema %q", o.schema)
	case o.column != "":
		words = fmt.Sprintf("column %q of ", o.column)
	}
	if words += fmt.Sprintf("%s %q", o.kind, o.name); o.schema != "" {
		words += fmt.Sprintf(" in schema %q", o.schema)
	}
	return words
}

type privilege struct {
	name string
	on   object
}

// rights is a set of privileges in the order of their declaration.
type rights struct {
	list []privilege
	set  map[privilege]bool
}

func (r *rights) add(on object, names ...string) {
	for _, name := range names {
		if p := (privilege{name, on}); !r.set[p] {
			r.set[p], r.list = true, append(r.list, p)
		}
	}
}

// rightsOf takes a preset apart, so that going from readonly to readwrite shows as a gain of write alone.
func rightsOf(d *admit.Declaration, user *tenant.User) rights {
	if user == nil {
		return rights{}
	}
	r := rights{set: map[privilege]bool{}}
	preset := []string{"read", "write", "schema changes"}[:user.Access.Rank()]
	if d.Names.Container.Prefix != "" {
		preset = preset[:min(len(preset), tenant.ReadWrite.Rank())]
	}
	r.add(object{}, preset...)
	for _, g := range user.Grants {
		on := object{schema: g.Schema}
		for _, named := range [][2]string{{"table", g.Table}, {"sequence", g.Sequence}, {"routine", g.Routine}, {"prefix", g.Prefix}} {
			if named[1] != "" {
				on.kind, on.name = named[0], named[1]
			}
		}
		if len(g.Columns) == 0 {
			r.add(on, g.Privileges...)
		}
		for _, on.column = range g.Columns {
			r.add(on, g.Privileges...)
		}
	}
	r.add(object{kind: serverKind}, user.ServerPrivileges...)
	return r
}

// covers reports whether some wider right surely includes a privilege on a table, a column or keys.
func (r *rights) covers(p privilege) bool {
	if p.on.kind != "table" && p.on.kind != "prefix" {
		return false
	}
	table, preset := p.on, p.name
	table.column = ""
	switch p.name {
	case "select":
		preset = "read"
	case "insert", "update", "delete":
		preset = "write"
	}
	// A named schema may be one that no preset reaches.
	return r.set[privilege{p.name, table}] || r.set[privilege{p.name, object{schema: p.on.schema}}] ||
		p.on.schema == "" && r.set[privilege{name: preset}]
}

// without returns the privileges that the other side lacks, gathered by object.
func (r *rights) without(other rights) []Right {
	type group struct {
		on      object
		covered bool
	}
	var result []Right
	places := map[group]int{}
	for _, p := range r.list {
		if other.set[p] {
			continue
		}
		g := group{p.on, other.covers(p)}
		if _, seen := places[g]; !seen {
			places[g], result = len(result), append(result, Right{Object: p.on.String(), Covered: g.covered})
		}
		result[places[g]].Privileges = append(result[places[g]].Privileges, p.name)
	}
	return result
}

func (r Right) String() string { return strings.Join(r.Privileges, ", ") + " on " + r.Object }
