package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func (b backend) is15() bool { return b.server.Version == testenv.Postgres15 }

func (b backend) exists(t testing.TB, database, query string, args ...any) bool {
	t.Helper()
	return len(b.server.Strings(t, database, query, args...)) > 0
}

func (b backend) hasDatabase(t testing.TB, name string) bool {
	t.Helper()
	return b.exists(t, "", "SELECT datname FROM pg_database WHERE datname = $1 AND datallowconn", name)
}

func (b backend) MakeLegacy(t testing.TB, c tenant.Container, object, login, password string) {
	t.Helper()
	owner, database := quote(login+"_owner"), quote(c.Database)
	b.server.Exec(t, "",
		fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", quote(login), password),
		fmt.Sprintf("CREATE ROLE %s ROLE %s", owner, testenv.Admin))
	if !b.is15() {
		b.server.Exec(t, "", fmt.Sprintf("GRANT %s TO %s WITH ADMIN TRUE, INHERIT FALSE, SET FALSE", quote(login), testenv.Admin))
	}
	if !b.hasDatabase(t, c.Database) {
		b.server.Exec(t, "", "CREATE DATABASE "+database+" TEMPLATE template0 OWNER "+owner, "REVOKE ALL ON DATABASE "+database+" FROM PUBLIC")
	}
	b.server.Exec(t, c.Database, fmt.Sprintf(`
		CREATE SCHEMA IF NOT EXISTS %[1]s AUTHORIZATION %[2]s;
		GRANT CONNECT ON DATABASE %[3]s TO %[4]s;
		SET ROLE %[2]s;
		GRANT USAGE ON SCHEMA %[1]s TO %[4]s;
		CREATE TABLE %[5]s (id integer, note text);
		INSERT INTO %[5]s VALUES (1);
		GRANT SELECT, INSERT, UPDATE, DELETE ON %[5]s TO %[4]s`,
		quote(schemaOf(c)), owner, database, quote(login), tableIn(c, object)))
}

func (b backend) HasContainer(t testing.TB, c tenant.Container) bool {
	t.Helper()
	if c.Schema == "" {
		return b.exists(t, "", "SELECT datname FROM pg_database WHERE datname = $1", c.Database)
	}
	return b.hasDatabase(t, c.Database) && b.exists(t, c.Database, "SELECT nspname FROM pg_namespace WHERE nspname = $1", c.Schema)
}

func (b backend) DropContainer(t testing.TB, c tenant.Container) {
	t.Helper()
	if c.Schema == "" {
		b.server.Exec(t, "", "DROP DATABASE "+quote(c.Database)+" WITH (FORCE)")
	} else {
		b.server.Exec(t, c.Database, "DROP SCHEMA "+quote(c.Schema)+" CASCADE")
	}
}

func (b backend) Count(t testing.TB, c tenant.Container, object string) int {
	t.Helper()
	return len(b.server.Strings(t, c.Database, "SELECT 'row' FROM "+tableIn(c, object)))
}

func (b backend) HasLogin(t testing.TB, login string) bool {
	t.Helper()
	return b.exists(t, "", "SELECT rolname FROM pg_roles WHERE rolname = $1", login)
}

func (b backend) DropLogin(t testing.TB, login string) {
	t.Helper()
	const holding = "SELECT DISTINCT datname FROM pg_shdepend JOIN pg_database d ON d.oid = dbid WHERE refobjid = to_regrole($1)"
	for _, database := range append(b.server.Strings(t, "", holding, quote(login)), "") {
		b.server.Exec(t, database, "DROP OWNED BY "+quote(login))
	}
	b.server.Exec(t, "", "DROP ROLE "+quote(login))
}

func (b backend) SetPassword(t testing.TB, login, password string) {
	t.Helper()
	b.server.Exec(t, "", fmt.Sprintf("ALTER ROLE %s PASSWORD '%s'", quote(login), password))
}

func (b backend) GrantRead(t testing.TB, login string, c tenant.Container, object string) {
	t.Helper()
	if login != fact.Public {
		login = quote(login)
	}
	b.server.Exec(t, c.Database, fmt.Sprintf(
		"GRANT CONNECT ON DATABASE %[1]s TO %[4]s; GRANT USAGE ON SCHEMA %[2]s TO %[4]s; GRANT SELECT ON %[3]s TO %[4]s",
		quote(c.Database), quote(schemaOf(c)), tableIn(c, object), login))
}

func (b backend) GrantWrite(t testing.TB, login string, c tenant.Container, object string) {
	t.Helper()
	b.server.Exec(t, c.Database, "GRANT INSERT ON "+tableIn(c, object)+" TO "+quote(login))
}

func (b backend) RevokeRead(t testing.TB, login string, c tenant.Container, object string) {
	t.Helper()
	b.server.Exec(t, c.Database, "REVOKE SELECT ON "+tableIn(c, object)+" FROM "+quote(login))
}

func (b backend) Drifts() []drivertest.Drift {
	// From PostgreSQL 16 only a superuser can revoke a membership that a superuser granted.
	asKeeper := "SET ROLE {keeper}; "
	if b.superuser {
		asKeeper = ""
	}
	drifts := [][2]string{
		{"all privileges with grant option, and a grant made with them", "GRANT ALL ON {table} TO {reader} WITH GRANT OPTION; " +
			"GRANT CONNECT ON DATABASE {database} TO {stranger}; GRANT USAGE ON SCHEMA {schema} TO {stranger}; " +
			"SET ROLE {reader}; GRANT SELECT ON {table} TO {stranger}"},
		{"a stranger's grant to a login", "GRANT USAGE ON SCHEMA {schema} TO {stranger}; GRANT ALL ON {table} TO {stranger} WITH GRANT OPTION; " +
			"SET ROLE {stranger}; GRANT INSERT, SELECT, UPDATE (note) ON {table} TO {reader}"},
		{"a privilege on a column and on the schema", "GRANT UPDATE (note) ON {table} TO {reader}; GRANT CREATE ON SCHEMA {schema} TO {writer}"},
		{"changed default privileges", "ALTER DEFAULT PRIVILEGES FOR ROLE {role} GRANT ALL ON TABLES TO {reader} WITH GRANT OPTION; " +
			"ALTER DEFAULT PRIVILEGES FOR ROLE {role} IN SCHEMA {schema} GRANT INSERT ON TABLES TO PUBLIC; " +
			"ALTER DEFAULT PRIVILEGES FOR ROLE {role} REVOKE ALL ON TABLES FROM {writer}"},
		{"attributes and settings", "ALTER ROLE {reader} CREATEDB CREATEROLE CONNECTION LIMIT 9 VALID UNTIL '2999-01-01'; " +
			"ALTER ROLE {writer} NOLOGIN; ALTER ROLE {owner} RESET ALL; ALTER ROLE {reader} IN DATABASE {database} SET work_mem = '1GB'"},
		{"memberships", asKeeper + "GRANT {role} TO {reader}, {stranger}; GRANT {role} TO {owner} WITH ADMIN OPTION"},
		{"a removed membership", asKeeper + "REVOKE {role} FROM {owner}"},
		{"a table handed to a login", "ALTER TABLE {table} OWNER TO {reader}"},
		{"a container handed to a login", "ALTER {container} OWNER TO {writer}"},
	}
	all := make([]drivertest.Drift, len(drifts))
	for i, d := range drifts {
		all[i] = drivertest.Drift{Name: d[0], Make: func(t testing.TB, s drivertest.Scene) { b.spoil(t, s, d[1]) }}
	}
	return all
}

// spoil runs SQL as the superuser, with the scene's names in place of words in braces.
func (b backend) spoil(t testing.TB, s drivertest.Scene, sql string) {
	t.Helper()
	c, container := s.Container, "DATABASE "+quote(s.Container.Database)
	keeper := b.server.Strings(t, c.Database, `SELECT coalesce((SELECT nspowner FROM pg_namespace WHERE nspname = $1), datdba)::regrole::text
		FROM pg_database WHERE datname = current_database()`, c.Schema)[0]
	role := b.server.Strings(t, c.Database, "SELECT relowner::regrole::text FROM pg_class WHERE oid = to_regclass($1)", tableIn(c, s.Object))[0]
	if c.Schema != "" {
		container = "SCHEMA " + quote(c.Schema)
	}
	b.server.Exec(t, c.Database, strings.NewReplacer(
		"{database}", quote(c.Database), "{schema}", quote(schemaOf(c)), "{container}", container, "{table}", tableIn(c, s.Object),
		"{owner}", quote(s.Owner), "{writer}", quote(s.Writer), "{reader}", quote(s.Reader), "{stranger}", quote(s.Stranger),
		"{keeper}", keeper, "{role}", role,
	).Replace(sql))
}

// guises pairs each login that can log in with itself and every role that it is a member of.
const guises = `
	WITH RECURSIVE guise (login, id, role) AS (
		SELECT rolname, oid, oid FROM pg_roles WHERE rolname = ANY ($1) AND rolcanlogin
		UNION SELECT login, id, roleid FROM guise JOIN pg_auth_members ON member = role)`

const serverRights = guises + `
	SELECT concat_ws(' ', login, 'is', rolname, rolsuper, rolcreatedb, rolcreaterole, rolreplication, rolbypassrls, rolconnlimit,
		nullif(rolvaliduntil, 'infinity'))
	FROM guise JOIN pg_roles ON oid = role
	UNION SELECT concat_ws(' ', login, 'administers', roleid::regrole) FROM guise JOIN pg_auth_members ON member = role AND admin_option
	UNION SELECT concat_ws(' ', login, 'starts with', unnest(setconfig)) FROM guise JOIN pg_db_role_setting ON setrole = id`

const containerRights = guises + `,
	inside AS (SELECT login, role, n.oid AS space, nspname FROM guise, pg_namespace n
		WHERE nspname = $2 AND has_database_privilege(id, current_database(), 'connect')),
	options (suffix) AS (VALUES (''), (' with grant option'))
	SELECT concat_ws(' ', login, p || suffix, nspname) FROM inside, options, unnest('{usage,create}'::text[]) p
	WHERE has_schema_privilege(role, space, p || suffix)
	UNION SELECT concat_ws(' ', login, p || suffix, nspname, relname)
	FROM inside JOIN pg_class c ON relnamespace = space AND relkind = 'r', options,
		unnest('{select,insert,update,delete,truncate,references,trigger}'::text[]) p
	WHERE CASE WHEN p IN ('delete', 'truncate', 'trigger') THEN has_table_privilege(role, c.oid, p || suffix)
		ELSE has_any_column_privilege(role, c.oid, p || suffix) END
	UNION SELECT concat_ws(' ', login, 'will have', privilege_type, is_grantable, defaclobjtype, nspname)
	FROM inside, pg_default_acl, aclexplode(defaclacl)
	WHERE grantee IN (role, 0) AND grantee <> defaclrole AND has_schema_privilege(role, space, 'usage')
		AND (defaclnamespace = space OR defaclnamespace = 0 AND has_schema_privilege(defaclrole, space, 'create'))
		AND NOT pg_has_role(role, defaclrole, 'member')`

func (b backend) Rights(t testing.TB, logins []string, containers []tenant.Container) []string {
	t.Helper()
	rights := b.server.Strings(t, "", serverRights, logins)
	for _, c := range containers {
		if b.hasDatabase(t, c.Database) {
			for _, right := range b.server.Strings(t, c.Database, containerRights, logins, schemaOf(c)) {
				rights = append(rights, right+" in "+c.Database)
			}
		}
	}
	return rights
}
