package loop

import (
	"context"
	"errors"
	"runtime/debug"
	"sync"
	"time"

	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
)

const (
	// tick is how often the daemon looks for requests and for tenants that have come due.
	tick = 200 * time.Millisecond
	// passesAtOnce bounds the passes on one store, and with them its connections.
	passesAtOnce = 4
	// slowestRetry is the longest that the daemon waits to try a failing store or source again.
	slowestRetry = 30 * time.Second
)

// ErrJournalLost ends Run when the journal was removed or damaged. A new loop recovers from the ledgers.
var ErrJournalLost = errors.New("the journal was removed or is damaged")

// Wake makes the daemon poll the source now. A burst of calls causes one poll, and one more at most.
func (l *Loop) Wake() {
	select {
	case l.wakeUp <- struct{}{}:
	default:
	}
}

// daemon is the state of one Run. Only its goroutine touches it.
type daemon struct {
	*Loop
	tasks sync.WaitGroup

	polling      bool
	pollAt       time.Time
	pollFailures int
	polled       chan error
	revised      bool // the engine has a revision

	schedules map[string]*schedule
	finished  chan finishedPass

	// A request to sync waits for a poll to start, then for that poll, and then for a sweep of each store.
	syncsAsked, syncsPolling []int64
	syncsSweeping            []*syncRequest
}

// schedule is when one store is next worked on.
type schedule struct {
	running  int
	sweeping bool
	sweepAt  time.Time
	retryAt  time.Time
	failures int
	sweeps   int // how many have been started
}

type finishedPass struct {
	store string
	sweep int // its number, or 0
	err   error
}

type syncRequest struct {
	ids     []int64
	awaited map[string]int // for each store, the first sweep that counts
}

// Run is the daemon. It returns nil when its context ends, once every pass has stopped.
func (l *Loop) Run(ctx context.Context) error {
	d := &daemon{Loop: l, schedules: map[string]*schedule{}, polled: make(chan error, 1), finished: make(chan finishedPass)}
	for _, store := range l.stores {
		d.schedules[store] = &schedule{}
	}
	defer d.tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if watcher, ok := l.Source.(source.Watcher); ok {
		d.tasks.Go(func() {
			if err := watcher.Watch(ctx, l.Wake); err != nil && ctx.Err() == nil {
				l.Log.Warn("the source cannot be watched, and is only polled", "error", err)
			}
		})
	}

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	d.readRequests(ctx)
	for {
		d.startPoll(ctx)
		d.startPasses(ctx)
		l.pulse.observe(d.polling, d.busy(), d.revised)
		select {
		case <-ctx.Done():
			return nil
		case <-l.wakeUp:
			d.pollAt = time.Time{}
		case err := <-d.polled:
			if ctx.Err() == nil {
				d.endPoll(err)
			}
		case pass := <-d.finished:
			if ctx.Err() == nil {
				d.endPass(pass)
			}
		case <-ticker.C:
			if l.Journal.Lost() {
				return ErrJournalLost
			}
			d.readRequests(ctx)
		}
		d.answerSyncs(ctx)
	}
}

func (d *daemon) busy() bool {
	for _, s := range d.schedules {
		if s.running > 0 {
			return true
		}
	}
	return false
}

func (d *daemon) readRequests(ctx context.Context) {
	syncs, err := d.engine.ReadRequests(ctx)
	if err != nil && ctx.Err() == nil {
		d.Log.Debug("requests cannot be read", "error", err)
	}
	if len(syncs) > 0 {
		d.syncsAsked, d.pollAt = append(d.syncsAsked, syncs...), time.Time{}
	}
}

func (d *daemon) startPoll(ctx context.Context) {
	if d.polling || time.Now().Before(d.pollAt) {
		return
	}
	d.polling, d.pollAt = true, time.Now().Add(d.Config.Source.Interval.Std())
	d.syncsPolling, d.syncsAsked = d.syncsAsked, nil
	d.pulse.beat(polling)
	d.tasks.Go(func() { d.polled <- d.feed.poll(ctx, d.engine) })
}

func (d *daemon) endPoll(err error) {
	d.polling, d.revised = false, d.feed.revision != nil
	if err != nil && d.revised {
		d.Log.Error("the revision could not be journaled", "error", err)
	}
	if err == nil && d.feed.status.Error == "" {
		d.pollFailures = 0
	} else if d.pollFailures++; time.Until(d.pollAt) > slowestRetry {
		d.pollAt = time.Now().Add(apply.Backoff(d.pollFailures, d.Config.Source.Interval.Std()))
	}
	if len(d.syncsPolling) == 0 {
		return
	}
	request := &syncRequest{ids: d.syncsPolling, awaited: map[string]int{}}
	d.syncsPolling, d.syncsSweeping = nil, append(d.syncsSweeping, request)
	for store, s := range d.schedules {
		if d.revised {
			request.awaited[store], s.sweepAt, s.retryAt = s.sweeps+1, time.Time{}, time.Time{}
		}
	}
}

func (d *daemon) startPasses(ctx context.Context) {
	now := time.Now()
	for store, s := range d.schedules {
		// Only one pass at a time tries to connect.
		if !d.revised || now.Before(s.retryAt) || s.running >= passesAtOnce || s.running > 0 && !d.engine.Connected(store) {
			continue
		}
		pass, reach := finishedPass{store: store}, apply.Due
		switch {
		case !s.sweeping && !now.Before(s.sweepAt):
			s.sweeps++
			s.sweeping, s.sweepAt = true, now.Add(d.Config.SweepInterval.Std())
			pass.sweep, reach = s.sweeps, apply.Sweep
		case !d.engine.Wants(store):
			continue
		}
		s.running++
		d.pulse.beat(working)
		d.tasks.Go(func() {
			pass.err = d.engine.Pass(ctx, store, reach)
			select {
			case d.finished <- pass:
			case <-ctx.Done():
			}
		})
	}
}

func (d *daemon) endPass(pass finishedPass) {
	s := d.schedules[pass.store]
	s.running--
	if pass.sweep > 0 {
		s.sweeping = false
		if !d.busy() {
			d.tasks.Go(debug.FreeOSMemory) // the next may be minutes away
		}
		for _, request := range d.syncsSweeping {
			if pass.sweep >= request.awaited[pass.store] {
				delete(request.awaited, pass.store)
			}
		}
	}
	switch {
	case pass.err == nil:
		if s.failures > 0 {
			d.Log.Info("the store works again", "store", pass.store)
		}
		s.failures = 0
	case !time.Now().Before(s.retryAt): // passes that fail together count once
		s.failures++
		wait := apply.Backoff(s.failures, min(slowestRetry, d.Config.SweepInterval.Std()))
		s.retryAt, s.sweepAt = time.Now().Add(wait), time.Time{}
		d.Log.Error("the store failed", "store", pass.store, "error", pass.err, "retryIn", wait.Round(time.Millisecond))
	}
}

func (d *daemon) answerSyncs(ctx context.Context) {
	for len(d.syncsSweeping) > 0 && len(d.syncsSweeping[0].awaited) == 0 {
		if err := d.Journal.Commit(ctx, state.Update{Done: d.syncsSweeping[0].ids}); err != nil {
			return // the next tick tries again
		}
		d.syncsSweeping = d.syncsSweeping[1:]
	}
}
