package postgres

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
)

// exposure is one container's objects, each with all that gives a hold on it.
type exposure struct {
	db       *database
	shared   bool
	schemas  []*schema
	connects map[string]bool // the roles that hold CONNECT
	holders  map[string]bool // the roles that hold anything inside
}

func (s *session) Access(ctx context.Context, target drivers.Target) ([]drivers.Reach, error) {
	g, err := s.readGraph(ctx)
	if err != nil {
		return nil, err
	}
	db, in, err := s.readContainer(ctx, target.Container.Database, target.Container.Schema, slices.Collect(maps.Keys(g)))
	if err != nil || db == nil {
		return nil, err
	}
	x := exposure{
		db: db, shared: target.Container.Schema != "", schemas: in.schemasOf(target.Container.Schema),
		connects: map[string]bool{}, holders: map[string]bool{},
	}
	for _, e := range db.acl {
		x.connects[e.grantee] = x.connects[e.grantee] || e.held&canConnect != 0
	}
	for _, s := range x.schemas {
		for _, e := range x.withPredefined(fact.Schema, s.acl) {
			x.holders[e.grantee] = true
		}
	}

	var reaches []drivers.Reach
	for _, login := range g.sorted(func(n *node) bool { return (n.canLogin || target.Login(n.name) != nil) && x.admits(n) }) {
		reaches = append(reaches, x.reachOf(login)...)
	}
	return reaches, nil
}

// withPredefined adds what the server's own roles hold on every object, and names the database's owner.
func (x *exposure) withPredefined(kind fact.ObjectType, list acl) acl {
	list = slices.Clone(list)
	for i := range list {
		if list[i].grantee == databaseOwner {
			list[i].grantee = x.db.owner
		}
	}
	const reader, writer = "pg_read_all_data", "pg_write_all_data"
	switch kind {
	case fact.Schema:
		return append(list, aclEntry{grantee: reader, held: canUse}, aclEntry{grantee: writer, held: canUse})
	case fact.Table:
		return append(list, aclEntry{grantee: reader, held: canSelect}, aclEntry{grantee: writer, held: canWrite &^ canSelect},
			aclEntry{grantee: "pg_maintain", held: canMaintain})
	case fact.Sequence:
		return append(list, aclEntry{grantee: reader, held: canSelect}, aclEntry{grantee: writer, held: canUpdate})
	default:
		return list
	}
}

// admits reports whether a login can connect, and in a shared database has some hold on the schema.
func (x *exposure) admits(login *node) bool {
	if login.superuser {
		return true
	}
	connects := x.connects[publicGrantee] || slices.ContainsFunc(login.inherited(), func(n *node) bool { return x.connects[n.name] })
	return connects && (!x.shared || x.holders[publicGrantee] ||
		slices.ContainsFunc(login.reachable(), func(n *node) bool { return n.superuser || x.holders[n.name] }))
}

// guise is what a connection has while it works as one role: the set of roles whose privileges count.
type guise map[string]bool

func (g guise) holds(list acl, p privileges) bool {
	return slices.ContainsFunc(list, func(e aclEntry) bool { return g[e.grantee] && e.held&p != 0 })
}

// guisesOf returns one for each role that a login can work as, and the first of those that is a superuser.
func guisesOf(login *node) (guises []guise, superuser *node) {
	for _, role := range login.assumable() {
		g := guise{publicGrantee: true}
		for _, n := range role.inherited() {
			g[n.name] = true
		}
		if guises = append(guises, g); role.superuser {
			superuser = cmp.Or(superuser, role)
		}
	}
	return guises, superuser
}

func (x *exposure) reachOf(login *node) (reaches []drivers.Reach) {
	guises, superuser := guisesOf(login)
	report := func(o fact.Object, owner string, list acl, guises []guise, onlyGranted bool) {
		add := func(held privileges, holder, path string) {
			for _, name := range held.each() {
				reaches = append(reaches, drivers.Reach{
					Login: login.name, Object: o, Privilege: name, Path: path, Holder: holder, Locked: !login.canLogin || login.expired,
				})
			}
		}
		if superuser != nil && !onlyGranted {
			add(privilegesOn(o.Type)&^canMaintain, superuser.name, pathTo(login.name, superuser.name, "superuser"))
		}
		if owner == databaseOwner {
			owner = x.db.owner
		}
		for i, e := range list {
			seen := list[:i].heldBy(e.grantee)
			if slices.ContainsFunc(guises, func(g guise) bool { return g[e.grantee] }) && !login.superuser {
				direct := "direct grant"
				if e.grantee == owner {
					direct = "owner"
				}
				add(e.held&^seen, e.grantee, pathTo(login.name, e.grantee, direct))
			}
		}
	}

	if !x.shared {
		report(databaseObject(x.db.name), x.db.owner, x.db.acl, guises, false)
	}
	for _, s := range x.schemas {
		onSchema := x.withPredefined(fact.Schema, s.acl)
		report(fact.Object{Type: fact.Schema, Database: x.db.name, Schema: s.name}, s.owner, onSchema, guises, false)
		// A privilege is of use only to a role that can also look into the schema.
		inside := slices.DeleteFunc(slices.Clone(guises), func(g guise) bool { return !g.holds(onSchema, canUse) })
		for _, b := range s.batches {
			list := x.withPredefined(b.kind, b.acl)
			for i := 0; i < len(b.names) && (!b.extension || b.kind != routine); i++ {
				report(b.object(x.db.name, s.name, i), b.owner, list, inside, false)
			}
		}
		for _, b := range s.columns {
			report(b.object(x.db.name, s.name, 0), "", b.acl, inside, true)
		}
	}
	return reaches
}

func pathTo(login, holder, direct string) string {
	switch holder {
	case login:
		return direct
	case publicGrantee:
		return publicGrantee
	}
	return "member of " + holder
}
