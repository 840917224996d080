package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
)

// Pushed says where a bundle went.
type Pushed struct {
	Repository string `json:"repository"` // host/name, as cosign takes it
	Tag        string `json:"tag"`
	Digest     string `json:"digest"`
}

// Push puts a revision's files in the registry under the tag of to, by default latest. The
// revision's ID, author and time go with them if it has an ID. The digest depends on nothing else.
func Push(ctx context.Context, to config.OCI, revision *source.Revision) (Pushed, error) {
	registry, err := newClient(to)
	if err != nil {
		return Pushed{}, err
	}
	tag := registry.reference.ReferenceOrDefault()
	if _, err := registry.reference.Digest(); err == nil {
		return Pushed{}, errors.New("a bundle is pushed to a tag, not a digest: end the URL in :TAG")
	}
	archive, err := pack(revision.Files)
	if err != nil {
		return Pushed{}, fmt.Errorf("pack: %w", err)
	}
	layer := content.NewDescriptorFromBytes(bundleLayerType, archive)
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: "bundle.tar.gz"} // or `oras pull` skips it
	manifest, err := json.Marshal(ocispec.Manifest{
		Versioned:    specs.Versioned{SchemaVersion: 2},
		MediaType:    ocispec.MediaTypeImageManifest,
		ArtifactType: artifactType,
		Config:       ocispec.DescriptorEmptyJSON,
		Layers:       []ocispec.Descriptor{layer},
		Annotations:  annotations(revision),
	})
	if err != nil {
		return Pushed{}, err
	}
	descriptor := content.NewDescriptorFromBytes(ocispec.MediaTypeImageManifest, manifest)
	err = registry.do(ctx, func(ctx context.Context, repo *remote.Repository) error {
		ctx = auth.AppendRepositoryScope(ctx, repo.Reference, auth.ActionPull, auth.ActionPush)
		if err := pushBlob(ctx, repo, ocispec.DescriptorEmptyJSON, ocispec.DescriptorEmptyJSON.Data); err != nil {
			return err
		}
		if err := pushBlob(ctx, repo, layer, archive); err != nil {
			return err
		}
		return repo.PushReference(ctx, descriptor, bytes.NewReader(manifest), tag)
	})
	if err != nil {
		return Pushed{}, err
	}
	return Pushed{registry.reference.Registry + "/" + registry.reference.Repository, tag, descriptor.Digest.String()}, nil
}

func pushBlob(ctx context.Context, repo *remote.Repository, blob ocispec.Descriptor, data []byte) error {
	if exists, err := repo.Exists(ctx, blob); err != nil || exists {
		return err
	}
	return repo.Push(ctx, blob, bytes.NewReader(data))
}

func annotations(revision *source.Revision) map[string]string {
	if revision.ID == "" {
		return nil
	}
	return map[string]string{
		ocispec.AnnotationRevision: revision.ID,
		ocispec.AnnotationAuthors:  revision.Author,
		ocispec.AnnotationCreated:  revision.Time.UTC().Format(time.RFC3339),
	}
}

// pack leaves out times, owners and modes, which differ from one checkout to the next.
func pack(files []source.File) ([]byte, error) {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for _, file := range files {
		if err := archive.WriteHeader(&tar.Header{Name: file.Path, Size: int64(len(file.Data)), Mode: 0o644}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(archive.Close(), compressed.Close()); err != nil {
		return nil, err
	}
	return packed.Bytes(), nil
}
