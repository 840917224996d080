package loop

import (
	"context"
	"slices"
	"sync"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
)

// Plan is what Once would do.
type Plan struct {
	Source  state.Source
	Stores  []state.StoreStatus
	Tenants []apply.Planned // by name
}

// Plan works out what Once would do. The loop must have been made with Preview.
func (l *Loop) Plan(ctx context.Context) (*Plan, error) {
	if err := l.start(ctx); err != nil {
		return nil, err
	}
	p := &Plan{Source: l.feed.status, Stores: make([]state.StoreStatus, len(l.stores))}
	planned := make([][]apply.Planned, len(l.stores))
	var planning sync.WaitGroup
	for i, store := range l.stores {
		planning.Go(func() {
			var err error
			p.Stores[i] = state.StoreStatus{Name: store, Kind: l.Config.Stores[store].Kind}
			if planned[i], err = l.engine.Plan(ctx, store); err != nil {
				p.Stores[i].Reason, p.Stores[i].Message = fault.ReasonOf(err, fault.Unreachable), err.Error()
			}
		})
	}
	planning.Wait()
	p.Tenants = append(slices.Concat(planned...), l.engine.Storeless()...)
	slices.SortFunc(p.Tenants, func(a, b apply.Planned) int { return tenant.CompareStatuses(a.Status, b.Status) })
	return p, context.Cause(ctx)
}
