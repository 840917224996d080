package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-billy/v5"
	"github.com/go-git/go-billy/v5/helper/chroot"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	gitconfig "github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/storer"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

const (
	objectCacheSize = 16 * cache.MiByte
	// smallObject is the size up to which an object is read as soon as it is looked at.
	smallObject = 64 << 10
)

var (
	errNoRepository = errors.New("no Git repository is there")
	errReftable     = errors.New("the repository keeps its refs in a reftable: run `git refs migrate --ref-format=files` in it")
)

// local is a repository on this machine. It is opened anew for each fetch, since git may have
// repacked it. go-git's PlainOpen is not used: it refuses harmless extensions, such as the one
// that a sparse checkout turns on.
type local struct {
	storage *filesystem.Storage
}

func openLocal(path string) (*local, error) {
	own, err := gitFolder(path)
	if err != nil {
		return nil, err
	}
	common := own
	files := folderFS(own)
	if shared, ok := readPointer(filepath.Join(own, "commondir"), ""); ok { // a linked work tree
		common = shared
		files = dotgit.NewRepositoryFilesystem(files, folderFS(common))
	}
	if err := checkFormat(filepath.Join(common, "config")); err != nil {
		return nil, err
	}
	return &local{filesystem.NewStorageWithOptions(files, cache.NewObjectLRU(objectCacheSize), filesystem.Options{
		KeepDescriptors:      true,
		LargeObjectThreshold: smallObject,
		AlternatesFS:         folderFS(string(filepath.Separator)),
	})}, nil
}

func folderFS(path string) billy.Filesystem { return chroot.New(osfs.Default, path) }

// gitFolder returns the folder that holds HEAD, for a work tree or a bare repository.
func gitFolder(path string) (string, error) {
	dotGit := filepath.Join(path, ".git")
	if target, ok := readPointer(dotGit, "gitdir:"); ok {
		dotGit = target
	}
	has := func(folder, name string) error {
		_, err := os.Stat(filepath.Join(folder, name))
		return err
	}
	inWorkTree := has(dotGit, "HEAD")
	if inWorkTree == nil || errors.Is(inWorkTree, fs.ErrPermission) {
		return dotGit, inWorkTree
	}
	if has(path, "HEAD") == nil && has(path, "objects") == nil {
		return path, nil
	}
	return "", errNoRepository
}

// readPointer reads a file that holds the path of a folder.
func readPointer(file, prefix string) (string, bool) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", false
	}
	target := strings.TrimSpace(strings.TrimPrefix(string(data), prefix))
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(file), target)
	}
	return target, true
}

func checkFormat(file string) error {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	settings := gitconfig.New()
	// The format comes first in the file, so a later line that go-git cannot parse does no harm.
	_ = gitconfig.NewDecoder(bytes.NewReader(data)).Decode(settings)
	extensions := settings.Section("extensions")
	if extensions.Option("objectformat") == "sha256" {
		return errSHA256
	}
	if extensions.Option("refstorage") == "reftable" {
		return errReftable
	}
	return nil
}

func (l *local) ref(name plumbing.ReferenceName) (tip, error) {
	ref, err := storer.ResolveReference(l.storage, name)
	if err != nil {
		return tip{}, err
	}
	t := tip{ref: name, object: ref.Hash(), commit: ref.Hash()}
	if name.IsTag() {
		if t.commit, err = peel(l, t.object); err != nil {
			return tip{}, fmt.Errorf("tag %s: %w", name.Short(), err)
		}
	}
	return t, nil
}

func (l *local) tags() ([]string, error) {
	refs, err := l.storage.IterReferences()
	if err != nil {
		return nil, err
	}
	var tags []string
	err = refs.ForEach(func(ref *plumbing.Reference) error {
		if tag, ok := strings.CutPrefix(ref.Name().String(), "refs/tags/"); ok {
			tags = append(tags, tag)
		}
		return nil
	})
	return tags, err
}

func (l *local) objects(context.Context, tip) (objects, error) { return l, nil }

func (l *local) get(hash plumbing.Hash) (plumbing.EncodedObject, error) {
	return l.storage.EncodedObject(plumbing.AnyObject, hash)
}

func (l *local) size(hash plumbing.Hash) (int64, plumbing.EncodedObject, error) {
	object, err := l.get(hash)
	if err != nil {
		return 0, nil, err
	}
	return object.Size(), object, nil
}

func (l *local) close() { _ = l.storage.Close() }
