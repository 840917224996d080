package oci

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

// offline holds the flags with which each version signs with no public service.
var offline = map[string][]string{
	"cosign-2": {"--tlog-upload=false"},
	"cosign":   {"--tlog-upload=false", "--use-signing-config=false"},
}

func (s *server) cosign(tool, keys, digest string, args ...string) {
	s.t.Helper()
	args = append(append(args, offline[tool]...), "--yes", "--key", "cosign.key", "--allow-http-registry", s.host+"/tenants@"+digest)
	s.run(keys, tool, args...)
}

func (s *server) keyPair(tool string) (folder, public string) {
	folder = s.t.TempDir()
	s.run(folder, tool, "generate-key-pair")
	return folder, filepath.Join(folder, "cosign.pub")
}

// copySignatures attaches the signatures of one bundle to another.
func (s *server) copySignatures(from, to string) {
	ctx, repo := s.t.Context(), s.repository()
	tag := func(digest string) string { return strings.Replace(digest, ":", "-", 1) + ".sig" }
	if _, manifest, err := fetchManifest(ctx, repo, tag(from)); err == nil {
		s.pushManifest(tag(to), manifest)
		return
	}
	subject, err := repo.Resolve(ctx, to)
	st.Must(s.t, err)
	st.Must(s.t, repo.Referrers(ctx, ocispec.Descriptor{Digest: digest.Digest(from)}, "", func(page []ocispec.Descriptor) error {
		for _, referrer := range page {
			_, manifest, err := fetchManifest(ctx, repo, referrer.Digest.String())
			st.Must(s.t, err)
			manifest.Subject = &subject
			s.pushManifest("copy", manifest)
		}
		return nil
	}))
}

func TestOnlyBundlesThatAListedKeySignedAreTaken(t *testing.T) {
	for tool := range offline {
		t.Run(tool, func(t *testing.T) {
			r := startRegistry(t)
			ours, public := r.keyPair(tool)
			other, otherPublic := r.keyPair(tool)
			f := r.front(nil, nil)
			s := open(t, f.config, public)

			first := r.push("latest", st.Files{"a.yaml": "1"})
			st.Refuses(t, s, source.Known{}, "it is not signed")
			st.Refuses(t, s, source.Known{ID: first}, "it is not signed")
			r.cosign(tool, other, first, "sign")
			st.Refuses(t, s, source.Known{}, "no valid signature by a known key")
			st.Fetch(t, open(t, r.config, public, otherPublic))
			r.cosign(tool, ours, first, "sign")
			good := st.Holds(t, s, st.Files{"a.yaml": "1"})
			f.requests.Store(0)
			if st.Unchanged(t, s, good); f.requests.Load() != 1 {
				t.Errorf("a poll made %d requests", f.requests.Load())
			}

			second := r.push("latest", st.Files{"a.yaml": "2"})
			r.copySignatures(first, second)
			st.Refuses(t, s, st.Known(good), "no valid signature by a known key")
			if tool == "cosign" { // whose attestations lie among its signatures
				r.cosign(tool, ours, second, "attest", "--type", "custom", "--predicate", st.File(t, "{}"))
				st.Refuses(t, s, st.Known(good), "no valid signature by a known key")
			}

			st.Must(t, os.Rename(filepath.Join(ours, "cosign.key"), public))
			st.Fails(t, s, "give only public keys")
		})
	}
}

func TestSignatureIsFoundThroughTheReferrersAPI(t *testing.T) {
	r := startRegistry(t)
	keys, public := r.keyPair("cosign")
	r.cosign("cosign", keys, r.push("latest", st.Files{"a.yaml": "a"}), "sign")
	// docker-registry has no such API, but the tag that stands in for it holds the same index.
	f := r.front(nil, func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		if strings.Contains(request.URL.Path, "/manifests/sha256-") {
			http.NotFound(w, request)
			return
		}
		if path := strings.Replace(request.URL.Path, "/referrers/sha256:", "/manifests/sha256-", 1); path != request.URL.Path {
			request.URL.Path = path
			request.Header.Set("Accept", ocispec.MediaTypeImageIndex)
		}
		registry.ServeHTTP(w, request)
	})
	st.Holds(t, open(t, f.config, public), st.Files{"a.yaml": "a"})
}

func TestImportedKeysOfEachKindVerify(t *testing.T) {
	r := startRegistry(t)
	rsaKey, rsaErr := rsa.GenerateKey(rand.Reader, 2048)
	p384, p384Err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	_, edKey, edErr := ed25519.GenerateKey(rand.Reader)
	st.Must(t, errors.Join(rsaErr, p384Err, edErr))
	for kind, key := range map[string]crypto.PrivateKey{"rsa": rsaKey, "p384": p384, "ed25519": edKey} {
		der, err := x509.MarshalPKCS8PrivateKey(key)
		st.Must(t, err)
		keys := st.Write(t, t.TempDir(), st.Files{"key.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))})
		r.run(keys, "cosign-2", "import-key-pair", "--key", "key.pem", "--output-key-prefix", "cosign")
		for tool := range offline {
			t.Log(kind, tool)
			files := st.Files{"a.yaml": kind + tool}
			r.cosign(tool, keys, r.push("latest", files), "sign")
			st.Holds(t, open(t, r.config, filepath.Join(keys, "cosign.pub")), files)
		}
	}
}
