package mysql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/grantd/grantd/internal/fault"
)

const releaseTimeout = time.Second

// writableGuard goes before each write, and fails on a read-only server by giving a variable two
// rows. An admin with CONNECTION_ADMIN would otherwise write straight through read_only.
const writableGuard = "SET @writable = (SELECT 1 UNION ALL SELECT 2 FROM DUAL WHERE " + readOnlyCondition + ");\n"

// writer is the connection that holds the lock. Every write goes through it, so none can outlive
// the lock, and account statements, which stall the whole server, run one at a time.
type writer struct {
	conn *sql.Conn
	// turn is held while the connection is in use. Waiters take it in order, so an urgent batch
	// waits for one packet of each other batch and no more.
	turn chan struct{}
	lost chan struct{}
	// founding is held by one batch of new tenants at a time. If they took turns they would end
	// together, and leave the connection idle while all were read back.
	founding sync.Mutex

	lose  sync.Once
	cause error // why the lock was lost

	grants string // the admin's grants when this connection last loaded them
}

// use runs calls on the connection. An error that may have broken it gives up the lock.
func (w *writer) use(ctx context.Context, calls func(*sql.Conn) error) error {
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-w.lost:
		return w.cause
	case <-ctx.Done():
		return ctx.Err()
	}
	if w.isLost() {
		return w.cause
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := calls(w.conn)
	switch {
	case err == nil:
		return nil
	case isCode(err, errSubqueryRows):
		err = readOnlyError()
	case answered(err):
		return err
	default:
		err = fault.New(fault.ReasonOf(err, fault.Unreachable), fmt.Errorf("lost the lock: %w", err))
	}
	w.giveUp(err)
	discard(w.conn)
	return err
}

func (w *writer) giveUp(cause error) {
	w.lose.Do(func() {
		w.cause = cause
		close(w.lost)
	})
}

func (w *writer) isLost() bool {
	select {
	case <-w.lost:
		return true
	default:
		return false
	}
}

// release frees the lock before it returns, if the server answers. Otherwise closing the
// connection does.
func (w *writer) release(ctx context.Context) {
	w.giveUp(fault.New(fault.Unreachable, errors.New("the session is closed")))
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	select {
	case w.turn <- struct{}{}:
		_, _ = w.conn.ExecContext(ctx, "DO RELEASE_ALL_LOCKS()") // see above
		discard(w.conn)
		<-w.turn
	case <-ctx.Done():
		go discard(w.conn) // it waits for the call in flight, which ends with the session
	}
}

// discard closes a connection instead of returning it to the pool.
func discard(conn *sql.Conn) {
	_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // it reports the error that it was given
}

func (s *session) lockedWriter() (*writer, error) {
	if w := s.writer.Load(); w != nil {
		return w, nil
	}
	return nil, errors.New("this session does not hold the store's lock")
}

// write sends statements in one packet, which the server runs to the end or to the first error even
// if grantd dies.
func (s *session) write(ctx context.Context, conn *sql.Conn, statements string, timeout time.Duration) (sql.Result, error) {
	ctx, cancel := s.life.Bound(ctx, timeout)
	defer cancel()
	return conn.ExecContext(ctx, writableGuard+statements)
}
