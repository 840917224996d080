package git

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/grantd/grantd/source"
)

const (
	// maxHeld bounds the blobs kept between Stat and Read, which saves opening each one twice.
	maxHeld       = 32 << 20
	maxLinkTarget = 4096
	maxTagNesting = 16
)

type decoder interface {
	Decode(plumbing.EncodedObject) error
}

func decode(store objects, hash plumbing.Hash, kind plumbing.ObjectType, into decoder) error {
	encoded, err := store.get(hash)
	switch {
	case errors.Is(err, plumbing.ErrObjectNotFound):
		return fmt.Errorf("the repository has no such %s", kind)
	case err != nil:
		return err
	case encoded.Type() != kind:
		return source.Refuse("%s is a %s, not a %s", hash, encoded.Type(), kind)
	case encoded.Size() > source.MaxFileSize:
		return source.Refuse("%s %s is past the limit of %d MiB", kind, hash, source.MaxFileSize>>20)
	}
	return into.Decode(encoded)
}

func readCommit(store objects, hash plumbing.Hash) (*object.Commit, error) {
	var commit object.Commit
	return &commit, decode(store, hash, plumbing.CommitObject, &commit)
}

// findFolder returns the tree at a slash-separated path of a commit.
func findFolder(store objects, commit *object.Commit, path string) (plumbing.Hash, error) {
	hash := commit.TreeHash
	if path == "." {
		return hash, nil
	}
	for name := range strings.SplitSeq(path, "/") {
		var folder object.Tree
		if err := decode(store, hash, plumbing.TreeObject, &folder); err != nil {
			return hash, err
		}
		i := slices.IndexFunc(folder.Entries, func(e object.TreeEntry) bool { return e.Name == name && e.Mode == filemode.Dir })
		if i < 0 {
			return hash, source.RefuseMissing(".", "it has no folder %q", path)
		}
		hash = folder.Entries[i].Hash
	}
	return hash, nil
}

// peel returns what an annotated tag points to in the end, and any other object's own hash.
func peel(store objects, hash plumbing.Hash) (plumbing.Hash, error) {
	for range maxTagNesting {
		encoded, err := store.get(hash)
		if err != nil || encoded.Type() != plumbing.TagObject {
			return hash, err
		}
		var tag object.Tag
		if err := decode(store, hash, plumbing.TagObject, &tag); err != nil {
			return hash, err
		}
		hash = tag.Target
	}
	return hash, errors.New("tags are nested too deeply")
}

// tree presents one commit's files as nodes.
type tree struct {
	store   objects
	earlier map[plumbing.Hash]int64
	sizes   map[plumbing.Hash]int64
	held    int64
}

func newTree(store objects, earlier map[plumbing.Hash]int64) *tree {
	return &tree{store: store, earlier: earlier, sizes: make(map[plumbing.Hash]int64, len(earlier))}
}

func (t *tree) top(hash plumbing.Hash) source.Node {
	return &node{tree: t, entry: object.TreeEntry{Mode: filemode.Dir, Hash: hash}}
}

type node struct {
	tree  *tree
	entry object.TreeEntry
	blob  plumbing.EncodedObject // if Stat had to read it
}

func (n *node) Name() string { return n.entry.Name }

func (n *node) Kind() source.Kind {
	switch mode := n.entry.Mode; {
	case mode == filemode.Dir:
		return source.KindFolder
	case mode == filemode.Symlink:
		return source.KindLink
	case mode.IsFile():
		return source.KindFile
	}
	return source.KindOther
}

func (n *node) Children() ([]source.Node, error) {
	var folder object.Tree
	if err := decode(n.tree.store, n.entry.Hash, plumbing.TreeObject, &folder); err != nil {
		return nil, err
	}
	nodes := make([]node, len(folder.Entries))
	children := make([]source.Node, len(nodes))
	names := make(map[string]bool, len(nodes))
	for i, entry := range folder.Entries {
		// git makes no such tree, and a review would not show what it holds.
		if names[entry.Name] || entry.Name == "." || entry.Name == ".." || strings.Contains(entry.Name, "/") {
			return nil, source.Refuse("the tree has a malformed or repeated entry %q: `git fsck` tells more", entry.Name)
		}
		names[entry.Name] = true
		nodes[i] = node{tree: n.tree, entry: entry}
		children[i] = &nodes[i]
	}
	return children, nil
}

func (n *node) Target() (string, error) {
	if size, _, err := n.Stat(); err != nil || size > maxLinkTarget {
		return "", err // no target: no file system could hold this link
	}
	data, _, err := n.Read()
	return string(data), err
}

func (n *node) Stat() (int64, string, error) {
	t, hash := n.tree, n.entry.Hash
	size, ok := t.earlier[hash]
	if !ok {
		var blob plumbing.EncodedObject
		var err error
		if size, blob, err = t.store.size(hash); err != nil {
			return 0, "", missingBlob(err)
		}
		if t.held += size; t.held <= maxHeld {
			n.blob = blob
		}
	}
	t.sizes[hash] = size
	return size, hash.String(), nil
}

func (n *node) Read() (data []byte, hash string, err error) {
	blob := n.blob
	if n.blob = nil; blob == nil {
		if blob, err = n.tree.store.get(n.entry.Hash); err != nil {
			return nil, "", missingBlob(err)
		}
	}
	reader, err := blob.Reader()
	if err != nil {
		return nil, "", err
	}
	defer reader.Close()
	data = make([]byte, n.tree.sizes[n.entry.Hash])
	_, err = io.ReadFull(reader, data)
	return data, n.entry.Hash.String(), err
}

func missingBlob(err error) error {
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return errors.New("its content is not in the repository: if this is a partial clone, clone it without --filter")
	}
	return err
}
