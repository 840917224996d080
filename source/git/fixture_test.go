package git

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

const author = "Platform Team <platform@example.com>"

// repo is a work tree that the real git keeps.
type repo struct {
	t   testing.TB
	dir string
	env []string
}

func newRepo(t testing.TB, flags ...string) *repo {
	t.Helper()
	return initRepo(t, t.TempDir(), flags...)
}

func initRepo(t testing.TB, dir string, flags ...string) *repo {
	t.Helper()
	r := &repo{t: t, dir: dir, env: []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Platform Team", "GIT_AUTHOR_EMAIL=platform@example.com",
		"GIT_COMMITTER_NAME=Platform Team", "GIT_COMMITTER_EMAIL=platform@example.com",
	}}
	r.git(append([]string{"init", "--template=", "-b", "main"}, flags...)...)
	return r
}

func (r *repo) command(tool string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), testenv.Tool(r.t, tool), args...)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

func (r *repo) git(args ...string) string {
	r.t.Helper()
	return st.Output(r.t, r.command("git", append([]string{"-c", "gc.auto=0"}, args...)...))
}

func (r *repo) commit(files st.Files, flags ...string) string {
	r.t.Helper()
	st.Write(r.t, r.dir, files)
	r.git("add", "-A")
	r.git(append([]string{"commit", "-q", "--allow-empty", "-m", "Change tenants"}, flags...)...)
	return r.git("rev-parse", "HEAD")
}

// importCommits adds a commit to main for each set of files, far faster than commit does.
func (r *repo) importCommits(commits ...st.Files) []string {
	r.t.Helper()
	var script strings.Builder
	for _, files := range commits {
		fmt.Fprintf(&script, "commit refs/heads/main\ncommitter %s 1800000000 +0000\ndata 0\n", author)
		for name, content := range files {
			fmt.Fprintf(&script, "M 100644 inline %s\ndata %d\n%s\n", name, len(content), content)
		}
	}
	cmd := r.command("git", "fast-import", "--quiet")
	cmd.Stdin = strings.NewReader(script.String())
	st.Output(r.t, cmd)
	return strings.Fields(r.git("rev-list", "--reverse", "main"))
}

func open(t testing.TB, cfg config.Git, keyFiles ...string) source.Source {
	t.Helper()
	s, err := New(config.Source{Git: &cfg, Verify: config.Verify{KeyFiles: keyFiles}})
	st.Must(t, err)
	return s
}

// host is git-http-backend behind a password.
type host struct {
	*httptest.Server
	password atomic.Value
	requests atomic.Int64
	config   config.Git
}

func serveHTTP(r *repo, ca *testenv.CA) *host {
	h := &host{}
	h.password.Store("t0k/en#1")
	backend := &cgi.Handler{
		Path: testenv.Tool(r.t, "git"), Args: []string{"http-backend"}, Root: "/tenants.git", Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + r.dir, "GIT_HTTP_EXPORT_ALL=1"}, r.env...), Logger: log.New(io.Discard, "", 0),
	}
	h.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		h.requests.Add(1)
		switch _, password, _ := request.BasicAuth(); {
		case password != h.password.Load():
			http.Error(w, "<html>wrong password "+password, http.StatusUnauthorized)
		case strings.HasPrefix(request.URL.Path, "/tenants.git/"):
			backend.ServeHTTP(w, request)
		case strings.HasPrefix(request.URL.Path, "/page/"):
			_, _ = io.WriteString(w, "<html>Sign in</html>")
		default:
			http.NotFound(w, request)
		}
	}))
	h.Config.ErrorLog = backend.Logger
	if ca == nil {
		h.Start()
	} else {
		h.TLS = st.ServerTLS(r.t, ca)
		h.EnableHTTP2 = true
		h.StartTLS()
		h.config.CAFile = ca.CertFile
	}
	r.t.Cleanup(h.Close)
	h.config.URL, h.config.Password.File = h.URL+"/tenants.git", st.File(r.t, "t0k/en#1\n")
	return h
}

func (r *repo) sshKey(kind, passphrase string) string {
	path := filepath.Join(r.t.TempDir(), "key")
	st.Output(r.t, r.command("ssh-keygen", "-q", "-t", kind, "-a", "1", "-N", passphrase, "-C", "ci", "-f", path))
	return path
}

// sshHost is an sshd with two host keys, that lets one key in.
type sshHost struct {
	address    string
	hostKeys   []string
	authorized string
	config     config.Git
}

func serveSSH(r *repo) *sshHost {
	t := r.t
	sshd := testenv.Tool(t, "sshd")
	if os.Geteuid() == 0 {
		st.Must(t, os.MkdirAll("/run/sshd", 0o755)) // as root it insists on the folder that its service makes
	}
	key := r.sshKey("ed25519", "")
	h := &sshHost{address: testenv.FreeAddress(t), hostKeys: []string{r.sshKey("ed25519", ""), r.sshKey("ecdsa", "")}, authorized: key + ".pub"}
	// The home folder is replaced so that no profile of the person who runs the tests is read.
	settings := fmt.Sprintf("ListenAddress %s\nHostKey %s\nHostKey %s\nAuthorizedKeysFile %s\nStrictModes no\nPidFile none\n"+
		"PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\nSetEnv HOME=%s\n",
		h.address, h.hostKeys[0], h.hostKeys[1], h.authorized, t.TempDir())
	process := testenv.Spawn(t, exec.Command(sshd, "-D", "-e", "-f", st.File(t, settings))) //nolint:noctx // Spawn ends it
	st.Must(t, process.Await(t.Context(), func() error { return testenv.Listening(t.Context(), h.address) }))
	me, err := user.Current()
	st.Must(t, err)
	h.config = config.Git{URL: "ssh://" + me.Username + "@" + h.address + r.dir, SSHKeyFile: key, KnownHostsFile: knownHosts(t, h.address, h.hostKeys[0])}
	return h
}

func knownHosts(t testing.TB, address, key string) string {
	return st.File(t, "["+strings.Replace(address, ":", "]:", 1)+" "+st.Text(t, key+".pub"))
}

// eachTransport runs a test on a new repository for each way of reaching one.
func eachTransport(t *testing.T, test func(t *testing.T, r *repo, cfg config.Git), initFlags ...string) {
	t.Helper()
	for name, serve := range map[string]func(*repo) config.Git{
		"local": func(r *repo) config.Git { return config.Git{URL: r.dir} },
		"https": func(r *repo) config.Git { return serveHTTP(r, testenv.NewCA(r.t)).config },
		"ssh":   func(r *repo) config.Git { return serveSSH(r).config },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRepo(t, initFlags...)
			test(t, r, serve(r))
		})
	}
}
