package testenv

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"testing"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the database/sql driver

	"github.com/grantd/grantd/internal/tenant"
)

// OpenDB returns the superuser's connections to a database, or to the default one for "". They go
// through the Unix socket, and take several statements in one string.
func (s *Server) OpenDB(database string) (*sql.DB, error) {
	if s.Version.Kind() == tenant.Postgres {
		return sql.Open("pgx", postgres{s}.superuserURL(cmp.Or(database, "postgres")))
	}
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.DBName = "unix", s.Socket(), s.Superuser, database
	config.MultiStatements, config.InterpolateParams, config.Logger = true, true, &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// DB is OpenDB for a test, at whose end the connections close.
func (s *Server) DB(t testing.TB, database string) *sql.DB {
	t.Helper()
	db, err := s.OpenDB(database)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

// Exec runs statements in turn as the superuser, on one connection that it then closes.
func (s *Server) Exec(t testing.TB, database string, statements ...string) {
	t.Helper()
	must(t, s.exec(context.WithoutCancel(t.Context()), database, statements...))
}

func (s *Server) exec(ctx context.Context, database string, statements ...string) error {
	db, err := s.OpenDB(database)
	if err != nil {
		return err
	}
	defer db.Close()
	for _, statement := range statements {
		if _, err := db.ExecContext(ctx, statement); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// Strings runs a query of one column as the superuser, and returns its rows. NULL is empty.
func (s *Server) Strings(t testing.TB, database, query string, args ...any) []string {
	t.Helper()
	db, err := s.OpenDB(database)
	must(t, err)
	defer db.Close()
	rows, err := db.QueryContext(context.WithoutCancel(t.Context()), query, args...)
	must(t, err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		var value sql.NullString
		must(t, rows.Scan(&value))
		values = append(values, value.String)
	}
	must(t, rows.Err())
	return values
}
