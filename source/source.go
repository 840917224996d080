// Package source is the contract for fetching revisions. The sources are the folders below it.
package source

import (
	"context"
	"errors"
	"time"
)

// ErrUnchanged says that the source is still at the known revision.
var ErrUnchanged = errors.New("the source is unchanged")

// Source fetches revisions. One call runs at a time.
type Source interface {
	// Fetch returns the current revision once it is verified and within the limits, or ErrUnchanged
	// if that is the known one. It ends soon after its context does.
	Fetch(ctx context.Context, known Known) (*Revision, error)
}

// Watcher is a Source that notices changes sooner than polling would.
type Watcher interface {
	// Watch calls wake after each burst of changes, until its context ends.
	Watch(ctx context.Context, wake func()) error
}

// Known is what the caller already has. The zero value is nothing.
type Known struct {
	ID     string
	Hashes map[string]string // by path
}

// Revision is one state of the source.
type Revision struct {
	ID     string // a full commit hash or a digest
	Author string // empty if unknown
	Time   time.Time
	Files  []File // each YAML file under the paths, sorted by path
}

// File is one YAML file of a revision.
type File struct {
	Path string // slash-separated, from the source's root
	Hash string // changes whenever the content does
	Data []byte // may be left out if Hash is the known one
}
