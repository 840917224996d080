// Package controlplanes tests the example by following its README.
package controlplanes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

func TestTwoControlPlanesShareOneEtcd(t *testing.T) {
	e := newExample(t)

	e.run("./certificates.sh")
	e.start("./etcd.sh", "./etcdctl.sh root user add root --no-password")
	e.run("./etcdctl.sh root user grant-role root root")
	e.run("./etcdctl.sh root auth enable")

	e.run("grantd apply")
	green := e.spawn("./apiserver.sh green 16444")
	blue := e.start("./apiserver.sh blue 16443", "./kubectl.sh 16443 create secret generic plans --from-literal=next=launch")
	e.await(green, "./kubectl.sh 16444 create secret generic own")
	e.says("./etcdctl.sh blue get /clusters/blue/secrets/ --prefix --keys-only", "/clusters/blue/secrets/default/plans")
	e.fails("./etcdctl.sh green get /clusters/blue/secrets/ --prefix --keys-only", "permission denied")
	e.fails("./etcdctl.sh blue get /clusters/green/secrets/default/own", "permission denied")
	e.fails("./kubectl.sh 16444 get secret plans", "NotFound")
	e.run("grantd verify")

	// etcdctl.sh takes the copy for a tenant named old.
	e.run("mkdir run/credentials/old && cp -RL run/credentials/blue/apiserver run/credentials/old/")
	e.run("grantd rotate blue/apiserver")
	e.run("./kubectl.sh 16443 create secret generic during")
	blue.Kill()
	e.start("./apiserver.sh blue 16443", "./kubectl.sh 16443 get secret plans")
	e.run("./etcdctl.sh old get /clusters/blue/secrets/default/plans")
	e.edit("tenants/blue.yaml", "overlap: 10m", "overlap: 1ms")
	e.run("grantd apply")
	e.fails("./etcdctl.sh old get /clusters/blue/secrets/default/plans", "permission denied")

	e.run("rm tenants/green.yaml")
	e.run("grantd apply")
	e.fails("./kubectl.sh 16444 create namespace late", "permission denied")
	greensKeys := "./etcdctl.sh root get /clusters/green/ --prefix --keys-only"
	e.says(greensKeys, "/clusters/green/secrets/default/own")
	e.edit("grantd.yaml", "grace: 10m", "grace: 1ms")
	e.run("grantd apply")
	if left := strings.TrimSpace(e.run(greensKeys)); left != "" {
		t.Errorf("green still has keys:\n%s", left)
	}

	e.run("./kubectl.sh 16443 create secret generic after")
	e.run("./kubectl.sh 16443 get secret plans during after")
}

// example is a copy of this folder, moved to free ports.
type example struct {
	t     *testing.T
	dir   string
	path  string
	ports *strings.Replacer
}

func newExample(t *testing.T) *example {
	e := &example{t: t, dir: t.TempDir(), path: filepath.Dir(testenv.Grantd(t))}
	for _, tool := range []string{"kube-apiserver", "kubectl", "etcd", "etcdctl", "openssl"} {
		e.path += ":" + filepath.Dir(testenv.Tool(t, tool))
	}
	var ports []string
	for _, port := range []string{"23790", "23800", "16443", "16444"} {
		ports = append(ports, port, strconv.Itoa(testenv.FreePort(t)))
	}
	e.ports = strings.NewReplacer(ports...)

	e.must(os.Mkdir(filepath.Join(e.dir, "tenants"), 0o700))
	for _, pattern := range []string{"*.sh", "*.yaml", "tenants/*"} {
		names, err := fs.Glob(os.DirFS("."), pattern)
		e.must(err)
		for _, name := range names {
			content, readErr := os.ReadFile(name)
			info, statErr := os.Stat(name)
			e.must(errors.Join(readErr, statErr))
			e.must(os.WriteFile(filepath.Join(e.dir, name), []byte(e.ports.Replace(string(content))), info.Mode()))
		}
	}
	return e
}

func (e *example) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// edit changes a file of the copy, which is how the test skips a wait.
func (e *example) edit(name, from, to string) {
	e.t.Helper()
	path := filepath.Join(e.dir, name)
	content, err := os.ReadFile(path)
	e.must(err)
	e.must(os.WriteFile(path, []byte(strings.Replace(string(content), from, to, 1)), 0o600))
}

func (e *example) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(e.t.Context(), "sh", "-c", e.ports.Replace(line))
	cmd.Dir, cmd.Env = e.dir, []string{"PATH=" + e.path + ":" + os.Getenv("PATH"), "HOME=" + e.dir}
	return cmd
}

func (e *example) try(line string) (string, error) {
	output, err := e.command(line).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", line, err, output)
	}
	return string(output), err
}

func (e *example) run(line string) string {
	e.t.Helper()
	output, err := e.try(line)
	e.must(err)
	return output
}

func (e *example) says(line, words string) {
	e.t.Helper()
	if output := e.run(line); !strings.Contains(output, words) {
		e.t.Fatalf("%s did not say %q:\n%s", line, words, output)
	}
}

func (e *example) fails(line, words string) {
	e.t.Helper()
	if output, err := e.try(line); err == nil || !strings.Contains(output, words) {
		e.t.Fatalf("%s should fail with %q, but gave %v:\n%s", line, words, err, output)
	}
}

func (e *example) spawn(server string) *testenv.Process {
	return testenv.Spawn(e.t, e.command("exec "+server))
}

// await repeats a command until a server that is starting lets it succeed.
func (e *example) await(server *testenv.Process, line string) {
	e.t.Helper()
	e.must(server.Await(e.t.Context(), func() error {
		_, err := e.try(line)
		return err
	}))
}

func (e *example) start(server, first string) *testenv.Process {
	e.t.Helper()
	process := e.spawn(server)
	e.await(process, first)
	return process
}
