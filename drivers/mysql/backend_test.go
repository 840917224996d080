package mysql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/drivers/mysql"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, tenant.MySQL, func(s *testenv.Server) drivertest.Backend { return backend{s} })
}

type backend struct{ server *testenv.Server }

func (b backend) Server() *testenv.Server { return b.server }

func (backend) Driver(o drivers.Options) drivers.Driver { return mysql.New(o) }

func (b backend) mariaDB() bool { return b.server.Version == testenv.MariaDB }

func (b backend) Traits() drivertest.Traits {
	return drivertest.Traits{Tables: true, Public: b.mariaDB()}
}

func quote(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

// whole is a database in a grant that reaches no other.
func whole(c tenant.Container) string { return quote(strings.ReplaceAll(c.Database, "_", `\_`)) + ".*" }

func table(c tenant.Container, object string) string { return quote(c.Database) + "." + quote(object) }

func createTable(c tenant.Container, object string) string {
	return "CREATE TABLE " + table(c, object) + " (id INT, note TEXT)"
}

func (b backend) exec(t testing.TB, statements ...string) {
	t.Helper()
	b.server.Exec(t, "", statements...)
}

func (b backend) strings(t testing.TB, query string, args ...any) []string {
	t.Helper()
	return b.server.Strings(t, "", query, args...)
}

// MakeLegacy leaves the underscores in the grant unescaped, as nearly everybody does.
func (b backend) MakeLegacy(t testing.TB, c tenant.Container, object, login, password string) {
	t.Helper()
	b.exec(t, "CREATE DATABASE "+quote(c.Database), createTable(c, object), "INSERT INTO "+table(c, object)+" (id) VALUES (1)",
		fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", quote(login), password),
		fmt.Sprintf("GRANT SELECT, INSERT, UPDATE, DELETE ON %s.* TO %s", quote(c.Database), quote(login)))
}

func (b backend) HasContainer(t testing.TB, c tenant.Container) bool {
	t.Helper()
	return len(b.strings(t, "SELECT SCHEMA_NAME FROM information_schema.SCHEMATA WHERE SCHEMA_NAME = ?", c.Database)) > 0
}

func (b backend) DropContainer(t testing.TB, c tenant.Container) {
	t.Helper()
	b.exec(t, "DROP DATABASE "+quote(c.Database))
}

func (b backend) Count(t testing.TB, c tenant.Container, object string) int {
	t.Helper()
	return len(b.strings(t, "SELECT id FROM "+table(c, object)))
}

func (b backend) hosts(t testing.TB, login string) []string {
	t.Helper()
	return b.strings(t, "SELECT Host FROM mysql.user WHERE User = ? ORDER BY CAST(Host AS BINARY)", login)
}

func (b backend) HasLogin(t testing.TB, login string) bool {
	t.Helper()
	return len(b.hosts(t, login)) > 0
}

func (b backend) DropLogin(t testing.TB, login string) {
	t.Helper()
	b.exec(t, "DROP USER "+quote(login))
}

func (b backend) SetPassword(t testing.TB, login, password string) {
	t.Helper()
	b.exec(t, fmt.Sprintf("ALTER USER %s IDENTIFIED BY '%s'", quote(login), password))
}

func (b backend) GrantRead(t testing.TB, login string, c tenant.Container, object string) {
	t.Helper()
	if login != fact.Public {
		login = quote(login)
	}
	b.exec(t, "GRANT SELECT ON "+table(c, object)+" TO "+login)
}

func (b backend) GrantWrite(t testing.TB, login string, c tenant.Container, object string) {
	t.Helper()
	b.exec(t, "GRANT INSERT ON "+table(c, object)+" TO "+quote(login))
}

func (b backend) RevokeRead(t testing.TB, login string, c tenant.Container, _ string) {
	t.Helper()
	b.exec(t, "REVOKE SELECT ON "+whole(c)+" FROM "+quote(login))
}

func (b backend) Drifts() []drivertest.Drift {
	drift := func(name string, statements ...string) drivertest.Drift {
		return drivertest.Drift{Name: name, Make: func(t testing.TB, s drivertest.Scene) {
			t.Helper()
			names := strings.NewReplacer("$reader", quote(s.Reader), "$stranger", quote(s.Stranger), "$role", quote(s.Reader+"_r"),
				"$whole", whole(s.Container), "$table", table(s.Container, s.Object), "$pattern", quote(s.Container.Database+"%")+".*")
			b.exec(t, names.Replace(strings.Join(statements, ";")))
		}}
	}
	drifts := []drivertest.Drift{
		drift("ALL with the grant option", "GRANT ALL ON $whole TO $reader WITH GRANT OPTION", "GRANT ALL ON $table TO $reader WITH GRANT OPTION"),
		drift("a column grant and a wildcard grant", "GRANT UPDATE (note) ON $table TO $reader", "GRANT DELETE ON $pattern TO $reader"),
		drift("global privileges that the admin lacks", "GRANT FILE, SHUTDOWN, INSERT ON *.* TO $reader WITH GRANT OPTION"),
		drift("a locked account", "ALTER USER $reader ACCOUNT LOCK"),
		drift("limits and an expired password", "ALTER USER $reader REQUIRE X509 WITH MAX_USER_CONNECTIONS 1 MAX_QUERIES_PER_HOUR 1 PASSWORD EXPIRE"),
		drift("a stranger's grant on the database", "GRANT ALL ON $whole TO $stranger WITH GRANT OPTION"),
	}
	if b.mariaDB() {
		return append(drifts, drift("a role", "CREATE ROLE $role", "GRANT $role TO $reader"))
	}
	return append(drifts, drift("a dynamic privilege", "GRANT BACKUP_ADMIN ON *.* TO $reader WITH GRANT OPTION"))
}

// rightsQuery lists each right as its login, the database that it reaches or nothing for all, and words.
const rightsQuery = `
WITH accounts AS (
	SELECT User, CONCAT('''', User, '''@''', Host, '''') AS grantee, Host,
		CONCAT_WS(' ', max_user_connections, max_questions, ssl_type, password_expired) AS limits
	FROM mysql.user u WHERE FIND_IN_SET(CAST(User AS BINARY), ?) AND %s
), granted (grantee, db, words) AS (
	SELECT GRANTEE, '', CONCAT_WS(' ', PRIVILEGE_TYPE, IS_GRANTABLE) FROM information_schema.USER_PRIVILEGES WHERE PRIVILEGE_TYPE <> 'USAGE' OR IS_GRANTABLE = 'YES'
	UNION ALL SELECT GRANTEE, TABLE_SCHEMA, CONCAT_WS(' ', PRIVILEGE_TYPE, IS_GRANTABLE) FROM information_schema.SCHEMA_PRIVILEGES
	UNION ALL SELECT GRANTEE, REPLACE(TABLE_SCHEMA, '_', '\\_'), CONCAT_WS(' ', PRIVILEGE_TYPE, IS_GRANTABLE, TABLE_NAME) FROM information_schema.TABLE_PRIVILEGES
	UNION ALL SELECT GRANTEE, REPLACE(TABLE_SCHEMA, '_', '\\_'), CONCAT_WS(' ', PRIVILEGE_TYPE, IS_GRANTABLE, TABLE_NAME, COLUMN_NAME) FROM information_schema.COLUMN_PRIVILEGES
)
SELECT CONCAT_WS(' ', a.User, a.Host, IF(g.db = '', 'server', s.SCHEMA_NAME), g.words)
FROM accounts a
JOIN granted g ON CAST(g.grantee AS BINARY) IN (a.grantee, '''PUBLIC''@''''')
LEFT JOIN information_schema.SCHEMATA s ON FIND_IN_SET(CAST(s.SCHEMA_NAME AS BINARY), ?) AND CAST(s.SCHEMA_NAME AS BINARY) LIKE g.db
WHERE g.db = '' OR s.SCHEMA_NAME IS NOT NULL
UNION ALL SELECT CONCAT_WS(' ', User, Host, limits) FROM accounts WHERE CAST(limits AS BINARY) <> '0 0  N'
UNION ALL SELECT CONCAT_WS(' ', a.User, a.Host, 'role', %s`

// Rights asks information_schema, which the driver does not use for grants.
func (b backend) Rights(t testing.TB, logins []string, containers []tenant.Container) []string {
	t.Helper()
	open, roles := "account_locked = 'N'", "r.FROM_USER) FROM accounts a JOIN mysql.role_edges r ON r.TO_USER = a.User"
	if b.mariaDB() {
		open = "(User, Host) NOT IN (SELECT User, Host FROM mysql.global_priv WHERE JSON_VALUE(Priv, '$.account_locked') IN ('true', '1'))"
		roles = "r.Role) FROM accounts a JOIN mysql.roles_mapping r ON r.User = a.User"
	}
	var databases []string
	for _, c := range containers {
		databases = append(databases, c.Database)
	}
	all := b.strings(t, fmt.Sprintf(rightsQuery, open, roles), strings.Join(logins, ","), strings.Join(databases, ","))
	// A right on a table is no further right beside the same one on its database.
	return slices.DeleteFunc(slices.Clone(all), func(right string) bool {
		return slices.ContainsFunc(all, func(wider string) bool { return strings.HasPrefix(right, wider+" ") })
	})
}

func (backend) Dial(ctx context.Context, c credential.Credential) (drivertest.Client, error) {
	return dial(ctx, c.Env["DB_DSN"])
}

type client struct {
	pool *sql.DB
	conn *sql.Conn
}

func dial(ctx context.Context, dsn string) (*client, error) {
	settings, err := gomysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	return dialWith(ctx, settings)
}

func dialWith(ctx context.Context, settings *gomysql.Config) (*client, error) {
	settings.Logger = &gomysql.NopLogger{}
	connector, err := gomysql.NewConnector(settings)
	if err != nil {
		return nil, err
	}
	pool := sql.OpenDB(connector)
	conn, err := pool.Conn(ctx)
	if err != nil {
		return nil, errors.Join(refusal(err), pool.Close())
	}
	return &client{pool, conn}, nil
}

// refusal marks the servers' ways of saying no to a login or a statement.
func refusal(err error) error {
	codes := []uint16{1044, 1045, 1142, 1143, 1227, 1370, 1524, 1698, 1862, 3118, 4151}
	if e, ok := errors.AsType[*gomysql.MySQLError](err); ok && slices.Contains(codes, e.Number) {
		return fmt.Errorf("%w: %w", drivertest.ErrRefused, err)
	}
	return err
}

func (c *client) exec(ctx context.Context, statement string) error {
	_, err := c.conn.ExecContext(ctx, statement)
	return refusal(err)
}

func (c *client) Create(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, createTable(in, object))
}

func (c *client) Alter(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, "ALTER TABLE "+table(in, object)+" COMMENT 'altered'")
}

func (c *client) Write(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, "INSERT INTO "+table(in, object)+" (id) VALUES (1)")
}

func (c *client) Read(ctx context.Context, in tenant.Container, object string) (rows int, err error) {
	err = c.conn.QueryRowContext(ctx, "SELECT COUNT(id) FROM "+table(in, object)).Scan(&rows)
	return rows, refusal(err)
}

func (c *client) Hold(ctx context.Context, in tenant.Container, object string) error {
	return errors.Join(c.exec(ctx, "DO GET_LOCK('grantd', 0)"), c.exec(ctx, "LOCK TABLES "+table(in, object)+" WRITE"))
}

func (c *client) Close() {
	_ = c.conn.Close()
	_ = c.pool.Close()
}
