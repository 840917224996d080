package files

import (
	"errors"
	"io/fs"
	"os"
)

// fewPaths is how many paths are synced one by one. Syncing a whole file system is far cheaper for a
// large batch, but also waits for every other program's writes, which one new tenant should not.
const fewPaths = 12

// syncBatch makes durable the paths of each item that has no error yet. If it cannot, they all fail.
func syncBatch(errs []error, pathsOf func(i int) []string) {
	paths := map[string]bool{}
	for i, err := range errs {
		if err == nil {
			for _, path := range pathsOf(i) {
				paths[path] = true
			}
		}
	}
	sync := syncEach
	if len(paths) > fewPaths {
		sync = syncMany
	}
	if err := sync(paths); err != nil {
		for i := range errs {
			if errs[i] == nil {
				errs[i] = err
			}
		}
	}
}

func syncEach(paths map[string]bool) error {
	for path := range paths {
		if err := syncPath(path, (*os.File).Sync); err != nil {
			return err
		}
	}
	return nil
}

// syncPath passes over a path that is gone: its removal is made durable through its parent.
func syncPath(path string, sync func(*os.File) error) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer file.Close()
	return sync(file)
}
