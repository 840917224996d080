package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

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
		if slices.Contains(args, "") {
			return errors.New("OLD or NEW is empty; name a folder or a Git ref")
		}
		reviewer, err := a.reviewer()
		if err != nil {
			return err
		}
		sides := diffSides(args, reviewer.Config, *paths)
		older, err := sides[0].readOlder(cmd.Context())
		if err != nil {
			return err
		}
		known := source.Known{Hashes: make(map[string]string, len(older.Files))}
		for _, file := range older.Files {
			known.Hashes[file.Path] = file.Hash
		}
		newer, err := sides[1].read(cmd.Context(), known)
		if err != nil {
			return err
		}
		// Only the new side's places are shown, and a file must have one path on both.
		nameFrom(sides[1].settings.Dir, older)
		nameFrom(sides[1].settings.Dir, newer)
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

// side is a folder as it is now, or as it is at a Git ref.
type side struct {
	settings config.Source
	ref      string
}

// diffSides makes a ref stand for the same part of the repository as the folder that it is compared
// with, or else as the config's source. With any other part, tenants would seem to come and go.
func diffSides(names []string, cfg *config.Config, paths []string) []side {
	root := cmp.Or(git.Root("."), ".")
	part := config.Source{Dir: root}
	if cfg != nil {
		if part.Exclude = cfg.Source.Exclude; cfg.Source.Git != nil {
			part.Paths = cfg.Source.Paths
		} else if cfg.Source.Dir != "" && git.Root(cfg.Source.Dir) == root {
			part = cfg.Source
		}
	}
	sides := make([]side, len(names))
	for i, name := range names {
		if !exists(name) {
			sides[i].ref = name
		} else if sides[i].settings = folderSettings(name, cfg); git.Root(sides[i].settings.Dir) == root {
			part = sides[i].settings
		}
	}
	for i := range sides {
		if sides[i].ref != "" {
			sides[i].settings = part
		}
		if len(paths) > 0 {
			sides[i].settings.Paths = paths
		}
	}
	return sides
}

// readOlder takes a path that is not there yet as empty, for the change that adds it. A mistyped
// path is still an error on the other side.
func (s side) readOlder(ctx context.Context) (*source.Revision, error) {
	for {
		revision, err := s.read(ctx, source.Known{})
		refusal, ok := errors.AsType[*source.RefusedError](err)
		if !ok || refusal.Missing == "" {
			return revision, err
		}
		s.settings.Paths = slices.DeleteFunc(slices.Clone(s.settings.Paths), func(typed string) bool {
			return refusal.Missing == "." || path.Join("/", typed) == "/"+refusal.Missing
		})
		if len(s.settings.Paths) == 0 {
			return &source.Revision{}, nil
		}
	}
}

func (s side) read(ctx context.Context, known source.Known) (*source.Revision, error) {
	if s.ref == "" {
		return readFolder(ctx, s.settings, known)
	}
	commit, err := git.At(s.settings, s.ref)
	if err != nil {
		return nil, fmt.Errorf("%q is not a folder, and cannot be read as a Git ref: %w", s.ref, err)
	}
	return commit.Fetch(ctx, known)
}
