// Package sourcetest holds what the tests of all sources share, and the cases that each must pass.
package sourcetest

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/source"
)

// Files maps paths to content. Content that begins with "-> " makes a link.
type Files map[string]string

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// As returns a source as its own type, or as a further interface that it must have.
func As[T any](t testing.TB, s source.Source) T {
	t.Helper()
	typed, ok := s.(T)
	if !ok {
		t.Fatalf("%T is not of the expected type", s)
	}
	return typed
}

// Write puts the files in a folder, in place of any with their names, and returns the folder.
func Write(t testing.TB, folder string, files Files) string {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(folder, name)
		Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		Must(t, os.RemoveAll(path))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			Must(t, os.Symlink(target, path))
		} else {
			Must(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return folder
}

// File writes one file in a new folder, and returns its path.
func File(t testing.TB, content string) string {
	t.Helper()
	return filepath.Join(Write(t, t.TempDir(), Files{"file": content}), "file")
}

// Text returns a file's content.
func Text(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Clean(path))
	Must(t, err)
	return string(data)
}

// Tenants returns n declarations, each in its own file.
func Tenants(n int) Files {
	files := make(Files, n)
	for i := range n {
		files[fmt.Sprintf("tenants/t%05d.yaml", i)] = fmt.Sprintf(
			"apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: {name: t%05d}\nspec:\n  store: pg\n  users:\n    - {name: app, access: readwrite}\n", i)
	}
	return files
}

// Output runs a command and returns its standard output, trimmed.
func Output(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// Known returns what a caller has once it has taken a revision.
func Known(revision *source.Revision) source.Known {
	known := source.Known{ID: revision.ID, Hashes: map[string]string{}}
	for _, file := range revision.Files {
		known.Hashes[file.Path] = file.Hash
	}
	return known
}

// Fetch returns the current revision, whole.
func Fetch(t testing.TB, s source.Source) *source.Revision {
	t.Helper()
	revision, err := s.Fetch(t.Context(), source.Known{})
	Must(t, err)
	return revision
}

// Holds fetches the current revision, and fails unless it is exactly these files in order.
func Holds(t testing.TB, s source.Source, want Files) *source.Revision {
	t.Helper()
	revision := Fetch(t, s)
	var paths []string
	for _, file := range revision.Files {
		paths = append(paths, file.Path)
		if content, ok := want[file.Path]; ok && content != string(file.Data) {
			t.Fatalf("%s holds %.80q, want %.80q", file.Path, file.Data, content)
		}
	}
	if sorted := slices.Sorted(maps.Keys(want)); !slices.Equal(paths, sorted) {
		t.Fatalf("got the files %.500s, want %.500s", fmt.Sprint(paths), fmt.Sprint(sorted))
	}
	return revision
}

// Unchanged fails unless the source says that it is still at the revision.
func Unchanged(t testing.TB, s source.Source, revision *source.Revision) {
	t.Helper()
	if _, err := s.Fetch(t.Context(), Known(revision)); !errors.Is(err, source.ErrUnchanged) {
		t.Fatalf("got %v, want ErrUnchanged", err)
	}
}

// Says fails unless err has these words in it.
func Says(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error that says %q", err, words)
	}
}

// Fails fetches, and fails unless that ends in an error with these words. It returns the error's text.
func Fails(t testing.TB, s source.Source, words string) string {
	t.Helper()
	_, err := s.Fetch(t.Context(), source.Known{})
	Says(t, err, words)
	return err.Error()
}

// Refuses fetches, and fails unless the revision is refused with these words.
func Refuses(t testing.TB, s source.Source, known source.Known, words string) {
	t.Helper()
	_, err := s.Fetch(t.Context(), known)
	if Says(t, err, words); !source.IsRefused(err) {
		t.Fatalf("%v is not a refusal", err)
	}
}
