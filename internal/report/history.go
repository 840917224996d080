package report

import (
	"context"
	"time"

	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/state"
)

// History is what grantd has changed.
type History struct {
	Events []Event `json:"events"` // newest first
}

// Event is work that was done, or tried.
type Event struct {
	Time     time.Time     `json:"time"`
	Revision string        `json:"revision"`
	Author   string        `json:"author"`
	Outcome  state.Outcome `json:"outcome"`
	Error    string        `json:"error,omitempty"`
	Work
}

// NewEvent makes the report of an event.
func NewEvent(e state.Event) Event {
	return Event{
		Time: e.Time, Revision: e.Revision, Author: e.Author, Outcome: e.Outcome, Error: e.Error,
		Work: Work{Tenant: e.Tenant, Store: e.Store, Cause: e.Cause, Changes: readable(e.Changes), Actions: e.Actions},
	}
}

// ReadHistory reads the newest events of one tenant, or of all if the name is empty. A limit of 0 is none.
func ReadHistory(ctx context.Context, journal *state.Journal, name string, limit int) (*History, error) {
	events, err := journal.History(ctx, name, limit)
	if err != nil {
		return nil, err
	}
	if name != "" && len(events) == 0 {
		if _, err := ReadStatus(ctx, journal, name); err != nil {
			return nil, err
		}
	}
	history := &History{Events: make([]Event, len(events))}
	for i, e := range events {
		history.Events[i] = NewEvent(e)
	}
	return history, nil
}

// History prints each event with its time, revision and author.
func (p *Printer) History(h *History) {
	if len(h.Events) == 0 {
		p.Linef(Plain, "Nothing has been changed yet.")
	}
	for i, e := range h.Events {
		if i > 0 {
			p.Line()
		}
		origin := "  revision " + text.ShortRevision(e.Revision)
		if e.Author != "" {
			origin += " by " + e.Author
		}
		p.Line(Cell{e.Time.Format(time.RFC3339) + "  ", Dim}, Cell{e.Tenant, Bold}, Cell{" on " + e.Store, Dim},
			Cell{"  " + causeInWords(e.Cause), Yellow}, Cell{Text: origin})
		p.attempt(e)
	}
}

// Event prints an event as it happens.
func (p *Printer) Event(e Event) {
	p.workHeading(e.Work)
	p.attempt(e)
	p.Line()
}

// attempt prints an event's changes and how it ended.
func (p *Printer) attempt(e Event) {
	if e.Outcome == state.Failed {
		p.Linef(Red, "  this was tried, and not all of it was done:")
	}
	p.changes(e.Work)
	switch e.Outcome {
	case state.Failed:
		p.Message("  ", Cell{"failed: ", Red}, e.Error)
	case state.Interrupted:
		p.Linef(Yellow, "  interrupted; a later pass finishes what is left")
	case state.Intended:
		p.Linef(Yellow, "  under way")
	case state.Applied:
	}
}
