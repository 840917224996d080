package state

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// A tenant's newest keepWhole events stay whole. Older ones are compacted, compactEvery at a time.
const (
	keepWhole    = 100
	compactEvery = 20
)

// Outcome says how an event ended.
type Outcome string

// The outcomes. The changes of a failed or interrupted event may have taken effect in part.
const (
	Intended    Outcome = "intended"
	Applied     Outcome = "applied"
	Failed      Outcome = "failed"
	Interrupted Outcome = "interrupted"
)

// Event is one tenant's changes in one pass. It is written before they are sent.
type Event struct {
	ID       int64         `json:"-"`
	Time     time.Time     `json:"time"`
	Tenant   string        `json:"tenant"`
	Store    string        `json:"store"`
	Revision string        `json:"revision"`
	Author   string        `json:"author"`
	Cause    tenant.Cause  `json:"cause"`
	Changes  []fact.Change `json:"changes"`
	// Actions are what was done beside the changes, such as delivering a credential.
	Actions []string `json:"actions,omitempty"`
	Outcome Outcome  `json:"outcome,omitempty"`
	Error   string   `json:"error,omitempty"`
}

const selectEvents = `SELECT body, id, outcome, error FROM events JOIN outcomes ON event = id`

func scanEvent(rows *sql.Rows) (e Event, err error) {
	var outcome Outcome
	var failure string
	err = scanBody(rows, &e, &e.ID, &outcome, &failure)
	e.Outcome, e.Error = outcome, failure
	return e, err
}

// History returns the newest events of one tenant, or of all if the name is empty, newest first. A
// limit of 0 is none.
func (j *Journal) History(ctx context.Context, name string, limit int) ([]Event, error) {
	order := `ORDER BY id DESC`
	if limit > 0 {
		order += fmt.Sprintf(" LIMIT %d", limit)
	}
	query, args := forTenant(selectEvents, name, order)
	events, err := collect(ctx, j.db, scanEvent, query, args...)
	return events, j.explain("read journal", err)
}

func (w *writer) addEvent(e *Event) {
	e.ID = w.exec(`INSERT INTO events (tenant, compacted, body) VALUES (?, 0, ?)`, e.Tenant, body(e))
	w.exec(`INSERT INTO outcomes VALUES (?, ?, '')`, e.ID, Intended)
	if w.err != nil {
		return
	}
	var whole int
	w.err = w.tx.QueryRowContext(w.ctx, `SELECT count(*) FROM events WHERE tenant = ? AND compacted = 0`, e.Tenant).Scan(&whole)
	if w.err == nil && whole >= keepWhole+compactEvery {
		w.compact(e.Tenant)
	}
}

// compact bounds a tenant's history. Of its older events it keeps each addition that no later event
// removed or made again, so that the journal can always say since when a privilege holds.
func (w *writer) compact(name string) {
	var events []Event
	if events, w.err = collect(w.ctx, w.tx, scanEvent, selectEvents+` WHERE tenant = ? ORDER BY id DESC`, name); w.err != nil {
		return
	}
	superseded := map[fact.Fact]bool{}
	for i, e := range events {
		holding := slices.DeleteFunc(e.Changes, func(c fact.Change) bool {
			if c.Kind == fact.Attribute || c.Kind == fact.Setting {
				c.Value = "" // a new value replaces the old
			}
			later := superseded[c.Fact]
			// A removal that failed may have left the privilege in force.
			superseded[c.Fact] = later || c.Op == fact.Add || e.Outcome == Applied
			return later || c.Op == fact.Remove
		})
		switch {
		case i < keepWhole:
		case len(holding) == 0:
			w.exec(`DELETE FROM events WHERE id = ?`, e.ID)
		default:
			e.Changes, e.Actions = holding, nil
			w.exec(`UPDATE events SET compacted = 1, body = ? WHERE id = ?`, body(e), e.ID)
		}
	}
}
