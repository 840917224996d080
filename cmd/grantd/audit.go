package main

import "github.com/spf13/cobra"

func auditCommands(_ *app) []*cobra.Command { return nil }
