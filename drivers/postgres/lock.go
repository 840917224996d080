package postgres

import (
	"context"
	"crypto/sha256"
	_ "embed" // for the .sql files
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// The server ends the lock's connection once it has been silent for lockLease, which frees the lock
// of a holder whose machine has gone. The holder gives up sooner than that.
const (
	lockLease        = 9 * time.Second
	heartbeatEvery   = 2 * time.Second
	heartbeatTimeout = 6 * time.Second
)

var (
	//go:embed sql/lock_take.sql
	takeLockSQL string
	//go:embed sql/lock_holder.sql
	lockHolderSQL string
)

func (s *session) Lock(ctx context.Context, holder string) (<-chan struct{}, error) {
	ctx, cancel := s.life.Bound(ctx, databaseTimeout)
	defer cancel()
	if err := s.atHome(ctx, checkWritable); err != nil {
		return nil, err
	}
	if err := persist(ctx, func() error { return s.makeLedgerDatabase(ctx) }); err != nil {
		return nil, fmt.Errorf("make ledger: %w", err)
	}
	// Advisory locks are per database, so no tenant can take this one.
	c, err := s.dialAdmin(ctx, s.address, ledgerDatabase)
	if err != nil {
		return nil, fmt.Errorf("take lock: %w", err)
	}
	if err := s.takeLock(ctx, c, holder); err != nil {
		hangUp(c.Conn)
		return nil, classify(err)
	}
	lost := make(chan struct{})
	s.running.Go(func() {
		s.keepLock(c)
		close(lost)
		// Closing frees the lock too, but only once the server notices: too late for a prompt successor.
		ctx, cancel := context.WithTimeout(context.Background(), hangUpTimeout/2)
		defer cancel()
		_, _ = c.Exec(ctx, "SELECT pg_advisory_unlock_all()")
		hangUp(c.Conn)
	})
	return lost, nil
}

func (s *session) takeLock(ctx context.Context, c *connection, holder string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var ready bool
	err := c.QueryRow(ctx, "SELECT to_regclass('grantd.holders') IS NOT NULL FROM set_config('idle_session_timeout', $1, false)",
		lockLease.String()).Scan(&ready)
	if err == nil && !ready {
		_, err = c.Exec(ctx, createLedgerSQL)
	}
	if err != nil {
		return fmt.Errorf("make ledger: %w", err)
	}

	sum := sha256.Sum256([]byte(s.Instance))
	key := int64(binary.BigEndian.Uint64(sum[:]) >> 1)
	rival := "another process"
	for range 3 {
		tag, err := c.Exec(ctx, takeLockSQL, s.Instance, holder, key)
		if err != nil {
			return fmt.Errorf("take lock: %w", err)
		}
		if tag.RowsAffected() > 0 {
			return nil
		}
		var pid int32
		var name string
		err = c.QueryRow(ctx, lockHolderSQL, s.Instance, key).Scan(&pid, &name)
		if err == nil && name == holder {
			_, err = c.Exec(ctx, "SELECT pg_terminate_backend($1, 2000)", pid)
		}
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return fmt.Errorf("take lock: %w", err)
		}
		if name != "" && name != holder {
			rival = name
			break
		}
	}
	return s.LockHeldBy(rival)
}

// keepLock returns when the lock can no longer be counted on, or the session ends.
func (s *session) keepLock(c *connection) {
	for {
		// Waiting on the socket, rather than a timer, shows at once that the server has ended the connection.
		wait, cancel := context.WithTimeout(s.life, heartbeatEvery)
		_ = c.PgConn().WaitForNotification(wait) // none is ever sent
		cancel()
		if s.life.Err() != nil || c.IsClosed() {
			return
		}
		beat, cancel := context.WithTimeout(s.life, heartbeatTimeout)
		err := checkWritable(beat, c)
		cancel()
		if err != nil {
			return
		}
	}
}
