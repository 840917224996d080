package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/review"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/dir"
	"github.com/grantd/grantd/sync/admit"
)

func validateCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate [DIR]",
		Short: "Check declarations, with no server",
		Long: "Check the declarations in a folder or a file: by default the config's own folder or checkout, else this one.\n" +
			"With a config, they are also checked against its stores and policies.",
		Args: cobra.MaximumNArgs(1),
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reviewer, err := a.reviewer()
		if err != nil {
			return err
		}
		settings := folderSettings(optional(args), reviewer.Config)
		revision, err := readFolder(cmd.Context(), settings, source.Known{})
		if err != nil {
			return err
		}
		nameFrom(settings.Dir, revision)
		validation, err := reviewer.Validate(revision.Files)
		if err != nil {
			return err
		}
		if err := show(a, output, validation, review.PrintValidation); err != nil || validation.Valid {
			return err
		}
		return exitTroubled
	}
	return cmd
}

// validateFiles checks files that are bound for daemons whose configs are unknown.
func validateFiles(cmd *cobra.Command, files []source.File) error {
	validation, err := review.Reviewer{}.Validate(files)
	if err != nil || validation.Valid {
		return err
	}
	printer := report.NewPrinter(cmd.ErrOrStderr())
	review.PrintValidation(printer, validation)
	if err := printer.Flush(); err != nil {
		return err
	}
	return exitTroubled
}

// reviewer uses the config if there is one. It reads no secret and touches no server.
func (a *app) reviewer() (review.Reviewer, error) {
	cfg, err := a.loadConfig()
	if errors.Is(err, config.ErrNotFound) {
		return review.Reviewer{}, nil
	} else if err != nil {
		return review.Reviewer{}, err
	}
	reviewer := review.Reviewer{Config: cfg, Resolvers: map[string]admit.Resolver{}}
	for name, driver := range newDrivers(cfg, a.logger(slog.LevelWarn)) {
		reviewer.Resolvers[name] = driver
	}
	reviewer.Rules, err = loadRules(cfg)
	return reviewer, err
}

// folderSettings says what to read in a folder or file that a person named, or else in the one
// that the config means. A folder that has the config's paths is taken for a copy of the source.
func folderSettings(named string, cfg *config.Config) config.Source {
	if info, err := os.Stat(named); err == nil && info.Mode().IsRegular() {
		return config.Source{Dir: filepath.Dir(named), Paths: []string{filepath.Base(named)}}
	}
	settings := config.Source{Dir: cmp.Or(named, ".")}
	if cfg == nil {
		return settings
	}
	if own := localSource(cfg.Source); named == "" && own != "" {
		return config.Source{Dir: own, Paths: cfg.Source.Paths, Exclude: cfg.Source.Exclude}
	}
	settings.Exclude = cfg.Source.Exclude
	if slices.ContainsFunc(cfg.Source.Paths, func(p string) bool { return exists(filepath.Join(settings.Dir, p)) }) {
		settings.Paths = cfg.Source.Paths
	}
	return settings
}

// localSource returns the source's folder or checkout, if it has one.
func localSource(s config.Source) string {
	if s.Git != nil && filepath.IsAbs(s.Git.URL) && exists(filepath.Join(s.Git.URL, ".git")) {
		return s.Git.URL
	}
	return s.Dir
}

// nameFrom gives a folder's files paths that an editor or a terminal can open, from the working
// folder if they are below that.
func nameFrom(folder string, revision *source.Revision) {
	here, _ := os.Getwd() // without it, the paths stay absolute
	if relative, err := filepath.Rel(here, folder); err == nil && filepath.IsLocal(relative) {
		folder = relative
	}
	for i, file := range revision.Files {
		revision.Files[i].Path = path.Join(filepath.ToSlash(folder), file.Path)
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func readFolder(ctx context.Context, settings config.Source, known source.Known) (*source.Revision, error) {
	folder, err := dir.New(settings)
	if err != nil {
		return nil, err
	}
	return folder.Fetch(ctx, known)
}
