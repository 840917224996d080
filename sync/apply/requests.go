package apply

import (
	"context"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/tenant"
)

// ReadRequests takes in what people have asked for since the last call, and makes those tenants
// due. It returns the requests to sync, which are the caller's to carry out.
func (e *Engine) ReadRequests(ctx context.Context) (syncs []int64, err error) {
	if e.Journal == nil {
		return nil, nil
	}
	e.mu.Lock()
	after := e.lastRead
	e.mu.Unlock()
	requests, err := e.Journal.Requests(ctx, after)

	e.mu.Lock()
	defer e.mu.Unlock()
	for _, r := range requests {
		if e.lastRead = r.ID; r.Kind == tenant.Sync {
			syncs = append(syncs, r.ID)
			continue
		}
		e.requests[r.Tenant], e.weighed = append(e.requests[r.Tenant], r), false
		e.storeNamed(r.Store).wakeAt(r.Tenant, time.Time{})
	}
	return syncs, err
}

func (e *Engine) forgetRequests(name string, done []tenant.Request) {
	e.requests[name] = slices.DeleteFunc(e.requests[name], func(r tenant.Request) bool {
		return slices.ContainsFunc(done, func(d tenant.Request) bool { return d.ID == r.ID })
	})
	if len(e.requests[name]) == 0 {
		delete(e.requests, name)
	}
}
