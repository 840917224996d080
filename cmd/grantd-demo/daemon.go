package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/etcd"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/source/git"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/loop"
)

// configTemplate is a config like any other, but for its hurry.
const configTemplate = `name: demo
stateDir: .grantd
source:
  git: {url: %q}
  interval: 500ms
sweepInterval: 2s
stores:
  kv:
    url: etcd://root@%s
    passwordFile: root-password
credentials:
  dir: credentials
`

// daemon is what `grantd run` runs, with its events sent to the tour instead of a log.
type daemon struct {
	*loop.Loop
	events chan state.Event
	lock   *state.Lock
	cancel context.CancelFunc
	ended  chan struct{}
	err    error // why it ended
}

func startDaemon(ctx context.Context, dir string, store *store, repo *repository) (*daemon, error) {
	path := filepath.Join(dir, "grantd.yaml")
	if err := errors.Join(
		os.WriteFile(path, fmt.Appendf(nil, configTemplate, repo.path, store.address), 0o600),
		os.WriteFile(filepath.Join(dir, "root-password"), []byte(store.password.Reveal()), 0o600),
	); err != nil {
		return nil, err
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	source, err := git.New(cfg.Source)
	if err != nil {
		return nil, err
	}

	const holder = "grantd-demo"
	d := &daemon{events: make(chan state.Event, 64), ended: make(chan struct{})}
	if d.lock, err = state.Acquire(ctx, cfg.StateDir, holder); err != nil {
		return nil, err
	}
	journal, _, err := state.Create(ctx, cfg.StateDir)
	if err != nil {
		return nil, errors.Join(err, d.lock.Release())
	}
	ctx, d.cancel = context.WithCancel(ctx)
	log := slog.New(slog.DiscardHandler)
	d.Loop, err = loop.New(ctx, loop.Options{Source: source, Options: apply.Options{
		Config:  cfg,
		Drivers: map[string]drivers.Driver{"kv": etcd.New(drivers.Options{Instance: cfg.Name, Store: cfg.Stores["kv"], Log: log})},
		Sink:    files.New(cfg.Credentials),
		Journal: journal,
		Holder:  holder,
		Daemon:  true,
		Log:     log,
		OnEvent: func(e state.Event) {
			select {
			case d.events <- e:
			case <-ctx.Done():
			}
		},
	}})
	if err != nil {
		d.cancel()
		return nil, errors.Join(err, journal.Close(), d.lock.Release())
	}
	go func() {
		defer close(d.ended)
		d.err = d.Run(ctx)
	}()
	return d, nil
}

func (d *daemon) stop() error {
	d.cancel()
	<-d.ended
	d.Close()
	return errors.Join(d.err, d.Journal.Close(), d.lock.Release())
}
