package dir

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/grantd/grantd/source"
)

// Watch implements source.Watcher. It also wakes once as soon as it is watching, for whatever
// changed before then. An event is only a hint: Fetch finds out what happened, and the poll finds
// what no event told of.
func (f *folder) Watch(ctx context.Context, wake func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("watch %s: %w", f.path, err)
	}
	defer watcher.Close()

	var (
		watched map[string]bool
		burst   time.Time // when the one under way began
	)
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			changed := !burst.IsZero()
			watched, burst = f.arm(ctx, watcher), time.Time{}
			if watched == nil {
				timer.Reset(patience) // the folder is missing, and its parent may be too
			}
			if changed || watched != nil {
				wake()
			}
			continue
		case <-watcher.Errors: // events were lost
		case event := <-watcher.Events:
			if !f.matters(event, watched) {
				continue
			}
		}
		if burst.IsZero() {
			burst = time.Now()
		}
		timer.Reset(min(quiet, time.Until(burst.Add(patience))))
	}
}

// matters leaves out the folder's neighbours, and writes to such things as a log kept inside it.
func (f *folder) matters(event fsnotify.Event, watched map[string]bool) bool {
	switch {
	case event.Name == f.path || watched[event.Name]:
		return true
	case !watched[filepath.Dir(event.Name)]:
		return false
	}
	return source.IsYAML(event.Name) || event.Has(fsnotify.Create|fsnotify.Remove|fsnotify.Rename)
}

// arm watches each folder that a fetch would list, and returns them, or nil if there is none. It
// starts afresh, because a watch is not recursive and stays with a folder that is renamed away.
func (f *folder) arm(ctx context.Context, watcher *fsnotify.Watcher) map[string]bool {
	// No error here is worth more than the poll and Fetch's own report.
	for _, path := range watcher.WatchList() {
		_ = watcher.Remove(path)
	}
	_ = watcher.Add(filepath.Dir(f.path)) // the folder itself may be replaced, or be a link that is swapped
	s, err := openScan(f.path, nil)
	if err != nil {
		return nil
	}
	defer s.close()
	watched := map[string]bool{}
	s.listing = func(path string) { watched[path] = watcher.Add(path) == nil }
	_ = f.scope.Visit(ctx, s.top())
	return watched
}
