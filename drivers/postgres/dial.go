package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
)

const (
	defaultPort = 5432

	connectTimeout = 10 * time.Second
	hangUpTimeout  = time.Second
)

// splitAddress returns an address as libpq's host and port. A socket's host is its folder.
func splitAddress(address string) (host string, port uint16) {
	host, digits, _ := net.SplitHostPort(address)
	if config.IsSocket(address) {
		host, digits = address, ""
		if after, ok := strings.CutPrefix(path.Base(address), ".s.PGSQL."); ok {
			host, digits = path.Dir(address), after
		}
	}
	if n, err := strconv.ParseUint(digits, 10, 16); err == nil {
		return host, uint16(n)
	}
	return host, defaultPort
}

// connConfig returns settings that owe nothing to the PG variables of grantd's environment.
func (d *driver) connConfig(address, database, login string, password secret.Text) (*pgx.ConnConfig, error) {
	c, err := pgx.ParseConfig("host=localhost port=5432 user=- password=- sslmode=disable sslcertmode=allow " +
		"sslnegotiation=postgres target_session_attrs=any channel_binding=prefer require_auth='' connect_timeout=0")
	if err != nil {
		return nil, fmt.Errorf("set up connection: %w", err)
	}
	c.Host, c.Port = splitAddress(address)
	c.Database, c.User, c.Password = database, login, password.Reveal()
	c.RuntimeParams = map[string]string{
		"application_name": "grantd", "client_encoding": "UTF8", "standard_conforming_strings": "on", "lock_timeout": "2s",
		// With any other path, a function that a tenant made could be called in place of the server's.
		"search_path": "pg_catalog,pg_temp",
	}
	if config.IsSocket(address) {
		return c, nil // the server offers no TLS there
	}
	if c.TLSConfig, err = d.Store.TLS.Config(address); err != nil {
		return nil, err
	}
	if d.Store.TLS.ModeFor(address) == config.TLSOptional {
		c.Fallbacks = []*pgconn.FallbackConfig{{Host: c.Host, Port: c.Port}}
	}
	return c, nil
}

func (d *driver) dial(ctx context.Context, address string, c *pgx.ConnConfig) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if len(c.Fallbacks) == 0 {
		return pgx.ConnectConfig(ctx, c)
	}
	// To be refused TLS costs the server a process, so what worked last is tried first.
	if _, plain := d.withoutTLS.Load(address); plain {
		c.TLSConfig, c.Fallbacks[0].TLSConfig = nil, c.TLSConfig
	}
	conn, err := pgx.ConnectConfig(ctx, c)
	if err == nil {
		if _, secure := conn.PgConn().Conn().(*tls.Conn); secure {
			d.withoutTLS.Delete(address)
		} else {
			d.withoutTLS.Store(address, true)
		}
	}
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) {
		return conn, err
	}
	// Where TLS is optional, a refusal of it is beside the point. What counts is the server's last word.
	attempts := joined.Unwrap()
	err = attempts[len(attempts)-1]
	for _, attempt := range attempts {
		if _, answered := errors.AsType[*pgconn.PgError](attempt); answered {
			err = attempt
		}
	}
	return nil, fmt.Errorf("connect to database %q as %q: %w", c.Database, c.User, err)
}

func hangUp(c *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), hangUpTimeout)
	defer cancel()
	_ = c.Close(ctx) // the socket is closed either way
}

// dialTenant logs in as a tenant, at the first of the store's addresses that answers.
func (d *driver) dialTenant(ctx context.Context, database, login string, password secret.Text) (conn *pgx.Conn, err error) {
	for _, address := range d.Store.Addresses {
		var c *pgx.ConnConfig
		if c, err = d.connConfig(address, database, login, password); err != nil {
			return nil, err
		}
		if c.TLSConfig != nil {
			c.TLSConfig.Certificates = nil
		}
		if conn, err = d.dial(ctx, address, c); !isStoreWide(classify(err)) {
			break
		}
	}
	return conn, classify(err)
}

// dialAdmin logs in to one database as the admin.
func (d *driver) dialAdmin(ctx context.Context, address, database string) (*connection, error) {
	password, err := d.AdminSecret(ctx, address)
	if err != nil {
		return nil, err
	}
	c, err := d.connConfig(address, database, d.Store.Admin, password)
	if err != nil {
		return nil, fault.New(fault.AdminRefused, err)
	}
	d.pin(c.RuntimeParams, database)
	conn := &connection{database: database}
	c.OnNotice = conn.notice
	conn.Conn, err = d.dial(ctx, address, c)
	if hasCode(err, codeWrongPassword, codeNotAuthorized) {
		return nil, d.AdminRefused(err)
	}
	return conn, classify(err)
}

// pin fixes the settings that the admin's statements rely on, which a database's owner could change.
func (d *driver) pin(params map[string]string, database string) {
	params[roleSetting] = "none"
	params["statement_timeout"] = "0"
	params["idle_session_timeout"] = "0"
	params["idle_in_transaction_session_timeout"] = "30s"
	params["default_transaction_isolation"] = "read committed"
	params["client_min_messages"] = "warning"
	params["synchronous_commit"] = "on"

	// Catalog statistics lag far behind a first apply. These keep every query on its indexes, so
	// that it costs what its targets do.
	params["plan_cache_mode"] = "force_generic_plan"
	for _, name := range []string{"jit", "enable_seqscan", "enable_hashjoin", "enable_mergejoin"} {
		params[name] = "off"
	}

	// Where no tenant can have set it, read-only is the operator's word on the whole server.
	if database != d.home() && database != ledgerDatabase {
		params["default_transaction_read_only"] = "off"
	}
}

// home is the database from which the server-wide catalogs are read and changed.
func (d *driver) home() string {
	if d.Store.Database == "" {
		return "postgres"
	}
	return d.Store.Database
}
