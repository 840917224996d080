package dir

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

func open(t *testing.T, folder string, cfg config.Source) source.Source {
	t.Helper()
	cfg.Dir = folder
	s, err := New(cfg)
	st.Must(t, err)
	return s
}

func TestScope(t *testing.T) { st.Scope(t, open) }

func TestMissingFolderIsAnErrorAndEmptyOneIsNot(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "tenants")
	s := open(t, folder, config.Source{})
	st.Fails(t, s, folder+": file does not exist")
	st.Must(t, os.Mkdir(folder, 0o700))
	st.Holds(t, s, nil)
}

func TestFolderCannotBeVerified(t *testing.T) {
	_, err := New(config.Source{Dir: t.TempDir(), Verify: config.Verify{KeyFiles: []string{"cosign.pub"}}})
	st.Says(t, err, "carries no signature")
}

func TestIDDependsOnNamesAndContentAlone(t *testing.T) {
	id := func(files st.Files) string {
		return st.Fetch(t, open(t, st.Write(t, t.TempDir(), files), config.Source{})).ID
	}
	first := id(st.Files{"a.yaml": "a"})
	if id(st.Files{"a.yaml": "a", "README.md": "hello"}) != first {
		t.Error("a file that does not count changed the ID")
	}
	if id(st.Files{"b.yaml": "a"}) == first || id(st.Files{"a.yaml": "b"}) == first {
		t.Error("a new name or content kept the ID")
	}
}

func TestAbsoluteLinkIsReadOnlyIfItStaysInside(t *testing.T) {
	base := st.Write(t, t.TempDir(), st.Files{"in/.store/a": "a", "inside.yaml": "secret"})
	folder := filepath.Join(base, "in")
	s := open(t, st.Write(t, folder, st.Files{"t/a.yaml": "-> " + folder + "/.store/a"}), config.Source{})
	st.Holds(t, s, st.Files{"t/a.yaml": "a"})
	for _, target := range []string{base + "/inside.yaml", folder + "/../inside.yaml"} {
		st.Write(t, folder, st.Files{"t/a.yaml": "-> " + target})
		st.Refuses(t, s, source.Known{}, "leads outside")
	}
}

func TestPipeIsRefusedUnopened(t *testing.T) {
	folder := t.TempDir()
	st.Must(t, syscall.Mkfifo(filepath.Join(folder, "a.yaml"), 0o600))
	st.Refuses(t, open(t, folder, config.Source{}), source.Known{}, "special file")
}

func TestLimitsAreRefusedByName(t *testing.T) {
	folder := t.TempDir()
	s := open(t, folder, config.Source{})
	grow := func(name string, size int64) {
		st.Must(t, os.Truncate(filepath.Join(st.Write(t, folder, st.Files{name: ""}), name), size))
	}
	grow("a.yaml", source.MaxFileSize+1)
	st.Refuses(t, s, source.Known{}, "a.yaml is 67108865 bytes, past the limit of 64 MiB")
	for _, name := range []string{"a.yaml", "b.yaml", "c.yaml", "d.yaml", "e.yaml"} {
		grow(name, source.MaxFileSize)
	}
	st.Refuses(t, s, source.Known{}, "e.yaml takes the revision past the limit of 256 MiB")
}

func TestOnlyChangedFilesAreReadEvenIfTheirTimeIsSetBack(t *testing.T) {
	t.Parallel()
	path := st.Write(t, t.TempDir(), st.Files{"a.yaml": "a", "b.yaml": "b"})
	s := open(t, path, config.Source{})
	var first *source.Revision
	testenv.Eventually(t, func() error {
		if first = st.Fetch(t, s); len(st.As[*folder](t, s).hashes) < 2 {
			return fmt.Errorf("the files in %s are too young to be trusted", path)
		}
		return nil
	})
	b := filepath.Join(path, "b.yaml")
	before, err := os.Stat(b)
	st.Must(t, err)
	st.Must(t, os.WriteFile(b, []byte("c"), 0o600))
	st.Must(t, os.Chtimes(b, before.ModTime(), before.ModTime()))
	next, err := s.Fetch(t.Context(), st.Known(first))
	st.Must(t, err)
	if next.Files[0].Data != nil || string(next.Files[1].Data) != "c" {
		t.Fatalf("got %q", next.Files)
	}
}

func TestEveryKindOfChangeWakesTheWatcher(t *testing.T) {
	t.Parallel()
	base := t.TempDir()
	write := func(files st.Files) { st.Write(t, base, files) }
	rename := func(from, to string) { st.Must(t, os.Rename(filepath.Join(base, from), filepath.Join(base, to))) }
	remove := func(name string) { st.Must(t, os.RemoveAll(filepath.Join(base, name))) }
	write(st.Files{"t/a.yaml": "1"})
	s := open(t, filepath.Join(base, "t"), config.Source{})

	// Only a wake-up leads to a fetch, so each step proves that one came.
	var seen atomic.Value
	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watcher := st.As[source.Watcher](t, s)
	watching.Go(func() {
		err := watcher.Watch(ctx, func() {
			content := "missing"
			if revision, err := s.Fetch(ctx, source.Known{}); err == nil {
				content = ""
				for _, file := range revision.Files {
					content += string(file.Data)
				}
			}
			seen.Store(content)
		})
		if err != nil {
			t.Error(err)
		}
	})
	for _, step := range []struct {
		name, want string
		change     func()
	}{
		{"the start", "1", func() {}},
		{"a write in place", "2", func() { st.Must(t, os.WriteFile(filepath.Join(base, "t/a.yaml"), []byte("2"), 0o600)) }},
		{"an atomic save", "3", func() { write(st.Files{"new": "3"}); rename("new", "t/a.yaml") }},
		{"a new folder", "34", func() { write(st.Files{"t/x/y/b.yaml": "4"}) }},
		{"a renamed folder", "43", func() { rename("t/x", "t/0") }},
		{"a write in that", "53", func() { write(st.Files{"t/0/y/b.yaml": "5"}) }},
		{"the folder's removal", "missing", func() { remove("t") }},
		{"its return as a ConfigMap", "6", func() {
			write(st.Files{"v1/..1/a.yaml": "6", "v1/..data": "-> ..1", "v1/a.yaml": "-> ..data/a.yaml", "t": "-> v1"})
		}},
		{"the kubelet's swap", "7", func() {
			write(st.Files{"v1/..2/a.yaml": "7", "v1/..data_tmp": "-> ..2"})
			rename("v1/..data_tmp", "v1/..data")
			remove("v1/..1")
		}},
		{"a swap of the folder's own link", "8", func() { write(st.Files{"v2/a.yaml": "8", "next": "-> v2"}); rename("next", "t") }},
	} {
		step.change()
		testenv.Eventually(t, func() error {
			if got := seen.Load(); got != step.want {
				return fmt.Errorf("after %s: saw %v, want %s", step.name, got, step.want)
			}
			return nil
		})
	}
}

func BenchmarkIdlePollOf10000Files(b *testing.B) {
	s, err := New(config.Source{Dir: st.Write(b, b.TempDir(), st.Tenants(10_000))})
	st.Must(b, err)
	var known source.Known
	testenv.Eventually(b, func() error {
		if known = st.Known(st.Fetch(b, s)); len(st.As[*folder](b, s).hashes) < 10_000 {
			return errChanging
		}
		return nil
	})
	for b.Loop() {
		_, err := s.Fetch(b.Context(), known)
		st.Says(b, err, "unchanged")
	}
}
