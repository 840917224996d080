package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/starter"
)

func schemaCommand(a *app) *cobra.Command {
	formats := starter.Formats()
	return &cobra.Command{
		Use:       "schema [" + strings.Join(formats, "|") + "]",
		Short:     "Print a JSON Schema for editors, by default that of declarations",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: formats,
		RunE: func(_ *cobra.Command, args []string) error {
			schema, err := starter.Schema(cmp.Or(optional(args), formats[0]))
			if err == nil {
				_, err = a.stdout.Write(schema)
			}
			return err
		},
	}
}
