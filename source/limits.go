package source

import (
	"errors"
	"fmt"
	"time"

	"github.com/grantd/grantd/internal/text"
)

// The limits of one revision.
const (
	MaxFileSize     = 64 << 20
	MaxRevisionSize = 256 << 20
	// MaxEntries bounds the files and folders looked at, which links and repeated Git trees can multiply.
	MaxEntries = 250_000
)

// FetchTimeout bounds a whole fetch.
const FetchTimeout = 3 * time.Minute

// RefusedError says that the source answered, and that what it holds is not acceptable.
type RefusedError struct {
	// Missing is the path that the source lacks, if that is the reason.
	Missing string
	reason  string
}

func (e *RefusedError) Error() string { return text.Printable(e.reason) }

// Refuse returns a RefusedError. The arguments may hold the source's own text.
func Refuse(format string, args ...any) error {
	return &RefusedError{reason: fmt.Sprintf(format, args...)}
}

// RefuseMissing is Refuse for a source that lacks a path.
func RefuseMissing(path, format string, args ...any) error {
	return &RefusedError{Missing: path, reason: fmt.Sprintf(format, args...)}
}

// IsRefused reports whether err blames the revision, and not the way to it.
func IsRefused(err error) bool {
	_, ok := errors.AsType[*RefusedError](err)
	return ok
}

// Budget counts a revision against the limits. The zero value has counted nothing.
type Budget struct {
	bytes   int64
	entries int
}

// AddBytes counts the size of what is named, before it is read.
func (b *Budget) AddBytes(name string, size int64) error {
	if size < 0 || size > MaxRevisionSize-b.bytes {
		return Refuse("%s takes the revision past the limit of %d MiB once unpacked: make the source smaller",
			name, MaxRevisionSize>>20)
	}
	b.bytes += size
	return nil
}

// AddEntries counts files and folders found at what is named.
func (b *Budget) AddEntries(name string, count int) error {
	if b.entries += count; b.entries > MaxEntries {
		return Refuse("%s takes the revision past the limit of %d files and folders: make the source smaller",
			name, MaxEntries)
	}
	return nil
}

// LastRefusal remembers why a revision was refused, so that each poll does not download it again.
type LastRefusal struct {
	key string
	err error
}

// Try calls fetch, unless that was last refused under the same key. The key must cover all that
// the refusal depends on.
func (l *LastRefusal) Try(key string, fetch func() (*Revision, error)) (*Revision, error) {
	if l.err != nil && l.key == key {
		return nil, l.err
	}
	revision, err := fetch()
	if IsRefused(err) {
		l.key, l.err = key, err
	}
	return revision, err
}
