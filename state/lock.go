package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

const lockFile = "lock"

// Lock is one process's right to write a state directory. The system frees it when the process dies.
type Lock struct{ file *flock.Flock }

// BusyError says that another process has the state directory.
type BusyError struct{ Holder string }

func (e *BusyError) Error() string { return "the state directory is in use by " + e.Holder }

// Acquire makes the state directory if it is missing, and locks it in the name of holder.
func Acquire(ctx context.Context, dir, holder string) (*Lock, error) {
	path := filepath.Join(dir, lockFile)
	// Others may pass through, to reach credential files that were given to them.
	if err := os.MkdirAll(dir, 0o711); err != nil { //nolint:gosec // see above
		return nil, fmt.Errorf("make the state directory: %w", err)
	}
	if err := touch(path); err != nil {
		return nil, fmt.Errorf("lock the state directory: %w", err)
	}
	// Holder takes the lock for an instant, so one refusal does not prove that it is held.
	patience, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	file := flock.New(path)
	if _, err := file.TryLockContext(patience, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, &BusyError{Holder: readHolder(path)}
	} else if err != nil {
		return nil, fmt.Errorf("lock the state directory: %w", err)
	}
	// The name only serves messages, so a full disk must not refuse the lock.
	_ = os.WriteFile(path, []byte(holder+"\n"), 0o600)
	return &Lock{file}, nil
}

// Release frees the lock.
func (l *Lock) Release() error { return l.file.Close() }

// Holder names the process that has the state directory, or returns "" if none has.
func Holder(dir string) (string, error) {
	path := filepath.Join(dir, lockFile)
	file := flock.New(path, flock.SetFlag(os.O_RDONLY))
	free, err := file.TryRLock()
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("check the state directory's lock: %w", err)
	case free:
		return "", file.Close()
	}
	return readHolder(path), nil
}

func readHolder(path string) string {
	if data, err := os.ReadFile(path); err == nil && len(data) > 0 {
		return strings.TrimSpace(string(data))
	}
	return "another process"
}

// touch makes a private file if it is missing. When root makes it, it goes to the folder's owner,
// so that the service can open it; SQLite does the same for the files beside a database.
func touch(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	folder, err := os.Stat(filepath.Dir(path))
	if err == nil && os.Geteuid() == 0 {
		if owner, ok := folder.Sys().(*syscall.Stat_t); ok {
			err = file.Chown(int(owner.Uid), int(owner.Gid))
		}
	}
	return errors.Join(err, file.Close())
}
