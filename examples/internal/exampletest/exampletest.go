// Package exampletest runs an example's commands as its reader would, in a copy of its folder.
package exampletest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

// nobody is who runs the commands in place of root, whom PostgreSQL and PgBouncer refuse.
const nobody = 65534

// Example is a copy of the current folder, moved to free ports.
type Example struct {
	t     *testing.T
	dir   string
	path  string
	ports *strings.Replacer
}

// New copies the current folder. Commands find grantd and the tools, and each port is replaced
// wherever it stands in a file or a command.
func New(t *testing.T, tools, ports []string) *Example {
	t.Helper()
	e := &Example{t: t, path: filepath.Dir(testenv.Grantd(t)), dir: testenv.QuickDir(t)}
	e.must(os.Chmod(e.path, 0o755)) // another user may have to run the binary in it
	for _, tool := range tools {
		e.path += ":" + filepath.Dir(testenv.Tool(t, tool))
	}
	var pairs []string
	for _, port := range ports {
		pairs = append(pairs, port, strconv.Itoa(testenv.FreePort(t)))
	}
	e.ports = strings.NewReplacer(pairs...)
	e.must(filepath.WalkDir(".", e.copy))
	return e
}

func (e *Example) copy(name string, entry fs.DirEntry, err error) error {
	to := filepath.Join(e.dir, name)
	switch {
	case err != nil:
		return err
	case name == "run": // left by someone who followed the README
		return filepath.SkipDir
	case entry.IsDir():
		err = os.MkdirAll(to, 0o700)
	default:
		content, readErr := os.ReadFile(name)
		info, statErr := entry.Info()
		if err = errors.Join(readErr, statErr); err == nil {
			err = os.WriteFile(to, []byte(e.ports.Replace(string(content))), info.Mode()&^0o022)
		}
	}
	if err == nil && os.Getuid() == 0 {
		err = os.Chown(to, nobody, nobody)
	}
	return err
}

func (e *Example) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Edit changes a file of the copy, which is how a test skips a wait.
func (e *Example) Edit(name, from, to string) {
	e.t.Helper()
	path := filepath.Join(e.dir, name)
	content, err := os.ReadFile(path)
	e.must(err)
	e.must(os.WriteFile(path, []byte(strings.Replace(string(content), from, to, 1)), 0o600))
}

func (e *Example) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(e.t.Context(), "sh", "-c", e.ports.Replace(line))
	cmd.Dir, cmd.Env = e.dir, []string{"PATH=" + e.path + ":" + os.Getenv("PATH"), "HOME=" + e.dir}
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (e *Example) try(line string) (string, error) {
	output, err := e.command(line).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", line, err, output)
	}
	return string(output), err
}

// Run runs a line of shell that must succeed, and returns all that it printed.
func (e *Example) Run(line string) string {
	e.t.Helper()
	output, err := e.try(line)
	e.must(err)
	return output
}

// Says runs a line that must succeed and print some words.
func (e *Example) Says(line, words string) {
	e.t.Helper()
	if output := e.Run(line); !strings.Contains(output, words) {
		e.t.Fatalf("%s did not say %q:\n%s", line, words, output)
	}
}

// Fails runs a line that must fail and print some words.
func (e *Example) Fails(line, words string) {
	e.t.Helper()
	if output, err := e.try(line); err == nil || !strings.Contains(output, words) {
		e.t.Fatalf("%s should fail with %q, but gave %v:\n%s", line, words, err, output)
	}
}

// Spawn starts a command that runs in the background, and is killed when the test ends.
func (e *Example) Spawn(line string) *testenv.Process {
	e.t.Helper()
	cmd := e.command("exec " + line)
	cmd.Cancel = nil
	return testenv.Spawn(e.t, cmd)
}

// Await repeats a line until a background command lets it succeed.
func (e *Example) Await(background *testenv.Process, line string) {
	e.t.Helper()
	e.must(background.Await(e.t.Context(), func() error {
		_, err := e.try(line)
		return err
	}))
}

// Start is Spawn and then Await.
func (e *Example) Start(server, first string) *testenv.Process {
	e.t.Helper()
	process := e.Spawn(server)
	e.Await(process, first)
	return process
}
