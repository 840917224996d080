package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
)

// Origin describes the commit that is checked out around the folder from.Dir. The ID ends in
// "-dirty" unless the commit holds just the files that were read from there. It is empty if there is
// no commit that grantd can read. The revision has no files.
func Origin(ctx context.Context, from config.Source, files []source.File) (*source.Revision, error) {
	root, inside, err := enclosing(from.Dir)
	if errors.Is(err, errNotEnclosed) {
		return &source.Revision{}, nil
	} else if err != nil {
		return nil, err
	}
	repo, err := openLocal(root)
	if errors.Is(err, errSHA256) || errors.Is(err, errReftable) {
		return &source.Revision{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("git %s: %w", root, err)
	}
	defer repo.close()
	head, err := repo.ref(plumbing.HEAD)
	if errors.Is(err, plumbing.ErrReferenceNotFound) {
		return &source.Revision{}, nil
	} else if err != nil {
		return nil, fmt.Errorf("git %s: %w", root, err)
	}
	commit, err := readCommit(repo, head.commit)
	if err != nil {
		return nil, fmt.Errorf("git %s: %w", root, err)
	}
	revision := revisionOf(commit, nil)
	if !repo.holds(ctx, commit, inside, from, files) {
		revision.ID += "-dirty"
	}
	return revision, nil
}

// holds reports whether a folder of the commit, read as from says, gives these files.
func (l *local) holds(ctx context.Context, commit *object.Commit, folder string, from config.Source, files []source.File) bool {
	hash, err := findFolder(l, commit, folder)
	if err != nil {
		return false
	}
	scope, err := source.NewScope(from.Paths, from.Exclude)
	if err != nil {
		return false
	}
	committed, err := scope.Files(ctx, newTree(l, nil).top(hash), source.Known{})
	return err == nil && slices.EqualFunc(committed, files, func(a, b source.File) bool {
		return a.Path == b.Path && bytes.Equal(a.Data, b.Data)
	})
}
