// Package apply carries out plans. It keeps the records, runs each store's tenants in batches, and
// orders the writes so that a pass can be cut short at any instant:
//
//	survey, journal the intent, write the ledger, apply, read back, deliver, journal the outcome
//
// Several passes may run on one store at once, so that a commit never waits behind a sweep. A tenant
// is in at most one batch at a time, and each batch works from the newest revision.
package apply

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

// Options is what an Engine works with.
type Options struct {
	Config  *config.Config
	Drivers map[string]drivers.Driver // by store
	Sink    credential.Sink
	// Journal may be nil for an engine that only previews.
	Journal *state.Journal
	// Preview makes the engine write nothing, anywhere.
	Preview bool
	// Holder names this process in the stores' locks.
	Holder string
	// Daemon says that nobody waits for a summary, so a tenant's trouble is logged. It also makes each
	// sweep try a few delivered passwords, to find those changed by hand.
	Daemon bool

	Log *slog.Logger
	Now func() time.Time // default: the system's clock
	// OnEvent is told of each event once it has an outcome, and OnProgress of the tenants that a pass
	// takes on and finishes. Either may be nil, and both are called from several goroutines.
	OnEvent    func(state.Event)
	OnProgress func(taken, finished int)
}

// Engine holds one instance's records, and reconciles its stores. Its methods may run at once.
type Engine struct {
	Options

	// journaling is held from deciding a status to writing it, so that the journal has the newest.
	// It is taken after a store's ledger lock and before mu.
	journaling sync.Mutex

	mu       sync.Mutex // guards all below, and each store's books
	stores   map[string]*store
	revision *plan.Revision
	fresh    bool // the source was at this revision when it was last asked
	claims   plan.Claims
	verdicts map[string]plan.Verdict // by record ID
	weighed  bool                    // verdicts agree with the records, the revision and the requests
	requests map[string][]tenant.Request
	lastRead int64 // the newest request that has been read
}

// New reads the journal.
func New(ctx context.Context, options Options) (*Engine, error) {
	e := &Engine{Options: options, stores: map[string]*store{}, requests: map[string][]tenant.Request{}}
	for name := range e.Config.Stores {
		e.storeNamed(name)
	}
	if e.Journal == nil {
		return e, nil
	}
	var statuses []tenant.Status
	var statusErr error
	var reading sync.WaitGroup
	reading.Go(func() { statuses, statusErr = e.Journal.Statuses(ctx, "") })
	records, err := e.Journal.Records(ctx, "")
	reading.Wait()
	if err != nil {
		return nil, err
	}
	if statusErr != nil {
		return nil, statusErr
	}
	for _, r := range records {
		s := e.storeNamed(r.Spec.Store)
		s.put(r.Record)
		if r.Unsettled {
			s.unsettled[r.ID] = true
		}
	}
	for _, status := range statuses {
		e.storeNamed(status.Store).statuses[status.Name] = status
	}
	return e, e.loadStores(ctx)
}

func (e *Engine) loadStores(ctx context.Context) error {
	known, err := e.Journal.Stores(ctx)
	if err != nil {
		return err
	}
	var update state.Update
	for _, status := range known {
		if s := e.stores[status.Name]; s != nil && s.driver != nil {
			s.status = status
		} else {
			update.DropStores = append(update.DropStores, status.Name)
		}
	}
	return e.commit(ctx, update)
}

// Statuses returns what the journal has of each store and tenant, by name, without reading it.
func (e *Engine) Statuses() (stores []state.StoreStatus, tenants []tenant.Status) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(e.stores)) {
		s := e.stores[name]
		if s.status.Kind != "" {
			stores = append(stores, s.status)
		}
		tenants = slices.AppendSeq(slices.Grow(tenants, len(s.statuses)), maps.Values(s.statuses))
	}
	slices.SortFunc(tenants, tenant.CompareStatuses)
	return stores, tenants
}

// Close frees the stores' locks. No pass may be running.
func (e *Engine) Close() {
	var closing sync.WaitGroup
	for name := range e.Config.Stores {
		s := e.store(name)
		closing.Go(s.hangUp)
	}
	closing.Wait()
}

func (e *Engine) store(name string) *store {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.storeNamed(name)
}

// now is the time as records store it.
func (e *Engine) now() time.Time {
	now := time.Now
	if e.Now != nil {
		now = e.Now
	}
	return now().UTC().Truncate(time.Millisecond)
}

func (e *Engine) commit(ctx context.Context, update state.Update) error {
	if e.Preview {
		return nil
	}
	if err := e.Journal.Commit(ctx, update); err != nil {
		return fault.New(fault.JournalError, err)
	}
	return nil
}

func (e *Engine) progress(taken, finished int) {
	if e.OnProgress != nil {
		e.OnProgress(taken, finished)
	}
}
