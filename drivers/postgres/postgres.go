// Package postgres is the driver for PostgreSQL 15 and later.
//
// Its terms:
//
//   - A keeper is a role that owns the databases and schemas of a group of tenants, and makes their
//     roles. From PostgreSQL 16 a role's creator stays its member, so an admin that made every role
//     itself would slow down with each one.
//   - The owner role owns what is inside a tenant's container. Owner logins switch to it as they connect.
//   - A twin is a member of its user's first login and switches to it, so it holds no privileges itself.
//   - A keeper's two entrances to a shared database are roles that hold CONNECT, and for writers
//     TEMPORARY, so that the database's own access list stays short.
//   - To borrow a role is to make the keeper its member for the length of one transaction.
//
// A survey reads the catalogs (catalog.go, contents.go) and compares them with what each user may do
// (rights.go, survey*.go). Apply turns changes into statements (translate*.go) and sends those of
// many tenants in one transaction (apply.go).
package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/secret"
)

type driver struct {
	drivers.Options
	// withoutTLS has the addresses where TLS is optional, and the last connection did without.
	withoutTLS sync.Map
}

// New returns the driver for one PostgreSQL store.
func New(options drivers.Options) drivers.Driver { return &driver{Options: options} }

func (d *driver) Env(c drivers.Credential) map[string]string {
	address := d.Store.Advertise[0]
	host, port := splitAddress(address)
	link := url.URL{Scheme: "postgres", User: url.User(c.Login), Host: address, Path: "/" + c.Container.Database}
	link.RawPath = "/" + url.PathEscape(c.Container.Database)
	env := map[string]string{
		"DB_USER": c.Login, "DB_HOST": host, "DB_PORT": strconv.Itoa(int(port)), "DB_NAME": c.Container.Database,
	}
	if c.Key.Password != "" {
		env[credential.PasswordKey] = c.Key.Password.Reveal()
		link.User = url.UserPassword(c.Login, c.Key.Password.Reveal())
	}
	if c.Container.Schema != "" {
		env["DB_SCHEMA"] = c.Container.Schema
	}
	mode := d.sslMode(address, c.CAFile)
	link.RawQuery = "sslmode=" + mode
	if mode == "verify-full" || mode == "verify-ca" {
		link.RawQuery += "&sslrootcert=" + queryValue(c.CAFile)
	}
	if config.IsSocket(address) {
		link.Host = ""
		link.RawQuery += "&host=" + queryValue(host) + "&port=" + env["DB_PORT"]
	}
	env["DATABASE_URL"] = link.String()
	return env
}

// sslMode is the strictest sslmode that works in every client with what the credential holds.
// libpq verifies a server only against a file, and lib/pq insists on TLS unless told otherwise.
func (d *driver) sslMode(advertised, caFile string) string {
	tls := d.Store.TLS
	host, _ := splitAddress(advertised)
	switch mode := tls.ModeFor(d.Store.Addresses[0]); {
	case config.IsSocket(advertised), mode == config.TLSDisable, tls.ModeFor(advertised) == config.TLSOptional && mode == config.TLSOptional:
		return "disable"
	case mode == config.TLSOptional:
		return "prefer"
	case mode == config.TLSRequire, caFile == "":
		return "require"
	case tls.ServerName != "" && tls.ServerName != host:
		return "verify-ca"
	}
	return "verify-full"
}

func (d *driver) Probe(ctx context.Context, c drivers.Credential) error {
	err := d.knock(ctx, c.Container.Database, c.Login, c.Key.Password)
	first, isTwin := strings.CutSuffix(c.Login, twinSuffix)
	if !isTwin || !errors.Is(err, drivers.ErrHostRefused) {
		return err
	}
	// Rules that tell a twin from its first login will also refuse it to the application.
	if other := d.knock(ctx, c.Container.Database, first, "none"); other == nil || errors.Is(other, drivers.ErrKeyRefused) {
		return fmt.Errorf("pg_hba.conf admits %s but not its twin %s; there, write the login as +%s", ident(first), ident(c.Login), ident(first))
	}
	return err
}

// knock tries a tenant's password.
func (d *driver) knock(ctx context.Context, database, login string, password secret.Text) error {
	conn, err := d.dialTenant(ctx, database, login, password)
	if err == nil {
		hangUp(conn)
	}
	if err = whyRefused(err); errors.Is(err, errAtLimit) {
		return nil // the limit is checked after the password
	}
	return err
}

var errAtLimit = errors.New("the login is at its connection limit")

// whyRefused tells apart the ways in which the server refuses a login.
func whyRefused(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok:
		return err
	case refusal.Code == codeTooManyConnections && refusal.Routine == routineSessionUser:
		return errAtLimit
	case refusal.Code == codeWrongPassword, refusal.Code == codeNotAuthorized && refusal.Routine == routineSessionUser:
		return fmt.Errorf("%w: %s", drivers.ErrKeyRefused, refusal.Message)
	case refusal.Code == codeNotAuthorized:
		return fmt.Errorf("%w: %s", drivers.ErrHostRefused, refusal.Message)
	}
	return err
}
