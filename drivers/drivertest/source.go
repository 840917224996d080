package drivertest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/source"
)

// memorySource is a source whose every edit is a new revision. It is not edited during a fetch.
type memorySource struct {
	files []source.File
	edits int
}

// set replaces a file, or removes it if the text is empty.
func (s *memorySource) set(path, text string) {
	s.edits++
	s.files = slices.DeleteFunc(slices.Clone(s.files), func(f source.File) bool { return f.Path == path })
	if text != "" {
		s.files = append(s.files, source.File{Path: path, Hash: digest(text), Data: []byte(text)})
	}
	slices.SortFunc(s.files, func(a, b source.File) int { return strings.Compare(a.Path, b.Path) })
}

func (s *memorySource) Fetch(_ context.Context, known source.Known) (*source.Revision, error) {
	id := digest(fmt.Sprint(s.edits))
	if id == known.ID {
		return nil, source.ErrUnchanged
	}
	return &source.Revision{ID: id, Author: "Platform Team <platform@example.com>", Files: s.files}, nil
}

func digest(text string) string { return fmt.Sprintf("%.20x", sha256.Sum256([]byte(text))) }
