package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/grantd/grantd/internal/testenv"
)

// site is a new server with its default durability, and beside it on the disk a config, a state
// directory and a Git repository. A change to its fields takes effect at the next command.
type site struct {
	*scope
	stage    *stage
	workload workload
	server   *testenv.Server
	tenants  []string // those that are declared

	admin    string
	address  string // where the admin connects
	source   string // the config's source field
	settings string // further lines of the config
	env      []string

	oneFile   bool
	profiled  bool
	publish   func()                                 // follows each commit, if the source is not Git
	delivered func(name, user string) (login, error) // reads a credential
}

func (s *site) start() {
	s.server = testenv.Private(s, s.workload.version, testenv.Options{Durable: true, ClientCerts: s.workload.certificates})
	s.address, s.source, s.delivered = s.server.Address(), fmt.Sprintf("{git: {url: %q}}", s.repo()), s.deliveredFile
	s.env = []string{"GRANTD_CONFIG=" + s.path("grantd.yaml")}
	must(os.MkdirAll(s.repo(), 0o750))
	s.git("init", "--quiet", "--initial-branch=main")
	s.addNeighbour()
}

func (s *site) path(name string) string { return filepath.Join(s.server.Dir, "site", name) }

func (s *site) repo() string { return s.path("repo") }

func (s *site) write(name, content string) string {
	must(os.WriteFile(s.path(name), []byte(content), 0o600))
	return s.path(name)
}

func (s *site) configure() {
	store := s.server.Store(storeName)
	proof := fmt.Sprintf("passwordFile: %q", store.Password.File)
	if s.workload.certificates {
		proof = fmt.Sprintf("tls: {caFile: %q, certFile: %q, keyFile: %q}, clientCA: {certFile: %q, keyFile: %q}",
			store.TLS.CAFile, store.TLS.CertFile, store.TLS.KeyFile, store.ClientCA.CertFile, store.ClientCA.KeyFile)
	}
	s.write("grantd.yaml", fmt.Sprintf("name: bench\nsource: %s\nstores:\n  %s: {url: \"%s://%s@%s\", %s}\n%s",
		s.source, storeName, store.Kind, s.admin, s.address, proof, s.settings))
}

// program returns a command that runs in the repository, with only the given environment.
func (s *site) program(path string, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, path, args...)
	cmd.Dir, cmd.Env = s.repo(), append([]string{"HOME=" + s.path("")}, env...)
	return cmd
}

// grantd passes on the Go runtime's settings, for those who tune it.
func (s *site) grantd(args ...string) *exec.Cmd {
	s.configure()
	cmd := s.program(s.stage.binary, s.env, args...)
	for _, name := range []string{"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// try runs a command with its output in a file, which output then reads.
func (s *site) try(cmd *exec.Cmd) (sample, error) {
	file := got(os.Create(s.path("output")))
	defer file.Close()
	cmd.Stdout, cmd.Stderr = file, file
	one, err := measure(cmd)
	if err != nil {
		out := s.output()
		err = fmt.Errorf("%s: %w\n%s", cmd, err, out[max(0, len(out)-2000):])
	}
	return one, err
}

func (s *site) output() string { return string(got(os.ReadFile(s.path("output")))) }

// expect fails unless the last command printed a text.
func (s *site) expect(text string) {
	if out := s.output(); !strings.Contains(out, text) {
		failf("%q is missing from:\n%s", text, out[:min(len(out), 2000)])
	}
}

// run runs grantd to set something up.
func (s *site) run(args ...string) { got(s.try(s.grantd(args...))) }

// time runs grantd for a figure.
func (s *site) time(args ...string) sample {
	cmd := s.grantd(args...)
	s.stage.hold(before, s, args...)
	return s.timeProgram(cmd)
}

// timeProgram first syncs the disk, so that the run does not pay for what was written before it.
func (s *site) timeProgram(cmd *exec.Cmd) sample {
	syscall.Sync()
	return got(s.try(cmd))
}

// timeApply times an apply with the neighbour at work.
func (s *site) timeApply() sample {
	defer s.startNeighbour()()
	return s.time("apply")
}

// repeat times a command once for each round.
func (s *site) repeat(args ...string) (runs series) {
	for range s.stage.rounds() {
		runs.add(s.time(args...))
	}
	return runs
}
