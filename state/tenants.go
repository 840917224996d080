package state

import (
	"context"
	"database/sql"
	"reflect"
	"time"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/source/manifest"
)

// Record is a tenant's record as the journal has it.
type Record struct {
	*tenant.Record
	// Unsettled says that a write of this record was under way, so that a ledger one step apart is
	// no sign of a restored backup.
	Unsettled bool
}

// StoreStatus is where one store stands.
type StoreStatus struct {
	Name    string       `json:"name"`
	Kind    tenant.Kind  `json:"kind"`
	Reason  fault.Reason `json:"reason"` // empty when all is well
	Message string       `json:"message"`
	SweptAt time.Time    `json:"sweptAt,omitzero"` // the end of the last whole sweep
}

// StatusKey names one status.
type StatusKey struct{ Tenant, Store string }

// Update is a set of writes that are made together or not at all.
type Update struct {
	Source       *Source
	Files        []*manifest.File
	DropFiles    []string // by path
	Records      []Record
	DropRecords  []string // by ID
	Statuses     []tenant.Status
	DropStatuses []StatusKey
	Stores       []StoreStatus
	DropStores   []string
	Intents      []*Event // Commit gives each its ID
	Outcomes     []*Event
	Done         []int64 // requests
}

// Commit writes an update durably. An empty one writes nothing.
func (j *Journal) Commit(ctx context.Context, u Update) error {
	if reflect.ValueOf(u).IsZero() {
		return nil
	}
	return j.write(ctx, func(w *writer) {
		if u.Source != nil {
			w.exec(`REPLACE INTO source VALUES (1, ?)`, body(u.Source))
		}
		for _, f := range u.Files {
			w.exec(`REPLACE INTO files VALUES (?, ?, ?)`, f.Path, f.Hash, body(f))
		}
		for _, path := range u.DropFiles {
			w.exec(`DELETE FROM files WHERE path = ?`, path)
		}
		for _, r := range u.Records {
			w.exec(`REPLACE INTO records VALUES (?, ?, ?, ?)`, r.ID, r.Tenant, r.Unsettled, body(r.Record))
		}
		for _, id := range u.DropRecords {
			w.exec(`DELETE FROM records WHERE id = ?`, id)
		}
		for _, key := range u.DropStatuses {
			w.exec(`DELETE FROM statuses WHERE tenant = ? AND store = ?`, key.Tenant, key.Store)
		}
		for _, s := range u.Statuses {
			w.exec(`REPLACE INTO statuses VALUES (?, ?, ?)`, s.Name, s.Store, body(s))
		}
		for _, s := range u.Stores {
			w.exec(`REPLACE INTO stores VALUES (?, ?)`, s.Name, body(s))
		}
		for _, name := range u.DropStores {
			w.exec(`DELETE FROM stores WHERE name = ?`, name)
		}
		for _, e := range u.Intents {
			w.addEvent(e)
		}
		for _, e := range u.Outcomes {
			w.exec(`UPDATE outcomes SET outcome = ?, error = ? WHERE event = ?`, e.Outcome, e.Error, e.ID)
		}
		for _, id := range u.Done {
			w.exec(`DELETE FROM requests WHERE id = ?`, id)
		}
	})
}

// forTenant narrows a query to one tenant, unless the name is empty.
func forTenant(query, name, rest string) (string, []any) {
	if name == "" {
		return query + " " + rest, nil
	}
	return query + " WHERE tenant = ? " + rest, []any{name}
}

// Records returns the records of one tenant name, or all of them if the name is empty.
func (j *Journal) Records(ctx context.Context, name string) ([]Record, error) {
	query, args := forTenant(`SELECT body, unsettled FROM records`, name, "")
	records, err := collect(ctx, j.db, func(rows *sql.Rows) (r Record, err error) {
		var raw sql.RawBytes
		if err = rows.Scan(&raw, &r.Unsettled); err == nil {
			r.Record, err = tenant.DecodeRecord(raw)
		}
		return r, err
	}, query, args...)
	return records, j.explain("read journal", err)
}

// Statuses returns the statuses of one tenant name, or all of them if the name is empty, by name.
// A name has one for each store that it concerns.
func (j *Journal) Statuses(ctx context.Context, name string) ([]tenant.Status, error) {
	query, args := forTenant(`SELECT body FROM statuses`, name, `ORDER BY tenant, store`)
	return bodies[tenant.Status](ctx, j, query, args...)
}

// Stores returns each store's status, by name.
func (j *Journal) Stores(ctx context.Context) ([]StoreStatus, error) {
	return bodies[StoreStatus](ctx, j, `SELECT body FROM stores ORDER BY name`)
}
