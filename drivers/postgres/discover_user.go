package postgres

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// expression puts one login's privileges in the words of a declaration.
type expression struct {
	*site
	login      string
	roles      map[string]bool    // whose privileges it can use
	usersOf    map[string][]*node // as the discoverer's
	leaveOut   func(format string, args ...any)
	objections []string
}

// user returns the least declaration that covers all that a login can do here, PUBLIC's rights aside,
// and the ways in which even that would let it reach more.
func (d *discoverer) user(at *site, login *node, leaveOut func(string, ...any)) (u tenant.User, objections []string) {
	x := expression{site: at, roles: map[string]bool{}, usersOf: d.usersOf, login: login.name, leaveOut: leaveOut}
	for _, guise := range login.assumable() {
		for _, role := range guise.inherited() {
			x.roles[role.name] = true
		}
	}
	x.roles[databaseOwner] = x.roles[at.db.owner]
	if !x.may(at.db.acl, canConnect) {
		x.objections = append(x.objections, "cannot connect to the database, which a declaration would let it")
	}
	u = tenant.User{Login: login.name, Access: x.preset()}
	if u.Access != tenant.Owner {
		u.Grants = x.grants(&rights{rules: presetRules(u.Access)})
	}
	return u, x.objections
}

// inSchema spells a schema as a grant does.
func (at *site) inSchema(name string) string {
	if at.Schema != "" || name == publicSchema {
		return ""
	}
	return name
}

func grantOn(o fact.Object, schema string, held privileges) tenant.Grant {
	g := tenant.Grant{Schema: schema, Privileges: held.names()}
	switch o.Type {
	case fact.Table:
		g.Table = o.Name
	case fact.Sequence:
		g.Sequence = o.Name
	default:
		g.Routine = o.Name + "(" + o.Detail + ")"
	}
	return g
}

func (x *expression) held(list acl) (held privileges) {
	for _, e := range list {
		if x.roles[e.grantee] {
			held |= e.held
		}
	}
	return held
}

func (x *expression) may(list acl, p privileges) bool {
	return (x.held(list)|list.heldBy(publicGrantee))&p != 0
}

// preset returns the widest one that gives the login no schema, table or routine that it does not have.
func (x *expression) preset() tenant.Access {
	onAllTables, tables := onTable, false
	owns, runsAll, usesAll := x.Schema == "" && x.roles[x.db.owner], true, true
	rivalled := false // another login owns objects, and as an owner this one would join it
	for _, s := range x.schemas {
		owns = owns || x.roles[s.owner]
		usesAll = usesAll && (len(s.batches) == 0 || x.may(s.acl, canUse))
		for _, b := range s.batches {
			switch {
			case b.extension:
				continue
			case b.kind == fact.Table:
				onAllTables, tables = onAllTables&x.held(b.acl), true
			case b.kind == routine && !x.may(b.acl, canExecute):
				runsAll = false
			}
			owns = owns || x.roles[b.owner]
			rivalled = rivalled || !x.roles[b.owner] && len(x.usersOf[b.owner]) > 0
		}
	}
	switch {
	case owns && !rivalled && onAllTables&canWrite == canWrite:
		return tenant.Owner
	case owns:
		x.leaveOut("login %q owns only some of the objects; it keeps them, but is not declared an owner", x.login)
	}
	switch {
	case !tables, !usesAll:
	case runsAll && onAllTables&canWrite == canWrite:
		return tenant.ReadWrite
	case onAllTables&canSelect != 0:
		return tenant.ReadOnly
	}
	return ""
}

// grants returns what the login has beyond a preset.
func (x *expression) grants(preset *rights) (grants []tenant.Grant) {
	for _, s := range x.schemas {
		if !x.may(s.acl, canUse) {
			// Any grant here would open the schema, and with none the login would lose what it uses through views and defaults.
			if slices.ContainsFunc(slices.Concat(s.batches, s.columns), func(b batch) bool { return !b.extension && x.held(b.acl) != 0 }) {
				x.objections = append(x.objections, fmt.Sprintf("has privileges in schema %q without the USAGE that a declaration would give", s.name))
			}
			continue
		}
		if x.held(s.acl)&canCreate != 0 {
			x.leaveOut("login %q can create objects in schema %q, which stays as it is", x.login, s.name)
		}
		covered := rights{rules: preset.rules}
		if always := x.onAllTables(s) &^ preset.onEvery(fact.Table, s.name, false); always != 0 {
			covered.rules = append(slices.Clone(preset.rules), rule{kind: fact.Table, allows: always})
			g := tenant.Grant{Privileges: always.names()}
			if x.Schema == "" {
				g.Schema = s.name
			}
			grants = append(grants, g)
		}
		x.noteDefaults(s, &covered)
		grants = append(grants, x.named(s, &covered)...)
	}
	return grants
}

// later returns what the login will get on a schema's new objects of one sort.
func (x *expression) later(s *schema, kind fact.ObjectType) (held privileges) {
	rows := slices.Clone(s.defaults)
	for role := range x.roles {
		rows = append(rows, x.defaults[role]...)
	}
	for _, row := range rows {
		if row.kind == kind && !x.roles[row.maker] {
			held |= x.held(row.acl)
		}
	}
	return held
}

// onAllTables returns what the login has on each of a schema's tables, and will have on new ones.
func (x *expression) onAllTables(s *schema) privileges {
	always := x.later(s, fact.Table)
	for _, b := range s.batches {
		if b.kind == fact.Table && !b.extension {
			always &= x.held(b.acl)
		}
	}
	return always
}

func (x *expression) noteDefaults(s *schema, covered *rights) {
	for _, kind := range []fact.ObjectType{fact.Table, fact.Sequence, routine} {
		if lost := x.later(s, kind) &^ covered.onEvery(kind, s.name, true); lost != 0 {
			x.leaveOut("login %q gets %s on new %ss in schema %q by default privileges, which the declaration does not give", x.login, lost, kind, s.name)
		}
	}
}

func (x *expression) named(s *schema, covered *rights) (grants []tenant.Grant) {
	onTables := map[string]privileges{}
	for _, b := range s.batches {
		if b.acl.grantableBy(x.login) != 0 {
			x.leaveOut("login %q has grant options in schema %q, which stay as they are", x.login, s.name)
		}
		held := x.held(b.acl) &^ covered.onEvery(b.kind, s.name, b.definer)
		for i := 0; i < len(b.names) && held != 0 && !b.extension; i++ {
			grants = append(grants, grantOn(b.object(x.Database, s.name, i), x.inSchema(s.name), held))
			onTables[b.names[i]] |= held
		}
	}
	for _, b := range s.columns {
		o := b.object(x.Database, s.name, 0)
		g := grantOn(o, x.inSchema(s.name), x.held(b.acl)&^onTables[o.Name]&^covered.onEvery(fact.Table, s.name, false))
		i := slices.IndexFunc(grants, func(old tenant.Grant) bool {
			return old.Table == g.Table && old.Columns != nil && slices.Equal(old.Privileges, g.Privileges)
		})
		switch {
		case len(g.Privileges) == 0:
		case i >= 0:
			grants[i].Columns = append(grants[i].Columns, o.Column)
		default:
			g.Columns = []string{o.Column}
			grants = append(grants, g)
		}
	}
	slices.SortStableFunc(grants, func(a, b tenant.Grant) int {
		return cmp.Or(cmp.Compare(a.Routine, b.Routine), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Table, b.Table))
	})
	return grants
}
