package etcd

import (
	"context"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// etcd checks a password, which takes some 60 ms, and starts again if any user or role changed in
// the meantime. A steady stream of auth writes therefore lets nobody log in. Writes go in bursts
// instead, with a quiet spell after each that is long enough for a spoiled check to end, a second
// one to pass, and the request that follows it to be served.
const (
	burst    = 400 * time.Millisecond
	minQuiet = 300 * time.Millisecond
	maxQuiet = 2 * time.Second
	period   = burst + minQuiet
	// loginsPerQuiet stretches the quiet spell on a server whose password checks are slow.
	loginsPerQuiet = 3

	everyone = math.MaxInt32
)

// pacer sends one process's auth writes one at a time, in bursts.
type pacer struct {
	queue *semaphore.Weighted // held by the writer whose turn it is; guards the two times
	// still is held whole during a write, and in part by calls that a write would spoil: etcd
	// refuses a request for keys if the auth store changes while it is served.
	still     *semaphore.Weighted
	lastWrite time.Time
	burstEnd  time.Time
	loginTime atomic.Int64 // how long the admin's last login took
}

func newPacer() *pacer {
	return &pacer{queue: semaphore.NewWeighted(1), still: semaphore.NewWeighted(everyone)}
}

// write runs send when its turn has come. Callers take turns write by write, so a small urgent
// batch does not wait for a large one to end.
func (p *pacer) write(ctx context.Context, send func() error) error {
	return holding(ctx, p.queue, 1, func() error {
		if err := sleep(ctx, p.delay(time.Now())); err != nil {
			return err
		}
		return holding(ctx, p.still, everyone, func() error {
			defer func() { p.lastWrite = time.Now() }()
			return send()
		})
	})
}

// betweenWrites runs call while none of this process's auth writes is under way.
func (p *pacer) betweenWrites(ctx context.Context, call func() error) error {
	return holding(ctx, p.still, 1, call)
}

// delay returns how long the next write must wait, and opens a new burst if one is due. The first
// burst starts at once. Later ones keep time with the clock, so that instances which share a store
// fall quiet together rather than fill each other's gaps.
func (p *pacer) delay(now time.Time) time.Duration {
	if now.Before(p.burstEnd) {
		return 0
	}
	quiet := min(max(minQuiet, loginsPerQuiet*time.Duration(p.loginTime.Load())), maxQuiet)
	rested := now.Sub(p.lastWrite)
	if rested >= quiet+burst {
		p.burstEnd = now.Add(burst)
		return 0
	}
	start := now.Add(max(quiet-rested, 0))
	phase := time.Duration(start.UnixNano()) % period
	if phase >= burst {
		start, phase = start.Add(period-phase), 0
	}
	p.burstEnd = start.Add(burst - phase)
	return start.Sub(now)
}

func holding(ctx context.Context, s *semaphore.Weighted, weight int64, do func() error) error {
	if err := s.Acquire(ctx, weight); err != nil {
		return err
	}
	defer s.Release(weight)
	return do()
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
