package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/loop"
)

func applyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make one full pass, and exit",
		Long: "Fetches the source, brings every tenant to its declaration and repairs drift.\n" +
			"It exits with 1 if anything is failed, blocked or held.",
		Args: cobra.NoArgs,
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return a.apply(cmd.Context(), output) }
	return cmd
}

// applied is the result of a pass.
type applied struct {
	*report.Status
	Events []report.Event `json:"events"`
}

func (a *app) apply(ctx context.Context, output *choice) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	options, err := loopOptions(cfg, a.logger(slog.LevelWarn), "apply")
	if err != nil {
		return err
	}
	result := applied{Events: []report.Event{}}
	printer, progress := report.NewPrinter(a.stdout), report.NewProgress(a.stderr, "Applying")
	options.OnProgress = progress.Add
	options.OnEvent = func(e state.Event) {
		event := report.NewEvent(e)
		progress.Above(func() {
			if output.value == "json" {
				result.Events = append(result.Events, event)
				return
			}
			printer.Event(event)
			_ = printer.Flush() // the summary's write reports a broken output; the pass goes on
		})
	}

	err = writing(ctx, options, func(l *loop.Loop) error {
		defer progress.Done()
		if err := l.Once(ctx); err != nil {
			return err
		}
		result.Status = report.NewStatus(l.Statuses())
		return nil
	})
	if _, busy := errors.AsType[*state.BusyError](err); busy {
		return fmt.Errorf("%w; to make a running daemon do a pass now, use `grantd sync`", err)
	} else if err != nil {
		return err
	}
	return troubled(result.Status, show(a, output, result, func(p *report.Printer, r applied) { p.Summary(r.Status) }))
}

// troubled turns a status that has been shown into a command's result.
func troubled(status *report.Status, shown error) error {
	if shown == nil && status.Troubled() {
		return exitTroubled
	}
	return shown
}
