package dir

import (
	"io/fs"
	"syscall"
)

// stampOf uses the inode's change time, which `cp -p` and rsync cannot set back.
func stampOf(info fs.FileInfo) stamp {
	s := stamp{size: info.Size(), modified: info.ModTime().UnixNano()}
	if sys, ok := info.Sys().(*syscall.Stat_t); ok {
		s.changed, s.inode = sys.Ctim.Nano(), sys.Ino
	}
	return s
}
