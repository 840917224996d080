package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
)

// discoverer describes the containers that grantd does not manage.
type discoverer struct {
	*session
	managed func(tenant.Resource) bool
	graph   graph
	usersOf map[string][]*node // by role: the unmanaged logins that can use its privileges
}

// site is a container, with its schemas and the logins that have a hold on it.
type site struct {
	tenant.Container
	db       *database
	schemas  []*schema
	defaults map[string][]defaultACL // those for the whole database, by each role that they name
	logins   []*node
}

func (s *session) Discover(ctx context.Context, managed func(tenant.Resource) bool) ([]drivers.Discovery, error) {
	g, err := s.readGraph(ctx)
	if err != nil {
		return nil, err
	}
	d := discoverer{session: s, managed: managed, graph: g, usersOf: map[string][]*node{}}
	for _, login := range g.sorted(func(n *node) bool {
		return n.canLogin && !n.superuser && n.name != s.admin && s.reservedLogin(n.name) == "" && !d.manages(tenant.LoginResource, n.name)
	}) {
		for _, role := range login.reachable() {
			d.usersOf[role.name] = append(d.usersOf[role.name], login)
		}
	}
	var names []string
	err = s.atHome(ctx, func(ctx context.Context, c *connection) (err error) {
		const query = "SELECT datname FROM pg_database WHERE NOT datistemplate AND NOT starts_with(pg_get_userbyid(datdba), $1) ORDER BY 1"
		rows, _ := c.Query(ctx, query, ownPrefix)
		names, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	if err != nil {
		return nil, err
	}
	var found []drivers.Discovery
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return reservedDatabase(name) != "" }) {
		in, err := d.database(ctx, name)
		if err != nil {
			return nil, err
		}
		found = append(found, in...)
	}
	return found, nil
}

func (d *discoverer) manages(kind tenant.ResourceType, name string) bool {
	return d.managed(tenant.Resource{Store: d.Store.Name, Type: kind, Name: name})
}

func (d *discoverer) database(ctx context.Context, name string) ([]drivers.Discovery, error) {
	db, in, err := d.readContainer(ctx, name, "", nil)
	switch {
	case isStoreWide(err):
		return nil, err
	case db == nil, err != nil && (db.madeShared || d.manages(tenant.DatabaseResource, name)):
		return nil, nil
	case err != nil:
		return []drivers.Discovery{{
			Container: tenant.Container{Database: name}, Spec: tenant.Spec{Database: name},
			Inexpressible: []string{fmt.Sprintf("its logins are left out: %v", err)},
		}}, nil
	}
	sites := d.sitesIn(db, in)
	var logins []string
	var reach confinement
	for _, at := range sites {
		for _, login := range at.logins {
			logins = append(logins, login.name)
			for _, role := range login.reachable() {
				reach.add(role.name, at.Database, at.Schema)
			}
		}
	}
	var roles map[string]*role
	elsewhere := map[confined][]outsideRight{}
	err = d.atHome(ctx, func(ctx context.Context, c *connection) (err error) {
		roles, err = d.readRoles(ctx, c, logins)
		return err
	})
	if err == nil {
		err = d.at(ctx, place{database: name, brief: true}, func(ctx context.Context, c *connection) error {
			return c.ask(ctx, func(b *pgx.Batch) { reach.queue(b, elsewhere) })
		})
	}
	if err != nil {
		return nil, fmt.Errorf("read database %q: %w", name, err)
	}
	found := make([]drivers.Discovery, len(sites))
	for i := range sites {
		found[i] = d.declare(&sites[i], roles, elsewhere)
	}
	return found, nil
}

// holders returns the logins that own or were granted something in a schema, and which of them can write.
func (d *discoverer) holders(s *schema) map[*node]bool {
	writes := map[*node]bool{}
	add := func(list acl, ignored privileges) {
		for _, e := range list {
			for _, login := range d.usersOf[e.grantee] {
				if e.held&^ignored != 0 {
					writes[login] = writes[login] || e.held&(canWrite&^canSelect|canCreate) != 0
				}
			}
		}
	}
	if s.name == publicSchema {
		add(s.acl, canUse) // which says nothing of where a login belongs
	} else {
		add(s.acl, 0)
	}
	for _, b := range slices.Concat(s.batches, s.columns) {
		add(b.acl, 0)
	}
	return writes
}

// sitesIn returns a database as one site, or as one for each schema if its logins keep to a schema each.
func (d *discoverer) sitesIn(db *database, in *contents) []site {
	whole := site{Container: tenant.Container{Database: db.name}, db: db, schemas: in.schemasOf(""), defaults: map[string][]defaultACL{}}
	for _, rows := range in.defaults {
		for _, row := range rows {
			for _, e := range row.acl {
				whole.defaults[e.grantee] = append(whole.defaults[e.grantee], row)
			}
		}
	}
	var parts []site
	schemas, writers := map[*node]int{}, map[*node]bool{}
	hostsTenants := db.madeShared
	for _, s := range whole.schemas {
		if strings.HasPrefix(s.owner, ownPrefix) || d.manages(tenant.SchemaResource, db.name+"."+s.name) {
			hostsTenants = true
			continue
		}
		holders := d.holders(s)
		for login, writes := range holders {
			schemas[login]++
			writers[login] = writers[login] || writes
		}
		if s.name != publicSchema || len(holders) > 0 {
			part := whole
			part.Schema, part.schemas, part.logins = s.name, []*schema{s}, byName(holders)
			parts = append(parts, part)
		}
	}
	switch {
	case hostsTenants:
		return parts
	case d.manages(tenant.DatabaseResource, db.name):
		return nil
	}

	occupied := 0
	for _, part := range parts {
		if part.Schema != publicSchema && slices.ContainsFunc(part.logins, func(login *node) bool { return schemas[login] == 1 }) {
			occupied++
		}
	}
	spanned := slices.ContainsFunc(byName(writers), func(login *node) bool { return writers[login] && schemas[login] > 1 })
	publicIsEmpty := in.schemas[publicSchema] == nil || !slices.ContainsFunc(in.schemas[publicSchema].batches, func(b batch) bool { return !b.extension })
	if !spanned && len(d.usersOf[db.owner]) == 0 && (occupied > 1 || occupied == 1 && publicIsEmpty) {
		return parts
	}
	for _, e := range db.acl {
		for _, login := range d.usersOf[e.grantee] {
			writers[login] = false
		}
	}
	whole.logins = byName(writers)
	return []site{whole}
}

func byName(set map[*node]bool) []*node {
	return slices.SortedFunc(maps.Keys(set), func(a, b *node) int { return strings.Compare(a.name, b.name) })
}

func (d *discoverer) declare(at *site, roles map[string]*role, elsewhere map[confined][]outsideRight) drivers.Discovery {
	found := drivers.Discovery{Container: at.Container, Spec: tenant.Spec{Database: at.Database, Schema: at.Schema}}
	leaveOut := func(format string, args ...any) {
		if sentence := fmt.Sprintf(format, args...); !slices.Contains(found.Inexpressible, sentence) {
			found.Inexpressible = append(found.Inexpressible, sentence)
		}
	}
	for _, login := range at.logins {
		r := roles[login.name]
		if r == nil {
			continue // dropped meanwhile
		}
		u, why := d.user(at, login, leaveOut)
		why = append(why, describeRole(&u, r, login)...)
		for _, role := range login.reachable() {
			for _, right := range elsewhere[confined{role.name, at.Database, at.Schema}] {
				why = append(why, right.String())
			}
		}
		if len(why) > 0 {
			leaveOut("login %q is left out, and keeps what it has: it %s", login.name, strings.Join(slices.Compact(why), ", and "))
			continue
		}
		found.Spec.Users = append(found.Spec.Users, u)
	}
	for _, s := range at.schemas {
		for _, b := range s.batches {
			if held := b.acl.heldBy(publicGrantee); held != 0 && b.kind != routine && !b.extension {
				leaveOut("PUBLIC has %s on %ss in schema %q, which stays as it is", held, b.kind, s.name)
			}
		}
	}
	return found
}

// describeRole fills in a user's attributes, and returns what keeps its login from being adopted.
func describeRole(u *tenant.User, r *role, login *node) (objections []string) {
	u.ConnectionLimit = max(r.connectionLimit, 0)
	if kind, id, isEntra := strings.Cut(r.identity, " "); isEntra {
		u.Auth, u.Entra = tenant.EntraID, tenant.Entra{Name: r.name, ObjectID: id, Type: tenant.EntraType(kind)}
	}
	if r.connectionLimit == 0 {
		objections = append(objections, "has a connection limit of 0")
	}
	ask := func(name, objection string) {
		if name == replication || slices.Contains(serverPrivileges(), name) && u.Access != tenant.Owner {
			u.ServerPrivileges = append(u.ServerPrivileges, name)
		} else {
			objections = append(objections, objection)
		}
	}
	for _, power := range r.powers {
		ask(power, "has the "+strings.ToUpper(power)+" attribute")
	}
	for _, role := range login.reachable()[1:] {
		direct := slices.ContainsFunc(r.memberOf, func(m membership) bool { return m.role == role.name })
		switch objection := fmt.Sprintf("is a member of %q", role.name); {
		case direct && role.name == iamRole:
			u.Auth = tenant.AWSIAM
		case direct && role.name == "rds_replication":
			ask(replication, objection)
		case direct && strings.HasPrefix(role.name, "pg_"):
			ask(role.name, objection)
		case slices.Contains(u.ServerPrivileges, "pg_monitor") && slices.Contains(serverPrivileges(), role.name):
		case role.superuser, strings.HasPrefix(role.name, "pg_"), strings.HasPrefix(role.name, ownPrefix):
			objections = append(objections, objection)
		}
	}
	return objections
}
