package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/internal/network"
)

// oras-go bounds none of these by itself.
const (
	maxMetadataSize = 4 << 20 // the size of manifest that the distribution spec asks registries to take
	maxPages        = 1000
	maxTags         = 100_000
)

// client reaches one repository of a registry.
type client struct {
	config.OCI
	reference registry.Reference
	dialer    network.Dialer
	tokens    auth.Cache // kept between fetches, so that a poll is one request; nil until one has worked
}

func newClient(cfg config.OCI) (*client, error) {
	address, ok := strings.CutPrefix(cfg.URL, "oci://")
	reference, err := registry.ParseReference(strings.TrimRight(address, "/"))
	if !ok || err != nil {
		// The URL is not quoted, in case it holds a password.
		return nil, errors.New("the URL is not of the form oci://registry.example.com/repository, in lower case and with no login")
	}
	if reference.Registry == "docker.io" && !strings.Contains(reference.Repository, "/") {
		reference.Repository = "library/" + reference.Repository
	}
	if reference.Reference != "" && cfg.Tag+cfg.Semver+cfg.Digest != "" {
		return nil, fmt.Errorf("the URL ends in %q, and a tag, semver or digest is set too: keep one", reference.Reference)
	}
	if cfg.Tag != "" {
		if reference.Reference = cfg.Tag; reference.ValidateReferenceAsTag() != nil {
			return nil, fmt.Errorf("%q is not a valid tag", cfg.Tag)
		}
	} else if cfg.Digest != "" {
		if reference.Reference = cfg.Digest; reference.ValidateReferenceAsDigest() != nil {
			return nil, fmt.Errorf("%q is not a digest: it is sha256: and 64 digits", cfg.Digest)
		}
	}
	return &client{OCI: cfg, reference: reference, dialer: network.Dialer{Silence: network.Silence}}, nil
}

// do runs work, which must be safe to repeat, against the repository and within a deadline.
func (c *client) do(ctx context.Context, work func(context.Context, *remote.Repository) error) error {
	ctx, cancel := context.WithTimeout(ctx, source.FetchTimeout)
	defer cancel()
	hadTokens := c.tokens != nil
	err := c.attempt(ctx, work)
	switch {
	case hadTokens && isDenial(err):
		err = c.attempt(ctx, work)
	case errors.Is(err, http.ErrSchemeMismatch) && (config.TLS{CAFile: c.CAFile}).ModeFor(c.reference.Registry) == config.TLSOptional:
		// As with a store, and as in Docker, a registry on loopback needs no TLS.
		c.PlainHTTP = true
		err = c.attempt(ctx, work)
	}
	if err != nil {
		return fmt.Errorf("oci://%s/%s: %w", c.reference.Registry, c.reference.Repository, network.Explain(c.explain(err)))
	}
	return nil
}

func (c *client) attempt(ctx context.Context, work func(context.Context, *remote.Repository) error) error {
	transport, err := c.dialer.Transport(c.CAFile, nil)
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	if c.tokens == nil {
		c.tokens = auth.NewCache()
	}
	err = work(ctx, &remote.Repository{
		Client: &auth.Client{
			Client:     &http.Client{Transport: transport},
			Header:     http.Header{"User-Agent": {"grantd"}},
			Credential: c.credential,
			Cache:      c.tokens,
		},
		Reference:            c.reference,
		PlainHTTP:            c.PlainHTTP,
		MaxMetadataBytes:     maxMetadataSize,
		TagListMaxPages:      maxPages,
		ReferrerListMaxPages: maxPages,
	})
	if isDenial(err) {
		c.tokens = nil
	}
	return err
}

// isDenial covers 400 and 403, with which some registries answer an expired token. oras-go logs in
// again only after a 401.
func isDenial(err error) bool {
	return slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}, statusOf(err))
}

func statusOf(err error) int {
	if response, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return response.StatusCode
	}
	return 0
}

// credential reads the Docker config as it is now.
func (c *client) credential(ctx context.Context, host string) (auth.Credential, error) {
	var store credentials.Store
	var err error
	if c.DockerConfigFile != "" {
		if _, err := os.Stat(c.DockerConfigFile); err != nil {
			return auth.EmptyCredential, fmt.Errorf("read Docker config: %w", err)
		}
		store, err = credentials.NewStore(c.DockerConfigFile, credentials.StoreOptions{})
	} else if _, homeless := os.UserHomeDir(); homeless != nil && os.Getenv("DOCKER_CONFIG") == "" {
		return auth.EmptyCredential, nil // a service may have no home, and a public registry needs none
	} else {
		store, err = credentials.NewStoreFromDocker(credentials.StoreOptions{})
	}
	if err != nil {
		return auth.EmptyCredential, fmt.Errorf("read Docker config: %w", err)
	}
	credential, err := credentials.Credential(store)(ctx, host)
	if err != nil && strings.Contains(err.Error(), "auth field") {
		// oras-go quotes the decoded field, which is the password.
		return auth.EmptyCredential, fmt.Errorf("read Docker config: the auth field for %s is not USER:PASSWORD in base64", host)
	}
	return credential, err
}

func (c *client) explain(err error) error {
	switch status := statusOf(err); {
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return fmt.Errorf("the registry wants a login, and the Docker config has none for %s: run `docker login` or `oras login`, or name another Docker config",
			c.reference.Registry)
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fmt.Errorf("%w: check the login for %s in the Docker config, and its rights on this repository", err, c.reference.Registry)
	case errors.Is(err, http.ErrSchemeMismatch):
		return errors.New("the registry has no TLS: if that is meant, set source.oci.plainHTTP, or --plain-http to push")
	}
	return err
}

// resolve asks with HEAD, which registries do not count as a pull.
func resolve(ctx context.Context, repo *remote.Repository, tag string) (digest.Digest, error) {
	descriptor, err := repo.Resolve(ctx, tag)
	if err != nil && strings.Contains(err.Error(), "Docker-Content-Digest") { // older registries need not send it
		descriptor, _, err = fetchManifest(ctx, repo, tag)
	}
	return descriptor.Digest, err
}

func fetchManifest(ctx context.Context, repo *remote.Repository, reference string) (ocispec.Descriptor, *ocispec.Manifest, error) {
	descriptor, body, err := repo.FetchReference(ctx, reference)
	if err != nil {
		return descriptor, nil, err
	}
	defer body.Close()
	if descriptor.Size > maxMetadataSize {
		return descriptor, nil, source.Refuse("the manifest is past the limit of %d MiB: push a folder, not each file", maxMetadataSize>>20)
	}
	data, err := content.ReadAll(body, descriptor)
	if err != nil {
		return descriptor, nil, fmt.Errorf("read manifest: %w", err)
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return descriptor, nil, source.Refuse("the manifest is malformed: %v", err)
	}
	for _, layer := range manifest.Layers {
		if layer.Digest.Validate() != nil || layer.Size < 0 {
			return descriptor, nil, source.Refuse("the manifest has a layer with a malformed digest or size")
		}
	}
	return descriptor, &manifest, nil
}
