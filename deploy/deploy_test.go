// Package deploy_test checks the files in this folder with the programs that will read them.
package deploy_test

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite the files that are made from others")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tryTool runs a tool with none of the user's own settings, and returns all that it printed.
func tryTool(t *testing.T, name string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, name), args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func tool(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := tryTool(t, name, args...)
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, out)
	}
	return out
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return content
}

func writeFile(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func isCurrent(t *testing.T, path string, want []byte) {
	t.Helper()
	if *update {
		writeFile(t, ".", path, string(want))
	}
	if !bytes.Equal(readFile(t, path), want) {
		t.Errorf("deploy/%s is out of date; run make manifests", path)
	}
}
