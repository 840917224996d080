// Package oci reads revisions from bundles in an OCI registry, and pushes them there.
//
// A bundle is streamed and never written to disk. Its signature is checked before its content is
// fetched, and every byte against its digest before any is used.
package oci

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/internal/versions"
)

type ociSource struct {
	registry *client
	semver   *versions.Range
	scope    source.Scope
	keyFiles []string

	verified string // the digest and keys that last passed
	refusal  source.LastRefusal
}

// New returns the source for cfg.OCI.
func New(cfg config.Source) (source.Source, error) {
	scope, err := source.NewScope(cfg.Paths, cfg.Exclude)
	if err != nil {
		return nil, err
	}
	s := &ociSource{scope: scope, keyFiles: cfg.Verify.KeyFiles}
	if s.registry, err = newClient(*cfg.OCI); err != nil {
		return nil, fmt.Errorf("source.oci: %w", err)
	}
	if cfg.OCI.Semver != "" {
		if s.semver, err = versions.ParseRange(cfg.OCI.Semver); err != nil {
			return nil, fmt.Errorf("source.oci.semver: %w", err)
		}
	}
	return s, nil
}

// Fetch implements source.Source.
func (s *ociSource) Fetch(ctx context.Context, known source.Known) (*source.Revision, error) {
	var revision *source.Revision
	err := s.registry.do(ctx, func(ctx context.Context, repo *remote.Repository) (err error) {
		revision, err = s.fetch(ctx, repo, known)
		return err
	})
	if errors.Is(err, source.ErrUnchanged) {
		return nil, source.ErrUnchanged
	}
	return revision, err
}

func (s *ociSource) fetch(ctx context.Context, repo *remote.Repository, known source.Known) (*source.Revision, error) {
	keys, err := readKeys(s.keyFiles)
	if err != nil {
		return nil, err
	}
	id, err := s.current(ctx, repo)
	if err != nil {
		return nil, err
	}
	// The known bundle is checked again after a start or a change of keys: it may never have been.
	// A missing signature is not remembered, since signing comes after the push.
	if verdict := id.String() + keys.digest; len(s.keyFiles) > 0 && s.verified != verdict {
		if err := keys.verify(ctx, repo, id); err != nil {
			return nil, fmt.Errorf("bundle %.19s: %w", id, err)
		}
		s.verified = verdict
	}
	if id.String() == known.ID {
		return nil, source.ErrUnchanged
	}
	return s.refusal.Try(id.String()+known.ID, func() (*source.Revision, error) {
		revision, err := s.read(ctx, repo, id, known)
		if err != nil {
			return nil, fmt.Errorf("bundle %.19s: %w", id, err)
		}
		return revision, nil
	})
}

// current returns the digest that the config asks for.
func (s *ociSource) current(ctx context.Context, repo *remote.Repository) (digest.Digest, error) {
	if pinned, err := repo.Reference.Digest(); err == nil {
		return pinned, nil
	}
	tag := repo.Reference.ReferenceOrDefault()
	if s.semver != nil {
		var tags []string
		err := repo.Tags(ctx, "", func(page []string) error {
			if tags = append(tags, page...); len(tags) > maxTags {
				return fmt.Errorf("the repository has more than %d tags: follow one tag instead", maxTags)
			}
			return nil
		})
		if err != nil {
			return "", err
		}
		if tag, err = s.semver.Newest(tags); err != nil {
			return "", err
		}
	}
	id, err := resolve(ctx, repo, tag)
	if errors.Is(err, errdef.ErrNotFound) {
		return "", fmt.Errorf("there is no tag %q: push it, or change source.oci.tag", tag)
	}
	return id, err
}

func (s *ociSource) read(ctx context.Context, repo *remote.Repository, id digest.Digest, known source.Known) (*source.Revision, error) {
	_, manifest, err := fetchManifest(ctx, repo, id.String())
	if err != nil {
		return nil, err
	}
	root, err := unpack(ctx, repo.Blobs(), manifest)
	if err != nil {
		return nil, err
	}
	files, err := s.scope.Files(ctx, root, known)
	if err != nil {
		return nil, err
	}
	// Tools that make reproducible artifacts leave the time out, or set it to the epoch.
	created, err := time.Parse(time.RFC3339, manifest.Annotations[ocispec.AnnotationCreated])
	if err != nil || created.Unix() <= 0 {
		created = time.Now()
	}
	return &source.Revision{ID: id.String(), Author: manifest.Annotations[ocispec.AnnotationAuthors], Time: created, Files: files}, nil
}
