// Package loop decides when passes run: it polls the source, takes wake-ups and requests, times the
// sweeps, and backs off from a store that fails.
package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/admit"
	"github.com/grantd/grantd/sync/apply"
)

// Options is what a Loop works with.
type Options struct {
	apply.Options
	Source source.Source
	Rules  *policies.Rules // may be nil
	// Program identifies this binary, so that the files which it journaled need not be parsed again.
	// If it is empty, they always are.
	Program string
	// LockWait is how long Once waits for a store's lock.
	LockWait time.Duration
}

// Loop joins a source to the engine. Use one of Run, Once, Requested and Plan at a time.
type Loop struct {
	Options
	engine *apply.Engine
	feed   *feed
	stores []string
	wakeUp chan struct{}
	pulse  pulse
}

// New reads the journal. It does not touch the source or a store.
func New(ctx context.Context, options Options) (*Loop, error) {
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	l := &Loop{Options: options, stores: slices.Sorted(maps.Keys(options.Config.Stores)), wakeUp: make(chan struct{}, 1)}
	resolvers := map[string]admit.Resolver{}
	for name, driver := range options.Drivers {
		resolvers[name] = driver
	}
	admitter, err := admit.New(options.Config, resolvers, options.Rules)
	if err != nil {
		return nil, err
	}
	l.feed = &feed{Options: options, admitter: admitter}
	options.OnProgress = func(taken, finished int) {
		l.pulse.beat(working)
		if l.OnProgress != nil {
			l.OnProgress(taken, finished)
		}
	}
	var reading errgroup.Group
	reading.Go(func() error { return l.feed.load(ctx) })
	l.engine, err = apply.New(ctx, options.Options)
	return l, cmp.Or(reading.Wait(), err)
}

// Close frees the stores' locks.
func (l *Loop) Close() { l.engine.Close() }

// Once fetches the source and sweeps every store. It fails only if it has nothing to work from, or
// cannot write the journal; every other failure is in the journal's statuses.
func (l *Loop) Once(ctx context.Context) error { return l.once(ctx, l.stores, apply.Sweep) }

// Statuses returns where the source, each store and each tenant stand after Once.
func (l *Loop) Statuses() (state.Source, []state.StoreStatus, []tenant.Status) {
	stores, tenants := l.engine.Statuses()
	return l.feed.status, stores, tenants
}

// Requested carries out what people have asked for on one store, and leaves other tenants alone.
func (l *Loop) Requested(ctx context.Context, store string) error {
	return l.once(ctx, []string{store}, apply.Requested)
}

func (l *Loop) once(ctx context.Context, stores []string, reach apply.Reach) error {
	if l.feed.status.Revision != "" { // so there will be a pass, whatever the source does
		for _, store := range stores {
			l.engine.Dial(ctx, store)
		}
	}
	if err := l.start(ctx); err != nil {
		return err
	}
	errs := make([]error, len(stores))
	var passes sync.WaitGroup
	for i, store := range stores {
		passes.Go(func() {
			if err := l.passWithLock(ctx, store, reach); fault.ReasonOf(err, fault.Unreachable) == fault.JournalError {
				errs[i] = fmt.Errorf("store %q: %w", store, err)
			}
		})
	}
	passes.Wait()
	return errors.Join(context.Cause(ctx), errors.Join(errs...))
}

// start gives the engine a revision and the requests that wait.
func (l *Loop) start(ctx context.Context) error {
	if _, err := l.engine.ReadRequests(ctx); err != nil {
		return err
	}
	return l.feed.poll(ctx, l.engine)
}

func (l *Loop) passWithLock(ctx context.Context, store string, reach apply.Reach) error {
	const retryEvery = 250 * time.Millisecond
	for giveUp, first := time.Now().Add(l.LockWait), true; ; first = false {
		err := l.engine.Pass(ctx, store, reach)
		if fault.ReasonOf(err, fault.Unreachable) != fault.LockHeld || time.Now().After(giveUp) {
			return err
		}
		if first {
			l.Log.Info("waiting for the store's lock", "store", store, "error", err)
		}
		select {
		case <-time.After(retryEvery):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
