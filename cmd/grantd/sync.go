package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/request"
	"github.com/grantd/grantd/state"
)

func syncCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sync",
		Short: "Make the running daemon do a full pass now, and wait for the result",
		Args:  cobra.NoArgs,
	}
	output := outputFlag(cmd)
	limited := timeoutFlag(cmd, 10*time.Minute)
	cmd.RunE = func(*cobra.Command, []string) error {
		ctx, cancel := limited()
		defer cancel()
		err := a.withJournal(ctx, func(cfg *config.Config, journal *state.Journal) error {
			if err := request.Sync(ctx, journal, cfg.StateDir); err != nil {
				return err
			}
			status, err := report.ReadStatus(ctx, journal, "")
			if err != nil {
				return err
			}
			return troubled(status, show(a, output, status, (*report.Printer).Summary))
		})
		if errors.Is(err, state.ErrNoJournal) {
			return request.ErrNoDaemon
		}
		return err
	}
	return cmd
}

// timeoutFlag gives a command --timeout, and returns a function that makes the context for it.
func timeoutFlag(cmd *cobra.Command, usual time.Duration) func() (context.Context, context.CancelFunc) {
	timeout := cmd.Flags().Duration("timeout", usual, "how long to wait for the result")
	return func() (context.Context, context.CancelFunc) {
		return context.WithTimeoutCause(cmd.Context(), *timeout, fmt.Errorf("there was no result within %s; see `grantd status`", *timeout))
	}
}
