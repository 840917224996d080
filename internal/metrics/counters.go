package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// Counters counts what a daemon has done. It outlives a reload, and its zero value is ready for use.
type Counters struct {
	mu     sync.Mutex
	stores map[string]counts
}

type counts struct{ changes, driftRepairs, failures int }

// Observe counts an event that has its outcome.
func (c *Counters) Observe(e state.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := c.stores[e.Store]
	switch {
	case e.Outcome == state.Failed:
		n.failures++
	case e.Outcome != state.Applied:
		return
	case e.Cause == tenant.CauseDrift:
		n.driftRepairs++
	}
	if e.Outcome == state.Applied {
		n.changes += len(e.Changes)
	}
	if c.stores == nil {
		c.stores = map[string]counts{}
	}
	c.stores[e.Store] = n
}

// collect reports zeros too, since Prometheus cannot see the first increase of a series that was absent.
func (c *Counters) collect(out samples, store string) {
	c.mu.Lock()
	n := c.stores[store]
	c.mu.Unlock()
	labels := prometheus.Labels{"store": store}
	out.counter("changes_total", "Changes applied to the store.", n.changes, labels)
	out.counter("drift_repairs_total", "Times that a tenant was set back after a change by hand.", n.driftRepairs, labels)
	out.counter("apply_failures_total", "Times that a tenant's changes failed.", n.failures, labels)
}
