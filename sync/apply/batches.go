package apply

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/internal/tenant"
)

const (
	batchesAtOnce = 3
	// Batches are sized to take about batchTime, which bounds how long a commit waits for a tenant.
	batchTime    = 800 * time.Millisecond
	firstBatch   = 4
	largestBatch = 100
	// largestGrouped is for a store with groups, where a batch is one transaction that holds its locks.
	largestGrouped = 40
	// batchDeadline ends a batch that hangs although each of its calls has a deadline.
	batchDeadline = 5 * time.Minute
	// stepsInARow bounds how often a tenant goes again at once.
	stepsInARow = 4
)

// queue hands out a pass's tenants in batches.
type queue struct {
	mu    sync.Mutex
	items []item
	size  int
}

// next returns the next batch's names. A batch ends with its group, unless it is a small part of it.
func (q *queue) next() []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	var names []string
	for i, it := range q.items {
		limit := q.size
		if it.light || limit > largestGrouped && it.group != (tenant.Group{}) {
			limit = largestGrouped
		}
		if i >= limit || it.rank != q.items[0].rank || i > 0 && i >= limit/2 && it.group != q.items[i-1].group {
			break
		}
		names = append(names, it.name)
	}
	q.items = q.items[len(names):]
	return names
}

func (q *queue) measure(tenants int, took time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	fitting := int(time.Duration(tenants) * batchTime / max(took, time.Millisecond))
	q.size = max(1, min(fitting, 4*q.size, largestBatch))
}

// runBatches works through tenants. Each pass has one lane of its own, so that a short pass never
// waits for a long one; the other lanes are the store's.
func (s *store) runBatches(ctx context.Context, l *link, items []item) error {
	q := &queue{items: items, size: firstBatch}
	lanes, ctx := errgroup.WithContext(ctx)
	drain := func() error {
		for names := q.next(); len(names) > 0; names = q.next() {
			start := time.Now()
			if err := s.runBatch(ctx, l, names); err != nil {
				return err
			}
			q.measure(len(names), time.Since(start))
			s.progress(0, len(names))
		}
		return nil
	}
	lanes.Go(drain)
	for range min(cap(s.lanes), len(items)/firstBatch) {
		select {
		case s.lanes <- struct{}{}:
			lanes.Go(func() error {
				defer func() { <-s.lanes }()
				return drain()
			})
		default:
		}
	}
	return lanes.Wait()
}

func (s *store) runBatch(ctx context.Context, l *link, names []string) error {
	if err := s.claim(ctx, names); err != nil {
		return err
	}
	defer s.release(names)
	ctx, cancel := context.WithTimeout(ctx, batchDeadline)
	defer cancel()
	for turn := 1; len(names) > 0; turn++ {
		b := &batch{store: s, link: l, last: turn == stepsInARow}
		if err := b.run(ctx, names); err != nil {
			return err
		}
		names = b.repeats()
	}
	return nil
}

// claim waits until none of the tenants is in a batch, and takes them all.
func (s *store) claim(ctx context.Context, names []string) error {
	for {
		var wait chan struct{}
		s.mu.Lock()
		for _, name := range names {
			if released := s.busy[name]; released != nil {
				wait = released
			}
		}
		if wait == nil {
			s.markBusy(names)
		}
		s.mu.Unlock()
		if wait == nil {
			return nil
		}
		select {
		case <-wait:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *store) markBusy(names []string) {
	released := make(chan struct{})
	for _, name := range names {
		s.busy[name] = released
		s.turns[name]++
	}
}

// release frees tenants that were marked busy together.
func (s *store) release(names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, name := range names {
		if i == 0 {
			close(s.busy[name])
		}
		delete(s.busy, name)
		s.turns[name]++
	}
}
