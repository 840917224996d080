package main

import "github.com/spf13/cobra"

// authoringCommands are those that work on declarations alone, with no store.
func authoringCommands(a *app) []*cobra.Command {
	return []*cobra.Command{initCommand(a), validateCommand(a), diffCommand(a), schemaCommand(a), pushCommand(a)}
}
