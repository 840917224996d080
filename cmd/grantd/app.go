package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/state"
)

// app is what every command shares: the streams, and the flags of the root.
type app struct {
	stdout, stderr io.Writer
	configFile     string
	logLevel       *choice
	logFormat      *choice
}

func (a *app) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&a.configFile, "config", "c", "", "the config `file` (default $GRANTD_CONFIG, ./grantd.yaml, /etc/grantd/grantd.yaml)")
	a.logLevel = &choice{options: []string{"debug", "info", "warn", "error"}}
	flags.Var(a.logLevel, "log-level", "the least that is logged (default info for run, else warn)")
	a.logFormat = newChoice("text", "json")
	flags.Var(a.logFormat, "log-format", "the form of log lines")
}

func (a *app) loadConfig() (*config.Config, error) {
	path, err := config.Find(a.configFile)
	if err != nil {
		return nil, err
	}
	return config.Load(path)
}

// logger logs to standard error, from a level up unless the flag says another.
func (a *app) logger(level slog.Level) *slog.Logger {
	if a.logLevel.value != "" {
		_ = level.UnmarshalText([]byte(a.logLevel.value)) // each choice is a level's name
	}
	options := &slog.HandlerOptions{Level: level}
	if a.logFormat.value == "json" {
		return slog.New(slog.NewJSONHandler(a.stderr, options))
	}
	return slog.New(slog.NewTextHandler(a.stderr, options))
}

// withJournal opens the journal beside whatever process writes it.
func (a *app) withJournal(ctx context.Context, use func(*config.Config, *state.Journal) error) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	journal, err := state.Open(ctx, cfg.StateDir)
	if err != nil {
		return err
	}
	return errors.Join(use(cfg, journal), journal.Close())
}

// choice is a flag that takes one of a few words, in any letter case.
type choice struct {
	value   string
	options []string
}

// newChoice returns a choice whose default is its first option.
func newChoice(options ...string) *choice { return &choice{value: options[0], options: options} }

func (c *choice) String() string { return c.value }

func (c *choice) Type() string { return strings.Join(c.options, "|") }

func (c *choice) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(c.options, value) {
		return fmt.Errorf("it is not one of %s", strings.Join(c.options, ", "))
	}
	c.value = value
	return nil
}

// outputFlag gives a command -o, which takes text, json and any further formats.
func outputFlag(cmd *cobra.Command, further ...string) *choice {
	output := newChoice(append([]string{"text", "json"}, further...)...)
	cmd.Flags().VarP(output, "output", "o", "the form of the result")
	return output
}

// show writes a report as JSON, or as text with one of the printer's methods.
func show[T any](a *app, output *choice, value T, text func(*report.Printer, T)) error {
	if output.value == "json" {
		return report.WriteJSON(a.stdout, value)
	}
	printer := report.NewPrinter(a.stdout)
	text(printer, value)
	return printer.Flush()
}

// optional returns a command's only argument, or "".
func optional(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
