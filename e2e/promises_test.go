package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"pgregory.net/rapid"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/request"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// TestMain makes the property test short and seeded, unless flags such as -rapid.checks say otherwise.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.checks": "6", "rapid.steps": "30", "rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

const grace = 72 * time.Hour

// world is what the promises allow, given all that has happened to one site.
type world struct {
	*engine
	server  *testenv.Server
	proxy   *testenv.Proxy
	tenants []*expectation
	broken  bool // the source has a file of ours that does not parse
}

// expectation is what the promises allow for one tenant.
type expectation struct {
	short, name string
	declared    bool
	typo        bool
	web         tenant.Access // the second user's, as declared
	deletes     bool

	// mayWrite says that the second user has been allowed to since the last whole pass.
	mayWrite bool
	// working says that the owner's credential worked after the last whole pass, and that nothing
	// since has asked for that to end.
	working bool
	// exposed says that someone has let a neighbour in by hand since the last whole pass.
	exposed bool
	// noted says that the tenant has its one note, and where is the login that wrote it.
	noted bool
	where login
	// doomedAt is when its data may go, or zero while it may not.
	doomedAt time.Time
}

func TestThePromisesHoldThroughRandomCommitsDriftFaultsAndTime(t *testing.T) {
	t.Parallel()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.MariaDB, testenv.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			server := testenv.Shared(t, version)
			rapid.Check(t, func(rt *rapid.T) {
				s := newSite(t, map[string]*testenv.Server{"main": server})
				s.stores["main"].settings = "allowDelete: true"
				w := &world{server: server, proxy: s.behindProxy("main")}
				w.engine = s.inProcess()
				defer w.stop()
				s.declare("anchor", "main", "paused: true")
				for _, short := range []string{"a", "b", "c"} {
					e := &expectation{short: short, name: s.tenant(short)}
					w.tenants = append(w.tenants, e)
					w.declareAs(e, tenant.ReadOnly, short == "a")
				}
				w.wholePass(rt)
				rt.Repeat(map[string]func(*rapid.T){
					"": w.check, "declare": w.redeclare, "remove": w.remove, "typo": w.mistype, "breakFile": w.toggleBrokenFile,
					"drift": w.drift, "wait": w.wait, "loseJournal": w.loseJournal, "rotate": w.rotate, "approve": w.approve,
					"pass": w.wholePass, "passAgain": w.wholePass, "cutPass": w.cutPass, "cutPassAgain": w.cutPass,
				})
				w.wholePass(rt)
				w.check(rt)
			})
		})
	}
}

func (w *world) pick(t *rapid.T) *expectation {
	return w.tenants[rapid.IntRange(0, len(w.tenants)-1).Draw(t, "tenant")]
}

func (w *world) declareAs(e *expectation, web tenant.Access, deletes bool) {
	spec := "users: [{name: app, access: owner, rotation: {every: 48h}}"
	if web != "" {
		spec += ", {name: web, access: " + string(web) + "}"
	}
	if spec += "]"; deletes {
		spec += ", deletionPolicy: delete"
	}
	w.declare(e.short, "main", spec)
	w.commit()
	e.declared, e.typo, e.web, e.mayWrite, e.deletes = true, false, web, e.mayWrite || web == tenant.ReadWrite, e.deletes || deletes
}

func (w *world) redeclare(t *rapid.T) {
	web := rapid.SampledFrom([]tenant.Access{"", tenant.ReadOnly, tenant.ReadWrite}).Draw(t, "web")
	e := w.pick(t)
	w.declareAs(e, web, e.deletes)
}

func (w *world) remove(t *rapid.T) {
	e := w.pick(t)
	if !e.declared {
		t.Skip("it is not declared")
	}
	w.undeclare(e.name)
	w.commit()
	if e.declared, e.working = false, false; e.deletes && e.doomedAt.IsZero() {
		e.doomedAt = w.now().Add(grace)
	}
}

func (w *world) mistype(t *rapid.T) {
	e := w.pick(t)
	w.declare(e.short, "main", "usres: []")
	w.commit()
	e.declared, e.typo = true, true
}

func (w *world) toggleBrokenFile(*rapid.T) {
	content := ""
	if w.broken = !w.broken; w.broken {
		content = "apiVersion: grantd.dev/v1\n  kind: [Tenant\n"
	}
	w.write("broken.yaml", content)
	w.commit()
}

func (w *world) wait(t *rapid.T) {
	w.advance(rapid.SampledFrom([]time.Duration{time.Hour, 40 * time.Hour, grace + time.Hour}).Draw(t, "for"))
}

func (w *world) loseJournal(t *rapid.T) {
	w.stop()
	files, err := filepath.Glob(w.journalFile() + "*")
	for _, file := range files {
		if err == nil {
			err = os.Remove(file)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (w *world) rotate(t *rapid.T) {
	asked := tenant.Request{Kind: tenant.Rotate, Tenant: w.pick(t).name, Store: "main", Revoke: rapid.Bool().Draw(t, "revoke")}
	if _, err := w.loop().Journal.Ask(context.Background(), asked); err != nil {
		t.Fatal(err)
	}
}

func (w *world) approve(t *rapid.T) {
	if _, err := request.Approve(context.Background(), w.loop().Journal, w.pick(t).name); err != nil {
		t.Skip(err)
	}
}

// drift locks an owner out, or lets it into a neighbour's data.
func (w *world) drift(t *rapid.T) {
	e, neighbour := w.pick(t), w.pick(t)
	if !e.working || !neighbour.working {
		t.Skip("it needs working tenants")
	}
	user, other := w.login(e.name, "app")["DB_USER"], neighbour.where
	var err error
	switch kind := w.server.Version.Kind(); {
	case kind == tenant.Etcd && e == neighbour:
		_, err = w.server.Etcd(w.t).UserDelete(context.Background(), user)
	case kind == tenant.Etcd:
		_, err = w.server.Etcd(w.t).RoleGrantPermission(context.Background(), tenant.Derive(e.name, "app")+".role",
			other["DB_PREFIX"], clientv3.GetPrefixRangeEnd(other["DB_PREFIX"]), clientv3.PermissionType(clientv3.PermRead))
	case kind == tenant.MySQL && e == neighbour:
		w.server.Exec(w.t, "", "DROP USER "+user)
	case kind == tenant.MySQL:
		w.server.Exec(w.t, "", fmt.Sprintf("GRANT SELECT ON %s.notes TO %s", other["DB_NAME"], user))
	case e == neighbour:
		w.server.Exec(w.t, "", fmt.Sprintf("ALTER ROLE %q NOLOGIN", user))
	default:
		w.server.Exec(w.t, other["DB_NAME"], fmt.Sprintf("GRANT USAGE ON SCHEMA %[1]s TO PUBLIC; GRANT SELECT ON %[1]s.notes TO PUBLIC", other["DB_SCHEMA"]))
	}
	if err != nil {
		t.Fatal(err)
	}
	if e == neighbour {
		e.working = false
	} else {
		neighbour.exposed = true
	}
}

func (w *world) cutPass(t *rapid.T) {
	moment := rapid.SampledFrom([]testenv.Moment{testenv.Before, testenv.After}).Draw(t, "moment")
	nth := testenv.Nth(rapid.IntRange(1, 12).Draw(t, "write"))
	w.passUntilCut(w.proxy, w.proxy.CutAt(moment, func(request string) bool { return testenv.Writes(request) && nth(request) }))
}

// wholePass checks that one pass converges, and that another then writes nothing.
func (w *world) wholePass(t *rapid.T) {
	status := w.pass()
	if plan := w.plan(); len(plan.Work) > 0 {
		t.Fatalf("the plan after a pass is not empty: %+v", plan.Work)
	}
	w.proxy.Reset()
	w.pass()
	if i := slices.IndexFunc(w.proxy.Requests(), testenv.Writes); i >= 0 {
		t.Fatalf("a pass with nothing to do sent %s", w.proxy.Requests()[i])
	}
	for _, e := range w.tenants {
		w.settle(t, e, status)
	}
}

func (w *world) settle(t *rapid.T, e *expectation, status *report.Status) {
	var s tenant.Status
	if i := slices.IndexFunc(status.Tenants, func(s tenant.Status) bool { return s.Name == e.name }); i >= 0 {
		s = status.Tenants[i]
	}
	e.exposed = false
	switch app, err := readLogin(w.credentialFile(e.name, "app")); {
	case s.State == tenant.StateFailed, s.State == tenant.StatePending:
		t.Fatalf("%s is %s: %s", e.name, s.State, s.Message)
	case s.State == tenant.StateReady:
		if !e.declared || e.typo || err != nil {
			t.Fatalf("%s is ready; declared %v, typo %v, credential %v", e.name, e.declared, e.typo, err)
		}
		if w.notesIn(app) == 0 && (!e.noted || w.doomed(e)) {
			if err := app.note(); err != nil {
				t.Fatal(err)
			}
		}
		e.working, e.noted, e.where, e.doomedAt, e.mayWrite = true, true, app, time.Time{}, e.web == tenant.ReadWrite
		web, err := readLogin(w.credentialFile(e.name, "web"))
		if err == nil {
			_, err = web.notes()
		}
		if (err == nil) != (e.web != "") {
			t.Fatalf("the second user of %s has access %q, and reading gives %v", e.name, e.web, err)
		}
	case !e.declared && s.State != tenant.StateHeld && err == nil:
		if _, err := app.notes(); err == nil {
			t.Fatalf("%s has left the source and is %s, yet it can read", e.name, s.State)
		}
	}
}

func (w *world) doomed(e *expectation) bool {
	return !e.doomedAt.IsZero() && !w.now().Before(e.doomedAt)
}

// notesIn counts a tenant's notes as the superuser. A missing table has none.
func (w *world) notesIn(l login) (n int) {
	if l["DB_PREFIX"] != "" {
		client, err := w.server.OpenEtcd()
		must(w.t, err)
		defer client.Close()
		n, err := etcdClient{client, l["DB_PREFIX"]}.count(context.Background())
		must(w.t, err)
		return n
	}
	db, err := w.server.OpenDB(l["DB_NAME"])
	must(w.t, err)
	defer db.Close()
	if db.QueryRowContext(context.Background(), "SELECT count(*) FROM "+l.table()).Scan(&n) != nil {
		return 0
	}
	return n
}

// check holds at every instant, also after a pass that was cut short.
func (w *world) check(t *rapid.T) {
	for _, e := range w.tenants {
		if e.noted && !w.doomed(e) {
			if n := w.notesIn(e.where); n != 1 {
				t.Fatalf("%s has %d notes, not its one", e.name, n)
			}
		}
		app, err := readLogin(w.credentialFile(e.name, "app"))
		if e.working {
			if err == nil {
				_, err = app.notes()
			}
			if err != nil {
				t.Fatalf("%s is locked out: %v", e.name, err)
			}
		}
		if web, err := readLogin(w.credentialFile(e.name, "web")); err == nil && !e.mayWrite && web.with(addNote) == nil {
			t.Fatalf("the second user of %s can write", e.name)
		}
		for _, other := range w.tenants {
			if app != nil && other != e && other.noted && !other.exposed && app.reaches(other.where) {
				t.Fatalf("%s can read the notes of %s", e.name, other.name)
			}
		}
	}
}

func (l login) table() string {
	return strings.Join(slices.DeleteFunc([]string{l["DB_SCHEMA"], "notes"}, func(s string) bool { return s == "" }), ".")
}

// reaches reports whether a login can read the notes of another's tenant.
func (l login) reaches(other login) bool {
	aimed := maps.Clone(l)
	aimed["DB_PREFIX"] = other["DB_PREFIX"]
	return aimed.with(func(ctx context.Context, c client) error {
		sql, isSQL := c.(sqlClient)
		if !isSQL {
			_, err := c.count(ctx)
			return err
		}
		_, err := sql.conn.ExecContext(ctx, "SELECT 1 FROM "+other["DB_NAME"]+"."+other.table())
		return err
	}) == nil
}
