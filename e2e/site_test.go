package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// site is one installation of grantd: a config, a state directory and a Git repository.
type site struct {
	t    *testing.T
	name string // the instance's; it starts each tenant's name too, as servers are shared
	dir  string
	repo string

	stores map[string]*store
	// source and settings are YAML lines of the config: below source, and at its top.
	source, settings string
}

// store is a server as a site's config names it.
type store struct {
	*testenv.Server
	address  string // where the admin connects, if not the server itself
	settings string // further fields, in YAML's flow style
}

func newSite(t *testing.T, servers map[string]*testenv.Server) *site {
	t.Helper()
	testenv.Tool(t, "git")
	dir := t.TempDir()
	s := &site{t: t, name: testenv.Name("e"), dir: dir, repo: filepath.Join(dir, "repo"), stores: map[string]*store{}}
	for name, server := range servers {
		s.stores[name] = &store{Server: server}
	}
	s.git("init", "--quiet", "--initial-branch=main", s.repo)
	s.write("README.md", "Tenants.\n")
	s.configure()
	return s
}

// onPostgres returns a site with one store, pg.
func onPostgres(t *testing.T) *site {
	t.Helper()
	return newSite(t, map[string]*testenv.Server{"pg": testenv.Shared(t, testenv.Postgres18)})
}

// onEveryKind returns a site with the stores pg, my and kv.
func onEveryKind(t *testing.T) *site {
	t.Helper()
	return newSite(t, map[string]*testenv.Server{
		"pg": testenv.Shared(t, testenv.Postgres18), "my": testenv.Shared(t, testenv.MySQL84), "kv": testenv.Shared(t, testenv.Etcd37),
	})
}

// twin returns a site with the same name, repository and stores, and a state directory of its own.
func (s *site) twin() *site {
	twin := *s
	twin.dir = s.t.TempDir()
	twin.configure()
	return &twin
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) configFile() string { return filepath.Join(s.dir, "grantd.yaml") }

func (s *site) stateDir() string { return filepath.Join(s.dir, ".grantd") }

// configure writes the config.
func (s *site) configure() {
	s.t.Helper()
	config := fmt.Appendf(nil, "name: %s\nsource:\n  git: {url: %q}\n  interval: 100ms\n  %s\n%s\nstores:\n", s.name, s.repo, s.source, s.settings)
	for _, name := range slices.Sorted(maps.Keys(s.stores)) {
		st := s.stores[name]
		must(s.t, os.WriteFile(filepath.Join(s.dir, name+".password"), []byte(st.Password+"\n"), 0o600))
		address, extra := st.Address(), st.settings
		if st.address != "" {
			address, extra = st.address, fmt.Sprintf("advertise: %q, tls: {mode: disable}, %s", st.Address(), extra)
		}
		config = fmt.Appendf(config, "  %s: {url: \"%s://%s@%s\", passwordFile: %[1]s.password, %[5]s}\n", name, st.Version.Kind(), testenv.Admin, address, extra)
	}
	must(s.t, os.WriteFile(s.configFile(), config, 0o600))
}

// behindProxy leads the admin's connections to a store through a proxy.
func (s *site) behindProxy(name string) *testenv.Proxy {
	proxy := s.stores[name].Proxy(s.t)
	s.stores[name].address = proxy.Address
	s.configure()
	return proxy
}

const author = "Platform Team <platform@example.com>"

func (s *site) git(args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), "git", append([]string{"-c", "user.name=Platform Team", "-c", "user.email=platform@example.com"}, args...)...)
	if cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull); args[0] != "init" {
		cmd.Dir = s.repo
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *site) write(path, content string) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(filepath.Join(s.repo, path)), 0o750))
	must(s.t, os.WriteFile(filepath.Join(s.repo, path), []byte(content), 0o600))
}

// commit commits the work tree, and returns the revision.
func (s *site) commit() string {
	s.t.Helper()
	s.git("add", "--all")
	s.git("commit", "--quiet", "--allow-empty", "--message=Change tenants")
	return s.git("rev-parse", "HEAD")
}

// tenant returns the full name of one of the site's tenants.
func (s *site) tenant(short string) string { return s.name + "-" + short }

// owner is the users of a tenant that needs only one.
const owner = "users: [{name: app, access: owner}]"

func declaration(name, labels, spec string) string {
	return fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata:\n  name: %s\n  labels: {%s}\nspec: {%s}\n", name, labels, spec)
}

// declare writes a tenant into the work tree, and returns its full name. On PostgreSQL it is a
// schema, which is quicker to make than a database.
func (s *site) declare(short, store, spec string) string {
	s.t.Helper()
	name := s.tenant(short)
	if st := s.stores[store]; st != nil && st.Version.Kind() == tenant.Postgres {
		spec = fmt.Sprintf("database: %s, schema: %s, %s", s.name, tenant.Derive(name), spec)
	}
	s.write(short+".yaml", declaration(name, "", "store: "+store+", "+spec))
	return name
}

// declareMany declares tenants t0, t1 and so on, each with an owner.
func (s *site) declareMany(store string, count int) (names []string) {
	for i := range count {
		names = append(names, s.declare(fmt.Sprint("t", i), store, owner))
	}
	return names
}

func (s *site) undeclare(names ...string) {
	s.t.Helper()
	for _, name := range names {
		must(s.t, os.Remove(filepath.Join(s.repo, strings.TrimPrefix(name, s.name+"-")+".yaml")))
	}
}

// command returns a run of the binary that can find no other program, git included.
func (s *site) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.t.Context(), testenv.Grantd(s.t), args...)
	cmd.Env = []string{"GRANTD_CONFIG=" + s.configFile()}
	return cmd
}

type result struct {
	stdout, stderr string
	status         int
}

func (r result) String() string { return r.stdout + r.stderr }

func (s *site) try(args ...string) result {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		s.t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// exits runs a command that must end with a status, and returns all that it printed.
func (s *site) exits(status int, args ...string) string {
	s.t.Helper()
	r := s.try(args...)
	if r.status != status {
		s.t.Fatalf("grantd %v exited with %d, not %d:\n%s", args, r.status, status, r)
	}
	return r.String()
}

func (s *site) run(args ...string) string {
	s.t.Helper()
	return s.exits(0, args...)
}

// apply commits and applies, and fails unless all is well and the next plan is empty.
func (s *site) apply() {
	s.t.Helper()
	s.commit()
	s.run("apply")
	s.run("plan", "--detailed-exitcode")
}

// daemon starts the daemon, which is killed when the test ends.
func (s *site) daemon() *daemon {
	s.t.Helper()
	cmd := s.command("run", "--log-level=debug")
	cmd.Cancel = nil
	return &daemon{t: s.t, Process: testenv.Spawn(s.t, cmd), cmd: cmd}
}

type daemon struct {
	*testenv.Process
	t   *testing.T
	cmd *exec.Cmd
}

func (d *daemon) log() string {
	d.t.Helper()
	log, err := os.ReadFile(d.LogFile)
	must(d.t, err)
	return string(log)
}

func (d *daemon) awaitLog(want string) {
	d.t.Helper()
	must(d.t, d.Await(d.t.Context(), func() error {
		if !strings.Contains(d.log(), want) {
			return fmt.Errorf("the log does not say %q", want)
		}
		return nil
	}))
}

func decode[T any](s *site, args ...string) (value T, err error) {
	s.t.Helper()
	r := s.try(append(args, "--output=json")...)
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		return value, fmt.Errorf("grantd %v: %w\n%s", args, err, r)
	}
	return value, nil
}

func (s *site) status() report.Status {
	s.t.Helper()
	status, err := decode[report.Status](s, "status")
	must(s.t, err)
	return status
}

func (s *site) history(name string) []report.Event {
	s.t.Helper()
	history, err := decode[report.History](s, "history", "--limit=0", name)
	must(s.t, err)
	return history.Events
}

// stands returns nil if each of the tenants is in a state, for a reason.
func (s *site) stands(state tenant.State, reason fault.Reason, names ...string) error {
	s.t.Helper()
	status, err := decode[report.Status](s, "status")
	if err != nil {
		return err
	}
	for _, name := range names {
		i := slices.IndexFunc(status.Tenants, func(t tenant.Status) bool { return t.Name == name })
		if i < 0 {
			return fmt.Errorf("the status has no tenant %s", name)
		}
		if got := status.Tenants[i]; got.State != state || got.Reason != reason {
			return fmt.Errorf("%s is %s (%s: %s), not %s (%s)", name, got.State, got.Reason, got.Message, state, reason)
		}
	}
	return nil
}

func (s *site) expect(state tenant.State, reason fault.Reason, names ...string) {
	s.t.Helper()
	must(s.t, s.stands(state, reason, names...))
}

func (s *site) await(state tenant.State, reason fault.Reason, names ...string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error { return s.stands(state, reason, names...) })
}

func (s *site) awaitReady(names ...string) {
	s.t.Helper()
	s.await(tenant.StateReady, "", names...)
}

func contains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Fatalf("%q is missing from:\n%s", want, text)
		}
	}
}
