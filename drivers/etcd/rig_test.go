package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/drivers/etcd"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/sync/plan"
)

// rig drives the driver without the engine, for what the engine would hide.
type rig struct {
	t        testing.TB
	instance string
	store    config.Store
	driver   drivers.Driver
	session  drivers.Session
}

func newDriver(instance string, store config.Store) drivers.Driver {
	return etcd.New(drivers.Options{Instance: instance, Store: store, Log: slog.New(slog.DiscardHandler)})
}

func connect(t testing.TB, instance string, store config.Store) *rig {
	t.Helper()
	r := &rig{t: t, instance: instance, store: store, driver: newDriver(instance, store)}
	var err error
	r.session, err = r.driver.Connect(t.Context())
	must(t, err)
	t.Cleanup(r.session.Close)
	return r
}

func newRig(t testing.TB, store config.Store) *rig {
	t.Helper()
	r := connect(t, testenv.Name("instance"), store)
	_, err := r.session.Lock(t.Context(), "the test")
	must(t, err)
	return r
}

// onEach runs a test on the shared server of each version.
func onEach(t *testing.T, test func(t *testing.T, r *rig, h hand)) {
	t.Parallel()
	testenv.Each(t, tenant.Etcd, func(t *testing.T, s *testenv.Server) { test(t, newRig(t, s.Store("kv")), byHand(t, s)) })
}

// onPrivate runs a test on a new server of each version.
func onPrivate(t *testing.T, options testenv.Options, test func(t *testing.T, s *testenv.Server)) {
	t.Parallel()
	for _, v := range testenv.Versions(tenant.Etcd) {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, testenv.Private(t, v, options))
		})
	}
}

func user(name string, access tenant.Access, grants ...tenant.Grant) tenant.User {
	return tenant.User{Name: name, Access: access, Grants: grants}
}

func grant(prefix string, privileges ...string) tenant.Grant {
	return tenant.Grant{Prefix: prefix, Privileges: privileges}
}

// tenant returns the target of a new tenant with an open login for each user.
func (r *rig) tenant(users ...tenant.User) drivers.Target {
	r.t.Helper()
	return r.declare(tenant.Spec{Users: users})
}

func (r *rig) declare(spec tenant.Spec) drivers.Target {
	r.t.Helper()
	declared := &tenant.Tenant{Name: testenv.Name("t"), Spec: spec}
	names, problems := r.driver.Resolve(declared)
	if problems != nil {
		r.t.Fatal(problems)
	}
	target := drivers.Target{Tenant: declared.Name, Container: names.Container}
	for i, u := range spec.Users {
		u.Auth = u.Auth.OrDefault()
		login := drivers.Login{Name: names.Users[i].Login, User: u, Names: names.Users[i]}
		if u.Auth == tenant.Password {
			login.Passwords = []drivers.Password{{Text: secret.NewPassword()}}
		}
		target.Logins = append(target.Logins, login)
	}
	return target
}

func (r *rig) survey(target drivers.Target) drivers.Survey {
	r.t.Helper()
	surveys, err := r.session.Survey(r.t.Context(), []drivers.Target{target})
	must(r.t, err)
	return surveys[0]
}

// sweep tells the driver, as the engine does, that a sweep begins.
func (r *rig) sweep() {
	r.t.Helper()
	_, err := r.session.ReadLedger(r.t.Context(), drivers.AllInstances)
	must(r.t, err)
}

func workFor(target drivers.Target, s drivers.Survey) drivers.Work {
	live := append(append([]fact.Fact{}, s.Live...), s.Outside...)
	return drivers.Work{Target: target, Live: s.Live, Changes: plan.Diff(s.Want, live)}
}

// apply surveys and applies once, and returns how many changes that took.
func (r *rig) apply(targets ...drivers.Target) (changes int, err error) {
	surveys, err := r.session.Survey(r.t.Context(), targets)
	if err != nil {
		return 0, err
	}
	work := make([]drivers.Work, len(targets))
	for i, target := range targets {
		if surveys[i].Err != nil {
			return 0, surveys[i].Err
		}
		work[i] = workFor(target, surveys[i])
		changes += len(work[i].Changes)
	}
	return changes, errors.Join(r.session.Apply(r.t.Context(), work)...)
}

// converge fails unless one round is enough.
func (r *rig) converge(targets ...drivers.Target) {
	r.t.Helper()
	_, err := r.apply(targets...)
	must(r.t, err)
	if left, err := r.apply(targets...); err != nil || left > 0 {
		r.t.Fatalf("a second round made %d changes, with error %v", left, err)
	}
}

func keyOf(login drivers.Login) secret.Key { return secret.Key{Password: login.Passwords[0].Text} }

func (r *rig) credential(login string, key secret.Key) credential.Credential {
	r.t.Helper()
	c := credential.Credential{
		Env:   r.driver.Env(drivers.Credential{Login: login, Key: key}),
		Files: map[string]string{credential.CertFile: key.Certificate, credential.KeyFile: key.PrivateKey.Reveal()},
	}
	if r.store.TLS.CAFile != "" {
		ca, err := os.ReadFile(r.store.TLS.CAFile)
		must(r.t, err)
		c.Files[credential.CAFile] = string(ca)
	}
	return c
}

func (r *rig) dial(login string, key secret.Key) *client {
	r.t.Helper()
	c, err := dial(r.t.Context(), r.credential(login, key))
	must(r.t, err)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) logIn(login drivers.Login) *client {
	r.t.Helper()
	return r.dial(login.Name, keyOf(login))
}

// can returns what real attempts on a key achieve: "r", "w", "rw" or "".
func (c *client) can(t testing.TB, key string) (got string) {
	t.Helper()
	_, readErr := c.get(t.Context(), key)
	for i, err := range []error{readErr, c.put(t.Context(), key)} {
		if err == nil {
			got += "rw"[i : i+1]
		} else if !errors.Is(err, drivertest.ErrRefused) {
			t.Fatal(err)
		}
	}
	return got
}

func (c *client) expect(t testing.TB, want map[string]string) {
	t.Helper()
	for key, rights := range want {
		if got := c.can(t, key); got != rights {
			t.Errorf("on %q the login has %q, want %q", key, got, rights)
		}
	}
}

// meanwhile repeats work from before action begins until after it ends, and fails if it ever does.
func meanwhile(t testing.TB, work func(ctx context.Context) error, action func()) {
	t.Helper()
	must(t, work(t.Context()))
	var done atomic.Bool
	defer done.Store(true)
	result := make(chan error, 1)
	go func() {
		var err error
		for last := false; err == nil && !last; {
			last = done.Load()
			err = work(t.Context())
		}
		result <- err
	}()
	action()
	done.Store(true)
	if err := <-result; err != nil {
		t.Fatalf("a client that was working all along failed: %v", err)
	}
}

func wantFault(t testing.TB, err error, reason fault.Reason, words string) {
	t.Helper()
	if got := fault.ReasonOf(err, ""); got != reason || !strings.Contains(fmt.Sprint(err), words) {
		t.Fatalf("got %s: %v\nwant %s, saying %q", got, err, reason, words)
	}
}
