package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/starter"
)

func initCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "init [DIR]",
		Short:   "Write a starter config and tenant, with schemas for editors",
		Example: "  grantd init --store mysql://grantd@db.example.com:3306",
		Args:    cobra.MaximumNArgs(1),
	}
	store := cmd.Flags().String("store", "postgres://grantd@localhost:5432/postgres", "the store's `URL`, without a password")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		written, err := starter.Write(cmp.Or(optional(args), "."), *store)
		if err != nil {
			return err
		}
		p := report.NewPrinter(a.stdout)
		for _, path := range written {
			p.Linef(report.Plain, "Wrote %s", path)
		}
		p.Line()
		p.Linef(report.Bold, "Next, beside grantd.yaml:")
		p.Linef(report.Plain, "  export %s=...   # the password of the admin in the store's URL", starter.PasswordEnv)
		p.Linef(report.Plain, "  grantd doctor   # checks the store, and prints the mend for anything missing")
		p.Linef(report.Plain, "  grantd apply    # credentials arrive in .grantd/credentials/acme/")
		return p.Flush()
	}
	return cmd
}
