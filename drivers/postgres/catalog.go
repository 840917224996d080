package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

var (
	//go:embed sql/databases.sql
	databasesSQL string
	//go:embed sql/roles.sql
	rolesSQL string
	//go:embed sql/memberships.sql
	membershipsSQL string
	//go:embed sql/settings.sql
	settingsSQL string
	//go:embed sql/strangers.sql
	strangersSQL string
	//go:embed sql/elsewhere.sql
	elsewhereSQL string
)

// database is a row of pg_database, as the admin sees it.
type database struct {
	oid               uint32
	name, owner       string
	acl               acl
	untouched         bool // nobody has granted or revoked anything on it
	allowsConnections bool
	mayConnect        bool     // the admin has CONNECT
	mayShare          bool     // the admin can pass on each of its privileges
	madeShared        bool     // grantd made it for schema tenants
	allData           []string // the logins that can connect, and belong to pg_read_all_data or pg_write_all_data
}

// halfMade reports whether grantd was cut short between creating the database and opening it.
func (db *database) halfMade() bool { return !db.allowsConnections && db.untouched }

func (db *database) enterable() bool { return db.allowsConnections && db.mayConnect }

// role is a row of pg_roles, and what refers to it.
type role struct {
	oid             uint32
	name            string
	canLogin        bool
	inherits        bool
	powers          []string // the attributes that give it server-wide rights
	connectionLimit int
	validUntil      int64 // in Unix time; zero for never
	connected       bool
	identity        string // the Entra principal that it stands for
	memberOf        []membership
	members         []membership
	settings        []roleSettingRow
}

// membership is a row of pg_auth_members. Where the server keeps no options, they are what it acts on.
type membership struct {
	role, member, grantor string
	admin, inherit, set   bool
}

type roleSettingRow struct {
	setting
	database string // empty for all
}

// stranger is a role that is no tenant's own, but owns, granted or was granted something of one's.
type stranger struct {
	superuser, canLogin, powerful bool
	mayBecome                     bool     // the admin can SET ROLE to it
	admins                        []string // the roles that hold its admin option
	mayAdminister                 bool
}

// outsideRight is something that a role holds beyond its tenant's container.
type outsideRight struct {
	owned bool
	what  string
}

// each queues a query that calls visit after scanning each row into dest.
func each(b *pgx.Batch, query string, args, dest []any, visit func()) {
	b.Queue(query, args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, func() error { visit(); return nil })
		return err
	})
}

// ask sends the queries that fill queues, in one round trip.
func (c *connection) ask(ctx context.Context, fill func(b *pgx.Batch)) error {
	var b pgx.Batch
	if fill(&b); b.Len() == 0 {
		return nil
	}
	return c.SendBatch(ctx, &b).Close()
}

// readDatabases returns those that exist. A very long access list is cut down to these grantees.
func readDatabases(ctx context.Context, c *connection, names, grantees []string) (map[string]*database, error) {
	found := make(map[string]*database, len(names))
	var db database
	var items []string
	dest := []any{
		&db.oid, &db.name, &db.owner, &items, &db.untouched, &db.allowsConnections, &db.mayConnect, &db.mayShare, &db.madeShared, &db.allData,
	}
	return found, c.ask(ctx, func(b *pgx.Batch) {
		each(b, databasesSQL, []any{names, grantees, sharedComment}, dest, func() {
			db.acl = parseACL(items)
			found[db.name] = new(db)
		})
	})
}

// lookUpDatabase returns nil if there is none of that name.
func (s *session) lookUpDatabase(ctx context.Context, name string, grantees ...string) (db *database, err error) {
	err = s.atHome(ctx, func(ctx context.Context, c *connection) error {
		found, err := readDatabases(ctx, c, []string{name}, append(grantees, s.admin))
		db = found[name]
		return err
	})
	return db, err
}

// readRoles returns those that exist.
func (s *session) readRoles(ctx context.Context, c *connection, names []string) (map[string]*role, error) {
	roles, byOID := make(map[string]*role, len(names)), make(map[uint32]*role, len(names))
	err := c.ask(ctx, func(b *pgx.Batch) {
		var r role
		dest := []any{&r.oid, &r.name, &r.canLogin, &r.inherits, &r.powers, &r.connectionLimit, &r.validUntil}
		each(b, rolesSQL, []any{names}, dest, func() {
			roles[r.name] = new(r)
			byOID[r.oid] = roles[r.name]
		})
	})
	if err != nil || len(roles) == 0 {
		return roles, err
	}
	oids := []any{slices.Collect(maps.Keys(byOID))}
	return roles, c.ask(ctx, func(b *pgx.Batch) {
		var oid uint32
		var database string
		var pairs []string
		s.queueMemberships(b, oids, byOID)
		each(b, settingsSQL, oids, []any{&oid, &database, &pairs}, func() {
			for _, pair := range pairs {
				name, value, _ := strings.Cut(pair, "=")
				byOID[oid].settings = append(byOID[oid].settings, roleSettingRow{newSetting(name, value), database})
			}
		})
		each(b, "SELECT DISTINCT usesysid FROM pg_stat_get_activity(NULL) WHERE usesysid IS NOT NULL", nil, []any{&oid}, func() {
			if r := byOID[oid]; r != nil {
				r.connected = true
			}
		})
		if s.hasEntra {
			var name, kind, id string
			const query = "SELECT name::text, coalesce(kind, ''), coalesce(id, '') FROM pgaadauth_list_principals(false) AS p (name, kind, id)"
			each(b, query, nil, []any{&name, &kind, &id}, func() {
				if r := roles[name]; r != nil {
					r.identity = entraIdentity(kind, id)
				}
			})
		}
	})
}

// forVersion fills in the membership options that an older server does not store.
func (s *server) forVersion(query string) string {
	if s.hasMembershipOptions() {
		return query
	}
	return strings.NewReplacer(
		"m.inherit_option", "(SELECT rolinherit FROM pg_roles WHERE oid = m.member)",
		"m.set_option", "true",
		"'SET'", "'MEMBER'",
	).Replace(query)
}

func (s *session) queueMemberships(b *pgx.Batch, oids []any, byOID map[uint32]*role) {
	var m membership
	var roleOID, memberOID uint32
	var other string
	dest := []any{&roleOID, &memberOID, &other, &m.grantor, &m.admin, &m.inherit, &m.set}
	each(b, s.forVersion(membershipsSQL), oids, dest, func() {
		m.role, m.member = other, other
		granted, member := byOID[roleOID], byOID[memberOID]
		if granted != nil {
			m.role = granted.name
		}
		if member != nil {
			m.member = member.name
			member.memberOf = append(member.memberOf, m)
		}
		if granted != nil {
			granted.members = append(granted.members, m)
		}
	})
}

// readStrangers adds these roles to found.
func (s *session) readStrangers(ctx context.Context, names []string, found map[string]stranger) error {
	for _, name := range names {
		found[name] = stranger{} // if it has just been dropped
	}
	return s.atHome(ctx, func(ctx context.Context, c *connection) error {
		var name string
		var r stranger
		dest := []any{&name, &r.superuser, &r.canLogin, &r.powerful, &r.mayBecome, &r.mayAdminister, &r.admins}
		return c.ask(ctx, func(b *pgx.Batch) {
			each(b, s.forVersion(strangersSQL), []any{names}, dest, func() { found[name] = r })
		})
	})
}

// confinement is a list of roles, each with the container that it should keep within.
type confinement struct{ roles, databases, schemas []string }

func (c *confinement) add(role, database, schema string) {
	c.roles, c.databases, c.schemas = append(c.roles, role), append(c.databases, database), append(c.schemas, schema)
}

// confined is one role in one container. Several containers may ask about a role that they share.
type confined struct{ role, database, schema string }

// queue asks what each role holds elsewhere. For a schema it must be sent to that schema's database.
func (c *confinement) queue(b *pgx.Batch, found map[confined][]outsideRight) {
	if len(c.roles) == 0 {
		return
	}
	var at int
	var right outsideRight
	each(b, elsewhereSQL, []any{c.roles, c.databases, c.schemas}, []any{&at, &right.owned, &right.what}, func() {
		key := confined{c.roles[at-1], c.databases[at-1], c.schemas[at-1]}
		found[key] = append(found[key], right)
	})
}

func (r outsideRight) String() string {
	if r.owned {
		return fmt.Sprintf("owns %s", r.what)
	}
	return fmt.Sprintf("has privileges on %s", r.what)
}
