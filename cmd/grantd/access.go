package main

import (
	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/audit"
)

func accessCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "access TENANT [OBJECT]",
		Short: "Show who can really reach a tenant's data, by which path and since when",
		Long: "Reads the live server, so it also lists logins that grantd does not manage.\n" +
			"OBJECT is a table, sequence, routine or schema; on etcd a key, or a prefix that ends in a slash.",
		Example: "  grantd access acme invoices\n  grantd access acme -o csv > acme.csv",
		Args:    cobra.RangeArgs(1, 2),
	}
	output := outputFlag(cmd, "csv")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.withAuditor(cmd.Context(), func(auditor *audit.Auditor) error {
			access, err := auditor.Access(cmd.Context(), args[0], optional(args[1:]))
			switch {
			case err != nil:
				return err
			case output.value == "csv":
				return access.WriteCSV(a.stdout)
			}
			return show(a, output, access, audit.PrintAccess)
		})
	}
	return cmd
}
