package source

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/grantd/grantd/internal/text"
)

// Scope says which files of a source count.
type Scope struct {
	paths   []string
	exclude []string // each matches from the root
}

// NewScope checks the config's paths and exclude. As in a .gitignore, a glob with no slash before
// its end matches at any depth, and one that matches a folder excludes all that is in it.
func NewScope(paths, exclude []string) (Scope, error) {
	var s Scope
	for _, typed := range paths {
		clean := path.Clean(strings.TrimLeft(typed, "/"))
		if !fs.ValidPath(clean) {
			return Scope{}, fmt.Errorf("source.paths: %q is not inside the source", typed)
		}
		s.paths = append(s.paths, clean)
	}
	if len(s.paths) == 0 {
		s.paths = []string{"."}
	}
	for _, typed := range exclude {
		glob := strings.TrimRight(typed, "/")
		if glob == "" || !doublestar.ValidatePattern(glob) {
			return Scope{}, fmt.Errorf("source.exclude: %q is not a valid glob", typed)
		}
		if !strings.Contains(glob, "/") {
			glob = "**/" + glob
		}
		s.exclude = append(s.exclude, strings.TrimPrefix(path.Clean(glob), "/"))
	}
	return s, nil
}

func (s Scope) excludes(name string) bool {
	for _, glob := range s.exclude {
		if doublestar.MatchUnvalidated(glob, name) {
			return true
		}
	}
	return false
}

// Files returns the files below root that count, sorted by path, without the data of known ones.
// It reads none until all are seen to be within the limits.
func (s Scope) Files(ctx context.Context, root Node, known Known) ([]File, error) {
	found, err := s.walk(ctx, root, known)
	if err != nil {
		return nil, err
	}
	var budget Budget
	files := make([]File, len(found))
	for i, f := range found {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		size, hash, err := f.place.Stat()
		if err != nil {
			return nil, readError(f.path, err)
		}
		if size > MaxFileSize {
			return nil, Refuse("%s is %d bytes, past the limit of %d MiB a file: split it, or add it to source.exclude",
				f.path, size, MaxFileSize>>20)
		}
		if err := budget.AddBytes(f.path, size); err != nil {
			return nil, err
		}
		files[i] = File{Path: f.path, Hash: hash}
	}
	for i, f := range found {
		file := &files[i]
		if file.Hash != "" && file.Hash == known.Hashes[file.Path] {
			continue
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if file.Data, file.Hash, err = f.place.Read(); err != nil {
			return nil, readError(f.path, err)
		}
	}
	return files, nil
}

// Visit lists each folder that Files would, and reads no file.
func (s Scope) Visit(ctx context.Context, root Node) error {
	_, err := s.walk(ctx, root, Known{})
	return err
}

func readError(name string, err error) error {
	return fmt.Errorf("read %s: %w", text.Printable(name), err)
}
