package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/drivers/postgres"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	for name, open := range setups() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			drivertest.Run(t, tenant.Postgres, func(s *testenv.Server) drivertest.Backend { return open(s) })
		})
	}
}

// setups lists the ways to use a server. The usual one has databases on 15 and schemas on 18.
func setups() map[string]func(*testenv.Server) backend {
	setup := func(swapped, superuser bool) func(*testenv.Server) backend {
		return func(s *testenv.Server) backend {
			return backend{server: s, schemas: (s.Version == testenv.Postgres15) == swapped, superuser: superuser}
		}
	}
	all := map[string]func(*testenv.Server) backend{"usual": setup(false, false)}
	if drivertest.Thorough() {
		all["swapped"], all["superuser"], all["both"] = setup(true, false), setup(false, true), setup(true, true)
	}
	return all
}

type backend struct {
	server    *testenv.Server
	schemas   bool // each tenant is a schema, not a database
	superuser bool // the admin is
}

func (b backend) Server() *testenv.Server { return b.server }

func (b backend) Driver(o drivers.Options) drivers.Driver {
	if b.superuser {
		o.Store.Admin = b.server.Superuser
	}
	return postgres.New(o)
}

func (b backend) Traits() drivertest.Traits {
	traits := drivertest.Traits{Tables: true, Public: true, Schemas: b.schemas}
	if !b.schemas {
		traits.TripsPerTenant = 5 // two batches of queries, each prepared first, and a ping
	}
	return traits
}

func (backend) Dial(ctx context.Context, c credential.Credential) (drivertest.Client, error) {
	conn, err := pgx.Connect(ctx, c.Env["DATABASE_URL"])
	if err != nil {
		return nil, refusal(err)
	}
	return client{conn}, nil
}

func refusal(err error) error {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && (e.Code == "42501" || e.Code == "28000" || e.Code == "28P01") {
		return fmt.Errorf("%w: %w", drivertest.ErrRefused, err)
	}
	return err
}

func quote(parts ...string) string { return pgx.Identifier(parts).Sanitize() }

func schemaOf(c tenant.Container) string {
	if c.Schema == "" {
		return "public"
	}
	return c.Schema
}

func tableIn(c tenant.Container, object string) string { return quote(schemaOf(c), object) }

type client struct{ conn *pgx.Conn }

// run sends SQL in the container's database, and returns how many rows it gave or changed.
func (c client) run(ctx context.Context, in tenant.Container, sql string) (int, error) {
	conn := c.conn
	if config := conn.Config(); config.Database != in.Database {
		config.Database = in.Database
		var err error
		if conn, err = pgx.ConnectConfig(ctx, config); err != nil {
			return 0, refusal(err)
		}
		defer client{conn}.Close()
	}
	tag, err := conn.Exec(ctx, sql)
	return int(tag.RowsAffected()), refusal(err)
}

func (c client) exec(ctx context.Context, in tenant.Container, sql string) error {
	_, err := c.run(ctx, in, sql)
	return err
}

func (c client) Create(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, in, "CREATE TABLE "+tableIn(in, object)+" (id integer, note text)")
}

func (c client) Alter(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, in, "ALTER TABLE "+tableIn(in, object)+" ALTER note SET DEFAULT ''")
}

func (c client) Write(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, in, "INSERT INTO "+tableIn(in, object)+" (id) VALUES (1)")
}

func (c client) Read(ctx context.Context, in tenant.Container, object string) (int, error) {
	return c.run(ctx, in, "SELECT id FROM "+tableIn(in, object))
}

func (c client) Hold(ctx context.Context, in tenant.Container, object string) error {
	return c.exec(ctx, in, "BEGIN; ALTER TABLE "+tableIn(in, object)+" ADD held integer; SET ROLE NONE; ALTER ROLE SESSION_USER PASSWORD 'held'")
}

func (c client) Close() { _ = c.conn.Close(context.Background()) }
