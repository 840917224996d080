package loop_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/loop"
)

// fetcher is a source that does as a test says.
type fetcher func(context.Context) error

func (f fetcher) Fetch(ctx context.Context, _ source.Known) (*source.Revision, error) {
	if err := f(ctx); err != nil {
		return nil, err
	}
	return &source.Revision{ID: "first"}, nil
}

// unreachable is a store that counts the attempts to connect to it.
type unreachable struct {
	drivers.Driver
	attempts *atomic.Int64
}

func (u unreachable) Connect(context.Context) (drivers.Session, error) {
	u.attempts.Add(1)
	return nil, errors.New("connection refused")
}

const interval = time.Minute

// run starts a daemon, whose only store is down, on a test's simulated clock.
func run(t *testing.T, fetch fetcher) (l *loop.Loop, connections *atomic.Int64) {
	t.Helper()
	journal, _, err := state.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	connections = new(atomic.Int64)
	l, err = loop.New(t.Context(), loop.Options{Source: fetch, Options: apply.Options{
		Journal: journal, Drivers: map[string]drivers.Driver{"pg": unreachable{attempts: connections}},
		Config: &config.Config{
			Name: "test", Source: config.Source{Interval: tenant.Duration(interval)}, SweepInterval: tenant.Duration(5 * time.Minute),
			Stores: map[string]config.Store{"pg": {Kind: tenant.Postgres}},
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := errors.Join(l.Run(t.Context()), journal.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	return l, connections
}

// pass moves the simulated clock on.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAPollThatNeverEndsMakesTheLoopUnhealthyUntilItDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unstuck := make(chan struct{})
		l, _ := run(t, func(context.Context) error {
			<-unstuck
			return nil
		})
		if pass(5 * time.Minute); l.Healthy() == nil || !strings.Contains(l.Healthy().Error(), "poll") || l.Ready() == nil {
			t.Errorf("health is %v, and readiness %v", l.Healthy(), l.Ready())
		}
		close(unstuck)
		if pass(time.Second); l.Healthy() != nil || l.Ready() != nil {
			t.Errorf("afterwards health is %v, and readiness %v", l.Healthy(), l.Ready())
		}
	})
}

func TestASilentSourceAndADeadStoreLeaveTheLoopHealthyAndAreTriedWithBackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls atomic.Int64
		l, connections := run(t, func(ctx context.Context) error {
			if polls.Add(1) == 1 {
				return nil
			}
			<-ctx.Done()
			return ctx.Err()
		})
		for range 16 {
			if pass(30 * time.Second); l.Healthy() != nil || l.Ready() != nil {
				t.Fatalf("health is %v, and readiness %v", l.Healthy(), l.Ready())
			}
		}
		if n := connections.Load(); polls.Load() < 3 || n < 16 || n > 38 {
			t.Errorf("in 8 minutes it polled %d times, and tried the store %d times", polls.Load(), n)
		}
	})
}

func TestABurstOfWakeUpsDuringAPollCausesOneMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var polls atomic.Int64
		l, _ := run(t, func(context.Context) error {
			polls.Add(1)
			time.Sleep(time.Second)
			return nil
		})
		for range 50 {
			pass(10 * time.Millisecond)
			l.Wake()
		}
		if pass(interval / 2); polls.Load() != 2 {
			t.Errorf("it polled %d times", polls.Load())
		}
	})
}
