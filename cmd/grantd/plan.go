package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/loop"
)

func planCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would do, and change nothing",
		Args:  cobra.NoArgs,
	}
	output := outputFlag(cmd)
	sql := cmd.Flags().Bool("sql", false, "show the statements too, without passwords")
	detailed := cmd.Flags().Bool("detailed-exitcode", false, "exit with 2 if there are changes to make")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		planned, err := a.plan(cmd.Context())
		if err != nil {
			return err
		}
		plan := report.NewPlan(planned, *sql)
		if err := troubled(plan.Status, show(a, output, plan, (*report.Printer).Plan)); err != nil {
			return err
		}
		if *detailed && len(plan.Work) > 0 {
			return exitChanges
		}
		return nil
	}
	return cmd
}

func (a *app) plan(ctx context.Context) (plan *loop.Plan, err error) {
	cfg, err := a.loadConfig()
	if err != nil {
		return nil, err
	}
	options, err := loopOptions(cfg, a.logger(slog.LevelWarn), "plan")
	if err != nil {
		return nil, err
	}
	// With no journal, the stores' ledgers say what grantd owns.
	if options.Journal, err = state.Open(ctx, cfg.StateDir); err == nil {
		defer func() { err = errors.Join(err, options.Journal.Close()) }()
	} else if !errors.Is(err, state.ErrNoJournal) {
		return nil, err
	}
	progress := report.NewProgress(a.stderr, "Planning")
	defer progress.Done()
	options.Preview, options.OnProgress = true, progress.Add
	l, err := loop.New(ctx, options)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return l.Plan(ctx)
}
