package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// slowestRetry is the longest that a failing tenant waits between tries.
const slowestRetry = 5 * time.Minute

// intend writes what the jobs are about to do: to the journal, and their records to the ledger too.
func (b *batch) intend(ctx context.Context, jobs []*job) error {
	b.ledger.RLock()
	defer b.ledger.RUnlock()
	var update state.Update
	before := map[*job]*tenant.Record{}
	var records []*tenant.Record

	b.mu.Lock()
	for _, j := range jobs {
		was := j.stored
		if b.book(j) {
			before[j], records = was, append(records, j.stored)
			b.unsettled[j.stored.ID] = true
			update.Records = append(update.Records, state.Record{Record: j.stored, Unsettled: true})
		}
		if j.halted {
			continue
		}
		update.Intents = append(update.Intents, b.explain(j)...)
		update.Done = append(update.Done, j.requestsTaken()...)
	}
	b.mu.Unlock()

	err := b.commit(ctx, update)

	b.mu.Lock()
	for _, j := range jobs {
		switch was, booked := before[j]; {
		case err == nil && !j.halted && len(j.step.Requests) > 0:
			b.forgetRequests(j.name, j.step.Requests)
			j.step.Requests = nil
		case err == nil:
		case booked && was != nil:
			b.put(was)
		case booked:
			b.forget(j.stored.ID)
		}
		if err != nil {
			j.halt(err)
			j.events = slices.DeleteFunc(j.events, func(e *state.Event) bool { return slices.Contains(update.Intents, e) })
		}
	}
	b.mu.Unlock()
	if err != nil {
		return err
	}
	return b.writeLedger(ctx, b.link, records)
}

// requestsTaken lists the requests that the job's record now stands for.
func (j *job) requestsTaken() []int64 {
	var ids []int64
	for _, r := range j.step.Requests {
		ids = append(ids, r.ID)
	}
	return ids
}

// book puts a job's record into the books if it has changed, and reports whether it did. It halts a
// job whose record or names something else took first.
func (b *batch) book(j *job) bool {
	next, old := j.step.Next, j.stored
	same := tenant.Same(old, next)
	if old != nil && (b.records[old.ID] != old || old.Tenant != j.name && b.busy[old.Tenant] != nil) ||
		!same && b.claims.Rival(old, next) != nil {
		j.halted, j.overrun = true, true
		return false
	}
	if same {
		return false
	}
	j.stored = succeed(next, old).Clone()
	b.put(j.stored)
	if old != nil && old.Tenant != j.name {
		b.wakeAt(old.Tenant, time.Time{}) // that name has lost its record
	}
	if j.step.Revision != b.revision {
		b.weighed = false
	}
	return true
}

// explain returns events for those of a job's changes and actions that are not yet in one.
func (b *batch) explain(j *job) []*state.Event {
	changes := j.changes
	if len(j.events) > 0 {
		journaled := map[fact.Change]bool{}
		for _, e := range j.events {
			for _, c := range e.Changes {
				journaled[c] = true
			}
		}
		changes = slices.DeleteFunc(slices.Clone(changes), func(c fact.Change) bool { return journaled[c] })
	}
	var events []*state.Event
	for _, part := range j.step.Explain(changes, j.step.Actions, j.backlog) {
		events = append(events, &state.Event{
			Time: b.now(), Tenant: j.name, Store: b.config.Name,
			Revision: j.step.Revision.ID, Author: j.step.Revision.Author,
			Cause: part.Cause, Changes: part.Changes, Actions: part.Actions,
		})
	}
	j.events, j.step.Actions = append(j.events, events...), nil
	return events
}

// yieldToRivals withdraws new records whose names another instance has taken. Each instance writes
// before it reads, so of two that race for a name at least one sees the other.
func (b *batch) yieldToRivals(ctx context.Context) error {
	unbuilt := slices.DeleteFunc(b.working(), func(j *job) bool { return j.step.Next.Built || j.step.Next.Phase != tenant.Active })
	if len(unbuilt) == 0 {
		return nil
	}
	if err := b.readRivals(ctx, b.link); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range unbuilt {
		if rival := b.claims.Rival(nil, j.stored); rival != nil && rival.Instance != b.Config.Name {
			r := j.step.Next
			r.Phase, r.Container, r.Users, j.changes = tenant.Deleted, tenant.Container{}, nil, nil
			j.surveyed = false
			j.fail(fault.New(fault.ApplyFailed, errors.New("instance "+rival.Instance+" took the same name at the same time")))
		}
	}
	return nil
}

// conclude writes the jobs' records, outcomes and statuses. A failure is the whole store's.
func (b *batch) conclude(ctx context.Context, failure error) error {
	b.ledger.RLock()
	defer b.ledger.RUnlock()
	var records []*tenant.Record
	b.mu.Lock()
	for _, j := range b.working() {
		if failure == nil && b.book(j) {
			records = append(records, j.stored)
			b.unsettled[j.stored.ID] = true
		}
	}
	b.mu.Unlock()
	ledgerErr := b.writeLedger(ctx, b.link, records)

	var events []*state.Event
	err := b.journal(ctx, state.Update{}, func(update *state.Update) {
		for _, j := range b.jobs {
			update.Outcomes = append(update.Outcomes, j.outcomes(ctx, failure)...)
			if failure != nil {
				continue
			}
			b.settleRecord(j, update, ledgerErr == nil)
			b.settleTenant(j, update)
		}
		events = update.Outcomes
	})
	for _, e := range events {
		if b.OnEvent != nil {
			b.OnEvent(*e)
		}
	}
	return errors.Join(ledgerErr, err)
}

func (j *job) outcomes(ctx context.Context, failure error) []*state.Event {
	for _, e := range j.events {
		switch {
		case failure != nil && ctx.Err() != nil, j.overrun:
			e.Outcome = state.Interrupted
		case j.err != nil:
			e.Outcome, e.Error = state.Failed, j.err.Error()
		case failure != nil:
			e.Outcome, e.Error = state.Failed, failure.Error()
		default:
			e.Outcome = state.Applied
		}
	}
	return j.events
}

// settleRecord journals a record that was being written. It stays unsettled while its work is undone.
func (b *batch) settleRecord(j *job, update *state.Update, inLedger bool) {
	r := j.stored
	if r == nil || b.records[r.ID] != r || !b.unsettled[r.ID] {
		return
	}
	unsettled := !inLedger || j.err != nil
	if !unsettled {
		delete(b.unsettled, r.ID)
	}
	update.Records = append(update.Records, state.Record{Record: r, Unsettled: unsettled})
}

// settleTenant gives a tenant its status, and says when it is next due.
func (b *batch) settleTenant(j *job, update *state.Update) {
	if b.repeating(j) {
		return
	}
	now, step := b.now(), j.step
	if j.halted {
		step.Next = b.current(j.name)
	} else {
		delete(b.refused, j.name)
	}
	if step.Next == nil && step.Declaration() == b.declaration(j.name) {
		b.unseat(j.name)
		update.Done = append(update.Done, j.requestsTaken()...)
		b.forgetRequests(j.name, step.Requests)
	}
	status, shown := step.Status(j.survey, j.err)
	if step.Declaration() == b.declaration(j.name) {
		b.setStatus(update, status, shown)
	} else {
		b.wakeAt(j.name, time.Time{})
	}

	if at := step.WakeAt(); !at.IsZero() {
		b.wakeAt(j.name, at)
	}
	if len(j.survey.Pending) > 0 {
		b.wakeAt(j.name, now.Add(b.Config.Source.Interval.Std()/2))
	}
	if j.overrun || step.Again() || j.err != nil && !fault.ReasonOf(j.err, fault.ApplyFailed).NeedsPerson() {
		b.failures[j.name]++
		b.wakeAt(j.name, now.Add(Backoff(b.failures[j.name], slowestRetry)))
	} else {
		delete(b.failures, j.name)
	}
}
