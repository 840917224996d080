package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

const (
	patience = time.Minute
	glance   = 50 * time.Millisecond
	indent   = "    "

	ownKey, othersKey = "/acme/greeting", "/globex/plans"
)

func declaration(name string) file {
	return file{name + ".yaml", `apiVersion: grantd.dev/v1
kind: Tenant
metadata:
  name: ` + name + `
spec:
  store: kv
  users:
    - {name: app, access: readwrite}
`}
}

// tour tells the story, and fails if etcd does not bear it out.
type tour struct {
	*report.Printer
	dir    string
	store  *store
	repo   *repository
	daemon *daemon

	acme *clientv3.Client
}

func (t *tour) give(ctx context.Context, keep bool) error {
	t.heading("grantd keeps a store's logins and grants as a Git repository declares them.")
	t.block(report.Plain, fmt.Sprintf("store       etcd at %s, with authentication on\nrepository  %s", t.store.address, t.repo.path))
	t.Line()

	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer func() {
		if t.acme != nil {
			_ = t.acme.Close() // it reports only that it was cancelled
		}
	}()
	for _, act := range []func(context.Context) error{t.commitTenants, t.showIsolation, t.showRepair} {
		if err := errors.Join(act(limited), t.Flush()); err != nil {
			return err
		}
	}
	if keep {
		return t.stay(ctx)
	}
	t.Linef(report.Plain, "PostgreSQL and MySQL work the same way. The demo leaves nothing behind.")
	t.Linef(report.Plain, "To commit tenants of your own: go run ./cmd/grantd-demo --keep")
	return t.Flush()
}

func (t *tour) heading(text string) {
	t.Linef(report.Bold, "%s", text)
	t.Line()
}

func (t *tour) say(format string, args ...any) {
	t.Linef(report.Plain, format, args...)
	t.Line()
}

func (t *tour) block(colour report.Colour, text string) {
	for line := range strings.Lines(text) {
		t.Linef(colour, "%s%s", indent, strings.TrimSuffix(line, "\n"))
	}
}

func (t *tour) commitTenants(ctx context.Context) error {
	t.heading("1. Commit two tenants")
	acme := declaration("acme")
	hash, err := t.repo.commit("Add acme and globex", acme, declaration("globex"))
	if err != nil {
		return err
	}
	t.block(report.Dim, "# acme.yaml; globex.yaml is alike\n"+acme.content)
	t.Line()
	t.say("grantd finds commit %.7s:", hash)
	return t.follow(ctx, func(s *report.Status, _ state.Event) bool { return s.Counts()[tenant.StateReady] == 2 })
}

func (t *tour) showIsolation(ctx context.Context) error {
	t.heading("2. Each reaches its own keys, and no others")
	delivered := t.daemon.Sink.Read(ctx, []credential.Ref{{Tenant: "acme", User: "app"}, {Tenant: "globex", User: "app"}})
	if err := errors.Join(delivered[0].Err, delivered[1].Err); err != nil {
		return err
	}
	t.say("Each application is handed a file, and logs in with nothing else:")
	t.block(report.Dim, "# credentials/acme/app.env")
	shown := maps.Clone(delivered[0].Env)
	shown[credential.PasswordKey] = "..."
	for _, key := range slices.Sorted(maps.Keys(shown)) {
		t.block(report.Dim, key+"="+shown[key])
	}
	t.Line()

	globex, err := logInWith(ctx, delivered[1].Env)
	if err != nil {
		return err
	}
	defer globex.Close()
	if t.acme, err = logInWith(ctx, delivered[0].Env); err != nil {
		return err
	}
	defer t.Line()
	return errors.Join(
		t.try(ctx, globex, clientv3.OpPut(othersKey, "secret"), true),
		t.try(ctx, t.acme, clientv3.OpPut(ownKey, "hello"), true),
		t.try(ctx, t.acme, clientv3.OpGet(ownKey), true),
		t.try(ctx, t.acme, clientv3.OpGet(othersKey), false),
		t.try(ctx, t.acme, clientv3.OpPut(othersKey, "mine"), false),
	)
}

func logInWith(ctx context.Context, env map[string]string) (*clientv3.Client, error) {
	return logIn(ctx, env["DB_ENDPOINTS"], env["DB_USER"], env[credential.PasswordKey])
}

func (t *tour) showRepair(ctx context.Context) error {
	t.heading("3. A grant made by hand does not last")
	admin, err := logIn(ctx, t.store.address, root, t.store.password.Reveal())
	if err != nil {
		return err
	}
	defer admin.Close()
	user, err := admin.UserGet(ctx, t.acme.Username)
	if err != nil {
		return err
	}
	t.say("Somebody with root lets acme read globex's keys:")
	t.Linef(report.Yellow, "%s%-10s  role grant-permission %s read /globex/ --prefix", indent, root, user.Roles[0])
	// Now and then a sweep takes the grant away before acme has had its look.
	var stolen clientv3.OpResponse
	for again := true; again; again = errors.Is(err, rpctypes.ErrPermissionDenied) {
		if _, err = admin.RoleGrantPermission(ctx, user.Roles[0], "/globex/", "/globex0", clientv3.PermissionType(clientv3.PermRead)); err == nil {
			stolen, err = t.acme.Do(ctx, clientv3.OpGet(othersKey))
		}
	}
	if err != nil {
		return err
	}
	t.showAttempt(t.acme, clientv3.OpGet(othersKey), report.Yellow, outcome(stolen))
	t.Line()
	t.say("No commit allows that, so grantd's next sweep takes it away:")
	if err := t.follow(ctx, func(_ *report.Status, last state.Event) bool {
		_, err := t.acme.Get(ctx, othersKey)
		return last.Cause == tenant.CauseDrift && err != nil
	}); err != nil {
		return err
	}
	defer t.Line()
	return t.try(ctx, t.acme, clientv3.OpGet(othersKey), false)
}

// try shows one request and etcd's answer.
func (t *tour) try(ctx context.Context, who *clientv3.Client, op clientv3.Op, allowed bool) error {
	reply, err := who.Do(ctx, op)
	switch {
	case allowed && err == nil:
		t.showAttempt(who, op, report.Green, outcome(reply))
	case !allowed && errors.Is(err, rpctypes.ErrPermissionDenied):
		t.showAttempt(who, op, report.Red, "permission denied")
	case err == nil:
		return fmt.Errorf("%s reached %s, which it should not", who.Username, op.KeyBytes())
	default:
		return fmt.Errorf("%s at %s: %w", who.Username, op.KeyBytes(), err)
	}
	return nil
}

func outcome(reply clientv3.OpResponse) string {
	if got := reply.Get(); got != nil && len(got.Kvs) > 0 {
		return fmt.Sprintf("%q", got.Kvs[0].Value)
	}
	return "OK"
}

func (t *tour) showAttempt(who *clientv3.Client, op clientv3.Op, colour report.Colour, answer string) {
	request := fmt.Sprintf("get %s", op.KeyBytes())
	if op.IsPut() {
		request = fmt.Sprintf("put %s %s", op.KeyBytes(), op.ValueBytes())
	}
	t.Line(report.Cell{Text: fmt.Sprintf("%s%-10s  %-26s", indent, who.Username, request)}, report.Cell{Text: answer, Colour: colour})
}

// stay goes on showing what grantd does, and what it objects to, until the demo is interrupted.
func (t *tour) stay(ctx context.Context) error {
	t.heading("Your turn. In another terminal:")
	t.block(report.Plain, fmt.Sprintf(`cd %q
sed s/acme/initech/ acme.yaml > initech.yaml
git add initech.yaml
git -c user.name=demo -c user.email=demo@example.com commit -m "Add initech"
sleep 2; cat ../credentials/initech/app.env`, t.repo.path))
	t.Line()
	t.say("grantd's commands work too, from the checkout. Try verify, history or access acme in place of status:")
	t.block(report.Plain, fmt.Sprintf("go run ./cmd/grantd status --config %q", filepath.Join(t.dir, "grantd.yaml")))
	t.Line()
	t.say("What grantd does shows here. Ctrl-C stops it and removes everything.")

	var shown []string
	err := t.follow(ctx, func(s *report.Status, _ state.Event) bool {
		if troubles := troublesOf(s); !slices.Equal(troubles, shown) {
			shown = troubles
			t.Summary(s)
		}
		return false
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being interrupted is how this ends
	}
	return err
}

func troublesOf(s *report.Status) []string {
	if !s.Troubled() {
		return nil
	}
	troubles := append([]string{s.Source.Error}, s.Source.Problems...)
	for _, status := range s.Tenants {
		troubles = append(troubles, status.Message)
	}
	return troubles
}

// follow prints grantd's events until done, which is given the status and the last event, says so.
func (t *tour) follow(ctx context.Context, done func(*report.Status, state.Event) bool) error {
	var last state.Event
	for {
		if err := t.Flush(); err != nil {
			return err
		}
		select {
		case last = <-t.daemon.events:
			t.Event(report.NewEvent(last))
		case <-t.daemon.ended:
			return errors.New("grantd stopped")
		case <-ctx.Done():
			return fmt.Errorf("wait for grantd: %w", ctx.Err())
		case <-time.After(glance):
			status, err := report.ReadStatus(ctx, t.daemon.Journal, "")
			if err != nil || done(status, last) && len(t.daemon.events) == 0 {
				return err
			}
		}
	}
}
