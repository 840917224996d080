//go:build !linux

package files

// syncMany has nothing better to use: only Linux can wait for one file system.
func syncMany(paths map[string]bool) error { return syncEach(paths) }
