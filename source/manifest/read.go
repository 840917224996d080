package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/internal/yamlx"
	"github.com/grantd/grantd/source"
)

// MaxDeclarations is the most tenants and profiles that one revision may hold.
const MaxDeclarations = 100_000

const (
	maxDocuments  = 2 * MaxDeclarations // in one file, ours or not
	maxUnreadable = 100                 // problems kept for one file
	batchSize     = 64                  // chunks that one worker takes at a time
	// A revision's aliases may stand for freeAliased values, and one more for every few bytes of text.
	freeAliased     = 500_000
	bytesPerAliased = 8
)

// The refusals of a whole revision.
var (
	ErrTooMany = fmt.Errorf("the revision is past the limit of %d declarations; share them among several sources or paths", MaxDeclarations)
	ErrAliases = errors.New("the revision's YAML aliases stand for far more than its own text; share users through a Profile instead")
)

// Read returns a File for each file of the revision, in its order. A file whose hash is unchanged
// is the same pointer as in previous. An error refuses the whole revision; a fault in one file is
// in that File.
func Read(previous []*File, revision *source.Revision) ([]*File, error) {
	known := make(map[string]*File, len(previous))
	for _, file := range previous {
		known[file.Path] = file
	}
	files := make([]*File, len(revision.Files))
	var drafts []*draft
	var kept, certain, size int
	for i, file := range revision.Files {
		old := known[file.Path]
		if old != nil && old.Hash == file.Hash && file.Hash != "" {
			files[i] = old
			kept += len(old.Tenants) + len(old.Profiles)
			continue
		}
		d := newDraft(file, old)
		files[i], drafts = d.file, append(drafts, d)
		// Counting the plain ones first refuses an oversized revision without parsing it.
		if certain, size = certain+d.certain, size+len(file.Data); kept+certain > MaxDeclarations {
			return nil, ErrTooMany
		}
	}
	if kept > MaxDeclarations {
		return nil, ErrTooMany
	}
	var left room
	left.declarations.Store(int64(MaxDeclarations - kept))
	left.aliased.Store(int64(freeAliased + size/bytesPerAliased))
	if err := parse(drafts, &left); err != nil {
		return nil, err
	}
	for _, d := range drafts {
		d.finish()
	}
	return files, nil
}

// draft is a file that is being read.
type draft struct {
	file         *File
	earlier      earlier
	wasOurs      bool
	mentionsUs   bool
	commentedOut bool // a kind is in a comment, as when someone takes a declaration out on purpose
	certain      int  // chunks that are plainly declarations
	chunks       []yamlx.Chunk
	batches      []findings // by chunk number over batchSize
	found        findings
}

func newDraft(file source.File, old *File) *draft {
	d := &draft{file: &File{Path: file.Path, Hash: file.Hash}, earlier: earlierIn(old), wasOurs: old != nil && old.Ours}
	data, err := text.Decode(file.Data)
	if err != nil {
		d.refuse(err.Error())
		return d
	}
	// Without its NULs, text in an encoding that does not parse still shows whose it is.
	words := bytes.ToLower(data)
	if bytes.IndexByte(words, 0) >= 0 {
		words = bytes.ReplaceAll(words, []byte{0}, nil)
	}
	has := func(word string) bool { return bytes.Contains(words, []byte(word)) }
	if !d.wasOurs && !has("grantd") && !has("tenant") && !has("store") {
		return d
	}
	d.mentionsUs, d.commentedOut = has(group), has("kind:")
	for chunk := range yamlx.Split(file.Path, data) {
		if d.chunks = append(d.chunks, chunk); len(d.chunks) > maxDocuments {
			d.chunks = nil
			d.refuse(fmt.Sprintf("the file is past the limit of %d documents; split it", maxDocuments))
			break
		}
		const plain = "\napiVersion: " + group
		if bytes.HasPrefix(chunk.Text, []byte(plain[1:])) || bytes.Contains(chunk.Text, []byte(plain)) {
			d.certain++
		}
	}
	d.batches = make([]findings, (len(d.chunks)+batchSize-1)/batchSize)
	return d
}

func (d *draft) refuse(message string) {
	d.found.broken = append(d.found.broken, tenant.Problem{Position: tenant.Position{File: d.file.Path}, Message: message})
}

// room is what a revision may still hold.
type room struct{ declarations, aliased atomic.Int64 }

func (r *room) take(file string, aliased int) error {
	if r.aliased.Add(-int64(aliased)) < 0 {
		return fmt.Errorf("%s: %w", text.Printable(file), ErrAliases)
	}
	if r.declarations.Add(-1) < 0 {
		return ErrTooMany
	}
	return nil
}

// parse reads the drafts' chunks on every core.
func parse(drafts []*draft, left *room) error {
	type job struct {
		draft  *draft
		chunks []yamlx.Chunk
		found  *findings
	}
	var jobs []job
	for _, d := range drafts {
		for i := range d.batches {
			jobs = append(jobs, job{d, d.chunks[i*batchSize : min((i+1)*batchSize, len(d.chunks))], &d.batches[i]})
		}
	}
	var next atomic.Int64
	var workers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(jobs)) {
		workers.Go(func() error {
			defer next.Store(int64(len(jobs))) // a refusal stops the other workers too
			for i := next.Add(1) - 1; i < int64(len(jobs)); i = next.Add(1) - 1 {
				for _, chunk := range jobs[i].chunks {
					if err := jobs[i].draft.readChunk(chunk, jobs[i].found, left); err != nil {
						return err
					}
				}
			}
			return nil
		})
	}
	return workers.Wait()
}

func (d *draft) readChunk(chunk yamlx.Chunk, found *findings, left *room) error {
	s := stampOf(chunk)
	if declaration, ok := d.earlier.tenantAt(s); ok {
		found.tenants, found.stamps = append(found.tenants, declaration), append(found.stamps, s)
		return left.take(chunk.File, 0)
	}
	documents, problems := chunk.Parse()
	found.broken = append(found.broken, problems...)
	for _, document := range documents {
		if !sharedFormats().read(document, found) {
			continue
		}
		if err := left.take(chunk.File, document.Aliased); err != nil {
			return err
		}
	}
	for _, declaration := range found.tenants[len(found.stamps):] {
		if len(documents) > 1 || len(problems)+len(declaration.Problems) > 0 {
			s = stamp{}
		}
		found.stamps = append(found.stamps, s)
	}
	return nil
}

// finish decides whether the file is ours.
func (d *draft) finish() {
	found := &d.found
	for i := range d.batches {
		found.add(&d.batches[i])
	}
	declares := len(found.tenants)+len(found.profiles)+len(found.unusable) > 0
	onPurpose := found.foreign || d.commentedOut && len(d.chunks) == 0
	if d.wasOurs && !declares && len(found.broken) == 0 && !onPurpose {
		d.refuse("the file held a declaration and is now empty or cut short; restore it, or delete the file to remove what it declared")
	}
	if d.file.Ours = declares || len(found.broken) > 0 && (d.wasOurs || d.mentionsUs); !d.file.Ours {
		return
	}
	d.file.Tenants, d.file.stamps, d.file.Profiles = found.tenants, found.stamps, found.profiles
	unreadable := slices.Concat(found.unusable, found.broken)
	yamlx.Sort(unreadable)
	d.file.Unreadable = slices.Clone(unreadable[:min(len(unreadable), maxUnreadable)])
}
