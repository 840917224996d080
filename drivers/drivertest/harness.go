package drivertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/loop"
)

// Grace is the harness's removal.grace.
const Grace = 72 * time.Hour

// Harness is one instance of grantd on one store, with a source, a journal and credential files of
// its own, and a clock that a test can move on. Its methods fail the test on any error.
//
// The engine starts at the first pass and then keeps its connections and lock, as the daemon does.
// Changing Config, Store or Probe between passes restarts it.
type Harness struct {
	Config config.Config // its Stores are ignored
	Store  config.Store  // at first the server's, through Proxy
	Proxy  *testenv.Proxy
	// Daemon makes a sweep try delivered passwords, as the daemon's does.
	Daemon bool
	// Token is for a store with a cloud login. Set it before the first pass.
	Token drivers.TokenSource

	t       testing.TB
	backend Backend
	prefix  string // of every name that this harness gives out
	holder  string
	source  *memorySource
	logFile *os.File
	ahead   atomic.Int64 // of the system's clock
	objects int          // how many names of objects have been used up

	running *process
}

// process is a running engine.
type process struct {
	*loop.Loop
	settings string
}

// New makes a harness, which stops when the test ends. A failed test shows the end of its log.
func New(t testing.TB, b Backend) *Harness {
	t.Helper()
	prefix := testenv.Name("t")
	return newHarness(t, b, prefix, prefix)
}

// sibling makes a harness on the same store, which gives tenants the same names.
func (h *Harness) sibling(instance string) *Harness {
	h.t.Helper()
	return newHarness(h.t, h.backend, h.prefix, instance)
}

func newHarness(t testing.TB, b Backend, prefix, instance string) *Harness {
	t.Helper()
	dir, proxy := testenv.QuickDir(t), b.Server().Proxy(t)
	logFile, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	h := &Harness{
		Config: config.Config{
			Name: instance, StateDir: filepath.Join(dir, "state"),
			Source:        config.Source{Dir: "memory", Interval: tenant.Duration(30 * time.Second)},
			SweepInterval: tenant.Duration(5 * time.Minute),
			Removal:       config.Removal{Grace: tenant.Duration(Grace)},
			Credentials:   config.Credentials{Dir: filepath.Join(dir, "credentials")},
		},
		Store: proxy.Route(b.Server().Store("main")), Proxy: proxy,
		t: t, backend: b, prefix: prefix, holder: testenv.Name("process-"), source: &memorySource{}, logFile: logFile,
	}
	// A source that declares nothing holds every removal. Nothing is ever made for this tenant.
	h.Tenant("placeholder-" + strings.TrimPrefix(h.holder, "process-")).Declare("paused: true")
	t.Cleanup(func() {
		h.Stop()
		if log := h.Log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", h.Config.Name, log[max(0, len(log)-3000):])
		}
		_ = logFile.Close()
	})
	return h
}

// Driver returns a driver for the store as it is now set.
func (h *Harness) Driver() drivers.Driver {
	return h.backend.Driver(drivers.Options{Instance: h.Config.Name, Store: h.Store, Token: h.Token, Log: h.logger()})
}

// Session returns a session of its own, with no lock, which closes when the test ends.
func (h *Harness) Session() drivers.Session {
	h.t.Helper()
	session, err := h.Driver().Connect(h.t.Context())
	must(h.t, err)
	h.t.Cleanup(session.Close)
	return session
}

func (h *Harness) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(h.logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// Log returns all that the engine and the driver have logged, down to the debug level.
func (h *Harness) Log() string {
	h.t.Helper()
	log, err := os.ReadFile(h.logFile.Name())
	must(h.t, err)
	return string(bytes.TrimSpace(log))
}

// Advance moves the engine's clock on. The server's clock stays as it is.
func (h *Harness) Advance(d time.Duration) { h.ahead.Add(int64(d)) }

func (h *Harness) newLoop(journal *state.Journal, preview bool) *loop.Loop {
	h.t.Helper()
	cfg := h.Config
	cfg.Stores = map[string]config.Store{h.Store.Name: h.Store}
	l, err := loop.New(h.t.Context(), loop.Options{Source: h.source, Options: apply.Options{
		Config: &cfg, Drivers: map[string]drivers.Driver{h.Store.Name: h.Driver()}, Sink: files.New(cfg.Credentials),
		Journal: journal, Preview: preview, Holder: h.holder, Daemon: h.Daemon, Log: h.logger(),
		Now: func() time.Time { return time.Now().Add(time.Duration(h.ahead.Load())) },
	}})
	must(h.t, err)
	return l
}

// engine returns the running engine, after starting it if need be.
func (h *Harness) engine() *process {
	h.t.Helper()
	settings := fmt.Sprint(h.Config, h.Store, h.Daemon)
	if h.running == nil || h.running.settings != settings {
		h.Stop()
		must(h.t, os.MkdirAll(h.Config.StateDir, 0o700))
		journal, _, err := state.Create(h.t.Context(), h.Config.StateDir)
		must(h.t, err)
		h.running = &process{h.newLoop(journal, false), settings}
	}
	return h.running
}

// Stop ends the engine, which frees its lock. The next pass starts a new one from the journal.
func (h *Harness) Stop() {
	if p := h.running; p != nil {
		h.running = nil
		p.Close()
		if err := p.Journal.Close(); err != nil {
			h.t.Error(err)
		}
	}
}

// Journal returns the engine's journal, which is open until the next Stop.
func (h *Harness) Journal() *state.Journal {
	h.t.Helper()
	return h.engine().Journal
}

// Pass runs one sweep, as apply does. What became of the store and its tenants is in their statuses.
func (h *Harness) Pass() {
	h.t.Helper()
	must(h.t, h.engine().Once(h.t.Context()))
}

// Converge runs one sweep, and fails unless nothing failed and the next plan is empty.
func (h *Harness) Converge() {
	h.t.Helper()
	h.Pass()
	must(h.t, h.Failures())
	h.ExpectEmptyPlan()
}

// Failures returns why the source, the store or any tenant failed in the last pass.
func (h *Harness) Failures() error {
	h.t.Helper()
	journal, ctx := h.Journal(), h.t.Context()
	source, sourceErr := journal.Source(ctx)
	stores, storesErr := journal.Stores(ctx)
	statuses, statusesErr := journal.Statuses(ctx, "")
	must(h.t, errors.Join(sourceErr, storesErr, statusesErr))
	if source.Error != "" || len(source.Problems) > 0 {
		return fmt.Errorf("the source: %s%s", source.Error, strings.Join(source.Problems, "; "))
	}
	return failures(stores, statuses)
}

func failures(stores []state.StoreStatus, statuses []tenant.Status) error {
	var errs []error
	for _, s := range stores {
		if s.Reason != "" {
			return fmt.Errorf("the store failed: %s: %s", s.Reason, s.Message)
		}
	}
	for _, s := range statuses {
		if s.State == tenant.StateFailed {
			errs = append(errs, fmt.Errorf("%s failed: %s: %s", s.Name, s.Reason, s.Message))
		}
	}
	return errors.Join(errs...)
}

// preview plans as the plan command does: in an engine of its own, beside the running one.
func (h *Harness) preview() []apply.Planned {
	h.t.Helper()
	l := h.newLoop(h.Journal(), true)
	defer l.Close()
	plan, err := l.Plan(h.t.Context())
	must(h.t, err)
	var statuses []tenant.Status
	for _, p := range plan.Tenants {
		statuses = append(statuses, p.Status)
	}
	if err := failures(plan.Stores, statuses); err != nil {
		h.t.Fatalf("in a plan, %v", err)
	}
	return plan.Tenants
}

// Plan returns a sentence for each thing that the next sweep would do.
func (h *Harness) Plan() []string {
	h.t.Helper()
	var sentences []string
	for _, p := range h.preview() {
		for _, work := range p.Work {
			sentences = append(append(sentences, work.Actions...), fact.Sentences(work.Changes)...)
		}
	}
	return sentences
}

// Statements returns what plan --sql would show.
func (h *Harness) Statements() []string {
	h.t.Helper()
	var statements []string
	for _, p := range h.preview() {
		statements = append(statements, p.Statements...)
	}
	return statements
}

// ExpectEmptyPlan fails if the next sweep would do anything.
func (h *Harness) ExpectEmptyPlan() {
	h.t.Helper()
	if plan := h.Plan(); len(plan) > 0 {
		h.t.Fatalf("the plan is not empty:\n%s", strings.Join(plan, "\n"))
	}
}

// startPass runs a sweep in the background, and returns a channel that is closed at its end.
func (h *Harness) startPass(ctx context.Context) <-chan struct{} {
	h.t.Helper()
	p, ended := h.engine(), make(chan struct{})
	go func() {
		defer close(ended)
		if err := p.Once(ctx); err != nil && ctx.Err() == nil {
			h.t.Error(err)
		}
	}()
	return ended
}
