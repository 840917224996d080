package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

// entriesAtOnce bounds one write of a ledger that is being rebuilt.
const entriesAtOnce = 500

// merge is what comparing the journal with a ledger comes to.
type merge struct {
	next    map[string]*tenant.Record // by ID, where the books must change
	journal int                       // records that the journal had lost or had older
	ledger  int                       // records that the ledger had lost or had older
	write   map[string]bool           // records that the ledger must be given
}

// reconcile makes the journal and the ledger agree. Where they differ, the higher counter wins.
func (s *store) reconcile(ctx context.Context, l *link) error {
	s.ledger.Lock()
	defer s.ledger.Unlock()
	entries := l.early
	if l.early = nil; entries == nil {
		var err error
		if entries, err = l.ReadLedger(ctx, drivers.AllInstances); err != nil {
			return err
		}
	}

	s.mu.Lock()
	m, err := s.compare(entries)
	if err == nil && m.journal > 0 && !s.fresh {
		err = fault.New(fault.JournalError, errors.New("the journal is older than this store's ledger, so nothing changes until the source can be fetched"))
	}
	if err == nil && m.journal+m.ledger > 0 {
		s.restartGraces(m)
	}
	s.mu.Unlock()
	if err != nil || len(m.next)+len(m.write) == 0 {
		return err
	}
	if m.journal+m.ledger > 0 && !s.Preview {
		s.Log.Warn("the journal and the ledger differ; recovering, and starting every grace again",
			"store", s.config.Name, "newerInLedger", m.journal, "newerInJournal", m.ledger)
	}
	return s.keep(ctx, l, m)
}

func (s *store) compare(entries []drivers.Entry) (*merge, error) {
	m := &merge{next: map[string]*tenant.Record{}, write: map[string]bool{}}
	listed := make(map[string]bool, len(entries))
	for _, entry := range entries {
		listed[entry.ID] = true
		known := s.records[entry.ID]
		if known != nil && known.Counter == entry.Counter && known.Instance == entry.Instance && !s.inDoubt(known) {
			continue
		}
		stored, err := s.decode(entry)
		if err != nil {
			return nil, err
		}
		if stored != nil {
			s.compareRecord(m, known, stored)
		}
	}
	for id, known := range s.records {
		if !listed[id] && known.Instance == s.Config.Name {
			s.compareRecord(m, known, nil)
		}
	}
	return m, nil
}

// inDoubt reports whether an earlier process may have failed to write a record to the ledger.
func (s *store) inDoubt(r *tenant.Record) bool { return s.unsettled[r.ID] && s.busy[r.Tenant] == nil }

// decode returns a ledger's record under this config's name for the store. It returns nil for the
// record of another of this instance's stores, which a cloned server has.
func (s *store) decode(entry drivers.Entry) (*tenant.Record, error) {
	r, err := tenant.DecodeRecord(entry.Body)
	if err != nil {
		return nil, fmt.Errorf("read ledger entry %q: %w", entry.ID, err)
	}
	if other := s.stores[r.Spec.Store]; r.Instance == s.Config.Name && other != nil && other != s && other.driver != nil {
		return nil, nil //nolint:nilnil // it is no error, and no record of this store's
	}
	r.Spec.Store = s.config.Name
	return r, nil
}

// compareRecord settles one record. Either copy may be nil.
func (s *store) compareRecord(m *merge, known, stored *tenant.Record) {
	var ours, theirs int64
	if known != nil {
		ours = known.Counter
	}
	if stored != nil {
		theirs = stored.Counter
	}
	// A write that was cut short leaves the copies one step apart.
	cut := known != nil && s.unsettled[known.ID] && ours-theirs >= -1 && ours-theirs <= 1
	switch {
	case ours > theirs && known.Instance == s.Config.Name:
		m.write[known.ID] = true
		if !cut {
			m.next[known.ID] = succeed(plan.Overrule(known, stored), known)
			m.ledger++
		}
	case ours == theirs && tenant.Same(known, stored):
	default:
		m.next[stored.ID] = stored
		if stored.Instance == s.Config.Name && !cut {
			m.journal++
		}
	}
}

func (s *store) restartGraces(m *merge) {
	merged := maps.Clone(s.records)
	maps.Copy(merged, m.next)
	for id, r := range merged {
		if restarted := plan.RestartGrace(r, s.now()); r.Instance == s.Config.Name && restarted != r {
			m.next[id], m.write[id] = succeed(restarted, r), true
		}
	}
}

// keep puts a merge into the journal, the books and the ledger.
func (s *store) keep(ctx context.Context, l *link, m *merge) error {
	var update state.Update
	for id, r := range m.next {
		if r.Instance == s.Config.Name {
			update.Records = append(update.Records, state.Record{Record: r, Unsettled: m.write[id]})
		} else if s.wasOwn(id) {
			update.DropRecords = append(update.DropRecords, id)
		}
	}
	if err := s.commit(ctx, update); err != nil {
		return err
	}

	var written []*tenant.Record
	err := s.journal(ctx, state.Update{}, func(update *state.Update) {
		for id, r := range m.next {
			s.moveFromRenamedStore(r, update)
			s.put(r)
			s.unsettled[id] = s.unsettled[id] || m.write[id]
		}
		for id := range m.write {
			written = append(written, s.records[id])
		}
		s.weighed = false
	})
	for chunk := range slices.Chunk(written, entriesAtOnce) {
		if err == nil {
			err = s.writeLedger(ctx, l, chunk)
		}
	}
	return err
}

func (s *store) wasOwn(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.records[id] != nil && s.records[id].Instance == s.Config.Name
}

// moveFromRenamedStore takes a record from a store that has left the config, when this store's ledger
// shows that it is the same server under a new name.
func (s *store) moveFromRenamedStore(r *tenant.Record, update *state.Update) {
	for _, other := range s.stores {
		if other.driver == nil && other.records[r.ID] != nil {
			other.forget(r.ID)
			other.announce(r.Tenant, update)
		}
	}
}

// succeed makes next the successor of old, which may be nil.
func succeed(next, old *tenant.Record) *tenant.Record {
	if next.Counter = 1; old != nil {
		next.Counter = old.Counter + 1
	}
	return next
}

func (s *store) writeLedger(ctx context.Context, l *link, records []*tenant.Record) error {
	if s.Preview || len(records) == 0 {
		return nil
	}
	entries := make([]drivers.Entry, len(records))
	for i, r := range records {
		body, err := json.Marshal(r)
		if err != nil {
			return fmt.Errorf("encode record: %w", err)
		}
		entries[i] = drivers.Entry{ID: r.ID, Instance: r.Instance, Counter: r.Counter, Body: body}
	}
	return l.WriteLedger(ctx, entries)
}

// readRivals learns of the records that other instances have made since the last sweep.
func (s *store) readRivals(ctx context.Context, l *link) error {
	entries, err := l.ReadLedger(ctx, drivers.OtherInstances)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		if known := s.records[entry.ID]; known == nil || known.Instance != s.Config.Name && known.Counter < entry.Counter {
			r, err := s.decode(entry)
			if err != nil {
				return err
			}
			s.put(r)
		}
	}
	return nil
}
