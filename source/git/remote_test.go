package git

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

func TestIdlePollIsOneRequestWithTheTokenOfTheMoment(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.commit(st.Files{"a.yaml": "a"})
	h := serveHTTP(r, testenv.NewCA(t))
	s := open(t, h.config)
	revision := st.Fetch(t, s)
	h.password.Store("second")
	if message := st.Fails(t, s, "(401)"); strings.Contains(message, "t0k") {
		t.Errorf("the token is in %q", message)
	}
	st.Must(t, os.WriteFile(h.config.Password.File, []byte("second"), 0o600))
	h.requests.Store(0)
	if st.Unchanged(t, s, revision); h.requests.Load() != 1 {
		t.Errorf("the poll made %d requests", h.requests.Load())
	}
	h.config.CAFile = ""
	st.Fails(t, open(t, h.config), "name it in caFile")
}

func TestEachWayToMissTheRepositoryIsNamedWithoutTheToken(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.commit(st.Files{"a.yaml": "a"})
	h := serveHTTP(r, nil)
	at, closed := strings.TrimPrefix(h.URL, "http://"), testenv.FreeAddress(t)
	withPassword := func(address string) source.Source {
		return open(t, config.Git{URL: address, Password: h.config.Password, KnownHostsFile: r.dir + "/none"})
	}
	st.Holds(t, withPassword("http://ci@"+at+"/tenants.git/"), st.Files{"a.yaml": "a"})
	for words, s := range map[string]source.Source{
		"(404)":                  withPassword("http://" + at + "/other.git"),
		"not Git's smart HTTP":   withPassword("http://" + at + "/page"),
		"(401)":                  open(t, config.Git{URL: "http://t0ken@" + at + "/tenants.git"}),
		"connection refused":     withPassword("http://t0ken@" + closed + "/a.git"),
		"HTTP response to HTTPS": withPassword("https://t0ken@" + at + "/other.git"),
		"knownHostsFile":         withPassword("ssh://" + closed + "/some.git"),
	} {
		if message := st.Fails(t, s, words); strings.Contains(message, "t0k") {
			t.Errorf("the token is in %q", message)
		}
	}
}

func TestBadSettingsAreNamedWithoutTheirPasswords(t *testing.T) {
	const good = "https://git.example.com/a.git"
	for cfg, words := range map[config.Git]string{
		{URL: "https://ci:hunter2%@git.example.com/a"}:             "source.git.url",
		{URL: "https://ci:hunter2/x@git.example.com/a"}:            "source.git.url",
		{URL: "https://ci:12/hunter2@git.example.com/a"}:           "source.git.url",
		{URL: "https://ci:#hunter2@git.example.com/a"}:             "source.git.url",
		{URL: "https://ci:a@b/hunter2@git.example.com/a"}:          "source.git.url",
		{URL: "ci:hunter2@git.example.com/a"}:                      "source.git.url",
		{URL: "https://ci:hunter2@git.example.com/a"}:              "keep a password in passwordFile",
		{URL: "git://hunter2@git.example.com/a"}:                   "not one of https",
		{URL: good, Proxy: "ci:hunter2@proxy.example.com"}:         "source.git.proxy",
		{URL: "git@git.example.com:a.git", Proxy: "http://p:3128"}: "socks5",
		{URL: good, Commit: "abc1234"}:                             "not a full hash",
		{URL: good, Semver: "newest"}:                              "not a semver range",
		{URL: good, Branch: "../../config"}:                        "not a valid name",
	} {
		_, err := New(config.Source{Git: &cfg})
		if st.Says(t, err, words); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
	for _, address := range []string{"git@git.example.com:platform/a.git", "https://git.example.com:8443/%40platform/a.git", "ssh://git@[::1]:2222/a", "/srv/a@b:c"} {
		open(t, config.Git{URL: address})
	}
}

func TestGoesThroughTheProxy(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.commit(st.Files{"a.yaml": "a"})
	h := serveHTTP(r, nil)
	target, err := url.Parse(h.URL)
	st.Must(t, err)
	var login atomic.Value
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		login.Store(r.In.Header.Get("Proxy-Authorization"))
		r.SetURL(target)
	}})
	defer proxy.Close()
	h.config.URL = "http://" + testenv.FreeAddress(t) + "/tenants.git" // only the proxy knows the way
	h.config.Proxy = strings.Replace(proxy.URL, "//", "//a:b@", 1)
	if st.Holds(t, open(t, h.config), st.Files{"a.yaml": "a"}); login.Load() != "Basic YTpi" {
		t.Errorf("the proxy got the login %q", login.Load())
	}
}

func TestAsksForMultiAckAsAzureDevOpsDemands(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	r.commit(st.Files{"a.yaml": "a"})
	h := serveHTTP(r, nil)
	strict := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if request.Method == http.MethodPost && !bytes.Contains(body, []byte("multi_ack")) {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		request.Body = io.NopCloser(bytes.NewReader(body))
		h.Config.Handler.ServeHTTP(w, request)
	}))
	defer strict.Close()
	st.Holds(t, open(t, config.Git{URL: strict.URL + "/tenants.git", Password: h.config.Password}), st.Files{"a.yaml": "a"})
}

func TestSSHChecksBothSidesKeys(t *testing.T) {
	t.Parallel()
	r := newRepo(t)
	files := st.Files{"a.yaml": "a"}
	r.commit(files)
	h := serveSSH(r)
	with := func(change func(*config.Git)) source.Source {
		cfg := h.config
		change(&cfg)
		return open(t, cfg)
	}
	for _, key := range h.hostKeys { // either type alone is enough
		st.Holds(t, with(func(c *config.Git) { c.KnownHostsFile = knownHosts(t, h.address, key) }), files)
	}
	stranger := r.sshKey("ed25519", "open sesame")
	st.Fails(t, with(func(c *config.Git) { c.KnownHostsFile = knownHosts(t, h.address, stranger) }), "differs from the one at")
	st.Fails(t, with(func(c *config.Git) { c.KnownHostsFile = st.File(t, "") }), "ssh-keyscan")
	st.Fails(t, with(func(c *config.Git) { c.URL += "/it's $HOME" }), "/it's $HOME' does not appear to be a git repository")
	st.Fails(t, with(func(c *config.Git) { c.SSHKeyFile += ".pub" }), "holds no private key")
	st.Fails(t, with(func(c *config.Git) { c.SSHKeyFile = stranger }), "has a passphrase")

	s := with(func(c *config.Git) {
		c.SSHKeyFile = st.File(t, "\ufeff"+strings.ReplaceAll(strings.TrimSpace(st.Text(t, stranger)), "\n", "\r\n"))
		c.Password.File = st.File(t, "open sesame\n")
	})
	st.Fails(t, s, "the server refused the SSH key")
	st.Must(t, os.Rename(stranger+".pub", h.authorized))
	st.Holds(t, s, files)
}

func TestSSHUsesTheAgentAndASOCKSProxy(t *testing.T) {
	r := newRepo(t)
	r.commit(st.Files{"a.yaml": "a"})
	h := serveSSH(r)
	socket, socks := filepath.Join(t.TempDir(), "s"), testenv.FreeAddress(t)
	r.env = append(r.env, "SSH_AUTH_SOCK="+socket)
	t.Setenv("SSH_AUTH_SOCK", socket)
	agent := testenv.Spawn(t, r.command("ssh-agent", "-D", "-a", socket))
	st.Must(t, agent.Await(t.Context(), func() error { return r.command("ssh-add", h.config.SSHKeyFile).Run() }))
	h.config.SSHKeyFile, h.config.Proxy = "", "socks5://"+socks
	s := open(t, h.config)
	st.Fails(t, s, "connection refused")
	tunnel := testenv.Spawn(t, r.command("ssh", "-F", "none", "-N", "-D", socks, "-o", "BatchMode=yes", "-o", "IdentityFile=none",
		"-o", "UpdateHostKeys=no", "-o", "UserKnownHostsFile="+h.config.KnownHostsFile, "ssh://"+h.address))
	st.Must(t, tunnel.Await(t.Context(), func() error { return testenv.Listening(t.Context(), socks) }))
	st.Holds(t, s, st.Files{"a.yaml": "a"})
}

func TestSilentServerTimesOutAndPollingGoesOn(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *repo, cfg config.Git) {
		address, err := url.Parse(cfg.URL)
		if st.Must(t, err); address.Host == "" {
			return
		}
		r.commit(st.Files{"a.yaml": "a"})
		link := testenv.NewProxy(t, address.Host)
		cfg.URL = strings.Replace(cfg.URL, address.Host, link.Address, 1)
		if cfg.KnownHostsFile != "" {
			_, key, _ := strings.Cut(st.Text(t, cfg.KnownHostsFile), " ")
			cfg.KnownHostsFile = st.File(t, "["+strings.Replace(link.Address, ":", "]:", 1)+" "+key)
		}
		s := st.As[*gitSource](t, open(t, cfg))
		link.Hang()
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := s.Fetch(ctx, source.Known{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v, want the context's end", err)
		}
		patient := s.dialer
		s.dialer.Silence = 50 * time.Millisecond
		st.Fails(t, s, "timeout")
		link.Heal()
		s.dialer = patient
		st.Holds(t, s, st.Files{"a.yaml": "a"})
	})
}

func TestPackIsRefusedByWhatItClaimsToInflateTo(t *testing.T) {
	const start = "PACK\x00\x00\x00\x02\x00\x00\x00\x01"
	sizes := binary.AppendUvarint([]byte{1}, 1<<30)
	delta := bytes.NewBufferString(start + "\x76" + strings.Repeat("h", 20)) // six bytes, against a hash
	compressed := zlib.NewWriter(delta)
	_, err := compressed.Write(sizes)
	st.Must(t, errors.Join(err, compressed.Close()))
	for _, stream := range []io.Reader{strings.NewReader(start + "\xb0\x80\x80\x80\x20"), delta} { // a blob of 1 GiB; a delta that makes one
		_, err := readPack(t.Context(), stream, false)
		st.Says(t, err, "past the limit of 256 MiB")
	}
}
