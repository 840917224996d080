package state

import (
	"context"
	"time"

	"github.com/grantd/grantd/source/manifest"
)

// Source is the last good revision, and how the last fetch went.
type Source struct {
	Revision string    `json:"revision"`
	Author   string    `json:"author,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	// Identity stands for the settings that decide what the source declares.
	Identity string `json:"identity,omitempty"`
	// Program identifies the binary that parsed the files. Another may read them differently.
	Program   string    `json:"program,omitempty"`
	FetchedAt time.Time `json:"fetchedAt,omitzero"` // when the source was last seen at this revision
	Error     string    `json:"error,omitempty"`    // why the last fetch failed
	// Problems are the revision's faults that belong to no tenant, such as a file that does not parse.
	Problems []string `json:"problems,omitempty"`
}

// Source returns the last good revision, which is zero if there is none.
func (j *Journal) Source(ctx context.Context) (Source, error) {
	sources, err := bodies[Source](ctx, j, `SELECT body FROM source`)
	if err != nil || len(sources) == 0 {
		return Source{}, err
	}
	return sources[0], nil
}

// Files returns the last good revision's declarations.
func (j *Journal) Files(ctx context.Context) ([]*manifest.File, error) {
	return bodies[*manifest.File](ctx, j, `SELECT body FROM files ORDER BY path`)
}
