package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/audit"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/state"
)

func auditCommands(a *app) []*cobra.Command {
	return []*cobra.Command{verifyCommand(a), accessCommand(a), importCommand(a), doctorCommand(a)}
}

// withAuditor gives use the stores, and the journal if there is a sound one.
func (a *app) withAuditor(ctx context.Context, use func(*audit.Auditor) error) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	log := a.logger(slog.LevelWarn)
	auditor := &audit.Auditor{Config: cfg, Drivers: newDrivers(cfg, log)}
	if auditor.Journal, err = state.Open(ctx, cfg.StateDir); err == nil {
		err = errors.Join(use(auditor), auditor.Journal.Close())
	}
	switch {
	case errors.Is(err, state.ErrDamaged):
		log.Warn("the journal is damaged, so this goes by the stores' ledgers alone")
	case !errors.Is(err, state.ErrNoJournal):
		return err
	}
	auditor.Journal = nil
	return use(auditor)
}

// judged turns checks that have been shown into a command's result.
func judged(result check.Result, shown error) error {
	if shown == nil && result == check.Failed {
		return exitTroubled
	}
	return shown
}
