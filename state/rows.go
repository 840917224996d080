package state

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"

	"github.com/grantd/grantd/internal/tenant"
)

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// collect runs a query and reads each row with scan.
func collect[T any](ctx context.Context, q querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		value, err := scan(rows)
		if err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

// scanBody decodes a row's first column into value, and scans the other columns into rest.
func scanBody[T any](rows *sql.Rows, value *T, rest ...any) error {
	var raw sql.RawBytes
	if err := rows.Scan(append([]any{&raw}, rest...)...); err != nil {
		return err
	}
	return tenant.Decode(raw, value)
}

// bodies reads a query whose only column is a JSON body.
func bodies[T any](ctx context.Context, j *Journal, query string, args ...any) ([]T, error) {
	values, err := collect(ctx, j.db, func(rows *sql.Rows) (value T, err error) {
		err = scanBody(rows, &value)
		return value, err
	}, query, args...)
	return values, j.explain("read journal", err)
}

// writer is one transaction. After a statement fails it sends no more, and the transaction fails.
type writer struct {
	ctx      context.Context //nolint:containedctx // it lives for one call of write
	tx       *sql.Tx
	prepared map[string]*sql.Stmt
	err      error
}

// write runs one durable transaction. It outlives its context, so that a stop loses no outcome.
func (j *Journal) write(ctx context.Context, work func(w *writer)) error {
	j.writes.Lock()
	defer j.writes.Unlock()
	w := &writer{ctx: context.WithoutCancel(ctx), prepared: map[string]*sql.Stmt{}}
	if w.tx, w.err = j.db.BeginTx(w.ctx, nil); w.err == nil {
		if work(w); w.err == nil {
			w.err = w.tx.Commit()
		} else {
			_ = w.tx.Rollback() // SQLite may already have rolled back; the first error is the cause
		}
	}
	return j.explain("write journal", w.err)
}

// exec runs a statement, and returns the id of the row that it inserted.
func (w *writer) exec(statement string, args ...any) (id int64) {
	if w.err == nil && w.prepared[statement] == nil {
		w.prepared[statement], w.err = w.tx.PrepareContext(w.ctx, statement) //nolint:sqlclosecheck // the transaction's end closes it
	}
	if w.err != nil {
		return 0
	}
	var result sql.Result
	if result, w.err = w.prepared[statement].ExecContext(w.ctx, args...); w.err == nil {
		id, w.err = result.LastInsertId()
	}
	return id
}

// asJSON is a statement's argument that is stored as JSON.
type asJSON[T any] struct{ value T }

func (a asJSON[T]) Value() (driver.Value, error) { return json.Marshal(a.value) }

func body[T any](value T) driver.Valuer { return asJSON[T]{value} }
