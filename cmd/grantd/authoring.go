package main

import "github.com/spf13/cobra"

func authoringCommands(_ *app) []*cobra.Command { return nil }
