package loop

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/manifest"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/admit"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/plan"
)

// fetchDeadline bounds one fetch, whatever the source's own deadlines are.
const fetchDeadline = 3 * time.Minute

// feed turns fetches into revisions for the engine, and keeps the last good one in the journal.
type feed struct {
	Options
	admitter *admit.Admitter

	status    state.Source
	revision  *plan.Revision
	files     []*manifest.File
	known     source.Known
	stored    *plan.Revision    // the last whose files reached the journal
	journaled map[string]string // the hash of each file that the journal has, by path
}

// load reads the last good revision from the journal.
func (f *feed) load(ctx context.Context) (err error) {
	if f.Journal == nil {
		return nil
	}
	if f.status, err = f.Journal.Source(ctx); err != nil {
		return err
	}
	if f.files, err = f.Journal.Files(ctx); err != nil {
		return err
	}
	f.journaled = hashesOf(f.files)
	if f.Program != "" && f.status.Program == f.Program && f.status.Identity == identity(f.Config.Source) {
		f.known = source.Known{ID: f.status.Revision, Hashes: f.journaled}
	}
	return nil
}

func hashesOf(files []*manifest.File) map[string]string {
	hashes := make(map[string]string, len(files))
	for _, file := range files {
		hashes[file.Path] = file.Hash
	}
	return hashes
}

// poll fetches once. It fails if that leaves the engine with no revision, or if the journal does.
func (f *feed) poll(ctx context.Context, engine *apply.Engine) error {
	fetchErr := f.fetch(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	f.report(fetchErr)
	if f.revision == nil && f.status.Revision != "" {
		f.admit(f.files)
	}
	status := f.status
	if f.revision == nil {
		fetchErr = fmt.Errorf("fetch the source: %w", fetchErr)
		if f.Preview {
			return fetchErr
		}
		return errors.Join(fetchErr, f.Journal.Commit(ctx, state.Update{Source: &status}))
	}

	update, hashes := state.Update{}, f.journaled
	if f.stored != f.revision {
		update, hashes = f.unjournaled()
	}
	update.Source = &status
	err := engine.SetRevision(ctx, f.revision, fetchErr == nil, update)
	if err == nil {
		f.stored, f.journaled = f.revision, hashes
	}
	return err
}

func (f *feed) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchDeadline)
	defer cancel()
	fetched, err := f.Source.Fetch(ctx, f.known)
	if errors.Is(err, source.ErrUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	previous := f.files
	if f.known.ID == "" {
		// With no hash each is parsed again, yet is known to have held a declaration.
		previous = nil
		for _, file := range f.files {
			previous, f.journaled[file.Path] = append(previous, &manifest.File{Path: file.Path, Ours: true}), ""
		}
	}
	files, err := manifest.Read(previous, fetched)
	if err != nil {
		return fmt.Errorf("revision %s is refused: %w", text.ShortRevision(fetched.ID), err)
	}
	if fetched.ID != f.status.Revision {
		f.Log.Info("new revision", "revision", fetched.ID, "author", fetched.Author)
	}
	f.status = state.Source{
		Revision: fetched.ID, Author: fetched.Author, Time: fetched.Time.UTC(),
		Identity: identity(f.Config.Source), Program: f.Program, Error: f.status.Error,
	}
	f.admit(files)
	f.known = source.Known{ID: fetched.ID, Hashes: hashesOf(files)}
	return nil
}

func (f *feed) admit(files []*manifest.File) {
	result := f.admitter.Admit(files)
	f.files = files
	f.revision = &plan.Revision{ID: f.status.Revision, Author: f.status.Author, Source: f.status.Identity, Result: result}
	f.status.Problems = nil
	for _, problem := range slices.Concat(result.Unreadable, result.Loose) {
		f.status.Problems = append(f.status.Problems, problem.Error())
	}
	if len(f.status.Problems) > 0 {
		f.Log.Warn("the revision has faults", "revision", f.status.Revision, "problems", text.List(f.status.Problems, 5))
	}
}

func (f *feed) report(fetchErr error) {
	if fetchErr == nil {
		if f.status.Error != "" {
			f.Log.Info("the source works again")
		}
		f.status.Error, f.status.FetchedAt = "", time.Now().UTC().Truncate(time.Millisecond)
		return
	}
	f.status.Error = fetchErr.Error()
	f.Log.Error("the source could not be fetched, or its revision is refused", "error", fetchErr, "lastGoodRevision", f.status.Revision)
}

// unjournaled returns the writes that bring the journal to the files in force, and their hashes.
func (f *feed) unjournaled() (update state.Update, hashes map[string]string) {
	hashes = make(map[string]string, len(f.journaled))
	for _, file := range f.files {
		if !file.Ours {
			continue
		}
		if hashes[file.Path] = file.Hash; f.journaled[file.Path] != file.Hash {
			update.Files = append(update.Files, file)
		}
	}
	for path := range f.journaled {
		if _, ok := hashes[path]; !ok {
			update.DropFiles = append(update.DropFiles, path)
		}
	}
	return update, hashes
}

// identity stands for the settings that decide what a source declares. It is stored in records, so
// the same settings must give the same identity in every release.
func identity(s config.Source) string {
	address := []string{"dir", s.Dir}
	switch {
	case s.Git != nil:
		address = []string{"git", s.Git.URL, s.Git.Branch, s.Git.Tag, s.Git.Semver, s.Git.Commit}
	case s.OCI != nil:
		address = []string{"oci", s.OCI.URL, s.OCI.Tag, s.OCI.Semver, s.OCI.Digest}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", address, slices.Sorted(slices.Values(s.Paths)), slices.Sorted(slices.Values(s.Exclude))))
	return hex.EncodeToString(sum[:8])
}
