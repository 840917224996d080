package apply

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

const (
	scansAtOnce = 2
	largestScan = 500
	// probesPerSweep is about how many passwords a sweep tries. Each costs the server a slow hash.
	probesPerSweep = 20
)

// scan reads tenants in bulk, without keeping batches from them. It settles those that need nothing,
// and returns the others.
func (s *store) scan(ctx context.Context, l *link, items []item, probe bool) ([]item, error) {
	var probing map[string]bool
	if _, seesPasswords := l.Session.(drivers.Marker); probe && !seesPasswords {
		probing = s.nextToProbe(items)
	}
	var mu sync.Mutex
	var differing []item
	scans, ctx := errgroup.WithContext(ctx)
	scans.SetLimit(scansAtOnce)
	for chunk := range slices.Chunk(items, largestScan) {
		scans.Go(func() error {
			found, err := s.scanChunk(ctx, l, chunk, probing)
			mu.Lock()
			defer mu.Unlock()
			differing = append(differing, found...)
			return err
		})
	}
	err := scans.Wait()
	slices.SortStableFunc(differing, compareItems)
	return differing, err
}

func (s *store) scanChunk(ctx context.Context, l *link, items []item, probing map[string]bool) (differing []item, err error) {
	names, turns := make([]string, len(items)), make([]int, len(items))
	s.mu.Lock()
	for i, it := range items {
		names[i], turns[i] = it.name, s.turns[it.name]
	}
	s.mu.Unlock()

	b := &batch{store: s, link: l, dry: true}
	if err := b.prepare(ctx, names); err != nil {
		return nil, err
	}
	idle := make([]bool, len(items))
	for i, j := range b.jobs {
		idle[i] = b.idle(j) && (!probing[j.name] || b.passwordsWork(ctx, j))
	}

	err = s.journal(ctx, state.Update{}, func(update *state.Update) {
		for i, j := range b.jobs {
			untouched := s.busy[j.name] == nil && s.turns[j.name] == turns[i] && s.current(j.name) == j.step.Record
			if idle[i] && untouched && (j.stored == nil || !s.unsettled[j.stored.ID]) {
				b.settleTenant(j, update)
			} else {
				differing = append(differing, items[i])
			}
		}
	})
	s.progress(0, len(items)-len(differing))
	return differing, err
}

// idle reports whether a prepared job would write nothing but its status.
func (b *batch) idle(j *job) bool {
	step := j.step
	switch {
	case len(j.changes)+len(j.parcels)+len(step.Requests) > 0, step.Again():
		return false
	case j.halted, step.Next == nil:
		return true
	case j.surveyed:
		step.Settle(j.survey, b.now())
		step.Tidy(j.survey)
	}
	return !step.Rewrites() && !slices.ContainsFunc(step.Next.Users, func(u tenant.UserRecord) bool { return len(u.StaleSecrets) > 0 })
}

// nextToProbe returns the tenants whose turn it is to have their passwords tried.
func (s *store) nextToProbe(items []item) map[string]bool {
	names := namesOf(items)
	slices.Sort(names)
	s.mu.Lock()
	defer s.mu.Unlock()
	start, found := slices.BinarySearch(names, s.probedTo)
	if found {
		start++
	} else if s.probedTo == "" && len(names) > 0 {
		start = rand.N(len(names)) //nolint:gosec // so that a daemon that restarts often gets to everyone
	}
	probing := map[string]bool{}
	for i, logins := 0, 0; i < len(names) && logins < probesPerSweep; i++ {
		s.probedTo = names[(start+i)%len(names)]
		if r := s.current(s.probedTo); r != nil && r.Phase == tenant.Active && !r.Spec.Paused {
			probing[s.probedTo] = true
			logins += len(r.Users)
		}
	}
	return probing
}

// passwordsWork logs in with a tenant's delivered passwords, and notes those that the server refuses.
func (b *batch) passwordsWork(ctx context.Context, j *job) bool {
	var refused []string
	for _, u := range j.step.Holders() {
		if login, known := b.credentialOf(j.step, u); known && login.User.Auth == tenant.Password && j.surveyed &&
			errors.Is(b.driver.Probe(ctx, login), drivers.ErrKeyRefused) {
			refused = append(refused, u.Declared.Name)
		}
	}
	if len(refused) == 0 {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refused[j.name] = refused
	return false
}
