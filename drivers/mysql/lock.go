package mysql

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"time"
)

const (
	heartbeatInterval = 2 * time.Second
	heartbeatTimeout  = 6 * time.Second
	// silenceSeconds is how long the server keeps the lock of a holder whose machine has gone.
	silenceSeconds  = 9
	takeoverSeconds = 5

	// essentialPrivileges are those without which grantd could not keep its ledger, make accounts or
	// see the connections that it must end. A lack of any other fails only the tenants that need it.
	essentialPrivileges = privSelect | privInsert | privUpdate | privCreate | privCreateUser | privProcess
)

//go:embed ledger.sql
var ledgerSQL string

// Lock takes the instance's user-level lock, on the connection that will carry every write.
func (s *session) Lock(ctx context.Context, holder string) (<-chan struct{}, error) {
	s.locking.Lock()
	defer s.locking.Unlock()
	dialing, cancel := s.life.Bound(ctx, callTimeout)
	defer cancel()
	conn, err := s.pool.Conn(dialing)
	if err != nil {
		return nil, fmt.Errorf("lock the store: %w", err)
	}
	if err := s.takeLock(ctx, conn, holder); err != nil {
		discard(conn)
		return nil, err
	}
	w := &writer{conn: conn, turn: make(chan struct{}, 1), lost: make(chan struct{}), grants: s.lastSeen.Load().admin.grants}
	if former := s.writer.Swap(w); former != nil {
		former.release(ctx)
	}
	go s.keepAlive(w)
	return w.lost, nil
}

// ownLockRow ends a query on this instance's row. The lock's name is always read from there, so
// that it shows in no process list.
func (s *session) ownLockRow() string {
	return " FROM grantd.locks WHERE instance = " + literal(s.Instance)
}

func (s *session) takeLock(ctx context.Context, conn *sql.Conn, holder string) error {
	srv, err := s.readServer(ctx, conn)
	if err != nil {
		return err
	}
	if srv.readOnly {
		return readOnlyError()
	}
	if missing := essentialPrivileges &^ srv.admin.grantable; missing != 0 {
		return srv.lacks(missing.sql(), "to manage tenants")
	}

	var taken, user, recordedUser, recordedHolder string
	try := into("SELECT GET_LOCK(name, 0), IS_USED_LOCK(name), connection, holder"+s.ownLockRow(), &taken, &user, &recordedUser, &recordedHolder)
	if err = s.read(ctx, conn, try); ledgerMissing(err) || err == nil && taken == "" {
		create := fmt.Sprintf("%s;\nINSERT IGNORE INTO grantd.locks VALUES (%s, HEX(RANDOM_BYTES(16)), '', 0)", ledgerSQL, literal(s.Instance))
		if _, err = s.write(ctx, conn, create, callTimeout); err != nil {
			return fmt.Errorf("create the ledger: %w", err)
		}
		err = s.read(ctx, conn, try)
	}
	if err == nil && taken != "1" && user == recordedUser && recordedHolder == holder {
		if _, err = s.write(ctx, conn, s.kill(user), callTimeout); err == nil || isCode(err, errUnknownThread) {
			err = s.read(ctx, conn, into(fmt.Sprintf("SELECT GET_LOCK(name, %d)%s", takeoverSeconds, s.ownLockRow()), &taken))
		}
	}
	if err != nil {
		return fmt.Errorf("lock the store: %w", err)
	}
	if taken != "1" {
		if user != recordedUser {
			recordedHolder = "another process" // it has only just taken the lock
		}
		return s.LockHeldBy(recordedHolder)
	}

	claim := fmt.Sprintf("SET wait_timeout = %d;\nUPDATE grantd.locks SET holder = %s, connection = CONNECTION_ID() WHERE instance = %s",
		silenceSeconds, literal(holder), literal(s.Instance))
	if _, err := s.write(ctx, conn, claim, callTimeout); err != nil {
		return fmt.Errorf("lock the store: %w", err)
	}
	return nil
}

// keepAlive keeps the server from ending the idle connection, and notices a failover or a ledger
// that was dropped or restored.
func (s *session) keepAlive(w *writer) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	for {
		select {
		case <-w.lost:
			return
		case <-s.life.Done():
			w.release(s.life)
			return
		case <-ticker.C:
			_ = w.use(s.life, s.heartbeat) // a failure that matters closes w.lost
		}
	}
}

func (s *session) heartbeat(conn *sql.Conn) error {
	ctx, cancel := context.WithTimeout(s.life, heartbeatTimeout)
	defer cancel()
	var held, readOnly string
	err := s.read(ctx, conn, into("SELECT IS_USED_LOCK(name) = CONNECTION_ID(), "+readOnlyCondition+s.ownLockRow(), &held, &readOnly))
	switch {
	case readOnly == "1":
		return readOnlyError()
	case ledgerMissing(err), err == nil && held != "1":
		return errors.New("the ledger was dropped or replaced")
	}
	return err
}

func ledgerMissing(err error) bool { return isCode(err, errUnknownDatabase, errNoSuchTable) }
