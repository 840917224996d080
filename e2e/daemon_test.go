package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestACommitBecomesAWorkingCredentialWhileAnotherStoreIsDown(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	s.stores["down"] = &store{Server: s.stores["pg"].Server, address: testenv.FreeAddress(t)}
	s.configure()
	stranded := s.declare("stranded", "down", owner)
	s.commit()
	d := s.daemon()
	s.await(tenant.StateFailed, fault.Unreachable, stranded)

	const users = "users: [{name: app, access: owner}, {name: reports, access: readonly}]"
	names := []string{s.declare("a", "pg", users), s.declare("b", "my", users), s.declare("c", "kv", users)}
	revision := s.commit()
	s.awaitReady(names...)
	s.noteEach(names...)
	for _, name := range names {
		reports := s.login(name, "reports")
		if reports.expectNotes(t, 1); reports.note() == nil {
			t.Errorf("the readonly user of %s can write", name)
		}
		if first := s.history(name)[0]; first.Revision != revision || first.Author != author {
			t.Errorf("the history of %s names %s by %s", name, first.Revision, first.Author)
		}
	}
	if got := s.status().Revision; got != revision {
		t.Errorf("the status is at %s, not %s", got, revision)
	}
	s.expect(tenant.StateFailed, fault.Unreachable, stranded)
	must(t, d.Stop(syscall.SIGTERM))
}

func TestPlanChangesNothingAndSaysWhatApplyThenDoes(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	names := []string{s.declare("a", "pg", owner), s.declare("b", "my", owner), s.declare("c", "kv", owner)}
	s.commit()
	plan := s.exits(2, "plan", "--detailed-exitcode", "--sql")
	contains(t, plan, names[0]+" on pg", "CREATE ROLE", "CREATE USER")
	if _, err := os.Stat(s.stateDir()); err == nil || strings.Contains(plan, "\x1b") {
		t.Fatalf("plan made the state directory, or wrote escape codes into a pipe:\n%q", plan)
	}
	applied := s.run("apply")
	for line := range strings.Lines(plan) {
		if strings.HasPrefix(line, "  + ") {
			contains(t, applied, line)
		}
	}
	contains(t, s.run("plan", "--detailed-exitcode"), "No changes")
	s.noteEach(names...)
}

func TestTheLastGoodStateOutlivesADeadSourceAndABrokenFile(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	names := s.declareMany("pg", 3)
	s.apply()
	logins := s.noteEach(names...)

	t.Log("A sweep repairs drift from the journal's revision while the source is away.")
	must(t, os.Rename(s.repo, s.repo+".away"))
	s.stores["pg"].Exec(t, "", "ALTER ROLE "+logins[0]["DB_USER"]+" NOLOGIN")
	contains(t, s.exits(1, "apply"), "source failed", "last good revision stays in force", "(drift)")
	s.expect(tenant.StateReady, "", names...)
	expectIntact(t, logins...)
	must(t, os.Rename(s.repo+".away", s.repo))

	t.Log("A file that no longer parses holds every removal, and the rest applies.")
	s.write("t0.yaml", "kind: Tenant\nmetadata:\n  name: x\n labels: {}\n")
	s.undeclare(names[1])
	added := s.declare("added", "pg", owner)
	s.commit()
	contains(t, s.exits(1, "apply"), "t0.yaml:")
	s.expect(tenant.StateHeld, fault.BrokenFile, names[0], names[1])
	s.expect(tenant.StateReady, "", names[2], added)
	contains(t, s.exits(1, "approve", s.status().Revision), "no removal waits")
	expectIntact(t, logins...)

	s.declare("t0", "pg", owner)
	s.apply()
	s.expect(tenant.StateRetired, fault.InGrace, names[1])
	expectIntact(t, logins[0], logins[2])
	logins[1].expectRefused(t)
}

func TestMovingADeclarationToAnotherFileChangesNothing(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", owner)
	s.apply()
	before, events := s.login(name, "app"), len(s.history(name))
	must(t, os.Mkdir(filepath.Join(s.repo, "eu"), 0o750))
	s.git("mv", "a.yaml", "eu/all.yml")
	s.commit()
	s.run("plan", "--detailed-exitcode")
	s.run("apply")
	if !maps.Equal(before, s.login(name, "app")) || len(s.history(name)) != events {
		t.Error("the move changed the tenant")
	}
	contains(t, s.run("status", name), "eu/all.yml")
}

func TestApplyBesideADaemonPointsToSync(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", owner)
	s.commit()
	contains(t, s.exits(1, "sync"), "no daemon")
	d := s.daemon()
	s.awaitReady(name)
	contains(t, s.exits(1, "apply"), "grantd run", fmt.Sprint("pid ", d.cmd.Process.Pid), "grantd sync")

	app := s.noteEach(name)[0]
	s.stores["pg"].Exec(t, "", "ALTER ROLE "+app["DB_USER"]+" PASSWORD 'changed by hand'")
	app.expectRefused(t)
	contains(t, s.run("sync"), "1 ready")
	expectIntact(t, app)
	contains(t, d.log(), "drift repaired")
	if last := s.history(name)[0]; last.Cause != tenant.CauseDrift {
		t.Errorf("the repair is journaled as %s", last.Cause)
	}
}

func TestSIGHUPTakesAGoodConfigAndKeepsTheOldOneOtherwise(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	first, waiting := s.declare("a", "pg", owner), s.declare("b", "kv", owner)
	s.commit()
	d := s.daemon()
	s.awaitReady(first)
	s.expect(tenant.StateBlocked, fault.Invalid, waiting)

	s.settings = "sweepIntervall: 1m"
	s.configure()
	must(t, d.cmd.Process.Signal(syscall.SIGHUP))
	d.awaitLog("the old one stays in force")
	s.settings = "" // for the commands that follow; the daemon is not told
	s.configure()
	second := s.declare("c", "pg", owner)
	s.commit()
	s.awaitReady(second)

	t.Log("A config whose listener cannot be opened is bad too.")
	s.settings = fmt.Sprintf("http: {listen: %q}", s.stores["pg"].Address())
	s.configure()
	must(t, d.cmd.Process.Signal(syscall.SIGHUP))
	d.awaitLog("the new config cannot be used")
	s.exits(1, "sync")

	s.settings, s.stores["kv"] = "", &store{Server: testenv.Shared(t, testenv.Etcd37)}
	s.configure()
	must(t, d.cmd.Process.Signal(syscall.SIGHUP))
	s.awaitReady(first, second, waiting)
	s.noteEach(waiting)
}

func TestASecondProcessWaitsUntilTheFirstIsKilled(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	s.settings = fmt.Sprintf("credentials: {dir: %q}\nsweepInterval: 1s", filepath.Join(s.stateDir(), "credentials"))
	s.configure()
	names := []string{s.declare("a", "pg", owner), s.declare("b", "my", owner), s.declare("c", "kv", owner)}
	s.commit()
	first := s.daemon()
	s.awaitReady(names...)
	logins := s.noteEach(names...)

	standby := s.twin()
	standby.daemon()
	standby.await(tenant.StateFailed, fault.LockHeld, names...)
	for _, store := range standby.status().Stores {
		contains(t, store.Message, fmt.Sprint("pid ", first.cmd.Process.Pid))
	}
	first.Kill()
	standby.awaitReady(names...)
	if events := standby.history(""); len(events) > 0 {
		t.Errorf("taking over changed something: %+v", events)
	}
	expectIntact(t, logins...)
}

func TestATenantPassesFromOneInstanceToAnother(t *testing.T) {
	t.Parallel()
	for _, on := range []string{"pg", "my", "kv"} {
		t.Run(on, func(t *testing.T) {
			t.Parallel()
			eu := onEveryKind(t)
			eu.stores = map[string]*store{on: eu.stores[on]}
			eu.settings = "selector: region=eu"
			eu.configure()
			us := eu.twin()
			us.name, us.settings = eu.name+"us", "selector: region=us"
			us.configure()
			name := eu.tenant("a")
			label := func(region string) {
				eu.write("a.yaml", declaration(name, "region: "+region, "store: "+on+", "+owner))
				eu.commit()
			}
			label("eu")
			eu.run("apply")
			contains(t, us.run("apply"), "0 tenants")
			old := eu.noteEach(name)[0]

			label("us")
			us.exits(1, "apply")
			us.expect(tenant.StateBlocked, fault.Conflict, name)
			eu.exits(1, "apply")
			eu.expect(tenant.StateBlocked, fault.NotSelected, name)
			contains(t, us.exits(1, "apply"), "grantd approve "+name)
			us.run("approve", name)
			us.apply()
			contains(t, eu.run("apply"), "0 tenants")
			expectIntact(t, old, us.login(name, "app"))
		})
	}
}
