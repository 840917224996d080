package apply

import (
	"context"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/plan"
)

// Planned is what a pass would do for one tenant, and where the tenant would then stand.
type Planned struct {
	Status     tenant.Status
	Work       []plan.Explained
	Statements []string
}

// Plan prepares a sweep of one store as Pass would, and stops before the first write. The engine
// must have been made with Preview. On the store's failure it returns the failed tenants too.
func (e *Engine) Plan(ctx context.Context, store string) ([]Planned, error) {
	s := e.store(store)
	planned, err := s.plan(ctx)
	if err == nil {
		return planned, nil
	}
	err = fault.New(fault.ReasonOf(err, fault.Unreachable), err)
	if reportErr := s.report(ctx, err, false); reportErr != nil {
		return nil, reportErr
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return s.standing(), err
}

// Storeless returns the tenants whose store is not in the config.
func (e *Engine) Storeless() []Planned {
	e.mu.Lock()
	defer e.mu.Unlock()
	var planned []Planned
	for _, s := range e.stores {
		if s.driver == nil {
			planned = append(planned, s.standing()...)
		}
	}
	return planned
}

func (s *store) standing() []Planned {
	var planned []Planned
	for _, status := range s.statuses {
		planned = append(planned, Planned{Status: status})
	}
	return planned
}

func (s *store) plan(ctx context.Context) ([]Planned, error) {
	l, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	s.Sink.Refresh()
	changing, quiet, _ := s.choose(l, Sweep)
	s.progress(len(changing)+len(quiet), 0)
	var planned []Planned
	for chunk := range slices.Chunk(slices.Concat(changing, quiet), largestScan) {
		b := &batch{store: s, link: l, dry: true}
		if err := b.prepare(ctx, namesOf(chunk)); err != nil {
			return nil, err
		}
		for _, j := range b.jobs {
			if p, shown := b.planned(j); shown {
				planned = append(planned, p)
			}
		}
		s.progress(0, len(chunk))
	}
	return planned, nil
}

func (b *batch) planned(j *job) (p Planned, shown bool) {
	if j.halted {
		j.step.Next = j.step.Record
	} else if j.step.Next != nil {
		p.Work = j.step.Explain(j.changes, j.step.Actions, j.backlog)
		if len(j.changes) > 0 {
			p.Statements = b.link.Statements(drivers.Work{Target: j.target, Live: j.survey.Live, Changes: j.changes})
		}
	}
	p.Status, shown = j.step.Status(j.survey, j.err)
	return p, shown || len(p.Work) > 0
}

func namesOf(items []item) []string {
	names := make([]string, len(items))
	for i, it := range items {
		names[i] = it.name
	}
	return names
}
