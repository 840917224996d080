package e2e

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/etcd"
	"github.com/grantd/grantd/drivers/mysql"
	"github.com/grantd/grantd/drivers/postgres"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/request"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source/git"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/loop"
)

// engine runs a site's loop in the test's own process, for tests that move the clock.
type engine struct {
	*site
	ahead   atomic.Int64
	wrap    func(drivers.Driver) drivers.Driver // may be nil
	running *loop.Loop
}

func (s *site) inProcess() *engine {
	e := &engine{site: s}
	s.t.Cleanup(e.stop)
	return e
}

func (e *engine) now() time.Time { return time.Now().Add(time.Duration(e.ahead.Load())) }

func (e *engine) advance(d time.Duration) { e.ahead.Add(int64(d)) }

func (e *engine) newLoop(journal *state.Journal, preview bool) *loop.Loop {
	e.t.Helper()
	cfg, err := config.Load(e.configFile())
	must(e.t, err)
	source, err := git.New(cfg.Source)
	must(e.t, err)
	log := slog.New(slog.DiscardHandler)
	all := map[string]drivers.Driver{}
	for name, store := range cfg.Stores {
		all[name] = map[tenant.Kind]func(drivers.Options) drivers.Driver{
			tenant.Postgres: postgres.New, tenant.MySQL: mysql.New, tenant.Etcd: etcd.New,
		}[store.Kind](drivers.Options{Instance: cfg.Name, Store: store, Log: log})
		if e.wrap != nil {
			all[name] = e.wrap(all[name])
		}
	}
	l, err := loop.New(e.t.Context(), loop.Options{Source: source, LockWait: callDeadline, Options: apply.Options{
		Config: cfg, Drivers: all, Sink: files.New(cfg.Credentials), Journal: journal, Preview: preview, Holder: e.name, Now: e.now, Log: log,
	}})
	must(e.t, err)
	return l
}

// loop returns the running loop, after starting it if need be.
func (e *engine) loop() *loop.Loop {
	e.t.Helper()
	if e.running == nil {
		must(e.t, os.MkdirAll(e.stateDir(), 0o700))
		journal, _, err := state.Create(e.t.Context(), e.stateDir())
		must(e.t, err)
		e.running = e.newLoop(journal, false)
	}
	return e.running
}

func (e *engine) stop() {
	if l := e.running; l != nil {
		e.running = nil
		l.Close()
		must(e.t, l.Journal.Close())
	}
}

// pass makes one sweep, in which no store may fail.
func (e *engine) pass() *report.Status {
	e.t.Helper()
	must(e.t, e.loop().Once(e.t.Context()))
	status, err := report.ReadStatus(e.t.Context(), e.loop().Journal, "")
	must(e.t, err)
	for _, store := range status.Stores {
		if store.Reason != "" {
			e.t.Fatalf("store %s failed: %s", store.Name, store.Message)
		}
	}
	return status
}

// passUntilCut makes a sweep that ends, as the process would, when the proxy cuts it.
func (e *engine) passUntilCut(proxy *testenv.Proxy, cut <-chan struct{}) {
	ctx, cancel := context.WithCancel(e.t.Context())
	defer cancel()
	go func() {
		select {
		case <-cut:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := e.loop().Once(ctx); err != nil && ctx.Err() == nil {
		e.t.Fatal(err)
	}
	e.stop()
	proxy.Heal()
}

func (e *engine) plan() *report.Plan {
	e.t.Helper()
	l := e.newLoop(e.loop().Journal, true)
	defer l.Close()
	plan, err := l.Plan(e.t.Context())
	must(e.t, err)
	return report.NewPlan(plan, false)
}

// renaming is a driver from a release that derives every name differently.
type renaming struct{ drivers.Driver }

func (r renaming) Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems) {
	renamed := *t
	renamed.Name += "-v2"
	return r.Driver.Resolve(&renamed)
}

func TestTenantsKeepTheirNamesWhenAReleaseDerivesOthers(t *testing.T) {
	t.Parallel()
	e := onEveryKind(t).inProcess()
	declareAll := func(users string) (names []string) {
		for store := range e.stores {
			names = append(names, e.tenant(store))
			e.write(store+".yaml", declaration(e.tenant(store), "", "store: "+store+", users: ["+users+"]"))
		}
		e.commit()
		return names
	}
	names := declareAll("{name: app, access: owner}")
	e.pass()
	logins := e.noteEach(names...)

	e.stop()
	e.wrap = func(d drivers.Driver) drivers.Driver { return renaming{d} }
	if plan := e.plan(); len(plan.Work) > 0 || plan.Troubled() {
		t.Fatalf("the new release plans %+v for %+v", plan.Work, plan.Tenants)
	}
	declareAll("{name: app, access: owner}, {name: later, access: readonly}")
	e.pass()
	expectIntact(t, logins...)
	for _, name := range names {
		later := e.login(name, "later")
		contains(t, later["DB_USER"], "_v2_")
		expectIntact(t, later)
	}
}

// meddling is a driver that shows each tenant's work to a function first, which may refuse it.
type meddling struct {
	drivers.Driver
	meddle func(context.Context, drivers.Work) error
}

type meddlingSession struct {
	drivers.Session
	meddling
}

func (m meddling) Connect(ctx context.Context) (drivers.Session, error) {
	session, err := m.Driver.Connect(ctx)
	return meddlingSession{session, m}, err
}

func (m meddlingSession) Apply(ctx context.Context, work []drivers.Work) []error {
	errs := make([]error, len(work))
	for i, w := range work {
		if errs[i] = m.meddle(ctx, w); errs[i] == nil {
			errs[i] = m.Session.Apply(ctx, work[i:i+1])[0]
		}
	}
	return errs
}

// meddle takes effect at the engine's next start.
func (e *engine) meddle(meddle func(context.Context, drivers.Work) error) {
	e.wrap = func(d drivers.Driver) drivers.Driver { return meddling{d, meddle} }
}

// runInBackground runs the daemon's loop until the test ends.
func (e *engine) runInBackground() {
	l, ended := e.loop(), make(chan error)
	go func() { ended <- l.Run(e.t.Context()) }()
	e.t.Cleanup(func() { must(e.t, <-ended) })
}

func TestARenewalDoesNotWaitBehindTheFirstPassAfterAStart(t *testing.T) {
	t.Parallel()
	e := newSite(t, map[string]*testenv.Server{"kv": testenv.Shared(t, testenv.Etcd37)}).inProcess()
	name := e.declare("a", "kv", "users: [{name: app, access: owner, rotation: {every: 24h}}]")
	e.commit()
	e.pass()
	e.stop()
	before := e.noteEach(name)[0]

	slow, stuck := e.declare("slow", "kv", owner), make(chan struct{})
	e.commit()
	e.meddle(func(ctx context.Context, w drivers.Work) error {
		if w.Target.Tenant == slow {
			close(stuck)
			<-ctx.Done()
		}
		return ctx.Err()
	})
	e.runInBackground()
	<-stuck
	e.advance(24 * time.Hour)
	testenv.Eventually(t, func() error {
		if maps.Equal(before, e.login(name, "app")) {
			return errors.New("the credential is not renewed")
		}
		return nil
	})
	expectIntact(t, e.login(name, "app"))
}

func TestAFailingChangeStopsNoRevocationAndEndsNoConnectionForNothing(t *testing.T) {
	t.Parallel()
	e := newSite(t, map[string]*testenv.Server{"my": testenv.Shared(t, testenv.MariaDB)}).inProcess()
	const users = "users: [{name: app, access: owner}, {name: web, access: %s}, {name: stuck, %s}]"
	name := e.declare("a", "my", fmt.Sprintf(users, "readwrite", "access: readwrite"))
	e.commit()
	e.pass()
	e.stop()
	leaked := e.noteEach(name)[0]
	open, err := e.login(name, "stuck").dial(t.Context())
	must(t, err)
	defer open.Close()

	e.declare("a", "my", fmt.Sprintf(users, "readonly", "grants: [{privileges: [select, create]}]"))
	e.commit()
	e.meddle(func(_ context.Context, w drivers.Work) error {
		if slices.ContainsFunc(w.Changes, func(c fact.Change) bool { return c.Op == fact.Add && strings.Contains(c.Subject, "stuck") }) {
			return errors.New("refused")
		}
		return nil
	})
	_, err = request.Rotation{Journal: e.loop().Journal, Subject: name + "/app", Revoke: true, Pass: func(ctx context.Context, store string) (bool, error) {
		return true, e.loop().Requested(ctx, store)
	}}.Do(t.Context())
	must(t, err)
	e.expect(tenant.StateFailed, fault.ApplyFailed, name)
	leaked.expectRefused(t)
	web := e.login(name, "web")
	if expectIntact(t, e.login(name, "app"), web); web.with(addNote) == nil {
		t.Error("the narrowed user can still write")
	}
	if _, err := open.count(t.Context()); err != nil {
		t.Errorf("the user that has lost nothing yet lost its connection: %v", err)
	}
}

func TestATenantThatFailsForAnHourBacksOffAndHoldsUpNobody(t *testing.T) {
	t.Parallel()
	s := newSite(t, map[string]*testenv.Server{"my": testenv.Shared(t, testenv.MariaDB)})
	proxy := s.behindProxy("my")
	bad, good := s.declare("bad", "my", owner), s.declare("good", "my", owner)
	s.commit()
	e, tries := s.inProcess(), new(atomic.Int64)
	e.meddle(func(_ context.Context, w drivers.Work) error {
		if w.Target.Tenant != bad {
			return nil
		}
		tries.Add(1)
		return errors.New("refused")
	})
	e.runInBackground()
	s.await(tenant.StateFailed, fault.ApplyFailed, bad)
	s.awaitReady(good)

	start, most := e.now(), 0
	testenv.Eventually(t, func() error {
		e.advance(time.Minute)
		if most = max(most, proxy.Connections()); e.now().Sub(start) < time.Hour {
			return fmt.Errorf("%s have passed", e.now().Sub(start))
		}
		return nil
	})
	if n := tries.Load(); n < 3 || n > 35 || most > 8 {
		t.Errorf("in an hour it was tried %d times, on up to %d connections", n, most)
	}
	if history := s.run("history", bad); !strings.Contains(history, "failed: ") {
		t.Errorf("the history shows no failure:\n%s", history)
	}
	s.noteEach(good)
}
