package oci

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"strings"

	"github.com/grantd/grantd/source"
)

const (
	gzipMagic = "\x1f\x8b"
	// maxOverhead bounds what an archive holds beside its files' content. 100,000 files with
	// extended headers take 200 MB.
	maxOverhead = source.MaxRevisionSize
)

// opener hands an archive's bytes to read. It may be called again, and gives the same bytes.
type opener func(read func(io.Reader) error) error

// addArchive adds an archive's entries, with the content of its YAML files while there is room.
func (b *bundle) addArchive(open opener) error {
	var entries []*entry // one for each header, in order
	loadRest := func(*entry) error { return b.reread(open, entries) }
	return open(func(stream io.Reader) error {
		return b.eachHeader(stream, func(header *tar.Header, content io.Reader) error {
			e, err := newEntry(header)
			if err == nil {
				err = b.add(header.Name, e)
			}
			if err != nil {
				return err
			}
			e.load = loadRest
			entries = append(entries, e)
			if e.kind != source.KindFile || !source.IsYAML(e.name) || e.size > b.room {
				return nil
			}
			b.room -= e.size
			return e.fill(content)
		})
	})
}

// reread loads, in one more pass, all the wanted files that the first did not keep.
func (b *bundle) reread(open opener, entries []*entry) error {
	b.overhead = 0
	return open(func(stream io.Reader) error {
		next := 0
		return b.eachHeader(stream, func(header *tar.Header, content io.Reader) error {
			if next == len(entries) || entries[next].kind == source.KindFile && entries[next].size != header.Size {
				return errors.New("it changed between two readings")
			}
			e := entries[next]
			if next++; !e.wanted || e.data != nil {
				return nil
			}
			return e.fill(content)
		})
	})
}

func (e *entry) fill(content io.Reader) error {
	e.data = make([]byte, e.size)
	if _, err := io.ReadFull(content, e.data); err != nil {
		return err
	}
	e.hash = source.Hash(e.data)
	return nil
}

func newEntry(header *tar.Header) (*entry, error) {
	switch header.Typeflag {
	case tar.TypeReg, tar.TypeGNUSparse:
		return &entry{kind: source.KindFile, size: header.Size}, nil
	case tar.TypeDir:
		return &entry{kind: source.KindFolder}, nil
	case tar.TypeSymlink:
		return &entry{kind: source.KindLink, target: strings.Clone(header.Linkname)}, nil
	case tar.TypeLink: // its target starts at the root
		name, nameErr := inside(header.Name)
		target, targetErr := inside(header.Linkname)
		return &entry{kind: source.KindLink, target: strings.Repeat("../", strings.Count(name, "/")) + target}, errors.Join(nameErr, targetErr)
	}
	return &entry{kind: source.KindOther, size: header.Size}, nil
}

// eachHeader reads a tar or a tar.gz.
func (b *bundle) eachHeader(stream io.Reader, visit func(header *tar.Header, content io.Reader) error) error {
	buffered := bufio.NewReaderSize(stream, 64<<10)
	stream = buffered
	if magic, _ := buffered.Peek(len(gzipMagic)); string(magic) == gzipMagic {
		var err error
		if stream, err = gzip.NewReader(buffered); err != nil {
			return err
		}
	}
	// The tar reader takes in extended headers unseen, so the stream itself is metered. A file's
	// content is credited, as the budget counts that.
	metered := &io.LimitedReader{R: stream, N: maxOverhead - b.overhead}
	defer func() { b.overhead = maxOverhead - metered.N }()
	archive := tar.NewReader(metered)
	for {
		header, err := archive.Next()
		switch {
		case metered.N <= 0:
			return source.Refuse("the archive's headers are past the limit of %d MiB", maxOverhead>>20)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // add has the better message
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if header.Typeflag == tar.TypeReg {
			metered.N += min(header.Size, source.MaxRevisionSize)
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}
