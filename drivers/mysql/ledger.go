package mysql

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"

	"github.com/grantd/grantd/drivers"
)

// chunkBytes keeps a statement far below any max_allowed_packet.
const chunkBytes = 512 << 10

// upsertNewer keeps the row of another instance that wrote between the read and the write. The
// counter is assigned last, because each assignment sees those before it.
const upsertNewer = ` ON DUPLICATE KEY UPDATE
	instance = IF(VALUES(counter) > counter, VALUES(instance), instance),
	body = IF(VALUES(counter) > counter, VALUES(body), body),
	counter = GREATEST(VALUES(counter), counter)`

// ReadLedger reads the records table.
func (s *session) ReadLedger(ctx context.Context, scope drivers.Scope) ([]drivers.Entry, error) {
	statement := "SELECT id, instance, counter, body FROM grantd.records"
	if scope == drivers.OtherInstances {
		statement += " WHERE instance <> " + literal(s.Instance)
	}
	var entries []drivers.Entry
	err := s.read(ctx, s.pool, query{statement, func(row []string) error {
		counter, err := strconv.ParseInt(row[2], 10, 64)
		entries = append(entries, drivers.Entry{ID: row[0], Instance: row[1], Counter: counter, Body: []byte(row[3])})
		return err
	}})
	if err != nil && !ledgerMissing(err) {
		return nil, fmt.Errorf("read ledger: %w", err)
	}
	return entries, nil
}

// WriteLedger stores each entry that is newer than the stored one.
func (s *session) WriteLedger(ctx context.Context, entries []drivers.Entry) error {
	w, err := s.lockedWriter()
	stale := false
	for err == nil && len(entries) > 0 {
		n := 0
		for size := 0; n < len(entries) && size < chunkBytes; n++ {
			size += len(entries[n].Body) + len(entries[n].ID)
		}
		err = w.use(ctx, func(conn *sql.Conn) error {
			all, err := s.writeEntries(ctx, conn, entries[:n])
			stale = stale || !all
			return err
		})
		entries = entries[n:]
	}
	if err == nil && stale {
		err = drivers.ErrStale
	}
	if err != nil {
		return fmt.Errorf("write ledger: %w", err)
	}
	return nil
}

// writeEntries reports whether every entry was stored.
func (s *session) writeEntries(ctx context.Context, conn *sql.Conn, entries []drivers.Entry) (bool, error) {
	stored := make(map[string]bool, len(entries))
	ids := join(entries, func(e drivers.Entry) string { return literal(e.ID) })
	err := s.read(ctx, conn, query{"SELECT id FROM grantd.records WHERE id IN (" + ids + ")", func(row []string) error {
		stored[row[0]] = true
		return nil
	}})
	if err != nil {
		return false, err
	}
	values := join(entries, func(e drivers.Entry) string {
		return fmt.Sprintf("(%s, %s, %d, X'%x')", literal(e.ID), literal(e.Instance), e.Counter, e.Body)
	})
	result, err := s.write(ctx, conn, "INSERT INTO grantd.records (id, instance, counter, body) VALUES "+values+upsertNewer, callTimeout)
	if err != nil {
		return false, err
	}
	// The server counts one for a new row, two for a changed one and none for one that it kept.
	affected, err := result.RowsAffected()
	return affected >= int64(len(entries)+len(stored)), err
}
