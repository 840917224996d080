// Package git reads revisions from a Git repository, with no git binary and no copy on disk.
//
// A local repository is read in place. A remote one is asked for its refs at each poll, and on a
// change sends that one commit into memory, so a force-push needs no care and nothing accumulates.
package git

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/internal/network"
)

var errSHA256 = errors.New("the repository names its objects by SHA-256, and grantd reads only SHA-1 repositories")

// repository is a local or remote repository, open for one fetch.
type repository interface {
	// ref returns what a ref names, following HEAD, or plumbing.ErrReferenceNotFound.
	ref(name plumbing.ReferenceName) (tip, error)
	tags() ([]string, error)
	// objects returns at least the tip's tag, commit and files.
	objects(ctx context.Context, t tip) (objects, error)
	close()
}

// objects are a repository's commits, tags, trees and blobs.
type objects interface {
	get(hash plumbing.Hash) (plumbing.EncodedObject, error)
	// size returns an object's size, and the object too if it had to be read for that.
	size(hash plumbing.Hash) (int64, plumbing.EncodedObject, error)
}

// tip is the commit to read.
type tip struct {
	ref    plumbing.ReferenceName // empty for a commit named by its hash
	object plumbing.Hash          // the annotated tag, or else the commit
	commit plumbing.Hash
}

type gitSource struct {
	name     string // with no credentials
	open     func(ctx context.Context) (repository, error)
	pick     picker
	folder   string // where the scope starts, from the repository's root
	scope    source.Scope
	keyFiles []string
	dialer   network.Dialer

	sizes    map[plumbing.Hash]int64 // of the last revision's files, which so count without being read
	verified string                  // the tip and keys that last passed
	refusal  source.LastRefusal
}

// New returns the source for cfg.Git.
func New(cfg config.Source) (source.Source, error) { return newSource(cfg, ".") }

func newSource(cfg config.Source, folder string) (source.Source, error) {
	scope, err := source.NewScope(cfg.Paths, cfg.Exclude)
	if err != nil {
		return nil, err
	}
	s := &gitSource{folder: folder, scope: scope, keyFiles: cfg.Verify.KeyFiles, dialer: network.Dialer{Silence: network.Silence}}
	if s.pick, err = newPicker(*cfg.Git); err != nil {
		return nil, err
	}
	addr, err := parseAddress(*cfg.Git)
	if err != nil {
		return nil, err
	}
	s.name = addr.name
	s.open = func(ctx context.Context) (repository, error) {
		if addr.endpoint.Protocol == "file" {
			return openLocal(addr.endpoint.Path)
		}
		return openRemote(ctx, addr, s.dialer)
	}
	return s, nil
}

// Fetch implements source.Source.
func (s *gitSource) Fetch(ctx context.Context, known source.Known) (*source.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, source.FetchTimeout)
	defer cancel()
	revision, err := s.fetch(ctx, known)
	if err == nil || errors.Is(err, source.ErrUnchanged) {
		return revision, err
	}
	if ctx.Err() != nil {
		err = ctx.Err() // and not the closed connection that it caused
	}
	return nil, fmt.Errorf("git %s: %w", s.name, network.Explain(err))
}

func (s *gitSource) fetch(ctx context.Context, known source.Known) (*source.Revision, error) {
	keys, err := readKeys(s.keyFiles)
	if err != nil {
		return nil, err
	}
	repo, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	defer repo.close()
	t, err := s.pick(repo)
	if err != nil {
		return nil, err
	}
	// The known commit is checked again after a start or a change of keys: it may never have been.
	verdict := fmt.Sprint(t, keys.digest)
	if t.commit.String() == known.ID && (len(s.keyFiles) == 0 || s.verified == verdict) {
		return nil, source.ErrUnchanged
	}
	return s.refusal.Try(verdict+known.ID, func() (*source.Revision, error) {
		revision, err := s.read(ctx, repo, t, keys, known)
		if err != nil {
			return nil, fmt.Errorf("commit %.12s: %w", t.commit, err)
		}
		if s.verified = verdict; revision.ID == known.ID {
			return nil, source.ErrUnchanged
		}
		return revision, nil
	})
}

func (s *gitSource) read(ctx context.Context, repo repository, t tip, keys *keyring, known source.Known) (*source.Revision, error) {
	store, err := repo.objects(ctx, t)
	if err != nil {
		return nil, err
	}
	commit, err := readCommit(store, t.commit)
	if err != nil {
		return nil, err
	}
	if len(s.keyFiles) > 0 {
		if err := keys.verify(store, t, commit); err != nil {
			return nil, err
		}
	}
	folder, err := findFolder(store, commit, s.folder)
	if err != nil {
		return nil, err
	}
	tree := newTree(store, s.sizes)
	files, err := s.scope.Files(ctx, tree.top(folder), known)
	if err != nil {
		return nil, err
	}
	s.sizes = tree.sizes
	return revisionOf(commit, files), nil
}

func revisionOf(commit *object.Commit, files []source.File) *source.Revision {
	return &source.Revision{ID: commit.Hash.String(), Author: commit.Author.String(), Time: commit.Committer.When, Files: files}
}
