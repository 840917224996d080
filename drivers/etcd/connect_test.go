package etcd_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func failures(findings []check.Finding) []check.Finding {
	return slices.DeleteFunc(findings, func(f check.Finding) bool { return f.Result != check.Failed })
}

func (r *rig) wantDoctorToMend(mend string) {
	r.t.Helper()
	failed := failures(r.session.Doctor(r.t.Context()))
	if len(failed) != 1 || !strings.Contains(failed[0].Mend, mend) {
		r.t.Errorf("doctor found %+v, want one failure mended by %q", failed, mend)
	}
}

func (r *rig) wantHealthy() {
	r.t.Helper()
	if failed := failures(r.session.Doctor(r.t.Context())); len(failed) > 0 {
		r.t.Errorf("doctor found %+v", failed)
	}
}

func connectError(t *testing.T, store config.Store) error {
	session, err := newDriver("test", store).Connect(t.Context())
	if err == nil {
		session.Close()
	}
	return err
}

func withAdmin(t *testing.T, store config.Store, name, fileContent string) config.Store {
	store.Admin, store.Password = name, config.Secret{File: filepath.Join(t.TempDir(), "password")}
	must(t, os.WriteFile(store.Password.File, []byte(fileContent), 0o600))
	return store
}

func TestStoreWithAuthOffIsRefused(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		running := newRig(t, s.Store("kv"))
		target := running.tenant(user("app", tenant.ReadOnly))
		running.converge(target)
		h := byHand(t, s)
		h.must(h.etcd.AuthDisable(h.ctx))

		_, err := running.session.ReadLedger(t.Context(), drivers.AllInstances)
		if err == nil {
			_, err = running.apply(target)
		}
		wantFault(t, err, fault.Unsupported, "auth enable")

		passwordless := s.Store("kv")
		passwordless.Password = config.Secret{}
		for _, store := range []config.Store{s.Store("kv"), passwordless} {
			r := connect(t, "new", store)
			_, err = r.session.Lock(t.Context(), "the test")
			wantFault(t, err, fault.Unsupported, "auth enable")
			r.wantDoctorToMend("etcdctl auth enable")
		}
	})
}

func TestAdminLogin(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		r.wantHealthy()
		name := testenv.Name("admin")
		h.addUser(name, "^ !#@/ x")
		wantFault(t, connectError(t, withAdmin(t, r.store, name, "wrong")), fault.AdminRefused, "wrong name or password")

		passwordless := r.store
		passwordless.Password = config.Secret{}
		wantFault(t, connectError(t, passwordless), fault.AdminRefused, "needs a password")

		weak := connect(t, name, withAdmin(t, r.store, name, "^ !#@/ x\n"))
		mend := "etcdctl user grant-role " + name + " root"
		_, err := weak.session.Lock(t.Context(), "the test")
		wantFault(t, err, fault.MissingPrivilege, mend)
		weak.wantDoctorToMend(mend)

		h.bind(name, "root")
		_, err = weak.session.Lock(t.Context(), "the test")
		must(t, err)
	})
}

func TestClosedPortAndPlainListenerAreNamedAtOnce(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, _ hand) {
		store := r.store
		store.Addresses = []string{testenv.FreeAddress(t)}
		wantFault(t, connectError(t, store), fault.Unreachable, "connection refused")

		store.Addresses = append(store.Addresses, r.store.Addresses...)
		must(t, connectError(t, store))

		store.Addresses, store.TLS.Mode = r.store.Addresses, config.TLSVerify
		wantFault(t, connectError(t, store), fault.Unreachable, "tls.mode: disable")
	})
}

func TestTLSIsVerifiedUnlessTheStoreIsOnThisMachineWithNoSetting(t *testing.T) {
	onPrivate(t, testenv.Options{TLS: true}, func(t *testing.T, s *testenv.Server) {
		r := newRig(t, s.Store("kv"))
		target := r.tenant(user("app", tenant.ReadWrite))
		r.converge(target)
		r.logIn(target.Logins[0]).expect(t, map[string]string{target.Container.Prefix + "k": "rw"})
		r.wantHealthy()

		store := s.Store("kv")
		store.ClientCA = config.ClientCA{CertFile: s.CA.CertFile, KeyFile: s.CA.KeyFile}
		connect(t, "hopeful", store).wantDoctorToMend("--client-cert-auth")

		for _, setting := range []config.TLS{{}, {Mode: config.TLSRequire}} {
			store.TLS = setting
			must(t, connectError(t, store))
			must(t, newDriver("test", store).Probe(t.Context(), drivers.Credential{Login: target.Logins[0].Name, Key: keyOf(target.Logins[0])}))
		}
		for _, setting := range []config.TLS{
			{Mode: config.TLSVerify}, {CAFile: testenv.NewCA(t).CertFile}, {CAFile: s.CA.CertFile, ServerName: "other.example.com"},
		} {
			store.TLS = setting
			wantFault(t, connectError(t, store), fault.Unreachable, "x509")
		}
	})
}

func TestCertificatesServeForTheAdminAndForUsers(t *testing.T) {
	onPrivate(t, testenv.Options{ClientCerts: true}, func(t *testing.T, s *testenv.Server) {
		r := newRig(t, s.Store("kv"))
		r.wantHealthy()
		target := r.tenant(tenant.User{Name: "app", Access: tenant.ReadWrite, Auth: tenant.Certificate})
		login, p := &target.Logins[0], target.Container.Prefix
		r.converge(target)

		now := time.Now()
		issue := func(ca config.ClientCA, at time.Time, life time.Duration) secret.Key {
			key, err := credential.Issue(ca, login.Name, at, at.Add(life))
			must(t, err)
			return key
		}
		probe := func(key secret.Key) error {
			return r.driver.Probe(t.Context(), drivers.Credential{Login: login.Name, Key: key})
		}
		key := issue(r.store.ClientCA, now, time.Hour)
		must(t, probe(key))
		c := r.dial(login.Name, key)
		c.expect(t, map[string]string{p + "k": "rw", "/other/k": ""})
		if failed := failures(r.session.Verify(t.Context(), drivers.Trial{Target: target, Login: *login, Key: key})); len(failed) > 0 {
			t.Errorf("verify found %+v", failed)
		}

		foreign := testenv.NewCA(t)
		for name, key := range map[string]secret.Key{
			"no password":       {},
			"expired":           issue(r.store.ClientCA, now.Add(-2*time.Second), time.Second),
			"from a foreign CA": issue(config.ClientCA{CertFile: foreign.CertFile, KeyFile: foreign.KeyFile}, now, time.Hour),
		} {
			if err := probe(key); !errors.Is(err, drivers.ErrKeyRefused) {
				t.Errorf("%s: got %v, want a refused key", name, err)
			}
		}

		untrusted := s.Store("kv")
		untrusted.ClientCA = config.ClientCA{CertFile: foreign.CertFile, KeyFile: foreign.KeyFile}
		connect(t, "untrusted", untrusted).wantDoctorToMend(foreign.CertFile + " in its --trusted-ca-file")

		// Its application could not connect as verify does, with the admin's certificate.
		bare := r.tenant(user("app", tenant.ReadOnly))
		r.converge(bare)
		findings := r.session.Verify(t.Context(), drivers.Trial{Target: bare, Login: bare.Logins[0], Key: keyOf(bare.Logins[0])})
		if !slices.ContainsFunc(findings, func(f check.Finding) bool {
			return f.Result == check.Warning && strings.Contains(f.Mend, "auth: certificate")
		}) {
			t.Errorf("for a user with only a password, verify found %+v", findings)
		}

		login.State = drivers.Idle
		r.converge(target)
		c.expect(t, map[string]string{p + "k": ""})
		if err := probe(key); !errors.Is(err, drivers.ErrKeyRefused) {
			t.Errorf("after its login went: got %v, want a refused key", err)
		}

		stranger := s.CA.Issue(t, "nobody")
		store := s.Store("kv")
		store.TLS.CertFile, store.TLS.KeyFile = stranger.CertFile, stranger.KeyFile
		wantFault(t, connectError(t, store), fault.AdminRefused, `"nobody"`)

		// The URL's name is not the one in the certificate, so only the survey can tell.
		store = s.Store("kv")
		store.Admin = "someone"
		unaware := connect(t, "other", store)
		wantFault(t, unaware.survey(unaware.tenant(tenant.User{Name: "app", Login: testenv.Admin})).Err, fault.Conflict, "admin")
	})
}

func TestOutdatedJWTsAreReplacedWhileBatchesRunSideBySide(t *testing.T) {
	onPrivate(t, testenv.Options{JWT: true}, func(t *testing.T, s *testenv.Server) {
		r := connect(t, "test", s.Store("kv"))
		lost, err := r.session.Lock(t.Context(), "the test")
		must(t, err)
		var batches errgroup.Group
		var targets []drivers.Target
		for range 3 {
			batch := []drivers.Target{r.tenant(user("app", tenant.ReadWrite)), r.tenant(user("app", tenant.ReadWrite))}
			targets = append(targets, batch...)
			batches.Go(func() error {
				for _, target := range batch {
					_, err := r.apply(target)
					if err = errors.Join(err, r.session.WriteLedger(t.Context(), []drivers.Entry{r.entry(1)})); err != nil {
						return err
					}
				}
				return nil
			})
		}
		must(t, batches.Wait())
		r.converge(targets...)

		// The premise: a tenant's token, which nothing renews, is no good after an auth write.
		c, key := r.logIn(targets[0].Logins[0]), targets[0].Container.Prefix+"k"
		c.expect(t, map[string]string{key: "rw"})
		r.converge(r.tenant(user("app", tenant.ReadOnly)))
		if err := c.put(t.Context(), key); !errors.Is(err, rpctypes.ErrAuthOldRevision) {
			t.Errorf("got %v, want an outdated token", err)
		}
		select {
		case <-lost:
			t.Error("the lock was lost")
		default:
		}
	})
}

func TestSessionLogsInAgainWithTheNewPasswordWhenItsTokenEnds(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		name := testenv.Name("admin")
		h.addUser(name, "first", "root")
		r = newRig(t, withAdmin(t, r.store, name, "first"))
		must(t, os.WriteFile(r.store.Password.File, []byte("second"), 0o600))
		h.must(h.etcd.UserChangePassword(h.ctx, name, "second"))
		r.converge(r.tenant(user("app", tenant.ReadOnly)))
	})
}

func TestStoreOverItsQuotaIsReadOnly(t *testing.T) {
	onPrivate(t, testenv.Options{Flags: []string{"--quota-backend-bytes=500000"}}, func(t *testing.T, s *testenv.Server) {
		h := byHand(t, s)
		if _, err := h.etcd.Do(h.ctx, clientv3.OpPut("big", strings.Repeat("x", 600_000))); !errors.Is(err, rpctypes.ErrNoSpace) {
			t.Fatalf("got %v, want no space", err)
		}
		r := connect(t, "test", s.Store("kv"))
		_, err := r.session.Lock(t.Context(), "the test")
		wantFault(t, err, fault.ReadOnly, "alarm disarm")
		r.wantDoctorToMend("alarm disarm")
	})
}

func TestPassGoesOnWhenTheLeaderOfThreeDies(t *testing.T) {
	onPrivate(t, testenv.Options{Members: 3}, func(t *testing.T, s *testenv.Server) {
		// grantd talks to the leader, through a link that breaks as an auth write takes effect.
		leader, store := s.Leader(t), s.Store("kv")
		link, err := testenv.StartProxy(t.Context(), s.Addresses[leader], tenant.Etcd)
		must(t, err)
		t.Cleanup(link.Close)
		store.Advertise = slices.Delete(slices.Clone(s.Addresses), leader, leader+1)
		store.Addresses, store.TLS.Mode = append([]string{link.Address}, store.Advertise...), config.TLSDisable

		r := newRig(t, store)
		targets := make([]drivers.Target, 6)
		for i := range targets {
			targets[i] = r.tenant(user("app", tenant.ReadWrite))
		}
		third, killed := testenv.Nth(3), make(chan struct{})
		cut := link.CutAt(testenv.After, func(request string) bool { return strings.Contains(request, "UserAdd") && third(request) })
		go func() {
			defer close(killed)
			<-cut
			s.KillMember(leader)
		}()
		_, err = r.apply(targets...)
		must(t, err)
		<-killed

		must(t, r.session.WriteLedger(t.Context(), []drivers.Entry{r.entry(1)}))
		r.sweep()
		if left, err := r.apply(targets...); left > 0 || err != nil {
			t.Fatalf("%d changes were left, with error %v", left, err)
		}
		for _, target := range targets {
			r.logIn(target.Logins[0]).expect(t, map[string]string{target.Container.Prefix + "k": "rw"})
		}
	})
}
