package main

import (
	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/audit"
	"github.com/grantd/grantd/internal/report"
)

func verifyCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [TENANT]",
		Short: "Log in as each user, and prove what it can and cannot do",
		Long: "Compares the grants on each tenant with its declaration, then logs in with each delivered\n" +
			"credential and tries its own data and its neighbours'. It leaves all data as it was.\n" +
			"It exits with 1 if a check fails, or a tenant is failed, blocked or held.",
		Args: cobra.MaximumNArgs(1),
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withAuditor(cmd.Context(), func(auditor *audit.Auditor) error {
			sink, err := newSink(auditor.Config)
			if err != nil {
				return err
			}
			progress := report.NewProgress(a.stderr, "Verifying")
			verification, err := auditor.Verify(cmd.Context(), sink, optional(args), progress.Add)
			if progress.Done(); err != nil {
				return err
			}
			return judged(verification.Result, show(a, output, verification, audit.PrintVerification))
		})
	}
	return cmd
}
