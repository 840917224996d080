package oci

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/grantd/grantd/source"
)

// Media types and annotations.
const (
	artifactType     = "application/vnd.grantd.bundle.v1"
	bundleLayerType  = artifactType + ".tar+gzip"
	fluxLayerType    = "application/vnd.cncf.flux.content.v1.tar+gzip"
	unpackAnnotation = "io.deis.oras.content.unpack"
)

// unpack returns the files of a manifest's layers, laid out as `oras pull` would.
func unpack(ctx context.Context, blobs content.Fetcher, manifest *ocispec.Manifest) (source.Node, error) {
	layers := contentLayers(manifest.Layers)
	if len(layers) == 0 {
		return nil, source.Refuse("no layer is an archive or a YAML file: push a folder with `grantd push`, `oras push` or `flux push artifact`")
	}
	var download source.Budget
	for _, layer := range layers {
		if err := download.AddBytes(layerName(layer), layer.Size); err != nil {
			return nil, err
		}
	}
	b := newBundle(maxHeld)
	for _, layer := range layers {
		var err error
		if isYAMLLayer(layer) {
			err = b.addFile(title(layer), layer.Size, layer.Digest.Encoded(), func() ([]byte, error) {
				return content.FetchAll(ctx, blobs, layer)
			})
		} else {
			err = b.addArchive(func(read func(io.Reader) error) error { return stream(ctx, blobs, layer, read) })
		}
		if err != nil {
			return nil, err
		}
	}
	return b.root, nil
}

// contentLayers picks by media type, so that a chart or an SBOM beside the content does no harm.
func contentLayers(layers []ocispec.Descriptor) []ocispec.Descriptor {
	keep := func(wanted func(ocispec.Descriptor) bool) []ocispec.Descriptor {
		return slices.DeleteFunc(slices.Clone(layers), func(l ocispec.Descriptor) bool { return !wanted(l) })
	}
	if own := keep(func(l ocispec.Descriptor) bool { return l.MediaType == bundleLayerType || l.MediaType == fluxLayerType }); len(own) > 0 {
		return own
	}
	return keep(func(l ocispec.Descriptor) bool { return isYAMLLayer(l) || isArchiveLayer(l) })
}

func title(layer ocispec.Descriptor) string { return layer.Annotations[ocispec.AnnotationTitle] }

func layerName(layer ocispec.Descriptor) string { return fmt.Sprintf("layer %.19s", layer.Digest) }

// isYAMLLayer goes by the title, because oras gives a plain file the media type of a tar.
func isYAMLLayer(layer ocispec.Descriptor) bool {
	return source.IsYAML(title(layer)) && layer.Annotations[unpackAnnotation] != "true"
}

func isArchiveLayer(layer ocispec.Descriptor) bool {
	endsIn := func(s string, endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(s, ending) })
	}
	return layer.Annotations[unpackAnnotation] == "true" ||
		endsIn(layer.MediaType, "tar+gzip", "tar.gzip", "tar+zstd") ||
		endsIn(strings.ToLower(title(layer)), ".tar", ".tar.gz", ".tgz") ||
		title(layer) == "" && endsIn(layer.MediaType, ".tar")
}

// stream hands a layer to read, and then checks it against its digest. Only a layer that passes is
// blamed for being malformed: any other was damaged on the way, and is worth fetching again.
func stream(ctx context.Context, blobs content.Fetcher, layer ocispec.Descriptor, read func(io.Reader) error) error {
	body, err := blobs.Fetch(ctx, layer)
	if err != nil {
		return err
	}
	defer body.Close()
	checked := content.NewVerifyReader(body, layer)
	malformed := read(checked)
	if source.IsRefused(malformed) {
		return malformed
	}
	if _, err = io.Copy(io.Discard, checked); err == nil {
		err = checked.Verify()
	}
	if err != nil {
		return fmt.Errorf("read %s: %w", layerName(layer), err)
	}
	if malformed != nil {
		return source.Refuse("%s is not a whole tar or tar.gz archive: %v", layerName(layer), malformed)
	}
	return nil
}
