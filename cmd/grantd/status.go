package main

import (
	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/state"
)

func statusCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [TENANT]",
		Short: "Show where the source, the stores and the tenants stand",
		Args:  cobra.MaximumNArgs(1),
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withJournal(cmd.Context(), func(_ *config.Config, journal *state.Journal) error {
			status, err := report.ReadStatus(cmd.Context(), journal, optional(args))
			if err != nil {
				return err
			}
			if optional(args) != "" {
				return show(a, output, status, (*report.Printer).Tenant)
			}
			return show(a, output, status, (*report.Printer).Status)
		})
	}
	return cmd
}
