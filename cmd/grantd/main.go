// Command grantd applies least-privilege grants, declared in Git or an OCI bundle, to PostgreSQL,
// MySQL, MariaDB and etcd. Each command has a file here, with its flags, wiring and printing.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/heap"
	"github.com/grantd/grantd/internal/text"
)

func main() {
	heap.Pace()
	os.Exit(run(os.Args[1:], os.Stdout, os.Stderr))
}

// exitStatus ends a command whose output has already said why.
type exitStatus int

const (
	exitTroubled exitStatus = 1
	exitChanges  exitStatus = 2
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func run(args []string, stdout, stderr io.Writer) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	root := rootCommand(&app{stdout: stdout, stderr: stderr})
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if status, ok := errors.AsType[exitStatus](err); ok || err == nil {
		return int(status)
	}
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		_, _ = fmt.Fprintln(stderr, text.Printable(strings.ReplaceAll(line, "\t", "  "))) // there is nowhere else to report to
	}
	return int(exitTroubled)
}

func rootCommand(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:           "grantd",
		Short:         "Least-privilege tenants on PostgreSQL, MySQL, MariaDB and etcd, from Git",
		Version:       versionOf().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	a.addFlags(root)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID, command.Args = title, withUsage(command.Args)
			root.AddCommand(command)
		}
	}
	group("Write declarations", authoringCommands(a)...)
	group("Apply them", planCommand(a), applyCommand(a), runCommand(a))
	group("Operate", statusCommand(a), historyCommand(a), syncCommand(a), approveCommand(a), rotateCommand(a))
	group("Audit", auditCommands(a)...)
	root.AddCommand(versionCommand(a))
	return root
}

// withUsage makes a refusal of a command's arguments show what it takes.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w; usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}
