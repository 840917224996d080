package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// graph is every role on the server, and the memberships through which it gains privileges.
type graph map[string]*node

type node struct {
	name                         string
	superuser, canLogin, expired bool
	inherits, becomes            []*node
}

func (s *session) readGraph(ctx context.Context) (graph, error) {
	g, byOID := graph{}, map[uint32]*node{}
	return g, s.atHome(ctx, func(ctx context.Context, c *connection) error {
		return c.ask(ctx, func(b *pgx.Batch) {
			var n node
			var oid, member uint32
			var inherit, set bool
			const roles = "SELECT oid, rolname, rolsuper, rolcanlogin, coalesce(rolvaliduntil < now(), false) FROM pg_roles"
			each(b, roles, nil, []any{&oid, &n.name, &n.superuser, &n.canLogin, &n.expired}, func() {
				g[n.name] = new(n)
				byOID[oid] = g[n.name]
			})
			const memberships = "SELECT roleid, member, m.inherit_option, m.set_option FROM pg_auth_members m WHERE m.inherit_option OR m.set_option"
			each(b, s.forVersion(memberships), nil, []any{&oid, &member, &inherit, &set}, func() {
				from, to := byOID[member], byOID[oid]
				if from != nil && to != nil && inherit {
					from.inherits = append(from.inherits, to)
				}
				if from != nil && to != nil && set {
					from.becomes = append(from.becomes, to)
				}
			})
		})
	})
}

// sorted returns the roles that match, in the order of their names.
func (g graph) sorted(match func(*node) bool) (nodes []*node) {
	for _, n := range g {
		if match(n) {
			nodes = append(nodes, n)
		}
	}
	slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.name, b.name) })
	return nodes
}

func (n *node) closure(next func(*node) []*node) []*node {
	found := []*node{n}
	for i := 0; i < len(found); i++ {
		for _, role := range next(found[i]) {
			if !slices.Contains(found, role) {
				found = append(found, role)
			}
		}
	}
	return found
}

// inherited returns the role and those whose privileges it has.
func (n *node) inherited() []*node { return n.closure(func(n *node) []*node { return n.inherits }) }

// assumable returns the role and those that it can switch to.
func (n *node) assumable() []*node { return n.closure(func(n *node) []*node { return n.becomes }) }

// reachable returns the role and those whose privileges it can use in either way.
func (n *node) reachable() []*node {
	return n.closure(func(n *node) []*node { return slices.Concat(n.inherits, n.becomes) })
}

// readContainer reads a database, or one schema of it. The database is nil if it does not exist.
func (s *session) readContainer(ctx context.Context, name, schema string, logins []string) (*database, *contents, error) {
	db, err := s.lookUpDatabase(ctx, name, logins...)
	if err != nil || db == nil {
		return nil, nil, err
	}
	if !db.enterable() {
		return db, nil, s.cannotEnter(db)
	}
	in, err := s.visit(ctx, place{database: name, brief: true}, &question{wholeDatabase: schema == "", schemas: []string{schema}})
	if err != nil {
		return db, nil, fmt.Errorf("read database %q: %w", name, err)
	}
	return db, in, nil
}
