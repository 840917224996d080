package main

import (
	"context"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/doctor"
	"github.com/grantd/grantd/sync/loop"
)

func doctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check every connection and permission that grantd needs",
		Long: "Checks the config, the source and its signing keys, the policies, the state directory, where\n" +
			"credentials go and each store, and prints the mend for each lack. It exits with 1 if one fails.",
		Args: cobra.NoArgs,
	}
	output := outputFlag(cmd)
	deadline := cmd.Flags().Duration("timeout", doctor.DefaultDeadline, "how long each check may take")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		found := doctor.Run(cmd.Context(), *deadline, a.checks())
		if err := context.Cause(cmd.Context()); err != nil {
			return err
		}
		return judged(found.Result, show(a, output, found, doctor.Print))
	}
	return cmd
}

func (a *app) checks() []doctor.Check {
	cfg, err := a.loadConfig()
	if err != nil {
		return []doctor.Check{doctor.Found("config", check.Fail(err.Error(), ""))}
	}
	inputs := doctor.Inputs{Config: cfg, Drivers: newDrivers(cfg, a.logger(slog.LevelError)), NewSource: newSource}
	inputs.Rules, inputs.RulesErr = loadRules(cfg)
	return slices.Concat(
		[]doctor.Check{doctor.Config(cfg)},
		inputs.Checks(),
		[]doctor.Check{doctor.StateDir(cfg.StateDir), doctor.Sink(newSink(cfg))},
		doctor.Stores(cfg, inputs.Drivers),
	)
}

// diagnose logs doctor's checks. The daemon reports on its source, keys and journal as it uses them.
func (d *daemon) diagnose(ctx context.Context, l *loop.Loop) {
	doctor.Log(ctx, d.log, append(doctor.Stores(l.Config, l.Drivers), doctor.Config(l.Config), doctor.Sink(l.Sink, nil)))
}
