package doctor

import (
	"cmp"
	"runtime"

	"golang.org/x/sys/unix"
)

// act runs do with the service's rights to files, so that the kernel judges modes, ACLs and links.
func (s service) act(do func()) error {
	done := make(chan error)
	go func() {
		// These calls change one thread. It is never unlocked, and so ends with this goroutine.
		runtime.LockOSThread()
		err := cmp.Or(unix.Setgroups(s.groups), unix.Setfsgid(s.gid), unix.Setfsuid(s.uid))
		if err == nil {
			do()
		}
		done <- err
	}()
	return <-done
}
