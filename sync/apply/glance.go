package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

// glanceDeadline is how long a silent store may hold up the first new tenants of the others.
const glanceDeadline = 3 * time.Second

// glanceAround comes before a tenant is made. A new journal does not know which names live on the
// other stores, so one whose `store` was edited would be made again here, empty, and given its credentials.
func (s *store) glanceAround(ctx context.Context, names []string) {
	var glances sync.WaitGroup
	s.mu.Lock()
	if slices.ContainsFunc(names, func(name string) bool { r := s.current(name); return r == nil || !r.Phase.Live() }) {
		for _, other := range s.stores {
			if other != s && other.driver != nil && other.status.SweptAt.IsZero() && other.status.Reason != fault.Unreachable {
				glances.Go(func() { other.glancing.Do(func() { other.glance(ctx) }) })
			}
		}
	}
	s.mu.Unlock()
	glances.Wait()
}

// glance reads the ledger's live names. It takes no lock, which a killed process may still have. The
// store's own pass reports whatever fails here.
func (s *store) glance(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), glanceDeadline)
	defer cancel()
	session, err := s.driver.Connect(ctx)
	if err != nil {
		return
	}
	defer session.Close()
	entries, err := session.ReadLedger(ctx, drivers.AllInstances)
	if err != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.glanced = map[string]bool{}
	for _, entry := range entries {
		if r, _ := s.decode(entry); r != nil && r.Instance == s.Config.Name && r.Phase.Live() {
			s.glanced[r.Tenant] = true
		}
	}
}

// mayLiveElsewhere objects to making a tenant that already has a credential, while some store's
// ledger has never been read.
func (s *store) mayLiveElsewhere() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.Drivers)) {
		if other := s.stores[name]; other != s && other.status.SweptAt.IsZero() && other.glanced == nil {
			return fault.New(fault.Unreachable, fmt.Errorf("it has a credential already, so it may live on store %q, which has not answered yet; "+
				"it waits for that store, or for the credential to be removed", name))
		}
	}
	return nil
}

// houses reports whether a name has a live tenant on this store.
func (s *store) houses(name string) bool {
	if r := s.current(name); r != nil {
		return r.Phase.Live()
	}
	return s.glanced[name] && s.status.SweptAt.IsZero()
}
