package dir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/grantd/grantd/source"
)

// clockGrain is the coarsest file-system clock. A file younger than this could change again with
// no change in its times, so its hash is not kept.
const clockGrain = 2 * time.Second

var errChanging = errors.New("the file is being written")

// stamp differs whenever a file's content may.
type stamp struct {
	size, modified, changed int64
	inode                   uint64
}

type hashed struct {
	stamp stamp
	hash  string
}

// scan is one look at the folder. It opens everything through os.Root, so that not even a link
// swapped in half-way leads outside.
type scan struct {
	root    *os.Root
	typed   string // the folder's path, which may go through links
	started time.Time
	earlier map[string]hashed
	hashes  map[string]hashed
	newest  time.Time         // of the last change to anything seen
	busy    bool              // something seen changed a moment ago
	listing func(path string) // if set, is told of each folder before it is listed
}

func openScan(path string, earlier map[string]hashed) (*scan, error) {
	var root *os.Root
	resolved, err := filepath.EvalSymlinks(path)
	if err == nil {
		root, err = os.OpenRoot(resolved)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("folder %s: %w", path, fs.ErrNotExist)
	} else if err != nil {
		return nil, fmt.Errorf("folder %s: %w", path, err)
	}
	return &scan{root: root, typed: path, started: time.Now(), earlier: earlier, hashes: make(map[string]hashed, len(earlier))}, nil
}

func (s *scan) close() { _ = s.root.Close() }

func (s *scan) top() source.Node { return &node{scan: s, path: ".", kind: source.KindFolder} }

// saw notes when a file or folder last changed.
func (s *scan) saw(info fs.FileInfo) stamp {
	st := stampOf(info)
	changed := time.Unix(0, st.changed)
	if changed.After(s.newest) {
		s.newest = changed
	}
	// A time far ahead is a file server's wrong clock, and no sign of writing.
	if s.started.Sub(changed) < quiet && time.Until(changed) < quiet {
		s.busy = true
	}
	return st
}

type node struct {
	scan  *scan
	path  string // from the root, with no link in it
	kind  source.Kind
	entry fs.DirEntry
	stamp stamp
}

func (n *node) Name() string { return n.entry.Name() }

func (n *node) Kind() source.Kind { return n.kind }

func (n *node) Children() ([]source.Node, error) {
	if n.scan.listing != nil {
		n.scan.listing(filepath.Join(n.scan.root.Name(), n.path))
	}
	file, err := n.scan.root.Open(n.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries, err := file.ReadDir(source.MaxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	n.scan.saw(info)
	children := make([]source.Node, len(entries))
	for i, entry := range entries {
		children[i] = &node{scan: n.scan, path: filepath.Join(n.path, entry.Name()), kind: kindOf(entry.Type()), entry: entry}
	}
	return children, nil
}

func kindOf(mode fs.FileMode) source.Kind {
	switch {
	case mode.IsRegular():
		return source.KindFile
	case mode.IsDir():
		return source.KindFolder
	case mode&fs.ModeSymlink != 0:
		return source.KindLink
	}
	return source.KindOther
}

// Target respells an absolute link that stays inside the folder as a relative one.
func (n *node) Target() (string, error) {
	target, err := n.scan.root.Readlink(n.path)
	if err != nil {
		return "", err
	}
	target = filepath.ToSlash(target)
	for _, root := range []string{n.scan.root.Name(), n.scan.typed} {
		if rest, ok := strings.CutPrefix(target, filepath.ToSlash(root)+"/"); ok {
			return strings.Repeat("../", strings.Count(filepath.ToSlash(n.path), "/")) + "./" + rest, nil
		}
	}
	return target, nil
}

func (n *node) Stat() (int64, string, error) {
	info, err := n.entry.Info()
	if err != nil {
		return 0, "", err
	}
	n.stamp = n.scan.saw(info)
	if earlier, ok := n.scan.earlier[n.path]; ok && earlier.stamp == n.stamp {
		n.scan.hashes[n.path] = earlier
		return n.stamp.size, earlier.hash, nil
	}
	return n.stamp.size, "", nil
}

func (n *node) Read() ([]byte, string, error) {
	file, err := n.scan.root.Open(n.path)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	data := make([]byte, n.stamp.size+1) // one more, to notice growth
	size, err := io.ReadFull(file, data)
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, "", err
	}
	if int64(size) != n.stamp.size {
		return nil, "", errChanging
	}
	hash := source.Hash(data[:size])
	if n.scan.started.Sub(time.Unix(0, n.stamp.changed)) > clockGrain {
		n.scan.hashes[n.path] = hashed{n.stamp, hash}
	}
	return data[:size], hash, nil
}
