package apply

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/admit"
	"github.com/grantd/grantd/sync/plan"
)

// SetRevision makes a revision the one in force, and makes the tenants that it concerns due. Fresh
// says that the source has just been seen at it. The update, which holds the revision's files, is
// journaled with those tenants' statuses, so that no reader sees one without the other.
func (e *Engine) SetRevision(ctx context.Context, revision *plan.Revision, fresh bool, update state.Update) error {
	return e.journal(ctx, update, func(update *state.Update) {
		old, wasFresh := e.revision, e.fresh
		e.revision, e.fresh = revision, fresh
		if old == revision && fresh == wasFresh {
			return
		}
		e.weighed = false
		e.weigh()
		for _, d := range revision.Declarations {
			e.storeNamed(d.Tenant.Spec.Store)
		}
		for _, s := range e.stores {
			s.review(old, update)
		}
	})
}

// journal writes an update, to which decide adds statuses while it has the engine to itself.
func (e *Engine) journal(ctx context.Context, update state.Update, decide func(*state.Update)) error {
	e.journaling.Lock()
	defer e.journaling.Unlock()
	e.mu.Lock()
	decide(&update)
	e.mu.Unlock()
	err := e.commit(ctx, update)
	if err != nil {
		// Make each status differ from any real one, so that it is written when the journal works again.
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, status := range update.Statuses {
			e.stores[status.Store].statuses[status.Name] = tenant.Status{State: tenant.StateFailed}
		}
		for _, key := range update.DropStatuses {
			e.stores[key.Store].statuses[key.Tenant] = tenant.Status{State: tenant.StateFailed}
		}
	}
	return err
}

// review wakes the tenants whose fate a new revision may change.
func (s *store) review(old *plan.Revision, update *state.Update) {
	names := s.names()
	if old == nil {
		// The first pass is a sweep, which reaches the quiet ones without their being due.
		journaled := len(update.Files)+len(update.DropFiles) == 0
		for _, name := range names {
			if journaled && s.driver != nil && s.statuses[name].State == tenant.StateReady && s.declaration(name).Sound() {
				continue // and was so under these very files
			}
			if _, due := s.wake[name]; s.announce(name, update) && !due {
				delete(s.wake, name)
			}
		}
		return
	}
	for _, name := range names {
		status := s.statuses[name]
		switch {
		case old.Declarations[name] != s.revision.Declarations[name], !status.Held.Empty(), s.driver == nil:
			s.announce(name, update)
		case status.State == tenant.StateBlocked, status.Reason == fault.GraceOver:
			s.wakeAt(name, time.Time{}) // what stood in its way may be gone
		}
	}
}

// announce makes a tenant due, and gives it the status that it has until a pass gets to it. It
// reports whether the tenant is quiet: its record and status probably stay as they are.
func (s *store) announce(name string, update *state.Update) (quiet bool) {
	step := plan.Advance(s.input(name, plan.Seen{}))
	waiting := s.failure
	if s.driver != nil {
		s.wakeAt(name, time.Time{})
	} else if r := step.Record; r != nil && r.Phase != tenant.Retained && r.Phase != tenant.Deleted {
		step.Block = fault.New(fault.StoreRemoved, fmt.Errorf(
			"store %q is not in the config, and the tenant is kept as it was; put the store back", s.config.Name))
	}
	if s.driver != nil && waiting == nil {
		status, known := s.statuses[name]
		if known && step.Block == nil && !step.Removal.Held() && !step.Rewrites() && status.Held.Empty() && !objects(status.Reason) {
			return true
		}
		waiting = fault.New(fault.Queued, errors.New("waiting for its turn"))
	}
	step.Next = step.Record // nothing has been done yet
	status, shown := step.Status(drivers.Survey{}, waiting)
	s.setStatus(update, status, shown)
	return false
}

// objects reports whether a reason comes from a declaration alone, and so ends with it.
func objects(reason fault.Reason) bool {
	return reason == fault.Invalid || reason == fault.Denied || reason == fault.Moved || reason == fault.NotSelected
}

// weigh judges removals again if anything that they depend on has changed.
func (e *Engine) weigh() {
	if e.weighed {
		return
	}
	var records []*tenant.Record
	for _, s := range e.stores {
		for name := range s.own {
			records = append(records, s.current(name))
		}
	}
	var requests []tenant.Request
	for _, asked := range e.requests {
		requests = append(requests, asked...)
	}
	old := e.verdicts
	e.verdicts, e.weighed = plan.Weigh(records, e.revision, old, requests, e.now(), e.Config.Removal.Grace.Std()), true
	for _, r := range records {
		if s := e.stores[r.Spec.Store]; old[r.ID] != e.verdicts[r.ID] && s.driver != nil {
			s.wakeAt(r.Tenant, time.Time{})
		}
	}
}

// declaration returns the declaration of a name in the revision in force, or nil.
func (e *Engine) declaration(name string) *admit.Declaration { return e.revision.Declarations[name] }
