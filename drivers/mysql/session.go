package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

const (
	maxConnections = 4 // the writer, and a reader for each batch
	maxIdleTime    = time.Minute
	callTimeout    = 30 * time.Second
)

type session struct {
	*store
	flavour flavour
	pool    *sql.DB
	// killProcedure is how a cloud that withholds CONNECTION_ADMIN lets its admin end a connection.
	killProcedure string

	life drivers.Lifetime

	lastSeen atomic.Pointer[server] // for Statements, which does no I/O
	writer   atomic.Pointer[writer] // nil without the lock
	locking  sync.Mutex
}

// Connect logs in as the admin, and refuses a server that grantd cannot work with.
func (s *store) Connect(ctx context.Context) (drivers.Session, error) {
	pool := sql.OpenDB(connector(s.dialAdmin))
	pool.SetMaxOpenConns(maxConnections)
	pool.SetMaxIdleConns(maxConnections)
	pool.SetConnMaxIdleTime(maxIdleTime)
	session := &session{store: s, pool: pool, life: drivers.NewLifetime()}
	if err := session.identify(ctx); err != nil {
		session.Close()
		return nil, fmt.Errorf("connect to %s: %w", s.Store.Addresses[0], err)
	}
	return session, nil
}

func (s *session) identify(ctx context.Context) error {
	var version string
	if err := s.read(ctx, s.pool, into("SELECT VERSION()", &version)); err != nil {
		return err
	}
	s.flavour = parseFlavour(version)
	if err := s.flavour.checkSupported(); err != nil {
		return err
	}
	srv, err := s.readServer(ctx, s.pool)
	if isCode(err, errOptionPrevents) {
		return fault.New(fault.Unsupported, errors.New("the server enforces no grants: start it without --skip-grant-tables"))
	}
	if err != nil || srv.mayKill() {
		return err
	}
	return s.read(ctx, s.pool, into(`SELECT ROUTINE_NAME FROM information_schema.ROUTINES
		WHERE ROUTINE_SCHEMA = 'mysql' AND ROUTINE_NAME IN ('rds_kill', 'az_kill')`, &s.killProcedure))
}

// Close frees the lock, ends the calls in flight and closes the connections.
func (s *session) Close() {
	if w := s.writer.Load(); w != nil {
		w.release(s.life)
	}
	s.life.End()
	_ = s.pool.Close() // nothing is left to do about a connection that fails to close
}

// query is a statement, and what to do with each row of its result. NULL is read as empty.
type query struct {
	sql string
	row func(columns []string) error
}

// into reads the columns of a query's last row.
func into(statement string, columns ...*string) query {
	return query{statement, func(row []string) error {
		for i, column := range columns {
			*column = row[i]
		}
		return nil
	}}
}

// querier is the pool or one connection.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// read runs queries in one round trip.
func (s *session) read(ctx context.Context, from querier, queries ...query) error {
	ctx, cancel := s.life.Bound(ctx, callTimeout)
	defer cancel()
	statements := make([]string, len(queries))
	for i, q := range queries {
		statements[i] = q.sql
	}
	rows, err := from.QueryContext(ctx, strings.Join(statements, ";\n"))
	if err != nil {
		return err
	}
	defer rows.Close()
	for i, q := range queries {
		if i > 0 && !rows.NextResultSet() {
			if err := rows.Err(); err != nil {
				return err
			}
			return errors.New("the server answered only some of the queries")
		}
		if err := scan(rows, q.row); err != nil {
			return err
		}
	}
	return rows.Close()
}

func scan(rows *sql.Rows, each func([]string) error) error {
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	raw, targets, row := make([]sql.RawBytes, len(names)), make([]any, len(names)), make([]string, len(names))
	for i := range raw {
		targets[i] = &raw[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i := range raw {
			row[i] = string(raw[i])
		}
		if err := each(row); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (s *session) readServer(ctx context.Context, from querier) (*server, error) {
	srv := &server{flavour: s.flavour}
	if err := s.read(ctx, from, srv.queries()...); err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	s.lastSeen.Store(srv)
	return srv, nil
}

// untouchable reports whether grantd must leave a login alone whatever it is asked. The admin's
// account may go by another name than the one it logs in with.
func (s *session) untouchable(srv *server, login string) bool {
	return s.reservedLogin(login) || login == srv.admin.user
}
