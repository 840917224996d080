package main

import (
	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/state"
)

func historyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history [TENANT]",
		Short: "Show each change with its revision, author and time, newest first",
		Args:  cobra.MaximumNArgs(1),
	}
	output := outputFlag(cmd)
	limit := cmd.Flags().IntP("limit", "n", 200, "show at most this many events; 0 shows all")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withJournal(cmd.Context(), func(_ *config.Config, journal *state.Journal) error {
			history, err := report.ReadHistory(cmd.Context(), journal, optional(args), *limit)
			if err != nil {
				return err
			}
			return show(a, output, history, func(p *report.Printer, h *report.History) {
				if p.History(h); *limit > 0 && len(h.Events) == *limit {
					p.Linef(report.Dim, "Older events are left out; --limit 0 shows all.")
				}
			})
		})
	}
	return cmd
}
