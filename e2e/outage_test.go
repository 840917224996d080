package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestAServerThatRestartsInMidPassIsFinishedWithNoHelp(t *testing.T) {
	t.Parallel()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.MariaDB, testenv.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, version, testenv.Options{})
			s := newSite(t, map[string]*testenv.Server{"main": server})
			proxy := s.behindProxy("main")
			names := s.declareMany("main", 6)
			s.commit()
			cut := proxy.CutAt(testenv.After, func(request string) bool {
				return strings.Contains(request, "t3_app") && testenv.Writes(request) && !strings.Contains(request, "ledger") || strings.HasSuffix(request, "UserAdd")
			})
			s.daemon()
			<-cut
			server.Restart(t)
			proxy.Heal()
			s.awaitReady(names...)
			s.noteEach(names...)
			s.run("plan", "--detailed-exitcode")
		})
	}
}

func TestAStoreThatHangsHoldsUpNoOtherAndNoStop(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	proxy := s.behindProxy("pg")
	first := s.declare("a", "pg", owner)
	s.commit()
	d := s.daemon()
	s.awaitReady(first)

	proxy.Hang()
	stuck, other := s.declare("b", "pg", owner), s.declare("c", "my", owner)
	s.commit()
	s.awaitReady(other)
	if s.stands(tenant.StateReady, "", stuck) == nil {
		t.Fatal("the store did not hang")
	}
	must(t, d.Stop(syscall.SIGTERM))
	if log := d.log(); strings.Contains(log, "work in flight") {
		t.Errorf("the daemon did not stop by itself:\n%s", log)
	}
	proxy.Heal()
	s.apply()
}

func TestADeletedAdminFailsOnlyItsStoreWhichRecoversByItself(t *testing.T) {
	t.Parallel()
	pg := testenv.Private(t, testenv.Postgres15, testenv.Options{})
	s := newSite(t, map[string]*testenv.Server{"pg": pg, "kv": testenv.Shared(t, testenv.Etcd37)})
	s.settings = "sweepInterval: 1s"
	s.configure()
	first := s.declare("a", "pg", owner)
	s.commit()
	s.daemon()
	s.awaitReady(first)
	app := s.noteEach(first)[0]

	pg.Exec(t, "", "ALTER ROLE grantd NOLOGIN", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'grantd'")
	s.await(tenant.StateFailed, fault.AdminRefused, first)
	waiting, other := s.declare("b", "pg", owner), s.declare("c", "kv", owner)
	s.commit()
	s.awaitReady(other)
	expectIntact(t, app)

	t.Log("The admin comes back with a new password, whose file is read again.")
	const password = "a ^!#@/ b"
	pg.Exec(t, "", "ALTER ROLE grantd LOGIN PASSWORD '"+password+"'")
	must(t, os.WriteFile(filepath.Join(s.dir, "pg.password"), []byte(password+"\r\n"), 0o600))
	s.awaitReady(first, waiting)
}

func TestAfterAFailoverNothingIsWrittenToTheReadOnlyServer(t *testing.T) {
	t.Parallel()
	server := testenv.Private(t, testenv.MariaDB, testenv.Options{})
	s := newSite(t, map[string]*testenv.Server{"my": server})
	s.settings = "sweepInterval: 1s"
	s.configure()
	first := s.declare("a", "my", owner)
	s.commit()
	s.daemon()
	s.awaitReady(first)

	server.Exec(t, "", "GRANT READ_ONLY ADMIN ON *.* TO grantd", "SET GLOBAL read_only = ON")
	second := s.declare("b", "my", owner)
	s.commit()
	s.await(tenant.StateFailed, fault.ReadOnly, second)
	if made := server.Strings(t, "", "SELECT user FROM mysql.user WHERE user LIKE '%b_app'"); len(made) > 0 {
		t.Fatalf("%v was made on a read-only server", made)
	}
	server.Exec(t, "", "SET GLOBAL read_only = OFF")
	s.awaitReady(first, second)
}

// smallDisk mounts a small file system, and returns functions that fill it and make room again.
func smallDisk(t *testing.T, dir string) (fill, free func()) {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o750))
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); errors.Is(err, syscall.EPERM) && os.Getenv("CI") == "" {
		t.Skip("mounting a file system needs root")
	} else {
		must(t, err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	filler := filepath.Join(dir, ".filler")
	fill = func() {
		if err := os.WriteFile(filler, make([]byte, 8<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatalf("the disk did not fill: %v", err)
		}
	}
	return fill, func() { must(t, os.Remove(filler)) }
}

func TestAFullDiskUnderTheJournalStopsChangesAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	fill, free := smallDisk(t, s.stateDir())
	first := s.declare("a", "pg", owner)
	s.settings = "sweepInterval: 1s"
	s.configure()
	s.commit()
	d := s.daemon()
	s.awaitReady(first)
	app := s.noteEach(first)[0]

	fill()
	second := s.declare("b", "pg", owner)
	s.commit()
	d.awaitLog("the store failed")
	contains(t, d.log(), "full")
	if made := s.stores["pg"].Strings(t, "", "SELECT rolname FROM pg_roles WHERE rolname = $1", tenant.Derive(second, "app")); len(made) > 0 {
		t.Error("a login was made with no intent in the journal")
	}
	expectIntact(t, app)
	free()
	s.awaitReady(first, second)
	s.noteEach(second)
	expectIntact(t, app)
}

func TestAFullDiskUnderTheCredentialsLeavesTheDeliveredOneWorking(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	fill, free := smallDisk(t, filepath.Join(s.stateDir(), "credentials"))
	names := []string{s.declare("a", "pg", owner), s.declare("b", "my", owner), s.declare("c", "kv", owner)}
	s.apply()
	logins := s.noteEach(names...)

	fill()
	for _, name := range names {
		contains(t, s.exits(1, "rotate", "--revoke", name), "no space left")
		s.expect(tenant.StateFailed, fault.SinkFailed, name)
		expectIntact(t, s.login(name, "app"))
	}
	free()
	s.apply()
	for i, name := range names {
		logins[i].expectRefused(t)
		expectIntact(t, s.login(name, "app"))
	}
}

func TestARevocationOvertakesALongFirstApply(t *testing.T) {
	t.Parallel()
	s := newSite(t, map[string]*testenv.Server{"pg": testenv.Private(t, testenv.Postgres18, testenv.Options{})})
	const users = "users: [{name: app, access: owner}%s]"
	name := s.declare("a", "pg", fmt.Sprintf(users, ", {name: leaver, access: readonly}"))
	s.commit()
	s.daemon()
	s.awaitReady(name)
	s.noteEach(name)
	leaver := s.login(name, "leaver")

	t.Log("Each new database waits for a lock on its template, so the arrivals cannot finish.")
	locked, err := s.stores["pg"].DB(t, "").BeginTx(t.Context(), nil)
	must(t, err)
	unlock := sync.OnceFunc(func() { must(t, locked.Rollback()) })
	defer unlock()
	_, err = locked.ExecContext(t.Context(), "COMMENT ON DATABASE template0 IS 'held'")
	must(t, err)
	var arrivals []string
	for i := range 16 {
		arrivals = append(arrivals, s.tenant(fmt.Sprint("t", i)))
		s.write(fmt.Sprint("t", i, ".yaml"), declaration(arrivals[i], "", "store: pg, "+owner))
	}
	s.commit()
	s.await(tenant.StatePending, fault.Queued, arrivals[15])

	s.declare("a", "pg", fmt.Sprintf(users, ""))
	s.commit()
	testenv.Eventually(t, func() error {
		if _, err := leaver.notes(); err == nil {
			return errors.New("the removed user can still read")
		}
		return nil
	})
	if !slices.ContainsFunc(s.status().Tenants, func(t tenant.Status) bool { return t.Reason == fault.Queued && t.Name != name }) {
		t.Error("the revocation waited until every arrival had been tried")
	}
	unlock()
	s.awaitReady(arrivals...)
}
