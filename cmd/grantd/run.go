package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/metrics"
	"github.com/grantd/grantd/internal/supervisor"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/loop"
)

// stopWithin is how long the daemon lets its work end after SIGTERM. Whatever is cut short then, the
// next start finishes.
const stopWithin = 8 * time.Second

func runCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: "Polls the source, applies each revision, repairs drift and rotates credentials.\n" +
			"SIGHUP reloads the config, and keeps the old one if the new one is bad. SIGTERM stops it.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			d := &daemon{app: a, log: a.logger(slog.LevelInfo), holder: holder("run"), reloads: make(chan os.Signal, 1)}
			signal.Notify(d.reloads, syscall.SIGHUP)
			defer signal.Stop(d.reloads)
			done := make(chan error, 1)
			go func() { done <- d.run(ctx) }()
			select {
			case err := <-done:
				return err
			case <-ctx.Done():
			}
			supervisor.Stopping()
			select {
			case <-done:
				d.log.Info("stopped")
			case <-time.After(stopWithin):
				d.log.Warn("stopped with work in flight, which the next start finishes")
			}
			return nil
		},
	}
}

// daemon runs one loop after another: a new one for each config, and after the journal is lost.
type daemon struct {
	*app
	log      *slog.Logger
	holder   string
	reloads  chan os.Signal
	counters metrics.Counters
}

func (d *daemon) run(ctx context.Context) error {
	options, err := d.load()
	if err != nil {
		return err
	}
	var lastGood *loop.Options
	for {
		current := options
		started := false
		err := writing(ctx, current, func(l *loop.Loop) error {
			return d.runLoop(ctx, l, func() { started = true }, func(next loop.Options) { options = next })
		})
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // being told to stop is no failure
		case errors.Is(err, loop.ErrJournalLost):
			d.log.Warn("the journal was removed or is damaged; recovering from the stores' ledgers")
		case !started && lastGood != nil:
			d.log.Error("the new config cannot be used, and the old one stays in force", "error", err)
			options, lastGood = *lastGood, nil
		case err != nil:
			return err
		default:
			lastGood = &current
		}
	}
}

func (d *daemon) load() (loop.Options, error) {
	cfg, err := d.loadConfig()
	if err != nil {
		return loop.Options{}, err
	}
	options, err := loopOptions(cfg, d.log, "run")
	options.Holder, options.Daemon, options.OnEvent = d.holder, true, d.onEvent
	return options, err
}

// runLoop runs one loop until the daemon stops, the journal is lost, or a good new config is loaded.
func (d *daemon) runLoop(ctx context.Context, l *loop.Loop, started func(), reloaded func(loop.Options)) error {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := d.serve(ctx, &tasks, l); err != nil {
		return err
	}
	started()
	d.log.Info("started", "version", versionOf().Version, "name", l.Config.Name, "config", l.Config.Path, "stores", len(l.Config.Stores))
	supervisor.Ready()
	tasks.Go(func() { supervisor.Watchdog(ctx, l.Healthy, d.log) })
	tasks.Go(func() { d.diagnose(ctx, l) })
	tasks.Go(func() {
		if next, ok := d.awaitConfig(ctx); ok {
			reloaded(next)
			cancel()
		}
	})
	return l.Run(ctx)
}

// awaitConfig waits for a SIGHUP that finds a good config.
func (d *daemon) awaitConfig(ctx context.Context) (loop.Options, bool) {
	for {
		select {
		case <-ctx.Done():
			return loop.Options{}, false
		case <-d.reloads:
		}
		supervisor.Reloading()
		next, err := d.load()
		if err == nil {
			d.log.Info("reloading the config")
			return next, true
		}
		d.log.Error("the new config is bad, and the old one stays in force", "error", err)
		supervisor.Ready()
	}
}

func (d *daemon) onEvent(e state.Event) {
	d.counters.Observe(e)
	level, message := slog.LevelInfo, fmt.Sprintf("changes %s", e.Outcome)
	if e.Cause == tenant.CauseDrift && e.Outcome == state.Applied {
		message = "drift repaired"
	}
	if e.Cause == tenant.CauseDrift || e.Outcome == state.Failed {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{
		slog.String("tenant", e.Tenant), slog.String("store", e.Store), slog.String("cause", string(e.Cause)),
		slog.String("revision", e.Revision), slog.String("changes", strings.Join(append(fact.Sentences(e.Changes), e.Actions...), "; ")),
	}
	if e.Error != "" {
		attrs = append(attrs, slog.String("error", e.Error))
	}
	d.log.LogAttrs(context.Background(), level, message, attrs...)
}
