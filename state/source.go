package state

import (
	"context"
	"database/sql"
	"time"

	"github.com/grantd/grantd/source/manifest"
)

// Source is the last good revision, and how the last fetch went.
type Source struct {
	Revision string    `json:"revision"`
	Author   string    `json:"author,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	// Identity stands for the settings that decide what the source declares.
	Identity  string    `json:"identity,omitempty"`
	FetchedAt time.Time `json:"fetchedAt,omitzero"` // when the source was last seen at this revision
	Error     string    `json:"error,omitempty"`    // why the last fetch failed
	// Problems are the revision's faults that belong to no tenant, such as a file that does not parse.
	Problems []string `json:"problems,omitempty"`
}

// FileHash identifies one stored file of the last good revision.
type FileHash struct{ Path, Hash string }

// Source returns the last good revision, which is zero if there is none.
func (j *Journal) Source(ctx context.Context) (Source, error) {
	sources, err := bodies[Source](ctx, j, `SELECT body FROM source`)
	if err != nil || len(sources) == 0 {
		return Source{}, err
	}
	return sources[0], nil
}

// FileHashes lists the last good revision's files, at less cost than Files.
func (j *Journal) FileHashes(ctx context.Context) ([]FileHash, error) {
	hashes, err := collect(ctx, j.db, func(rows *sql.Rows) (f FileHash, err error) {
		err = rows.Scan(&f.Path, &f.Hash)
		return f, err
	}, `SELECT path, hash FROM files`)
	return hashes, j.explain("read journal", err)
}

// Files returns the last good revision's declarations.
func (j *Journal) Files(ctx context.Context) ([]*manifest.File, error) {
	return bodies[*manifest.File](ctx, j, `SELECT body FROM files ORDER BY path`)
}
