package apply

import (
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

// store is the engine's part for one store. A name that the config lacks has one too, with no
// driver, to hold what the journal and the declarations say of it.
type store struct {
	*Engine
	config config.Store
	driver drivers.Driver

	connecting sync.Mutex
	dialled    bool
	opening    func() (*link, error) // waits for what Dial began
	link       *link                 // guarded by the engine's mu
	// ledger is read-locked while records are written to the journal and the ledger, and locked while
	// the two are compared.
	ledger sync.RWMutex
	lanes  chan struct{} // one token for each batch that may run beside a pass's own

	glancing sync.Once

	books
}

// books is what the engine knows of a store's tenants. The engine's mu guards it.
type books struct {
	records   map[string]*tenant.Record   // by ID, of every instance
	own       map[string][]*tenant.Record // this instance's, by tenant name
	unsettled map[string]bool             // by ID
	glanced   map[string]bool             // the ledger's live names, before a first sweep
	statuses  map[string]tenant.Status
	logged    map[string]string // each troubled tenant's last message
	status    state.StoreStatus
	failure   error // why the last pass failed, if it did

	wake     map[string]time.Time
	failures map[string]int // in a row
	busy     map[string]chan struct{}
	turns    map[string]int // how often each tenant has been in a batch

	seats      map[string]tenant.Group // for tenants that have no record yet
	groupSizes map[tenant.Group]int

	refused   map[string][]string // users whose delivered password a probe found refused
	probedTo  string
	connected bool // the link has been swept since it was made
}

func (e *Engine) storeNamed(name string) *store {
	if s := e.stores[name]; s != nil {
		return s
	}
	s := &store{Engine: e, config: e.Config.Stores[name], driver: e.Drivers[name], lanes: make(chan struct{}, batchesAtOnce-1)}
	s.config.Name = name
	s.books = books{
		records: map[string]*tenant.Record{}, own: map[string][]*tenant.Record{}, unsettled: map[string]bool{},
		statuses: map[string]tenant.Status{}, logged: map[string]string{}, status: state.StoreStatus{Name: name},
		wake: map[string]time.Time{}, failures: map[string]int{}, busy: map[string]chan struct{}{}, turns: map[string]int{},
		seats: map[string]tenant.Group{}, groupSizes: map[tenant.Group]int{}, refused: map[string][]string{},
	}
	e.stores[name] = s
	return s
}

// put adds a record, in place of any with its ID.
func (s *store) put(r *tenant.Record) {
	s.forget(r.ID)
	s.records[r.ID] = r
	s.claims.Replace(nil, r)
	if r.Instance == s.Config.Name {
		s.own[r.Tenant] = append(s.own[r.Tenant], r)
		s.unseat(r.Tenant)
	}
	if r.Phase != tenant.Deleted {
		s.groupSizes[r.Group]++
	}
}

func (s *store) forget(id string) {
	old := s.records[id]
	if old == nil {
		return
	}
	delete(s.records, id)
	s.claims.Replace(old, nil)
	if s.own[old.Tenant] = slices.DeleteFunc(s.own[old.Tenant], func(r *tenant.Record) bool { return r == old }); len(s.own[old.Tenant]) == 0 {
		delete(s.own, old.Tenant)
	}
	if old.Phase != tenant.Deleted {
		s.groupSizes[old.Group]--
	}
}

func (s *store) unseat(name string) {
	if group, ok := s.seats[name]; ok {
		s.groupSizes[group]--
		delete(s.seats, name)
	}
}

// current returns the record that a tenant name means on this store, or nil.
func (s *store) current(name string) *tenant.Record {
	return plan.Latest(s.own[name], func(p tenant.Phase) bool { return p.Live() || p == tenant.Deleting })
}

// names lists every tenant name that concerns this store, in order.
func (s *store) names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(s.own)), maps.Keys(s.statuses))
	for name, d := range s.revision.Declarations {
		if d.Tenant.Spec.Store == s.config.Name && !d.Unselected {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// input gathers what a tenant's step starts from.
func (s *store) input(name string, seen plan.Seen) plan.Input {
	s.weigh()
	in := plan.Input{
		Tenant: name, Instance: s.Config.Name, Store: s.config, Grace: s.Config.Removal.Grace.Std(), Now: s.now(),
		Revision: s.revision, Stale: !s.fresh, Record: s.current(name), Claims: &s.claims, Group: s.seats[name], Seen: seen,
	}
	if in.Record != nil {
		in.Removal = s.verdicts[in.Record.ID]
	}
	if in.Record == nil || !in.Record.Phase.Live() {
		in.NewID = strings.ToLower(rand.Text())
		for _, other := range s.stores {
			if other != s && other.houses(name) {
				in.Elsewhere = other.config.Name
			}
		}
	}
	for _, r := range s.requests[name] {
		if r.Store == s.config.Name {
			in.Requests = append(in.Requests, r)
		}
	}
	return in
}

// wakeAt makes a tenant due no later than a time. The zero time is at once.
func (s *store) wakeAt(name string, at time.Time) {
	if earlier, ok := s.wake[name]; !ok || at.Before(earlier) {
		s.wake[name] = at
	}
}

// logTrouble logs a tenant's trouble once. Its store's failure is logged for all of them.
func (s *store) logTrouble(status tenant.Status) {
	switch {
	case !s.Daemon, s.logged[status.Name] == status.Message, s.failure != nil && s.failure.Error() == status.Message:
	case status.State.Troubled():
		s.logged[status.Name] = status.Message
		s.Log.Warn("tenant is "+string(status.State), "tenant", status.Name, "store", status.Store,
			"reason", status.Reason, "message", status.Message)
	default:
		delete(s.logged, status.Name)
	}
}

// setStatus adds a tenant's status, or its absence, to an update if it is news.
func (s *store) setStatus(update *state.Update, status tenant.Status, shown bool) {
	s.logTrouble(status)
	old, had := s.statuses[status.Name]
	switch {
	case shown && (!had || !tenant.Same(&old, &status)):
		s.statuses[status.Name] = status
		update.Statuses = append(update.Statuses, status)
	case !shown && had:
		delete(s.statuses, status.Name)
		update.DropStatuses = append(update.DropStatuses, state.StatusKey{Tenant: status.Name, Store: status.Store})
	}
}
