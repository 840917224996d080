// Package dir reads revisions from a folder, and watches it for changes.
package dir

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/source"
)

const (
	// quiet is how long a folder must rest before a burst of changes counts as over.
	quiet = 100 * time.Millisecond
	// patience is the longest wait for that, so that a busy folder is still read.
	patience = 2 * time.Second
)

type folder struct {
	path   string
	scope  source.Scope
	hashes map[string]hashed // by real path, from the last scan
}

// New returns the source for cfg.Dir. It is also a source.Watcher.
func New(cfg config.Source) (source.Source, error) {
	if len(cfg.Verify.KeyFiles) > 0 {
		return nil, errors.New("source.verify: a folder carries no signature: use a git or oci source, or remove verify")
	}
	scope, err := source.NewScope(cfg.Paths, cfg.Exclude)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return nil, fmt.Errorf("source.dir: %w", err)
	}
	return &folder{path: path, scope: scope}, nil
}

// Fetch implements source.Source. A folder that is being written is given time to settle, because
// a file caught between its truncation and its new content would look like a tenant that left.
func (f *folder) Fetch(ctx context.Context, known source.Known) (*source.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, source.FetchTimeout)
	defer cancel()
	giveUp := time.Now().Add(patience)
	for {
		revision, busy, err := f.read(ctx, known)
		if err == nil && revision.ID == known.ID {
			return nil, source.ErrUnchanged
		}
		nothingToLose := err == nil && known.ID == ""
		if !busy || nothingToLose || time.Now().After(giveUp) {
			return revision, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(quiet):
		}
	}
}

// read scans the folder once, and reports whether it was changing at the time.
func (f *folder) read(ctx context.Context, known source.Known) (revision *source.Revision, busy bool, err error) {
	s, err := openScan(f.path, f.hashes)
	if err != nil {
		return nil, false, err
	}
	defer s.close()
	files, err := f.scope.Files(ctx, s.top(), known)
	if err != nil {
		busy = errors.Is(err, fs.ErrNotExist) || errors.Is(err, errChanging) || s.busy && source.IsRefused(err)
		return nil, busy, fmt.Errorf("folder %s: %w", f.path, err)
	}
	f.hashes = s.hashes
	return &source.Revision{ID: digest(files), Time: s.newest, Files: files}, s.busy, nil
}

func digest(files []source.File) string {
	sum := sha256.New()
	var line []byte
	for _, file := range files {
		line = append(append(append(line[:0], file.Hash...), file.Path...), 0)
		sum.Write(line)
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
}
