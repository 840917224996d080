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
		d := newDraft(file, old != nil && old.Ours)
		files[i], drafts = d.file, append(drafts, d)
		// Counting the plain ones first refuses an oversized revision without parsing it.
		if certain, size = certain+d.certain, size+len(file.Data); kept+certain > MaxDeclarations {
			return nil, ErrTooMany
		}
	}
	if kept > MaxDeclarations {
		return nil, ErrTooMany
	}
	if err := parse(drafts, MaxDeclarations-kept, freeAliased+size/bytesPerAliased); err != nil {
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
	wasOurs      bool
	mentionsUs   bool
	commentedOut bool // a kind is in a comment, as when someone takes a declaration out on purpose
	certain      int  // chunks that are plainly declarations
	chunks       []yamlx.Chunk
	batches      []findings // by chunk number over batchSize
	found        findings
}

func newDraft(file source.File, wasOurs bool) *draft {
	d := &draft{file: &File{Path: file.Path, Hash: file.Hash}, wasOurs: wasOurs}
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
	if !wasOurs && !has("grantd") && !has("tenant") && !has("store") {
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

// parse reads the drafts' chunks on every core, within the room that the revision has left.
func parse(drafts []*draft, maxDeclared, maxAliased int) error {
	type job struct {
		chunks []yamlx.Chunk
		found  *findings
	}
	var jobs []job
	for _, d := range drafts {
		for i := range d.batches {
			jobs = append(jobs, job{d.chunks[i*batchSize : min((i+1)*batchSize, len(d.chunks))], &d.batches[i]})
		}
	}
	formats := sharedFormats()
	var next, declared, aliased atomic.Int64
	work := func() error {
		for i := next.Add(1) - 1; i < int64(len(jobs)); i = next.Add(1) - 1 {
			found := jobs[i].found
			for _, chunk := range jobs[i].chunks {
				documents, problems := chunk.Parse()
				found.broken = append(found.broken, problems...)
				for _, document := range documents {
					ours := formats.read(document, found)
					if ours && aliased.Add(int64(document.Aliased)) > int64(maxAliased) {
						return fmt.Errorf("%s: %w", text.Printable(chunk.File), ErrAliases)
					}
					if ours && declared.Add(1) > int64(maxDeclared) {
						return ErrTooMany
					}
				}
			}
		}
		return nil
	}
	var workers errgroup.Group
	for range min(runtime.GOMAXPROCS(0), len(jobs)) {
		workers.Go(func() error {
			defer next.Store(int64(len(jobs))) // a refusal stops the other workers too
			return work()
		})
	}
	return workers.Wait()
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
	d.file.Tenants, d.file.Profiles = found.tenants, found.profiles
	unreadable := slices.Concat(found.unusable, found.broken)
	yamlx.Sort(unreadable)
	d.file.Unreadable = slices.Clone(unreadable[:min(len(unreadable), maxUnreadable)])
}
