package state

import (
	"context"
	"database/sql"

	"github.com/grantd/grantd/internal/tenant"
)

// Ask stores requests for the next pass, and returns them with their IDs.
func (j *Journal) Ask(ctx context.Context, requests ...tenant.Request) ([]tenant.Request, error) {
	var stored []tenant.Request
	err := j.write(ctx, func(w *writer) {
		for _, r := range requests {
			r.ID = w.exec(`INSERT INTO requests (body) VALUES (?)`, body(r))
			stored = append(stored, r)
		}
	})
	return stored, err
}

// Requests returns those that no pass has taken yet and whose ID is above after, oldest first.
func (j *Journal) Requests(ctx context.Context, after int64) ([]tenant.Request, error) {
	requests, err := collect(ctx, j.db, func(rows *sql.Rows) (r tenant.Request, err error) {
		err = scanBody(rows, &r, &r.ID)
		return r, err
	}, `SELECT body, id FROM requests WHERE id > ? ORDER BY id`, after)
	return requests, j.explain("read journal", err)
}
