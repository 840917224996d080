package apply

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

// Reach says which of a store's tenants a pass looks at.
type Reach int

// The reaches. The first pass on a new connection is always a Sweep, except for Requested.
const (
	Due       Reach = iota // those that changed, are unfinished, or are due something
	Sweep                  // all
	Requested              // only those that a person has asked something for
)

// ErrNoRevision says that there is nothing to work from yet.
var ErrNoRevision = errors.New("no revision has been fetched yet")

// Wants reports whether a store has a tenant that is due, or has lost its connection.
func (e *Engine) Wants(store string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	s, now := e.stores[store], e.now()
	if e.revision == nil {
		return false
	}
	for _, at := range s.wake {
		if !at.After(now) {
			return true
		}
	}
	return s.link != nil && s.link.broken.Err() != nil
}

// Connected reports whether a store has a working connection that a pass has started to sweep.
func (e *Engine) Connected(store string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.stores[store]
	return s.link != nil && s.link.broken.Err() == nil && s.connected
}

// Pass reconciles one store. It returns the store's failure; a tenant's is in its status.
func (e *Engine) Pass(ctx context.Context, store string, reach Reach) error {
	s := e.store(store)
	s.mu.Lock()
	ready := s.revision != nil
	s.mu.Unlock()
	if !ready {
		return ErrNoRevision
	}
	swept, err := s.pass(ctx, reach)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		err = fault.New(fault.ReasonOf(err, fault.Unreachable), err)
	}
	return errors.Join(s.report(ctx, err, swept), err) // the journal's reason counts first
}

// report journals how a pass ended. A failure is each of the store's tenants' failure too.
func (s *store) report(ctx context.Context, failure error, swept bool) error {
	return s.journal(ctx, state.Update{}, func(update *state.Update) {
		status := state.StoreStatus{Name: s.config.Name, Kind: s.config.Kind, SweptAt: s.status.SweptAt}
		if s.failure = failure; failure != nil {
			status.Reason, status.Message = fault.ReasonOf(failure, fault.Unreachable), failure.Error()
			for _, name := range s.names() {
				s.announce(name, update)
			}
		} else if swept {
			status.SweptAt = s.now()
		}
		if status != s.status {
			s.status, update.Stores = status, []state.StoreStatus{status}
		}
	})
}

func (s *store) pass(ctx context.Context, reach Reach) (swept bool, err error) {
	l, err := s.connect(ctx)
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.broken, func() { cancel(context.Cause(l.broken)) })()
	defer func() {
		if err != nil {
			l.close(err)
			err = context.Cause(l.broken) // the first failure, not the cancellations that it caused
		}
	}()

	s.mu.Lock()
	reconciled := !s.connected
	if reconciled && reach != Requested {
		reach, s.connected = Sweep, true
	}
	s.failure = nil
	s.mu.Unlock()
	if reach == Sweep && !reconciled {
		if err := s.reconcile(ctx, l); err != nil {
			return false, err
		}
	}
	s.Sink.Refresh()

	changing, quiet, groups := s.choose(l, reach)
	s.progress(len(changing)+len(quiet), 0)
	if grouper, ok := l.Session.(drivers.Grouper); ok && len(groups) > 0 {
		if err := grouper.MakeGroups(ctx, groups); err != nil {
			return false, err
		}
	}
	if err := s.runBatches(ctx, l, changing); err != nil {
		return false, err
	}
	differing, err := s.scan(ctx, l, quiet, reach == Sweep && s.Daemon)
	if err != nil {
		return false, err
	}
	return reach == Sweep, s.runBatches(ctx, l, differing)
}

// item is a tenant that waits for a batch.
type item struct {
	name  string
	group tenant.Group
	// light tenants take the server no long statement, so that a batch can be a whole group.
	light bool
	rank  rank
}

// rank is the order in which tenants are taken.
type rank int

const (
	rankRevocation rank = iota // or anything else that a person has asked for
	rankRenewal                // the key may be about to expire
	rankChange
	rankArrival
)

// itemOf takes a record that may be nil.
func itemOf(name string, r *tenant.Record, at rank) item {
	if r == nil {
		return item{name: name, rank: at}
	}
	return item{name: name, rank: at, group: r.Group, light: r.Container.Schema != ""}
}

// choose takes on a pass's tenants: those whose record is to change, and those which probably need
// nothing. It also returns the groups that new tenants need.
func (s *store) choose(l *link, reach Reach) (changing, quiet []item, groups []tenant.Group) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var arriving []*item
	names, resting := s.take(reach)
	for _, r := range resting {
		quiet = append(quiet, itemOf(r.Tenant, r, rankChange))
	}
	changing = make([]item, 0, len(names))
	for _, name := range names {
		step := plan.Advance(s.input(name, plan.Seen{}))
		it := itemOf(name, step.Next, rankOf(step))
		if it.rank > rankRenewal && !step.Rewrites() {
			quiet = append(quiet, it)
			continue
		}
		if changing = append(changing, it); step.Old == nil && step.Next != nil {
			arriving = append(arriving, &changing[len(changing)-1])
		}
	}
	if grouper, ok := l.Session.(drivers.Grouper); ok {
		groups = s.seat(arriving, grouper.GroupSize())
	}
	slices.SortStableFunc(changing, compareItems)
	slices.SortStableFunc(quiet, compareItems)
	return changing, quiet, groups
}

// take returns the names that a pass reaches, which are then no longer due. For the active tenants
// that only a sweep reaches, it returns the records instead. Those still come due in the meantime,
// since the sweep gets to them only after all that changes.
func (s *store) take(reach Reach) (names []string, resting []*tenant.Record) {
	s.weigh()
	now := s.now()
	if reach == Sweep {
		for _, name := range s.names() {
			r := s.current(name)
			if at := plan.NextRenewal(r); !at.IsZero() {
				s.wakeAt(name, at)
			}
			if at, waking := s.wake[name]; r != nil && r.Phase == tenant.Active && (!waking || at.After(now)) && len(s.requests[name]) == 0 {
				resting = append(resting, r)
			} else {
				names = append(names, name)
			}
		}
	}
	for name, at := range s.wake {
		if reach != Requested && !at.After(now) || reach == Requested && len(s.requests[name]) > 0 {
			names = append(names, name)
			delete(s.wake, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), resting
}

func rankOf(step *plan.Step) rank {
	switch {
	case len(step.Requests) > 0:
		return rankRevocation
	case step.Old == nil:
		return rankArrival
	case step.Revokes():
		return rankRevocation
	case step.RenewalDue():
		return rankRenewal
	}
	return rankChange
}

func compareItems(a, b item) int {
	return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.group.Instance, b.group.Instance), cmp.Compare(a.group.Number, b.group.Number))
}

// seat gives each new tenant a place in the first group with room, and returns the groups to make.
func (s *store) seat(arriving []*item, size int) []tenant.Group {
	var groups []tenant.Group
	group := tenant.Group{Instance: s.Config.Name, Number: 1}
	for _, it := range arriving {
		if _, seated := s.seats[it.name]; !seated {
			for s.groupSizes[group] >= size {
				group.Number++
			}
			s.seats[it.name] = group
			s.groupSizes[group]++
		}
		if it.group = s.seats[it.name]; !slices.Contains(groups, it.group) {
			groups = append(groups, it.group)
		}
	}
	// A group costs more the more tenants there are, so a large arrival makes some for later ones.
	for range len(groups) / 10 {
		group.Number++
		groups = append(groups, group)
	}
	return groups
}

// Backoff returns how long to wait after a number of failures in a row.
func Backoff(failures int, limit time.Duration) time.Duration {
	wait := min(time.Second<<min(max(failures, 1)-1, 20), limit)
	return wait/2 + rand.N(wait/2+1) //nolint:gosec // jitter needs no secrecy
}
