package oci

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

func TestScope(t *testing.T) {
	r := startRegistry(t)
	st.Scope(t, func(t *testing.T, folder string, cfg config.Source) source.Source {
		t.Helper()
		var packed bytes.Buffer
		archive := tar.NewWriter(&packed)
		st.Must(t, errors.Join(archive.AddFS(os.DirFS(folder)), archive.Close()))
		r.pushLayers(r.blob(fluxLayerType, gzipOf(packed.Bytes())))
		cfg.OCI = &r.config
		s, err := New(cfg)
		st.Must(t, err)
		return s
	})
}

func TestPushIsReproducibleAndCarriesItsCommit(t *testing.T) {
	r := startRegistry(t)
	files := st.Files{"t/a.yaml": "a"}
	revision := revisionOf(files)
	revision.ID, revision.Author, revision.Time = strings.Repeat("c", 40), "Platform Team <platform@example.com>", time.Unix(1_800_000_000, 0)
	first, err := Push(t.Context(), r.config, revision)
	st.Must(t, err)
	revision.Time = revision.Time.In(time.FixedZone("east", 3600))
	second, err := Push(t.Context(), config.OCI{URL: r.config.URL + ":v2", DockerConfigFile: r.config.DockerConfigFile}, revision)
	st.Must(t, err)
	if first.Digest != second.Digest || first.Tag != "latest" || second.Tag != "v2" {
		t.Fatalf("pushed %+v, then %+v", first, second)
	}
	got := st.Holds(t, open(t, r.config), files)
	if got.ID != first.Digest || got.Author != revision.Author || !got.Time.Equal(revision.Time) {
		t.Fatalf("got %s by %s at %s", got.ID, got.Author, got.Time)
	}
	if manifest := r.run("", "oras", "manifest", "fetch", "--plain-http", first.Repository+":v2"); !strings.Contains(manifest, revision.ID) {
		t.Fatalf("the commit is not in %s", manifest)
	}
}

func TestReadsWhatOrasPushes(t *testing.T) {
	r := startRegistry(t)
	folder := st.Write(t, t.TempDir(), st.Files{
		"t/a.yaml": "a", "t/x/b.yml": "b", "README.md": "hello", "bundle.tgz": string(gzipOf(tarOf(t, file("c.yaml", "c")))),
	})
	s, all := open(t, r.config), st.Files{"t/a.yaml": "a", "t/x/b.yml": "b"}
	push := func(paths string) {
		r.run(folder, "oras", append([]string{"push", "--plain-http", r.host + "/tenants:latest"}, strings.Fields(paths)...)...)
	}
	for _, paths := range []string{"t", "./t/", ".", "README.md t/a.yaml t/x", "t/a.yaml t/x/b.yml"} {
		push(paths)
		st.Unchanged(t, s, st.Holds(t, s, all))
	}
	push("bundle.tgz")
	st.Holds(t, s, st.Files{"c.yaml": "c"})
	push("README.md")
	st.Refuses(t, s, source.Known{}, "no layer is an archive or a YAML file")
}

func TestContentIsChosenByMediaTypeNotPosition(t *testing.T) {
	r := startRegistry(t)
	r.pushLayers(
		r.blob("application/spdx+json", []byte("{}")),
		r.blob(ocispec.MediaTypeImageLayerGzip, gzipOf(tarOf(t, file("other.yaml", "o")))),
		r.blob("application/vnd.cncf.flux.content.v1.tar+gzip", gzipOf(tarOf(t, member{tar.TypeDir, ".", ""}, file("t/a.yaml", "a")))))
	if got := st.Holds(t, open(t, r.config), st.Files{"t/a.yaml": "a"}); got.Time.Format(time.DateTime) != "2027-01-02 03:04:05" {
		t.Errorf("got the time %s", got.Time)
	}
}

func TestTagRangeAndDigestEachPickTheirBundleAndPollCheaply(t *testing.T) {
	r := startRegistry(t)
	digests := map[string]string{}
	for _, tag := range []string{"stable", "1.9.0", "v1.10.0", "2.0.0"} {
		digests[tag] = r.push(tag, st.Files{"a.yaml": tag})
	}
	f := r.front(testenv.NewCA(t), nil)
	with := func(c config.OCI) source.Source {
		c.URL, c.CAFile, c.DockerConfigFile = f.config.URL+c.URL, f.config.CAFile, f.config.DockerConfigFile
		return open(t, c)
	}
	for _, c := range []struct {
		pick     config.OCI
		want     string
		requests int64
	}{
		{config.OCI{Tag: "stable"}, "stable", 1},
		{config.OCI{URL: ":2.0.0"}, "2.0.0", 1},
		{config.OCI{Semver: "1.x"}, "v1.10.0", 2},
		{config.OCI{Digest: digests["1.9.0"]}, "1.9.0", 0},
	} {
		s := with(c.pick)
		revision := st.Holds(t, s, st.Files{"a.yaml": c.want})
		f.requests.Store(0)
		if st.Unchanged(t, s, revision); f.requests.Load() != c.requests || revision.ID != digests[c.want] {
			t.Errorf("%+v: got %s, and a poll of %d requests", c.pick, revision.ID, f.requests.Load())
		}
	}
	st.Fails(t, with(config.OCI{}), `there is no tag "latest"`)
	f.config.CAFile = ""
	st.Fails(t, with(config.OCI{}), "name it in caFile")
}

func TestLoginIsReadAgainAndNeverShown(t *testing.T) {
	r := startRegistry(t)
	r.push("latest", st.Files{"a.yaml": "a"})
	s := open(t, r.config)
	for _, c := range [][2]string{
		{"{}", "the Docker config has none for " + r.host},
		{dockerConfig(r.host, user+":"+password+"x"), "check the login for " + r.host},
		{dockerConfig(r.host, password), "not USER:PASSWORD"},
	} {
		st.Must(t, os.WriteFile(r.config.DockerConfigFile, []byte(c[0]), 0o600))
		if message := st.Fails(t, s, c[1]); strings.Contains(message, password) {
			t.Errorf("the password is in %q", message)
		}
	}
	st.Must(t, os.WriteFile(r.config.DockerConfigFile, []byte(dockerConfig(r.host, user+":"+password)+"\r\n"), 0o600))
	st.Fetch(t, s)
}

func TestBadSettingsAreNamedWithoutTheirPasswords(t *testing.T) {
	const good = "oci://registry.example.com/tenants"
	for cfg, words := range map[config.OCI]string{
		{URL: "oci://ci:hunter2@registry.example.com/t"}: "with no login",
		{URL: "https://registry.example.com/t"}:          "not of the form",
		{URL: good + ":v1", Tag: "v2"}:                   "keep one",
		{URL: good, Tag: "a/b"}:                          "not a valid tag",
		{URL: good, Digest: "abc"}:                       "not a digest",
		{URL: good, Semver: "newest"}:                    "not a semver range",
	} {
		_, err := New(config.Source{OCI: &cfg})
		if st.Says(t, err, words); strings.Contains(err.Error(), password) {
			t.Errorf("the password is in %q", err)
		}
	}
}

func TestLogsInAgainHoweverAnExpiredTokenIsAnswered(t *testing.T) {
	r := startRegistry(t)
	r.push("latest", st.Files{"a.yaml": "a"})
	var status atomic.Int64 // also the token that is valid
	f := r.front(nil, func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		_, given, _ := request.BasicAuth()
		switch token := request.Header.Get("Authorization"); {
		case request.URL.Path == "/token" && given == password:
			fmt.Fprintf(w, `{"token": "%d"}`, status.Load())
		case token == fmt.Sprint("Bearer ", status.Load()):
			request.SetBasicAuth(user, password)
			registry.ServeHTTP(w, request)
		case token == "" || status.Load() == http.StatusUnauthorized:
			w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="http://%s/token",service="test"`, request.Host))
			w.WriteHeader(http.StatusUnauthorized)
		default:
			w.WriteHeader(int(status.Load()))
		}
	})
	s := open(t, f.config)
	revision := st.Fetch(t, s)
	for _, answer := range []int64{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden} {
		status.Store(answer)
		st.Unchanged(t, s, revision)
		f.requests.Store(0)
		if st.Unchanged(t, s, revision); f.requests.Load() != 1 {
			t.Errorf("after a %d, a poll made %d requests", answer, f.requests.Load())
		}
	}
}

type noDigestHeader struct{ http.ResponseWriter }

func (w noDigestHeader) WriteHeader(status int) {
	w.Header().Del("Docker-Content-Digest")
	w.ResponseWriter.WriteHeader(status)
}

func TestRegistryThatSendsNoDigestHeaderWorks(t *testing.T) {
	r := startRegistry(t)
	r.push("latest", st.Files{"a.yaml": "a"})
	s := open(t, r.front(nil, func(w http.ResponseWriter, request *http.Request, registry http.Handler) {
		registry.ServeHTTP(noDigestHeader{w}, request)
	}).config)
	st.Unchanged(t, s, st.Holds(t, s, st.Files{"a.yaml": "a"}))
}

func TestEveryByteIsCheckedAndDamageIsNotRemembered(t *testing.T) {
	r := startRegistry(t)
	archive := r.blob(ocispec.MediaTypeImageLayer, tarOf(t, file("a.yaml", "access: readonly")))
	plain := r.blob(ocispec.MediaTypeImageLayer, []byte("access: readonly"))
	plain.Annotations = map[string]string{ocispec.AnnotationTitle: "readonly.yaml"}
	r.pushLayers(archive, plain)
	s := open(t, r.config)
	for _, digest := range []string{archive.Digest.String(), plain.Digest.String(), st.Fetch(t, s).ID} {
		sound := st.Text(t, r.stored(digest))
		st.Must(t, os.WriteFile(r.stored(digest), []byte(strings.Replace(sound, "readonly", "owner   ", 1)), 0o600))
		st.Fails(t, s, "mismatch")
		st.Must(t, os.WriteFile(r.stored(digest), []byte(sound), 0o600))
		st.Fetch(t, s)
	}
	whole := gzipOf(tarOf(t, file("a.yaml", "a"), file("b.yaml", "b")))
	r.pushLayers(r.blob(fluxLayerType, whole[:len(whole)/2]))
	st.Refuses(t, s, source.Known{}, "not a whole tar")
}

func TestSilentRegistryTimesOut(t *testing.T) {
	link := testenv.NewProxy(t, startRegistry(t).host)
	link.Hang()
	s := st.As[*ociSource](t, open(t, configFor(t, link.Address)))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := s.Fetch(ctx, source.Known{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v, want the context's end", err)
	}
	s.registry.dialer.Silence = 50 * time.Millisecond
	st.Fails(t, s, "timeout")
}
