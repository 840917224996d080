// Package testenv gives tests and the benchmark real servers and tools, all on loopback.
//
// A function that takes a testing.TB fails the test on any error. One that needs a server or a
// tool skips the test under -short, and also where that is not installed, unless CI is set.
// Whatever this package starts ends with the program that started it, however that ends.
// install.sh installs what it needs.
package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/tenant"
)

// patience bounds every wait. It is long because only a failing test uses it up.
const patience = 90 * time.Second

// ErrMissing says that a server or tool is not installed.
var ErrMissing = errors.New("is not installed; make test installs it")

var shared sync.Map // Version to func() (*Server, error)

// Shared returns this program's one server of a version, with the default options. Tests that use
// it take their names from Name, and neither stop it nor change its settings.
func Shared(t testing.TB, v Version) *Server {
	t.Helper()
	skipIfShort(t)
	start, _ := shared.LoadOrStore(v, sync.OnceValues(func() (*Server, error) {
		return Start(context.Background(), v, Options{})
	}))
	s, err := start.(func() (*Server, error))() //nolint:forcetypeassert // stored just above
	need(t, err)
	return s
}

// Private starts a server for this test alone, and removes it when the test ends.
func Private(t testing.TB, v Version, o Options) *Server {
	t.Helper()
	skipIfShort(t)
	s, err := Start(t.Context(), v, o)
	need(t, err)
	t.Cleanup(s.Close)
	return s
}

// Each runs a subtest on the shared server of each version of a kind.
func Each(t *testing.T, kind tenant.Kind, test func(t *testing.T, s *Server)) {
	t.Helper()
	for _, v := range Versions(kind) {
		t.Run(string(v), func(t *testing.T) { test(t, Shared(t, v)) })
	}
}

// Name returns prefix with six random characters. It is a DNS label and an SQL name if prefix is.
func Name(prefix string) string { return prefix + strings.ToLower(rand.Text()[:6]) }

// Eventually waits until check returns nil, and fails with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	must(t, Wait(context.WithoutCancel(t.Context()), check))
}

// Wait is Eventually for a program that is not a test.
func Wait(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("gave up waiting: %w", err)
		case <-time.After(pause):
		}
	}
}

func skipIfShort(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a server or a tool")
	}
}

func need(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	must(t, err)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
