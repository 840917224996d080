package oci

import (
	"io/fs"
	"path"
	"strings"

	"github.com/grantd/grantd/source"
)

const (
	// maxHeld bounds the content kept before a bundle is known to be within the limits. What does
	// not fit is fetched again afterwards, so a refusal costs little memory and no disk.
	maxHeld = 64 << 20
	// maxNames bounds the names and link targets, of which a tar allows a megabyte each.
	maxNames   = 16 << 20
	maxPathLen = 4096
)

// bundle is the tree of files that a manifest's layers make.
type bundle struct {
	root     *entry
	budget   source.Budget
	room     int64 // for content
	names    int
	overhead int64 // bytes of archives that were no file's content
}

func newBundle(room int64) *bundle {
	return &bundle{root: &entry{kind: source.KindFolder}, room: room}
}

// entry is a source.Node of a bundle.
type entry struct {
	name     string
	kind     source.Kind
	wanted   bool // the scope counts it
	children map[string]*entry
	target   string
	size     int64
	hash     string
	data     []byte
	load     func(*entry) error // sets data and hash
}

func (e *entry) Name() string { return e.name }

func (e *entry) Kind() source.Kind { return e.kind }

func (e *entry) Target() (string, error) { return e.target, nil }

func (e *entry) Children() ([]source.Node, error) {
	nodes := make([]source.Node, 0, len(e.children))
	for _, child := range e.children {
		nodes = append(nodes, child)
	}
	return nodes, nil
}

func (e *entry) Stat() (int64, string, error) {
	e.wanted = true
	return e.size, e.hash, nil
}

func (e *entry) Read() ([]byte, string, error) {
	if e.data == nil {
		if err := e.load(e); err != nil {
			return nil, "", err
		}
	}
	return e.data, e.hash, nil
}

// addFile adds a file that is fetched only if it is needed.
func (b *bundle) addFile(name string, size int64, hash string, fetch func() ([]byte, error)) error {
	return b.add(name, &entry{kind: source.KindFile, size: size, hash: hash, load: func(e *entry) (err error) {
		e.data, err = fetch()
		return err
	}})
}

// add puts an entry at a path. As when a tar is extracted, a later file replaces an earlier one.
func (b *bundle) add(name string, e *entry) error {
	clean, err := inside(name)
	if err != nil {
		return err
	}
	if err := b.budget.AddBytes(clean, e.size); err != nil {
		return err
	}
	if b.names += len(path.Base(clean)) + len(e.target); b.names > maxNames {
		return source.Refuse("%.80s takes the bundle past the limit of %d MiB of names", clean, maxNames>>20)
	}
	if err := b.budget.AddEntries(clean, 1); err != nil {
		return err
	}
	folder, err := b.folder(path.Dir(clean))
	if err != nil {
		return err
	}
	e.name = strings.Clone(path.Base(clean))
	earlier := folder.children[e.name]
	if clean == "." {
		earlier = b.root
	}
	switch {
	case strings.HasPrefix(e.name, ".wh."):
		return source.Refuse("%s removes a file of an earlier layer: push the folder itself, not a container image", clean)
	case earlier != nil && (earlier.kind == source.KindFolder) != (e.kind == source.KindFolder):
		return source.Refuse("%s is in the bundle both as a folder and as something else", clean)
	case earlier == nil || e.kind != source.KindFolder:
		folder.put(e)
	}
	return nil
}

// folder returns the folder at a path, making those on the way that the archive did not list.
func (b *bundle) folder(name string) (*entry, error) {
	folder := b.root
	if name == "." {
		return folder, nil
	}
	for part := range strings.SplitSeq(name, "/") {
		next := folder.children[part]
		if next == nil {
			if err := b.budget.AddEntries(name, 1); err != nil {
				return nil, err
			}
			b.names += len(part)
			next = &entry{name: strings.Clone(part), kind: source.KindFolder}
			folder.put(next)
		}
		if folder = next; folder.kind != source.KindFolder {
			return nil, source.Refuse("the bundle has entries in %s, but %s is a link or a file", name, part)
		}
	}
	return folder, nil
}

func (e *entry) put(child *entry) {
	if e.children == nil {
		e.children = map[string]*entry{}
	}
	e.children[child.name] = child
}

// inside cleans an entry's name, and refuses one that leaves the bundle.
func inside(name string) (string, error) {
	if len(name) > maxPathLen {
		return "", source.Refuse("the name %.80s... is past the limit of %d bytes", name, maxPathLen)
	}
	clean := path.Clean(name)
	if !fs.ValidPath(strings.ToValidUTF8(clean, "?")) {
		return "", source.Refuse("the entry %q leads outside the bundle: pack it from within its folder", name)
	}
	return clean, nil
}
