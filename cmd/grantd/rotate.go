package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/request"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/loop"
)

func rotateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate TENANT[/USER]",
		Short: "Give users new credentials now",
		Long: "Delivers a new credential to one user, or to each user of a tenant. The old one works\n" +
			"until the overlap ends. It works whether or not the daemon is running.",
		Args: cobra.ExactArgs(1),
	}
	output := outputFlag(cmd)
	revoke := cmd.Flags().Bool("revoke", false, "also end the old credentials and their connections at once, as after a leak")
	limited := timeoutFlag(cmd, 2*time.Minute)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		ctx, cancel := limited()
		defer cancel()
		return a.withJournal(ctx, func(cfg *config.Config, journal *state.Journal) error {
			rotated, err := request.Rotation{
				Journal: journal, Subject: args[0], Revoke: *revoke,
				Pass: func(ctx context.Context, store string) (bool, error) { return a.passAlone(ctx, cfg, store) },
			}.Do(ctx)
			if err != nil {
				return err
			}
			return show(a, output, rotation{Revoked: *revoke, Users: rotated}, printRotation)
		})
	}
	return cmd
}

// passAlone carries out a store's requests, unless another process has the state directory.
func (a *app) passAlone(ctx context.Context, cfg *config.Config, store string) (bool, error) {
	if holder, err := state.Holder(cfg.StateDir); err != nil || holder != "" {
		return false, err
	}
	if _, ok := cfg.Stores[store]; !ok {
		return false, fmt.Errorf("store %q is not in the config; put it back", store)
	}
	options, err := loopOptions(cfg, a.logger(slog.LevelWarn), "rotate")
	if err != nil {
		return false, err
	}
	err = writing(ctx, options, func(l *loop.Loop) error { return l.Requested(ctx, store) })
	if _, busy := errors.AsType[*state.BusyError](err); busy {
		return false, nil
	}
	return true, err
}

type rotation struct {
	Revoked bool              `json:"revoked"`
	Users   []request.Rotated `json:"users"`
}

func printRotation(p *report.Printer, r rotation) {
	for _, u := range r.Users {
		ends := report.Relative(u.OverlapEndsAt, time.Now())
		outcome := "has a new credential for login " + u.Login
		switch {
		case u.Waiting:
			outcome = "rotates " + ends + ", when the overlap of its last rotation ends; --revoke does not wait"
		case u.Auth.Cloud():
			outcome = "has no key to replace, and its connections are ended"
		case r.Revoked:
			outcome += "; the old ones no longer work"
		case ends != "":
			outcome += "; the old one stops working " + ends
		}
		p.Line(report.Cell{Text: u.Tenant + "/" + u.Name, Colour: report.Bold}, report.Cell{Text: " " + outcome})
	}
}
