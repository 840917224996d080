package git

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/go-git/go-billy/v5/memfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/idxfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"

	"github.com/grantd/grantd/source"
)

// pack is what a server sent, kept compressed in memory.
type pack struct {
	file *packfile.Packfile
}

// readPack receives a pack and indexes it. go-git sets no limit on what a pack inflates to, so that
// is measured first, as it arrives. A pack with history holds many revisions, and is bounded only
// in its own size and in each object's.
func readPack(ctx context.Context, stream io.Reader, history bool) (objects, error) {
	file, err := memfs.New().Create("pack")
	if err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: stream, N: source.MaxRevisionSize + 1}
	received := io.TeeReader(limited, file)
	if err = measure(packfile.NewScanner(received), history); err == nil {
		_, err = io.Copy(io.Discard, received)
	}
	if limited.N == 0 {
		return nil, source.Refuse("the download is past the limit of %d MiB", source.MaxRevisionSize>>20)
	} else if err != nil {
		return nil, err
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	writer := &indexWriter{stopped: ctx.Err}
	parser, err := packfile.NewParser(packfile.NewScanner(file), writer)
	if err != nil {
		return nil, err
	}
	if _, err := parser.Parse(); err != nil {
		return nil, fmt.Errorf("read pack: %w", err)
	}
	index, err := writer.Index()
	if err != nil {
		return nil, fmt.Errorf("index pack: %w", err)
	}
	return pack{packfile.NewPackfileWithCache(index, nil, file, cache.NewObjectLRU(objectCacheSize), 0)}, nil
}

func measure(scanner *packfile.Scanner, history bool) error {
	_, count, err := scanner.Header()
	if err != nil {
		return fmt.Errorf("receive pack: %w", err)
	}
	var budget source.Budget
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return fmt.Errorf("receive pack: %w", err)
		}
		if history {
			budget = source.Budget{}
		}
		const name = "the commit's content"
		if err := errors.Join(budget.AddEntries(name, 1), budget.AddBytes(name, header.Length)); err != nil {
			return err
		}
		var start deltaStart
		if _, _, err := scanner.NextObject(&start); err != nil {
			return fmt.Errorf("receive pack: %w", err)
		}
		if header.Type.IsDelta() {
			if err := budget.AddBytes(name, max(start.resultSize()-header.Length, 0)); err != nil {
				return err
			}
		}
	}
	return nil
}

// deltaStart keeps the first bytes of a delta, which give the sizes of its base and of its result.
type deltaStart struct {
	bytes [2 * binary.MaxVarintLen64]byte
	count int
}

func (d *deltaStart) Write(p []byte) (int, error) {
	d.count += copy(d.bytes[d.count:], p)
	return len(p), nil
}

func (d *deltaStart) resultSize() int64 {
	const tooLarge = 4 * source.MaxRevisionSize
	_, skip := binary.Uvarint(d.bytes[:])
	if skip <= 0 {
		return tooLarge
	}
	size, length := binary.Uvarint(d.bytes[skip:])
	if length <= 0 || size > tooLarge {
		return tooLarge
	}
	return int64(size)
}

// indexWriter lets a context end the indexing.
type indexWriter struct {
	idxfile.Writer
	stopped func() error
}

func (w *indexWriter) OnInflatedObjectHeader(plumbing.ObjectType, int64, int64) error {
	return w.stopped()
}

func (p pack) get(hash plumbing.Hash) (plumbing.EncodedObject, error) { return p.file.Get(hash) }

func (p pack) size(hash plumbing.Hash) (int64, plumbing.EncodedObject, error) {
	offset, err := p.file.FindOffset(hash)
	if err != nil {
		return 0, nil, err
	}
	size, err := p.file.GetSizeByOffset(offset)
	return size, nil, err
}
