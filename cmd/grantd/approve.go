package main

import (
	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/request"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/state"
)

func approveCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "approve REVISION|TENANT",
		Short: "Let held removals, or what a blocked tenant waits for, go ahead",
		Long: "Shows what waits for a person, and lets exactly that go ahead at the next pass.\n" +
			"To look first, use `grantd status`.",
		Args: cobra.ExactArgs(1),
	}
	output := outputFlag(cmd)
	type result struct {
		Approved []request.Approval `json:"approved"`
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withJournal(cmd.Context(), func(cfg *config.Config, journal *state.Journal) error {
			approved, err := request.Approve(cmd.Context(), journal, args[0])
			if err != nil {
				return err
			}
			when := "the next `grantd apply` or `grantd run`"
			if holder, err := state.Holder(cfg.StateDir); err == nil && holder != "" {
				when = "the daemon's next pass, which starts now"
			}
			return show(a, output, result{approved}, func(p *report.Printer, r result) {
				for _, approval := range r.Approved {
					p.Line(report.Cell{Text: approval.Tenant, Colour: report.Bold}, report.Cell{Text: " on " + approval.Store + ": " + approval.Allows})
				}
				p.Linef(report.Bold, "Approved for %s. It goes ahead at %s.", text.Count(len(r.Approved), "tenant"), when)
			})
		})
	}
	return cmd
}
