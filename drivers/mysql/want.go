package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// declared is what a user's declaration comes to on the live objects.
type declared struct {
	rights rights
	// dormant is on objects that do not exist. It cannot be granted, but a grant outlives its table
	// and is left in place, so that a migration that makes the table again locks nobody out.
	dormant rights
	pending []string
}

func (c *catalog) declare(database string, user tenant.User) declared {
	var d declared
	d.rights = d.rights.with(databaseObject(database), c.preset(user.Access)).with(serverObject(), privilegesNamed(user.ServerPrivileges))
	for _, g := range user.Grants {
		granted := privilegesNamed(g.Privileges)
		switch {
		case g.Table != "":
			table := fact.Object{Type: fact.Table, Database: database, Name: c.fold(g.Table)}
			d.addTable(table, c.columns[objectKey{database, table.Name}], g, granted)
		case g.Routine != "":
			routines := c.routines[objectKey{database, strings.ToLower(g.Routine)}]
			for _, routine := range routines {
				d.rights = d.rights.with(routine, granted)
			}
			if len(routines) == 0 {
				d.pending = append(d.pending, fmt.Sprintf("routine %q", g.Routine))
			}
		default:
			d.rights = d.rights.with(databaseObject(database), granted)
		}
	}
	return d
}

func (d *declared) addTable(table fact.Object, columns []string, g tenant.Grant, granted privileges) {
	if len(columns) == 0 {
		d.pending = append(d.pending, fmt.Sprintf("table %q", g.Table))
	}
	switch {
	case len(g.Columns) > 0:
	case len(columns) > 0:
		d.rights = d.rights.with(table, granted)
	default:
		// The server lets CREATE alone be granted ahead of its table.
		d.rights, d.dormant = d.rights.with(table, granted&privCreate), d.dormant.with(table, granted)
	}
	for _, name := range g.Columns {
		column := table
		if i := slices.IndexFunc(columns, func(live string) bool { return strings.EqualFold(live, name) }); i >= 0 {
			column.Column = columns[i]
			d.rights = d.rights.with(column, granted)
			continue
		}
		column.Column = name
		d.dormant = d.dormant.with(column, granted)
		if len(columns) > 0 {
			d.pending = append(d.pending, fmt.Sprintf("column %q of table %q", name, g.Table))
		}
	}
}

// respell gives a granted column or routine its declared spelling. The server compares their names
// without case, and stores them as they were typed.
func (d *declared) respell(o fact.Object) fact.Object {
	if o.Name == "" || o.Type == fact.Table && o.Column == "" {
		return o
	}
	for _, r := range slices.Concat(d.rights, d.dormant) {
		w := r.object
		sameName := w.Name == o.Name || o.Type != fact.Table && strings.EqualFold(w.Name, o.Name)
		if w.Type == o.Type && w.Database == o.Database && sameName && strings.EqualFold(w.Column, o.Column) {
			return w
		}
	}
	return o
}

// nominalPattern is the type of object for a grant whose removal takes nothing from its login: it is
// on a pattern that reaches only the tenant's database, where the exact grant replaces it. Unlike
// the loss of a privilege on a database, that is no reason to end the login's connections.
const nominalPattern fact.ObjectType = "database pattern"

// compare returns the rights that an account should have and those that it has. A nil account has none.
func (c *catalog) compare(database string, d *declared, a *account) (want, live rights) {
	want = slices.Clone(d.rights)
	if a == nil {
		return want, nil
	}
	live = live.with(serverObject(), a.global)
	onDatabase := d.rights.on(databaseObject(database))
	for _, g := range c.grantsOf[a.accountID] {
		object, held := d.respell(c.factObject(g)), g.privileges
		switch {
		case object.Type == fact.Database && object.Detail != "" && (c.confined(g, database) || object.Database == escapePattern(database)):
			live = live.with(fact.Object{Type: nominalPattern, Name: object.Detail}, held&onDatabase)
			held &^= onDatabase
		case object.Type != fact.Database && object.Database == database:
			// A grant that adds nothing to those on the database is no drift. The server gives one to a
			// routine's creator, and a connection from before a widening depends on its table's, because
			// it learns of privileges on its current database only at its next USE.
			held &^= onDatabase &^ d.rights.on(object)
			want = want.with(object, held&d.dormant.on(object))
		}
		live = live.with(object, held)
	}
	return want, live
}

// appendFacts adds a fact for each privilege. The grant option belongs to an object rather than to
// one privilege, so it is a privilege of its own.
func (rs rights) appendFacts(facts []fact.Fact, holder accountID) []fact.Fact {
	for _, r := range rs {
		for one := range r.privileges.each() {
			facts = append(facts, fact.Fact{Kind: fact.Privilege, Subject: holder.user, Host: holder.host, Name: one.name(), Object: r.object})
		}
	}
	return facts
}
