package git

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source/internal/versions"
)

// picker finds the commit that the config asks for.
type picker func(repository) (tip, error)

func newPicker(cfg config.Git) (picker, error) {
	switch {
	case cfg.Commit != "":
		if !plumbing.IsHash(cfg.Commit) {
			return nil, fmt.Errorf("source.git.commit: %q is not a full hash of 40 digits: `git rev-parse` prints it", cfg.Commit)
		}
		hash := plumbing.NewHash(cfg.Commit)
		return func(repository) (tip, error) { return tip{object: hash, commit: hash}, nil }, nil
	case cfg.Semver != "":
		wanted, err := versions.ParseRange(cfg.Semver)
		if err != nil {
			return nil, fmt.Errorf("source.git.semver: %w", err)
		}
		return pickNewest(wanted), nil
	case cfg.Tag != "":
		return pickNamed("tag", "refs/tags/", cfg.Tag)
	case cfg.Branch != "":
		return pickNamed("branch", "refs/heads/", cfg.Branch)
	}
	return pickRef(plumbing.HEAD, errors.New("HEAD names no commit: make the first commit, or set source.git.branch")), nil
}

func pickNamed(key, prefix, typed string) (picker, error) {
	name := plumbing.ReferenceName(prefix + strings.TrimPrefix(typed, prefix))
	if name.Validate() != nil {
		return nil, fmt.Errorf("source.git.%s: %q is not a valid name", key, typed)
	}
	return pickRef(name, fmt.Errorf("there is no %s %q: push it, or change source.git.%[1]s", key, typed)), nil
}

func pickRef(name plumbing.ReferenceName, missing error) picker {
	return func(repo repository) (tip, error) {
		t, err := repo.ref(name)
		if errors.Is(err, plumbing.ErrReferenceNotFound) {
			return tip{}, missing
		}
		return t, err
	}
}

func pickNewest(wanted *versions.Range) picker {
	return func(repo repository) (tip, error) {
		tags, err := repo.tags()
		if err != nil {
			return tip{}, err
		}
		newest, err := wanted.Newest(tags)
		if err != nil {
			return tip{}, err
		}
		return repo.ref(plumbing.NewTagReferenceName(newest))
	}
}
