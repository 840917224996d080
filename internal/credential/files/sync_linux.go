package files

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// syncMany syncs each file system once. There may be several, if tenants' folders are volumes.
func syncMany(paths map[string]bool) error {
	synced := map[uint64]bool{}
	for path := range paths {
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if device := statOf(info).Dev; !synced[device] {
			synced[device] = true
			if err := syncPath(path, syncFileSystem); err != nil {
				return err
			}
		}
	}
	return nil
}

func syncFileSystem(file *os.File) error {
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
