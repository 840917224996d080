package oci

import (
	"bytes"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/grantd/grantd/source"
	st "github.com/grantd/grantd/source/internal/sourcetest"
)

func TestTenThousandTenantsLoad(t *testing.T) {
	r := startRegistry(t)
	files := st.Tenants(10_000)
	r.push("latest", files)
	st.Holds(t, open(t, r.config), files)
}

func TestFiftyMegabytesLoad(t *testing.T) {
	r := startRegistry(t)
	noise := make([]byte, 25_000_000)
	_, _ = rand.Read(noise) // it never fails
	files := st.Files{"big.yaml": "# " + hex.EncodeToString(noise)}
	r.pushLayers(r.blob(fluxLayerType, tarOf(t, file("big.yaml", files["big.yaml"])))) // uncompressed, so all of it crosses the wire
	st.Holds(t, open(t, r.config), files)
}

// bomb returns a small tar.gz of YAML files that each hold size MiB. It joins gzip members, to
// spare compressing it all.
func bomb(t *testing.T, files, size int) []byte {
	t.Helper()
	mebibyte := gzipOf(bytes.Repeat([]byte("#"), 1<<20))
	header := tarOf(t, file("000.yaml", strings.Repeat("#", size<<20)))[:512]
	var out []byte
	for i := range files {
		copy(header, fmt.Sprintf("%03d", i))
		mendChecksums(header)
		out = append(append(out, gzipOf(header)...), bytes.Repeat(mebibyte, size)...)
	}
	return out
}

func TestArchivePastALimitIsRefusedOnceAndTheNextBundleClearsIt(t *testing.T) {
	r := startRegistry(t)
	f := r.front(nil, nil)
	s := open(t, f.config)
	r.pushLayers(r.blob(fluxLayerType, bomb(t, 1, 65)))
	st.Refuses(t, s, source.Known{}, "000.yaml is 68157440 bytes, past the limit of 64 MiB")
	f.requests.Store(0)
	if st.Refuses(t, s, source.Known{}, "000.yaml"); f.requests.Load() != 1 {
		t.Errorf("the next poll made %d requests", f.requests.Load())
	}
	r.push("latest", st.Files{"a.yaml": "a"})
	st.Holds(t, s, st.Files{"a.yaml": "a"})
}

// It counts the whole program's allocations, so it runs beside no other test.
func TestArchiveThatUnpacksPastTheLimitIsRefusedInLittleMemory(t *testing.T) {
	archive := bomb(t, 999, 4)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readArchive(t.Context(), archive, maxHeld)
	runtime.ReadMemStats(&after)
	st.Says(t, err, "064.yaml takes the revision past the limit of 256 MiB")
	if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > 100 {
		t.Errorf("it allocated %d MiB", allocated)
	}
}
