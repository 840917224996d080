package oci

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"io/fs"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/source"
)

// member is an entry of a test's archive.
type member struct {
	kind    byte
	name    string
	content string // or a link's target
}

func file(name, content string) member { return member{tar.TypeReg, name, content} }

func link(name, target string) member { return member{tar.TypeSymlink, name, target} }

func tarOf(t testing.TB, members ...member) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, m := range members {
		header, content := &tar.Header{Typeflag: m.kind, Name: m.name, Linkname: m.content}, ""
		if m.kind == tar.TypeReg {
			header.Size, header.Linkname, content = int64(len(m.content)), "", m.content
		}
		if err := archive.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(archive, content); err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func gzipOf(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write(data) // a buffer takes everything
	_ = w.Close()
	return out.Bytes()
}

func readArchive(ctx context.Context, data []byte, room int64) ([]source.File, error) {
	b := newBundle(room)
	if err := b.addArchive(func(read func(io.Reader) error) error { return read(bytes.NewReader(data)) }); err != nil {
		return nil, err
	}
	scope, err := source.NewScope(nil, nil)
	if err != nil {
		return nil, err
	}
	return scope.Files(ctx, b.root, source.Known{})
}

type archiveCase struct {
	name    string
	members []member
	want    map[string]string
	refusal string
}

func archiveCases() []archiveCase {
	long := strings.Repeat("folder/", 40) + "é.yaml"
	return []archiveCase{
		{name: "folders need not be listed", members: []member{{tar.TypeDir, "./", ""}, file("./a/b.YML", "b"), {tar.TypeDir, "a/", ""}, file(long, "")},
			want: map[string]string{"a/b.YML": "b", long: ""}},
		{name: "the later of two files wins", members: []member{file("a.yaml", "old"), file("a.yaml", "newer")}, want: map[string]string{"a.yaml": "newer"}},
		{name: "a link inside is read", members: []member{link("t/a.yaml", "../.store/a.txt"), file(".store/a.txt", "a")}, want: map[string]string{"t/a.yaml": "a"}},
		{name: "a hard link is read", members: []member{file(".old/a.yaml", "a"), {tar.TypeLink, "t/a.yaml", ".old/a.yaml"}}, want: map[string]string{"t/a.yaml": "a"}},
		{name: "a pipe is passed over", members: []member{{tar.TypeFifo, "pipe", ""}, file("a.yaml", "a")}, want: map[string]string{"a.yaml": "a"}},
		{name: "a name that climbs out", members: []member{file("a/../../b.yaml", "b")}, refusal: "leads outside"},
		{name: "an absolute name", members: []member{file("/srv/b.yaml", "b")}, refusal: "leads outside"},
		{name: "a link that climbs out", members: []member{link("a.yaml", "../b.yaml")}, refusal: "leads outside"},
		{name: "an absolute link", members: []member{link("a.yaml", "/b.yaml"), file("b.yaml", "b")}, refusal: "leads outside"},
		{name: "a hard link that climbs out", members: []member{{tar.TypeLink, "a.yaml", "../b.yaml"}}, refusal: "leads outside"},
		{name: "an entry below a link", members: []member{link("up", ".."), file("up/a.yaml", "a")}, refusal: "is a link or a file"},
		{name: "a link in place of a folder", members: []member{file("t/a.yaml", "a"), link("t", "..")}, refusal: "both as a folder"},
		{name: "a loop", members: []member{link("a.yaml", "b.yaml"), link("b.yaml", "a.yaml")}, refusal: "loop"},
		{name: "an image's whiteout", members: []member{file("a.yaml", "a"), file(".wh.a.yaml", "")}, refusal: "container image"},
		{name: "an endless name", members: []member{file(strings.Repeat("a", 5000), "")}, refusal: "past the limit"},
	}
}

func TestArchiveEntriesStayInsideTheBundle(t *testing.T) {
	for _, c := range archiveCases() {
		t.Run(c.name, func(t *testing.T) {
			for _, room := range []int64{maxHeld, 0} {
				files, err := readArchive(t.Context(), gzipOf(tarOf(t, c.members...)), room)
				if c.refusal != "" {
					if !source.IsRefused(err) || !strings.Contains(err.Error(), c.refusal) {
						t.Fatalf("got %v, want a refusal that says %q", err, c.refusal)
					}
					continue
				}
				got := map[string]string{}
				for _, f := range files {
					got[f.Path] = string(f.Data)
				}
				if err != nil || !reflect.DeepEqual(got, c.want) {
					t.Fatalf("got %v, %v; want %v", got, err, c.want)
				}
			}
		})
	}
}

// FuzzArchive also holds the two ways of reading, in one pass and in two, to the same result.
func FuzzArchive(f *testing.F) {
	for _, c := range archiveCases() {
		f.Add(tarOf(f, c.members...))
	}
	f.Add(gzipOf(tarOf(f, file("a.yaml", "a"))))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = bytes.Clone(data) // the fuzzer keeps its own
		mendChecksums(data)
		files, err := readArchive(t.Context(), data, 1<<20)
		again, errAgain := readArchive(t.Context(), data, 0)
		if (err == nil) != (errAgain == nil) || !reflect.DeepEqual(files, again) {
			t.Fatalf("one pass gave %d files and %v; two gave %d and %v", len(files), err, len(again), errAgain)
		}
		for i, f := range files {
			if !fs.ValidPath(strings.ToValidUTF8(f.Path, "?")) || !source.IsYAML(f.Path) || f.Hash != source.Hash(f.Data) {
				t.Fatalf("bad file %q", f.Path)
			}
			if i > 0 && files[i-1].Path >= f.Path {
				t.Fatalf("%q comes before %q", files[i-1].Path, f.Path)
			}
		}
	})
}

// mendChecksums lets a mutated header past the tar reader's first check.
func mendChecksums(data []byte) {
	for block := range slices.Chunk(data, 512) {
		if len(block) < 512 || string(block[257:262]) != "ustar" {
			continue
		}
		field := block[148:156]
		copy(field, "        ")
		sum := 0
		for _, b := range block {
			sum += int(b)
		}
		for i := 5; i >= 0; i, sum = i-1, sum>>3 {
			field[i] = "01234567"[sum&7]
		}
		field[6] = 0
	}
}
