package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/review"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/git"
)

func diffCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Show who gains or loses what between two folders or Git refs",
		Long: "Show who gains or loses what, with no server and no secret. Each side is a folder if there is one of\n" +
			"that name, and else a ref of the repository that you are in.",
		Example: "  grantd diff HEAD .\n  grantd diff origin/main HEAD -o markdown",
		Args:    cobra.ExactArgs(2),
	}
	output := outputFlag(cmd, "markdown")
	paths := cmd.Flags().StringArray("path", nil, "read only this `folder` of each side (default the config's source.paths)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reviewer, err := a.reviewer()
		if err != nil {
			return err
		}
		older, err := readSide(cmd.Context(), args[0], reviewer.Config, *paths, source.Known{})
		if err != nil {
			return err
		}
		known := source.Known{Hashes: make(map[string]string, len(older.Files))}
		for _, file := range older.Files {
			known.Hashes[file.Path] = file.Hash
		}
		newer, err := readSide(cmd.Context(), args[1], reviewer.Config, *paths, known)
		if err != nil {
			return err
		}
		diff, err := reviewer.Compare(older, newer)
		if err != nil {
			return err
		}
		if output.value == "markdown" {
			_, err = io.WriteString(a.stdout, diff.Markdown())
			return err
		}
		return show(a, output, diff, review.PrintDiff)
	}
	return cmd
}

func readSide(ctx context.Context, name string, cfg *config.Config, paths []string, known source.Known) (*source.Revision, error) {
	var settings config.Source
	isFolder := exists(name)
	if isFolder {
		settings = folderSettings(name, cfg)
	} else if cfg != nil && cfg.Source.Git != nil {
		settings = cfg.Source
	} else if cfg != nil {
		settings.Exclude = cfg.Source.Exclude
	}
	if len(paths) > 0 {
		settings.Paths = paths
	}
	if isFolder {
		return readFolder(ctx, settings, known)
	}
	var revision *source.Revision
	ref, err := git.At(".", name, settings)
	if err == nil {
		revision, err = ref.Fetch(ctx, known)
	}
	if err != nil {
		return nil, fmt.Errorf("%q is not a folder, and cannot be read as a Git ref: %w", name, err)
	}
	return revision, nil
}
