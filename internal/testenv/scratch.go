package testenv

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"testing"
)

// scratch returns a folder that goes when this program ends, on a path that any user may walk.
type scratch func() (string, error)

var (
	onDisk scratch = sync.OnceValues(func() (string, error) { return makeScratch("") })
	// inMemory spares each sync of the disk's file system from writing out all the servers' data.
	inMemory scratch = sync.OnceValues(func() (string, error) {
		const dir, ample = "/dev/shm", 12 << 30
		var fs syscall.Statfs_t
		if syscall.Statfs(dir, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < ample {
			return onDisk()
		}
		return makeScratch(dir)
	})
)

func makeScratch(parent string) (string, error) {
	dir, err := os.MkdirTemp(parent, "grantd-test-")
	if err != nil {
		return "", err
	}
	// The second try is for what a dying server writes meanwhile.
	_, err = atExit(`rm -rf "$1" || { sleep 2; rm -rf "$1"; }`, dir)
	return dir, errors.Join(err, os.Chmod(dir, 0o711))
}

func (s scratch) mkdir(name string) (string, error) {
	root, err := s()
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(root, name+"-")
}

// QuickDir is t.TempDir for files that are synced often. It is in memory where there is room.
func QuickDir(t testing.TB) string {
	t.Helper()
	dir, err := inMemory.mkdir("test")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
