package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

// scope says which part of the server a catalog holds.
type scope struct {
	logins []string // these logins' accounts, and all that they hold
	hosts  []string // if set, only their accounts at these hosts, which the tables' keys can find
	// databases selects whether these exist, and everybody's grants that may reach them.
	databases   []string
	everyone    bool // every account, with its roles
	everything  bool // every database and grant too
	connections bool
	objects     objectScope
}

// catalog is one reading of the grant tables. Unlike information_schema, they hide nothing.
type catalog struct {
	*server
	databases map[string]bool
	accounts  map[string][]*account // by user
	powerful  []*account            // those with global privileges that reach into databases

	grantsOf  map[accountID][]grant
	grantsIn  map[string][]grant    // by the one database that they reach
	wildcards []grant               // on a pattern that may reach several
	garbled   map[accountID][]grant // on routines, and not yet known to be in force

	roles, members   map[accountID][]accountID
	proxies, proxied map[accountID][]accountID // whom an account may act as, and who may act as it
	connections      map[string][]connection   // by user
	objects
}

// grant is a row of a grant table. For a database, Detail is the pattern as stored.
type grant struct {
	holder accountID
	right
}

func (s *session) readCatalog(ctx context.Context, scope scope) (*catalog, error) {
	c := &catalog{
		server:    &server{flavour: s.flavour},
		databases: map[string]bool{}, accounts: map[string][]*account{}, connections: map[string][]connection{},
		grantsOf: map[accountID][]grant{}, grantsIn: map[string][]grant{}, garbled: map[accountID][]grant{},
		roles: map[accountID][]accountID{}, members: map[accountID][]accountID{},
		proxies: map[accountID][]accountID{}, proxied: map[accountID][]accountID{},
	}
	// The settings come first, since they say how to read the rest.
	queries := slices.Concat(c.queries(), c.accountQueries(scope), c.grantQueries(scope), c.objectQueries(scope.objects))
	if scope.everything {
		queries = append(queries, c.databaseQuery("TRUE"))
	} else if len(scope.databases) > 0 {
		queries = append(queries, c.databaseQuery(oneOf("SCHEMA_NAME", scope.databases)))
	}
	if scope.connections {
		queries = append(queries, connectionQuery(scope.logins, func(found connection) {
			c.connections[found.user] = append(c.connections[found.user], found)
		}))
	}
	err := s.read(ctx, s.pool, queries...)
	if err == nil && !scope.everything && c.needsEveryDatabase(scope) {
		err = s.read(ctx, s.pool, c.databaseQuery("TRUE"))
	}
	if err == nil {
		err = s.addGarbled(ctx, c)
	}
	if denied(err) {
		return nil, s.lastSeen.Load().lacks(privSelect.sql(), "to read the grant tables")
	}
	if err != nil {
		return nil, fmt.Errorf("read the grant tables: %w", err)
	}
	s.lastSeen.Store(c.server)
	return c, nil
}

// needsEveryDatabase reports whether a database's name was used as a pattern, unescaped. What that
// grant is depends on which other databases it reaches.
func (c *catalog) needsEveryDatabase(scope scope) bool {
	return slices.ContainsFunc(c.wildcards, func(g grant) bool {
		return slices.Contains(scope.databases, g.object.Detail) || slices.Contains(scope.logins, g.holder.user)
	})
}

func (c *catalog) databaseQuery(condition string) query {
	return query{"SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE " + condition, func(row []string) error {
		c.databases[c.fold(row[0])] = true
		return nil
	}}
}

// held is the condition that a row belongs to one of the scope's logins.
func (s scope) held(user, host string) string {
	if s.hosts == nil {
		return oneOf(user, s.logins)
	}
	return "(" + oneOf(host, s.hosts) + " AND " + oneOf(user, s.logins) + ")"
}

// about is held, or true where the scope has every account.
func (s scope) about(user, host string) string {
	if s.everyone || s.everything {
		return "TRUE"
	}
	return s.held(user, host)
}

func (c *catalog) accountQueries(scope scope) []query {
	// edges reads a table of pairs of accounts, in both directions if the scope has databases.
	edges := func(table string, columns [4]string, forward, back map[accountID][]accountID) query {
		condition := scope.about(columns[0], columns[1])
		if len(scope.databases) > 0 {
			condition += " OR " + oneOf(columns[2], scope.logins)
		}
		return query{fmt.Sprintf("SELECT %s FROM mysql.%s WHERE %s", strings.Join(columns[:], ", "), table, condition), func(row []string) error {
			from, to := accountID{row[0], row[1]}, accountID{row[2], row[3]}
			forward[from], back[to] = append(forward[from], to), append(back[to], from)
			return nil
		}}
	}
	queries := []query{
		c.accountQuery(scope.about("User", "Host"), len(scope.databases) > 0, func(a *account) {
			c.accounts[a.user] = append(c.accounts[a.user], a)
			if a.global&databasePrivileges != 0 {
				c.powerful = append(c.powerful, a)
			}
		}),
		edges("proxies_priv", [4]string{"User", "Host", "Proxied_user", "Proxied_host"}, c.proxies, c.proxied),
	}
	if c.mariaDB {
		return append(queries, edges("roles_mapping", [4]string{"User", "Host", "Role", "''"}, c.roles, c.members))
	}
	return append(queries,
		edges("role_edges", [4]string{"TO_USER", "TO_HOST", "FROM_USER", "FROM_HOST"}, c.roles, c.members),
		query{"SELECT USER, HOST, PRIV, WITH_GRANT_OPTION FROM mysql.global_grants WHERE " + scope.about("USER", "HOST"), func(row []string) error {
			if a := c.account(accountID{row[0], row[1]}); a != nil {
				a.dynamic = append(a.dynamic, dynamicPrivilege{strings.ToLower(row[2]), row[3] == "Y"})
			}
			return nil
		}})
}

// irregularPattern is true of a database grant that has a wildcard or a needless escape, which no
// list of spellings would find.
const irregularPattern = `REPLACE(REPLACE(REPLACE(Db, '\\\\', ''), '\\_', ''), '\\%', '') REGEXP '[_%\\\\]'`

func (c *catalog) grantQueries(scope scope) []query {
	inObjects, onDatabases := scope.held("User", "Host"), scope.held("User", "Host")
	if scope.everything {
		inObjects, onDatabases = "TRUE", "TRUE"
	} else if len(scope.databases) > 0 {
		spellings := slices.Clone(scope.databases)
		for _, name := range scope.databases {
			if escaped := escapePattern(name); escaped != name {
				spellings = append(spellings, escaped)
			}
		}
		inObjects += " OR " + oneOf("Db", scope.databases)
		onDatabases += " OR " + oneOf("Db", spellings) + " OR " + irregularPattern
	}

	// objectGrants reads a table whose first column after the database's is a set of privileges.
	objectGrants := func(columns, table, condition string, object func(row []string) fact.Object) query {
		return query{fmt.Sprintf("SELECT User, Host, Db, %s FROM mysql.%s WHERE %s", columns, table, condition), func(row []string) error {
			g := grant{accountID{row[0], row[1]}, right{object(row[4:]), privilegesNamed(strings.Split(row[3], ","))}}
			if g.object.Database = row[2]; g.object.Type == fact.Table {
				c.add(g, true)
			} else {
				c.addRoutineGrant(g)
			}
			return nil
		}}
	}
	onRoutines := inObjects + " OR " + oneOf("User", garble(scope.logins)) + " OR " + oneOf("Db", garble(scope.databases))
	flags := c.known() & (databasePrivileges | privGrantOption)
	return []query{
		{"SELECT User, Host, Db, " + flags.flagColumns() + " FROM mysql.db WHERE " + onDatabases, func(row []string) error {
			name, exact := c.onlyDatabase(row[2])
			if !exact {
				name = row[2]
			}
			c.add(grant{accountID{row[0], row[1]}, right{fact.Object{Type: fact.Database, Database: name, Detail: row[2]}, flags.fromFlags(row[3])}}, exact)
			return nil
		}},
		objectGrants("Table_priv, Table_name", "tables_priv", inObjects, func(row []string) fact.Object {
			return fact.Object{Type: fact.Table, Name: row[0]}
		}),
		objectGrants("Column_priv, Table_name, Column_name", "columns_priv", inObjects, func(row []string) fact.Object {
			return fact.Object{Type: fact.Table, Name: row[0], Column: row[1]}
		}),
		objectGrants("Proc_priv, Routine_name, Routine_type", "procs_priv", onRoutines, func(row []string) fact.Object {
			return fact.Object{Type: fact.ObjectType(strings.ToLower(row[1])), Name: row[0]}
		}),
	}
}

func (c *catalog) add(g grant, exact bool) {
	if g.privileges == 0 {
		return // a table's row that stands only for its columns' grants
	}
	c.grantsOf[g.holder] = append(c.grantsOf[g.holder], g)
	if exact {
		c.grantsIn[g.object.Database] = append(c.grantsIn[g.object.Database], g)
	} else {
		c.wildcards = append(c.wildcards, g)
	}
}

func (c *catalog) account(id accountID) *account {
	for _, a := range c.accounts[id.user] {
		if a.host == id.host {
			return a
		}
	}
	return nil
}

// isWildcard reports whether a grant is on a pattern that may reach several databases.
func (c *catalog) isWildcard(g grant) bool {
	_, exact := c.onlyDatabase(g.object.Detail)
	return !exact
}

// reaches reports whether a grant gives anything in a database.
func (c *catalog) reaches(g grant, database string) bool {
	if c.isWildcard(g) {
		return matchPattern(g.object.Detail, database)
	}
	return g.object.Database == database
}

// confined reports whether a grant reaches a database and, as the server stands, no other. That is
// so of the commonest grant of all: GRANT ... ON my_app.* with the underscore unescaped.
func (c *catalog) confined(g grant, database string) bool {
	if !c.reaches(g, database) {
		return false
	}
	if c.isWildcard(g) {
		for other := range c.databases {
			if other != database && matchPattern(g.object.Detail, other) {
				return false
			}
		}
	}
	return true
}

// factObject spells a grant's object as a fact does: the stored pattern shows only if it is not the exact one.
func (c *catalog) factObject(g grant) fact.Object {
	if g.object.Type == fact.Database && g.object.Detail == c.exactPattern(g.object.Database) {
		g.object.Detail = ""
	}
	return g.object
}

// isEveryone reports whether a holder stands for every login: MariaDB's PUBLIC, or the anonymous
// user, whose grants on databases apply to all.
func (f flavour) isEveryone(id accountID) bool {
	return id.user == "" || f.mariaDB && id == accountID{user: fact.Public}
}
