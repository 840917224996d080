package main

import (
	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/audit"
	"github.com/grantd/grantd/internal/report"
)

func importCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import STORE",
		Short: "Print declarations that adopt what is already on a store",
		Long: "Describes each database, schema or prefix that grantd does not manage, with its logins.\n" +
			"Comments say what the config must allow, and what cannot be expressed. It changes nothing.",
		Example: "  grantd import pg >> tenants/imported.yaml",
		Args:    cobra.ExactArgs(1),
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withAuditor(cmd.Context(), func(auditor *audit.Auditor) error {
			found, err := auditor.Import(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case output.value == "json":
				return report.WriteJSON(a.stdout, found)
			}
			return found.WriteYAML(a.stdout)
		})
	}
	return cmd
}
