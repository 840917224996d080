package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

const module = "github.com/grantd/grantd"

// CacheDir is where install.sh puts conda-forge's packages, and where new servers' data is cached.
func CacheDir() string {
	if dir := os.Getenv("GRANTD_TEST_CACHE"); dir != "" {
		return dir
	}
	return "/var/tmp/grantd-test-" + strconv.Itoa(os.Getuid())
}

// Tool returns the path of a program. "cosign" is version 3 and "cosign-2" version 2. For a client
// that matches a server, such as pg_dump or mysqldump, see Server.Tool.
func Tool(t testing.TB, name string) string {
	t.Helper()
	skipIfShort(t)
	path, err := FindTool(name)
	need(t, err)
	return path
}

// FindTool is Tool for a program that is not a test. It fails with ErrMissing.
func FindTool(name string) (string, error) {
	if name == "cosign-2" {
		return find("cosign", cached("cosign-2"))
	}
	dirs := []string{cached("tools"), cached("goose"), cached("tofu"), cached("lint"), Postgres18.binDirs()[0], MySQL84.binDirs()[0]}
	return find(name, append(append(dirs, filepath.SplitList(os.Getenv("PATH"))...), "/usr/sbin")...)
}

func cached(install string) string { return filepath.Join(CacheDir(), install, "bin") }

func find(name string, dirs ...string) (string, error) {
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w", filepath.Join(dirs[0], name), ErrMissing)
}

var grantd = sync.OnceValues(func() (string, error) {
	dir, err := onDisk.mkdir("bin")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "grantd")
	return path, Build(context.Background(), "cmd/grantd", path)
})

// Grantd returns the path of the grantd binary, which is built once for this program.
func Grantd(t testing.TB) string {
	t.Helper()
	skipIfShort(t)
	path, err := grantd()
	must(t, err)
	return path
}

// workDir is read at the start, because go build must run inside the module and a test may leave it.
var workDir, _ = os.Getwd()

// Build compiles one of this module's commands, such as "cmd/grantd", unless out is up to date.
func Build(ctx context.Context, command, out string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", out, module+"/"+command)
	cmd.Dir = workDir
	return run(cmd)
}

var etcd37 = sync.OnceValues(func() (string, error) {
	path := filepath.Join(CacheDir(), string(Etcd37), "etcd")
	return path, exclusively(path, func() error {
		return Build(context.Background(), "internal/testenv/etcd", path)
	})
})

// exclusively keeps other programs from making the same entry of the cache at the same time.
func exclusively(path string, fill func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return fill()
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
