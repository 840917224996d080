package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/plan"
)

const (
	// looks bounds how often a step starts again with what a survey revealed.
	looks = 4
	// rounds bounds how often a step applies changes and reads back.
	rounds = 4
)

// batch takes some of a store's tenants through one step each.
type batch struct {
	*store
	link *link
	// dry says that no key will be sent, so that none need be hashed or signed.
	dry bool
	// last says that no tenant may go again at once.
	last bool
	jobs []*job
}

// job is one tenant's way through a batch.
type job struct {
	name string
	seen plan.Seen
	step *plan.Step
	// stored is the record as the books have it: the step's old one, and later its intent.
	stored  *tenant.Record
	backlog plan.Backlog

	parcels  []parcel
	target   drivers.Target
	survey   drivers.Survey
	changes  []fact.Change // those that the last survey calls for
	events   []*state.Event
	surveyed bool // the last survey succeeded

	err     error // what failed; the job may still do other parts of its work
	halted  bool  // it does nothing more
	overrun bool  // its record changed under it, so it starts again
}

func (j *job) fail(err error) {
	if j.err == nil {
		j.err = err
	}
}

func (j *job) halt(err error) {
	j.fail(err)
	j.halted = true
}

// working returns the jobs that have a record and have not been halted.
func (b *batch) working() []*job {
	return slices.DeleteFunc(slices.Clone(b.jobs), func(j *job) bool { return j.halted || j.step.Next == nil })
}

func (b *batch) repeats() []string {
	var names []string
	for _, j := range b.jobs {
		if b.repeating(j) {
			names = append(names, j.name)
		}
	}
	return names
}

func (b *batch) repeating(j *job) bool {
	// A failure elsewhere in the tenant must not leave a revoked key working until the next retry.
	return !b.last && (j.overrun || !j.halted && j.step.Again())
}

// run returns an error only when the store as a whole has failed.
func (b *batch) run(ctx context.Context, names []string) error {
	if err := b.prepare(ctx, names); err != nil {
		return err
	}
	err := b.intend(ctx, b.working())
	if err == nil {
		err = b.yieldToRivals(ctx)
	}
	if err == nil {
		err = b.converge(ctx)
	}
	if err == nil {
		b.deliver(ctx)
	}
	return errors.Join(err, b.conclude(ctx, err))
}

// prepare decides each tenant's step and changes. It writes nothing.
func (b *batch) prepare(ctx context.Context, names []string) error {
	for _, name := range names {
		b.jobs = append(b.jobs, &job{name: name})
	}
	b.glanceAround(ctx, names)
	todo := b.jobs
	for look := 1; len(todo) > 0; look++ {
		b.advance(todo)
		b.renew(ctx, todo)
		if err := b.surveyAll(ctx, todo); err != nil {
			return err
		}
		todo = b.judge(todo, look == looks)
	}
	for _, j := range b.working() {
		b.diff(j)
	}
	return nil
}

func (b *batch) advance(jobs []*job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range jobs {
		step := plan.Advance(b.input(j.name, j.seen))
		*j = job{name: j.name, seen: j.seen, step: step, stored: step.Old}
		if step.Old == nil {
			continue
		}
		if b.unsettled[step.Old.ID] || !step.Old.Built {
			j.backlog = plan.Unfinished
		} else if b.statuses[j.name].Reason == fault.MissingObject {
			j.backlog = plan.AwaitedGrants
		}
		for _, user := range b.refused[j.name] {
			if u := step.Next.User(user); u != nil {
				u.Resend = true
			}
		}
	}
}

func (b *batch) surveyAll(ctx context.Context, jobs []*job) error {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return j.halted || !j.step.Surveys() })
	if len(jobs) == 0 {
		return nil
	}
	targets := make([]drivers.Target, len(jobs))
	for i, j := range jobs {
		j.target = j.step.Target()
		targets[i] = j.target
	}
	surveys, err := b.link.Survey(ctx, targets)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	for i, j := range jobs {
		j.survey, j.surveyed = surveys[i], surveys[i].Err == nil
	}
	return nil
}

// judge returns the jobs that must start again with what their survey revealed.
func (b *batch) judge(jobs []*job, final bool) (again []*job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, j := range jobs {
		if j.halted || !j.step.Surveys() {
			continue
		}
		var news bool
		switch j.seen, news = j.step.Judge(j.survey); {
		case news && final:
			j.halt(errors.Join(fault.New(fault.Conflict, errors.New("what is on the store conflicts with its last applied declaration")), j.seen.Refusal))
		case news:
			again = append(again, j)
		case j.survey.Err != nil:
			j.halt(j.survey.Err)
		}
	}
	return again
}

func (b *batch) diff(j *job) {
	if !j.step.Surveys() {
		return
	}
	j.changes, _ = j.step.Changes(j.survey)
	if _, sticky := b.link.Session.(drivers.Marker); sticky && j.step.NoteLostPrivileges(j.changes) {
		j.changes, _ = j.step.Changes(j.survey)
	}
}

// converge applies and reads back, until no job has anything left that it can do.
func (b *batch) converge(ctx context.Context) error {
	sending := map[*job][]fact.Change{}
	for _, j := range b.working() {
		if len(j.changes) > 0 {
			sending[j] = j.changes
		}
	}
	for round := 1; len(sending) > 0; round++ {
		jobs := slices.DeleteFunc(b.working(), func(j *job) bool { return sending[j] == nil })
		b.send(ctx, jobs, sending)
		if err := b.surveyAll(ctx, jobs); err != nil {
			return err
		}
		for _, j := range jobs {
			if sending[j] = b.nextRound(j, sending[j], round == rounds); len(sending[j]) == 0 {
				delete(sending, j)
			}
		}
		if err := b.intend(ctx, slices.DeleteFunc(jobs, func(j *job) bool { return sending[j] == nil })); err != nil {
			return err
		}
		for j := range sending {
			if j.halted {
				delete(sending, j)
			}
		}
	}
	return nil
}

func (b *batch) send(ctx context.Context, jobs []*job, sending map[*job][]fact.Change) {
	work := make([]drivers.Work, len(jobs))
	for i, j := range jobs {
		work[i] = drivers.Work{Target: j.target, Live: j.survey.Live, Changes: sending[j]}
	}
	for i, err := range b.link.Apply(ctx, work) {
		if err != nil {
			jobs[i].fail(fault.New(fault.ReasonOf(err, fault.ApplyFailed), err))
		} else {
			jobs[i].step.Sent(work[i].Changes)
		}
	}
}

// nextRound returns what a job sends next, after its changes were sent and read back.
func (b *batch) nextRound(j *job, sent []fact.Change, final bool) []fact.Change {
	if j.survey.Err != nil {
		j.halt(j.survey.Err)
		return nil
	}
	b.diff(j)
	stuck := slices.Equal(j.changes, sent) && !slices.ContainsFunc(sent, func(c fact.Change) bool { return c.Kind == fact.Connection })
	switch {
	case len(j.changes) == 0:
		return nil
	case j.err != nil && final:
		return nil
	case j.err != nil:
		return j.step.Fallback(j.changes, len(sent))
	case final || stuck:
		j.fail(fault.New(fault.NotConverged, fmt.Errorf("the store accepted every statement, yet grantd still has to %s",
			text.List(fact.Sentences(j.changes), 5))))
		return nil
	}
	return j.changes
}
