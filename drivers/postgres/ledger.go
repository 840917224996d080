package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/drivers"
)

var (
	//go:embed sql/ledger_create.sql
	createLedgerSQL string
	//go:embed sql/ledger_write.sql
	writeLedgerSQL string
)

func (s *session) ReadLedger(ctx context.Context, scope drivers.Scope) ([]drivers.Entry, error) {
	query, args := "SELECT id, instance, counter, body FROM grantd.ledger", []any(nil)
	if scope == drivers.OtherInstances {
		query, args = query+" WHERE instance < $1 OR instance > $1", []any{s.Instance} // <> cannot use the index
	}
	var entries []drivers.Entry
	err := s.at(ctx, place{database: ledgerDatabase}, func(ctx context.Context, c *connection) (err error) {
		rows, _ := c.Query(ctx, query, args...) // CollectRows reports the error
		entries, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (e drivers.Entry, err error) {
			err = row.Scan(&e.ID, &e.Instance, &e.Counter, &e.Body)
			return e, err
		})
		return err
	})
	if err == nil || hasCode(err, codeNoDatabase, codeNoTable) {
		return entries, nil
	}
	if !isStoreWide(err) {
		switch db, lookup := s.lookUpDatabase(ctx, ledgerDatabase); {
		case lookup != nil, db == nil:
		case db.halfMade():
			return nil, nil
		case !db.mayConnect:
			err = s.cannotEnter(db)
		}
	}
	return nil, fmt.Errorf("read ledger: %w", err)
}

func (s *session) WriteLedger(ctx context.Context, entries []drivers.Entry) error {
	n := len(entries)
	if n == 0 {
		return nil
	}
	ids, instances, counters, bodies := make([]string, n), make([]string, n), make([]int64, n), make([][]byte, n)
	for i, e := range entries {
		ids[i], instances[i], counters[i], bodies[i] = e.ID, e.Instance, e.Counter, e.Body
	}
	var written int64
	err := s.at(ctx, place{database: ledgerDatabase}, func(ctx context.Context, c *connection) error {
		tag, err := c.Exec(ctx, writeLedgerSQL, ids, instances, counters, bodies)
		written = tag.RowsAffected()
		return err
	})
	if err == nil && written < int64(n) {
		err = drivers.ErrStale
	}
	if err != nil {
		return fmt.Errorf("write ledger: %w", err)
	}
	return nil
}

// makeLedgerDatabase makes sure that the ledger's database exists, and that no tenant can enter it.
func (s *session) makeLedgerDatabase(ctx context.Context) error {
	db, err := s.makeDatabase(ctx, ledgerDatabase)
	if err != nil {
		return err
	}
	closing := closeToPublic(ledgerDatabase)
	switch {
	case db.allowsConnections && db.acl.heldBy(publicGrantee) == 0:
		if !db.mayConnect {
			return s.cannotEnter(db)
		}
		return nil
	case db.owner != s.admin && !s.superuser:
		return missingPrivilege(closing.head+"; "+allowConnections(ledgerDatabase).head+"; "+s.admitAdmin(ledgerDatabase).head,
			"the ledger's database %q must be open to the admin and closed to PUBLIC, and belongs to %q", db.name, db.owner)
	}
	return s.send(ctx, transaction{statements: []statement{closing, allowConnections(ledgerDatabase)}})
}
