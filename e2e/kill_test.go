package e2e

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

var (
	kills     = flag.Int("kills", 20, "how often the daemon is killed while tenants come and go")
	rotations = flag.Int("rotations", 4, "how many rotations the clients of each store live through")
	seed      = flag.Uint64("seed", 1, "the seed of the random commits and moments")
)

// killAfter starts the daemon, lets it send a number of requests through the proxies, and kills it.
// If it runs out of work first, it is killed then.
func (s *site) killAfter(requests int, proxies []*testenv.Proxy, idle func() error) (busy bool) {
	s.t.Helper()
	for _, p := range proxies {
		p.Reset()
	}
	d := s.daemon()
	var idled atomic.Bool
	done := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		_ = testenv.Wait(s.t.Context(), func() error {
			select {
			case <-done:
				return nil
			default:
			}
			err := idle()
			idled.Store(err == nil)
			return err
		})
	})
	defer watching.Wait()
	defer close(done)
	defer d.Kill()
	giveUp, look := time.After(2*callDeadline), time.NewTicker(time.Millisecond)
	defer look.Stop()
	for !idled.Load() {
		sent := 0
		for _, p := range proxies {
			sent += len(p.Requests())
		}
		if sent >= requests {
			return true
		}
		select {
		case <-look.C:
		case <-d.Ended():
			s.t.Fatalf("the daemon ended by itself:\n%s", d.log())
		case <-giveUp:
			s.t.Fatalf("the daemon neither works nor settles: %v", idle())
		}
	}
	return false
}

// freeEtcdLock ends the lease of a killed daemon, which would otherwise leave etcd out of the next
// few seconds of work. The lock's own expiry has a test of its own.
func freeEtcdLock(t *testing.T, server *testenv.Server) {
	t.Helper()
	client, err := server.OpenEtcd()
	must(t, err)
	defer client.Close()
	leases, err := client.Leases(t.Context())
	must(t, err)
	for _, lease := range leases.Leases {
		_, _ = client.Revoke(t.Context(), lease.ID) // it may have just expired
	}
}

// forKilling returns a site on every kind of store, each behind a proxy, and its etcd.
func forKilling(t *testing.T) (s *site, proxies []*testenv.Proxy) {
	t.Helper()
	s = onEveryKind(t)
	s.stores["kv"] = &store{Server: testenv.Private(t, testenv.Etcd37, testenv.Options{})}
	for _, name := range slices.Sorted(maps.Keys(s.stores)) {
		proxies = append(proxies, s.behindProxy(name))
	}
	return s, proxies
}

// settledAt returns nil once the daemon has swept every store since a time, and has no work left.
func (s *site) settledAt(revision string, since time.Time) error {
	status, err := decode[report.Status](s, "status")
	switch {
	case err != nil:
		return err
	case status.Revision != revision || len(status.Stores) < len(s.stores):
		return errors.New("the revision has not been seen")
	}
	for _, store := range status.Stores {
		if store.SweptAt.Before(since) {
			return fmt.Errorf("store %s has not been swept: %s", store.Name, store.Message)
		}
	}
	for _, t := range status.Tenants {
		if t.State == tenant.StatePending || t.State == tenant.StateFailed {
			return fmt.Errorf("%s is %s: %s", t.Name, t.State, t.Message)
		}
	}
	return nil
}

func TestKillsAtRandomMomentsLoseNothing(t *testing.T) {
	t.Parallel()
	s, proxies := forKilling(t)
	random := rand.New(rand.NewPCG(*seed, 0))
	s.declare("anchor", "pg", owner)

	type life struct {
		short, store string
		users        map[string]string // name to access; nil while it is not declared
		notes        int
	}
	var lives []*life
	declare := func(l *life) {
		l.users = map[string]string{"app": "owner"}
		specs := []string{"{name: app, access: owner}"}
		for _, user := range []string{"web", "reports"} {
			if access := []string{"", "readonly", "readwrite"}[random.IntN(3)]; access != "" {
				l.users[user], specs = access, append(specs, fmt.Sprintf("{name: %s, access: %s}", user, access))
			}
		}
		s.declare(l.short, l.store, "users: ["+strings.Join(specs, ", ")+"]")
	}
	change := func(store string) {
		onStore := slices.DeleteFunc(slices.Clone(lives), func(l *life) bool { return l.store != store })
		if len(onStore) == 0 || random.IntN(len(onStore)+1) < 2 {
			lives = append(lives, &life{short: fmt.Sprint("t", len(lives)), store: store})
			declare(lives[len(lives)-1])
		} else if l := onStore[random.IntN(len(onStore))]; l.users != nil && random.IntN(2) == 0 {
			s.undeclare(s.tenant(l.short))
			l.users = nil
		} else {
			declare(l)
		}
	}

	for killed, rounds := 0, 0; killed < *kills; rounds++ {
		for _, store := range []string{"pg", "my", "kv"} {
			change(store)
		}
		revision, since := s.commit(), time.Now()
		if s.killAfter(1+random.IntN(160), proxies, func() error { return s.settledAt(revision, since) }) {
			killed++
		}
		freeEtcdLock(t, s.stores["kv"].Server)
		s.try("approve", revision)
		// An application writes whenever its credential lets it.
		l := lives[random.IntN(len(lives))]
		if app, err := readLogin(s.credentialFile(s.tenant(l.short), "app")); err == nil && app.note() == nil {
			l.notes++
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			t.Fatal(err)
		}
		if killed == *kills {
			t.Logf("%d kills in mid-work, in %d starts, with %d tenants", killed, rounds+1, len(lives))
		}
	}

	for _, l := range lives {
		if l.users == nil {
			declare(l)
		}
	}
	revision := s.commit()
	s.try("apply")
	s.try("approve", revision)
	s.run("apply")
	s.run("plan", "--detailed-exitcode")
	for _, l := range lives {
		s.expectUsers(s.tenant(l.short), l.users, l.notes)
	}
}

// expectUsers fails unless just these users have their access to a tenant, and its notes are all there.
func (s *site) expectUsers(name string, users map[string]string, notes int) {
	t := s.t
	t.Helper()
	must(t, s.login(name, "app").note())
	for _, user := range []string{"app", "web", "reports"} {
		delivered, err := readLogin(s.credentialFile(name, user))
		switch access := users[user]; {
		case access != "":
			must(t, err)
			delivered.expectNotes(t, notes+1)
			if access == "readonly" && delivered.with(addNote) == nil {
				t.Errorf("%s/%s can write", name, user)
			}
		case err == nil:
			delivered.expectRefused(t)
		}
	}
}

// rotatingClient logs in for each query, and reads its credential again as seldom as is allowed.
type rotatingClient struct {
	file     string
	overlap  time.Duration
	mu       sync.Mutex
	seen     []login // each credential that it has had, in order
	queries  int
	failures []error
}

func (c *rotatingClient) run(stop <-chan struct{}) {
	var current login
	var readAt time.Time
	pace := time.NewTicker(25 * time.Millisecond)
	defer pace.Stop()
	for {
		var err error
		if time.Since(readAt) > c.overlap/3 {
			readAt = time.Now()
			current, err = readLogin(c.file)
		}
		if err == nil {
			_, err = current.notes()
		}
		c.mu.Lock()
		if len(c.seen) == 0 || !maps.Equal(current, c.seen[len(c.seen)-1]) {
			c.seen = append(c.seen, current)
		}
		// A query that a busy machine delayed past the overlap broke the client's side of the promise.
		if c.queries++; err != nil && time.Since(readAt) < c.overlap {
			c.failures = append(c.failures, err)
		}
		c.mu.Unlock()
		select {
		case <-stop:
			return
		case <-pace.C:
		}
	}
}

func (c *rotatingClient) rotations() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.seen) - 1
}

func TestClientsSeeNoFailureThroughRotationsAndKills(t *testing.T) {
	t.Parallel()
	s, proxies := forKilling(t)
	s.stores["maria"] = &store{Server: testenv.Shared(t, testenv.MariaDB)}
	proxies = append(proxies, s.behindProxy("maria"))
	const users = "users: [{name: app, access: owner, rotation: {every: 2500ms, overlap: 2s}}]"
	var names []string
	for _, store := range slices.Sorted(maps.Keys(s.stores)) {
		names = append(names, s.declare(store, store, users))
	}
	s.commit()
	s.run("apply")
	s.noteEach(names...)

	var clients []*rotatingClient
	var running sync.WaitGroup
	stop := make(chan struct{})
	stopClients := sync.OnceFunc(func() {
		close(stop)
		running.Wait()
	})
	defer stopClients()
	for _, name := range names {
		c := &rotatingClient{file: s.credentialFile(name, "app"), overlap: 2 * time.Second}
		clients = append(clients, c)
		running.Go(func() { c.run(stop) })
	}
	enough := func() error {
		if i := slices.IndexFunc(clients, func(c *rotatingClient) bool { return c.rotations() < *rotations }); i >= 0 {
			return fmt.Errorf("%s has rotated %d times", names[i], clients[i].rotations())
		}
		return nil
	}
	random, killed := rand.New(rand.NewPCG(*seed, 0)), 0
	for ; enough() != nil; killed++ {
		if killed > 50**rotations {
			t.Fatal(enough())
		}
		s.killAfter(1+random.IntN(400), proxies, enough)
		freeEtcdLock(t, s.stores["kv"].Server)
	}
	stopClients()

	for _, store := range slices.Sorted(maps.Keys(s.stores)) {
		s.declare(store, store, "users: [{name: app, access: owner, rotation: {overlap: 1ms}}]")
	}
	s.commit()
	s.run("apply")
	s.run("apply")
	for i, c := range clients {
		t.Logf("%s: %d queries through %d rotations and %d kills", names[i], c.queries, c.rotations(), killed)
		if len(c.failures) > 0 {
			t.Errorf("%s saw %d failures, first: %v", names[i], len(c.failures), c.failures[0])
		}
		for _, old := range c.seen[:len(c.seen)-1] {
			old.expectRefused(t)
		}
		expectIntact(t, s.login(names[i], "app"))
	}
}
