package mysql

import (
	"context"
	"crypto/x509"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	gomysql "github.com/go-sql-driver/mysql"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
)

const dialTimeout = 10 * time.Second

// connector opens each connection with settings made afresh, so that it has today's password,
// certificate or token.
type connector func(context.Context) (driver.Conn, error)

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return c(ctx)
}

func (connector) Driver() driver.Driver { return gomysql.MySQLDriver{} }

func dial(ctx context.Context, settings *gomysql.Config) (driver.Conn, error) {
	c, err := gomysql.NewConnector(settings)
	if err != nil {
		return nil, err
	}
	conn, err := c.Connect(ctx)
	if hint := hintFor(err); hint != "" {
		err = fmt.Errorf("%w (%s)", err, hint)
	}
	return conn, err
}

// hintFor names the cause of the errors that a newly installed server gives.
func hintFor(err error) string {
	mismatch, misnamed := errors.AsType[x509.HostnameError](err)
	switch {
	case errors.Is(err, gomysql.ErrNoTLS):
		return "give the server a certificate, or set tls.mode: disable"
	case misnamed && len(mismatch.Certificate.DNSNames)+len(mismatch.Certificate.IPAddresses) == 0:
		return "the certificate that MySQL makes for itself names no host: give it one that does, or set tls.mode: require"
	case isCode(err, errAccessDenied) && strings.Contains(err.Error(), "'@'localhost'"):
		return "if the password is right, the server may have chosen an anonymous account: DROP USER ''@localhost"
	}
	return ""
}

func network(address string) string {
	if config.IsSocket(address) {
		return "unix"
	}
	return "tcp"
}

// clientLog keeps the client library's remarks off standard error. What matters comes back as an error.
type clientLog struct{ *slog.Logger }

func (l clientLog) Print(v ...any) { l.Debug("mysql client", "message", fmt.Sprint(v...)) }

// settings returns what the admin's and the tenants' connections have in common.
func (s *store) settings(user string) (*gomysql.Config, error) {
	address := s.Store.Addresses[0]
	c := gomysql.NewConfig()
	c.User, c.Net, c.Addr = user, network(address), address
	c.Logger = clientLog{s.Log}
	c.AllowFallbackToPlaintext = s.Store.TLS.ModeFor(address) == config.TLSOptional
	if c.AllowFallbackToPlaintext && config.IsSocket(address) {
		return c, nil
	}
	var err error
	c.TLS, err = s.Store.TLS.Config(address)
	return c, err
}

// dialAdmin pins every session variable that the server's defaults could turn against a statement.
func (s *store) dialAdmin(ctx context.Context) (driver.Conn, error) {
	c, err := s.settings(s.Store.Admin)
	if err != nil {
		return nil, err
	}
	c.MultiStatements = true
	c.AllowCleartextPasswords = s.Store.TLS.ModeFor(c.Addr) == config.TLSVerify // the library would send one over anything
	c.Params = map[string]string{
		// Without NO_AUTO_CREATE_USER, MariaDB's GRANT to a missing account makes one with no password.
		"sql_mode":                 "CONCAT('STRICT_ALL_TABLES' /*M! , ',NO_AUTO_CREATE_USER' */)",
		"character_set_client":     "utf8mb4",
		"character_set_results":    "utf8mb4",
		"collation_connection":     "utf8mb4_bin",
		"autocommit":               "1",
		"sql_select_limit":         "18446744073709551615",
		"lock_wait_timeout":        "2", // a tenant's open transaction must not hold up the others' changes
		"innodb_lock_wait_timeout": "5",
	}
	password, err := s.AdminSecret(ctx, c.Addr)
	if err != nil {
		return nil, err
	}
	c.Passwd = password.Reveal()
	conn, err := dial(ctx, c)
	if refusesKey(err) {
		return nil, s.AdminRefused(err)
	}
	return conn, err
}

// logIn opens one connection as a tenant. The caller closes the pool.
func (s *store) logIn(ctx context.Context, c drivers.Credential) (*sql.DB, error) {
	db := sql.OpenDB(connector(func(ctx context.Context) (driver.Conn, error) {
		settings, err := s.settings(c.Login)
		if err != nil {
			return nil, err
		}
		if settings.TLS != nil {
			settings.TLS.Certificates = nil
		}
		settings.Passwd = c.Key.Password.Reveal()
		return dial(ctx, settings)
	}))
	db.SetMaxOpenConns(1)
	conn, err := db.Conn(ctx)
	if err != nil {
		_ = db.Close() // it holds no connection
		return nil, s.explainRefusal(ctx, c, err)
	}
	return db, conn.Close()
}

// Probe logs in as a tenant. It names no database, which a login with pending grants could not open.
func (s *store) Probe(ctx context.Context, c drivers.Credential) error {
	db, err := s.logIn(ctx, c)
	switch {
	case atConnectionLimit(err):
		return nil
	case err != nil:
		return err
	}
	_ = db.Close() // the login has been proved
	return nil
}

// atConnectionLimit recognises a refusal that the server gives only after accepting the password.
func atConnectionLimit(err error) bool { return isCode(err, errUserLimit, errTooManyUserConnections) }

var refusedClient = regexp.MustCompile(`'@'([^']+)'`)

// explainRefusal tells a wrong password from a wrong host, which the server answers alike.
func (s *store) explainRefusal(ctx context.Context, c drivers.Credential, err error) error {
	if isCode(err, errHostNotPrivileged) {
		return fmt.Errorf("%w: %w", drivers.ErrHostRefused, err)
	}
	if !refusesKey(err) {
		return fmt.Errorf("log in as %q: %w", c.Login, err)
	}
	if hosts := new(server).storedHosts(declaredHosts(c.User)); !slices.Contains(hosts, anyHost) {
		client, unknown := s.seenFrom(ctx, err)
		if unknown != nil {
			return fmt.Errorf("log in as %q: %w; and to tell why: %w", c.Login, err, unknown)
		}
		overTCP := !config.IsSocket(s.Store.Addresses[0])
		if !slices.ContainsFunc(hosts, func(host string) bool { return admits(host, client, overTCP) }) {
			return fmt.Errorf("%w: %w", drivers.ErrHostRefused, err)
		}
	}
	return fmt.Errorf("%w: %w", drivers.ErrKeyRefused, err)
}

// seenFrom returns the host that the server sees grantd coming from. Most refusals name it. Where no
// account fits, though, MySQL pretends to one with some plugin, and may say only that it lacks that.
func (s *store) seenFrom(ctx context.Context, refusal error) (string, error) {
	if found := refusedClient.FindAllStringSubmatch(refusal.Error(), -1); found != nil {
		return found[len(found)-1][1], nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	db := sql.OpenDB(connector(s.dialAdmin))
	defer db.Close()
	var user string
	err := db.QueryRowContext(ctx, "SELECT USER()").Scan(&user)
	return splitAccount(user).host, err
}
