package oci

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/bcrypt"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

const user, password = "ci", "hunter2"

// server is a docker-registry with a password.
type server struct {
	t      *testing.T
	host   string
	data   string
	config config.OCI // of the repository "tenants"
}

func startRegistry(t *testing.T) *server {
	t.Helper()
	t.Parallel()
	tool := testenv.Tool(t, "docker-registry")
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	st.Must(t, err)
	s := &server{t: t, host: testenv.FreeAddress(t), data: t.TempDir()}
	settings := fmt.Sprintf("version: 0.1\nlog: {level: error}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\nauth: {htpasswd: {realm: test, path: %q}}\n",
		s.data, s.host, st.File(t, user+":"+string(hash)+"\n"))
	process := testenv.Spawn(t, exec.Command(tool, "serve", st.File(t, settings))) //nolint:noctx // Spawn ends it
	st.Must(t, process.Await(t.Context(), func() error { return testenv.Listening(t.Context(), s.host) }))
	s.config = configFor(t, s.host)
	return s
}

func configFor(t *testing.T, host string) config.OCI {
	t.Helper()
	folder := st.Write(t, t.TempDir(), st.Files{"config.json": dockerConfig(host, user+":"+password)})
	return config.OCI{URL: "oci://" + host + "/tenants", PlainHTTP: true, DockerConfigFile: filepath.Join(folder, "config.json")}
}

func dockerConfig(host, login string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(login)))
}

func open(t *testing.T, cfg config.OCI, keyFiles ...string) source.Source {
	t.Helper()
	s, err := New(config.Source{OCI: &cfg, Verify: config.Verify{KeyFiles: keyFiles}})
	st.Must(t, err)
	return s
}

// front is a server before the registry, which counts requests and may answer them itself.
type front struct {
	requests atomic.Int64
	config   config.OCI
}

func (s *server) front(ca *testenv.CA, handle func(w http.ResponseWriter, r *http.Request, registry http.Handler)) *front {
	f, quiet := &front{}, log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: s.host})
	proxy.ErrorLog = quiet
	listener := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f.requests.Add(1); handle == nil {
			proxy.ServeHTTP(w, r)
		} else {
			handle(w, r, proxy)
		}
	}))
	listener.Config.ErrorLog = quiet
	f.config = configFor(s.t, listener.Listener.Addr().String())
	if ca == nil {
		listener.Start()
	} else {
		listener.TLS, f.config.PlainHTTP, f.config.CAFile = st.ServerTLS(s.t, ca), false, ca.CertFile
		listener.StartTLS()
	}
	s.t.Cleanup(listener.Close)
	return f
}

// run runs oras or cosign in a folder. Their proxy is a closed port, so they reach only loopback.
func (s *server) run(folder, tool string, args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), testenv.Tool(s.t, tool), args...)
	nowhere := "http://" + testenv.FreeAddress(s.t)
	cmd.Dir, cmd.Env = folder, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.t.TempDir(), "DOCKER_CONFIG=" + filepath.Dir(s.config.DockerConfigFile),
		"COSIGN_PASSWORD=", "HTTP_PROXY=" + nowhere, "HTTPS_PROXY=" + nowhere,
	}
	return st.Output(s.t, cmd)
}

func revisionOf(files st.Files) *source.Revision {
	revision := &source.Revision{}
	for name, content := range files {
		revision.Files = append(revision.Files, source.File{Path: name, Data: []byte(content)})
	}
	return revision
}

func (s *server) push(tag string, files st.Files) string {
	s.t.Helper()
	to := s.config
	to.Tag = tag
	pushed, err := Push(s.t.Context(), to, revisionOf(files))
	st.Must(s.t, err)
	return pushed.Digest
}

func (s *server) repository() *remote.Repository {
	repo, err := remote.NewRepository(strings.TrimPrefix(s.config.URL, "oci://"))
	st.Must(s.t, err)
	repo.PlainHTTP, repo.SkipReferrersGC = true, true
	repo.Client = &auth.Client{Credential: auth.StaticCredential(s.host, auth.Credential{Username: user, Password: password}), Cache: auth.NewCache()}
	return repo
}

func (s *server) blob(mediaType string, data []byte) ocispec.Descriptor {
	descriptor := content.NewDescriptorFromBytes(mediaType, data)
	st.Must(s.t, pushBlob(s.t.Context(), s.repository(), descriptor, data))
	return descriptor
}

// pushLayers tags as latest a manifest like that of `flux push artifact`.
func (s *server) pushLayers(layers ...ocispec.Descriptor) {
	s.pushManifest("latest", &ocispec.Manifest{
		Config: s.blob("application/vnd.cncf.flux.config.v1+json", []byte("{}")), Layers: layers,
		Annotations: map[string]string{ocispec.AnnotationCreated: "2027-01-02T03:04:05Z"},
	})
}

func (s *server) pushManifest(tag string, manifest *ocispec.Manifest) {
	manifest.Versioned, manifest.MediaType = specs.Versioned{SchemaVersion: 2}, ocispec.MediaTypeImageManifest
	data, err := json.Marshal(manifest)
	st.Must(s.t, err)
	st.Must(s.t, s.repository().PushReference(s.t.Context(), content.NewDescriptorFromBytes(manifest.MediaType, data), bytes.NewReader(data), tag))
}

// stored returns the file in which the registry keeps a blob or manifest.
func (s *server) stored(digest string) string {
	hex := strings.TrimPrefix(digest, "sha256:")
	return filepath.Join(s.data, "docker/registry/v2/blobs/sha256", hex[:2], hex, "data")
}
