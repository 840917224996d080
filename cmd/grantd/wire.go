package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/etcd"
	"github.com/grantd/grantd/drivers/mysql"
	"github.com/grantd/grantd/drivers/postgres"
	"github.com/grantd/grantd/internal/cloud"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/internal/credential/kube"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/policies"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/dir"
	"github.com/grantd/grantd/source/git"
	"github.com/grantd/grantd/source/oci"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/loop"
)

// lockWait is how long a command waits for a store's lock: longer than a killed holder keeps it.
const lockWait = 15 * time.Second

// newDrivers makes each store's driver, by the store's name.
func newDrivers(cfg *config.Config, log *slog.Logger) map[string]drivers.Driver {
	all := map[string]drivers.Driver{}
	for name, store := range cfg.Stores {
		options := drivers.Options{Instance: cfg.Name, Store: store, Token: cloud.New(store), Log: log.With("store", name)}
		switch store.Kind {
		case tenant.Postgres:
			all[name] = postgres.New(options)
		case tenant.MySQL:
			all[name] = mysql.New(options)
		case tenant.Etcd:
			all[name] = etcd.New(options)
		}
	}
	return all
}

func newSource(settings config.Source) (source.Source, error) {
	switch {
	case settings.Git != nil:
		return git.New(settings)
	case settings.OCI != nil:
		return oci.New(settings)
	}
	return dir.New(settings)
}

func newSink(cfg *config.Config) (credential.Sink, error) {
	if cfg.Credentials.Kubernetes != nil {
		return kube.New(cfg.Name, *cfg.Credentials.Kubernetes)
	}
	return files.New(cfg.Credentials), nil
}

func loadRules(cfg *config.Config) (*policies.Rules, error) {
	var all []policies.File
	for _, path := range cfg.Policies {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read policies: %w", err)
		}
		all = append(all, policies.File{Path: path, Data: data})
	}
	return policies.Compile(all)
}

// loopOptions makes all that a loop needs but its journal. It touches no server.
func loopOptions(cfg *config.Config, log *slog.Logger, command string) (loop.Options, error) {
	options := loop.Options{
		Options:  apply.Options{Config: cfg, Drivers: newDrivers(cfg, log), Log: log, Holder: holder(command)},
		LockWait: lockWait, Program: program(),
	}
	var sourceErr, sinkErr, rulesErr error
	options.Source, sourceErr = newSource(cfg.Source)
	options.Sink, sinkErr = newSink(cfg)
	options.Rules, rulesErr = loadRules(cfg)
	return options, errors.Join(sourceErr, sinkErr, rulesErr)
}

// holder names this process, to whoever finds a lock taken.
func holder(command string) string {
	host, err := os.Hostname()
	if err != nil {
		host = "an unknown host"
	}
	return fmt.Sprintf("`grantd %s` (pid %d on %s, since %s)", command, os.Getpid(), host, time.Now().UTC().Format(time.RFC3339))
}

// writing runs a loop as the state directory's only writer. If it finds the journal damaged, it sets
// that aside and starts again with a new one.
func writing(ctx context.Context, options loop.Options, use func(*loop.Loop) error) (err error) {
	lock, err := state.Acquire(ctx, options.Config.StateDir, options.Holder)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Release()) }()
	if err = withLoop(ctx, options, use); errors.Is(err, state.ErrDamaged) {
		err = withLoop(ctx, options, use)
	}
	return err
}

func withLoop(ctx context.Context, options loop.Options, use func(*loop.Loop) error) (err error) {
	journal, setAside, err := state.Create(ctx, options.Config.StateDir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, journal.Close()) }()
	if setAside != "" {
		options.Log.Warn("the journal was damaged; starting a new one from the stores' ledgers", "damagedFile", setAside)
	}
	options.Journal = journal
	l, err := loop.New(ctx, options)
	if err != nil {
		return err
	}
	defer l.Close()
	return use(l)
}
