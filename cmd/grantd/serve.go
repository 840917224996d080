package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/grantd/grantd/internal/metrics"
	"github.com/grantd/grantd/internal/web"
	"github.com/grantd/grantd/source/webhook"
	"github.com/grantd/grantd/sync/loop"
)

// serve binds the config's listeners, and serves them as tasks until the context ends.
func (d *daemon) serve(ctx context.Context, tasks *sync.WaitGroup, l *loop.Loop) error {
	version := versionOf().Version
	mux := http.NewServeMux()
	mux.Handle("/webhook", webhook.Handler(l.Config.HTTP.WebhookSecret, l.Wake))
	metrics.Register(mux, metrics.Daemon{
		Version: version, Config: l.Config, Journal: l.Journal, Counters: &d.counters, Healthy: l.Healthy, Ready: l.Ready, Log: d.log,
	})
	page := web.Handler(web.Site{Version: version, Config: l.Config, Journal: l.Journal, Log: d.log})
	return errors.Join(
		d.listen(ctx, tasks, "http.listen", l.Config.HTTP.Listen, mux),
		d.listen(ctx, tasks, "http.statusPage", l.Config.HTTP.StatusPage, page),
	)
}

func (d *daemon) listen(ctx context.Context, tasks *sync.WaitGroup, setting, address string, handler http.Handler) error {
	if address == "" {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%s: %w", setting, err)
	}
	server := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      time.Minute,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(d.log.Handler(), slog.LevelWarn),
	}
	d.log.Info("listening", "setting", setting, "address", listener.Addr().String())
	tasks.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			d.log.Error("a listener failed", "setting", setting, "error", err)
		}
	})
	tasks.Go(func() {
		<-ctx.Done()
		// Requests under way get a moment to finish, before the journal closes beneath them.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close()
		}
	})
	return nil
}
