package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// advice returns the command that a message tells its reader to run.
func advice(t *testing.T, message string) []string {
	t.Helper()
	match := regexp.MustCompile("run `grantd ([^`]+)`").FindStringSubmatch(message)
	if match == nil {
		t.Fatalf("no command is advised in:\n%s", message)
	}
	return strings.Fields(match[1])
}

func TestAMassRemovalIsHeldUntilItIsApprovedOrUndone(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	names := s.declareMany("pg", 10)
	s.apply()
	logins := s.noteEach(names...)

	s.undeclare(names[:5]...)
	s.commit()
	contains(t, s.exits(1, "plan"), "held (MassRemoval)")
	s.exits(1, "apply")
	s.expect(tenant.StateHeld, fault.MassRemoval, names[:5]...)
	expectIntact(t, logins...)

	t.Log("The hold outlasts a revision that leaves too few removals to be held by themselves.")
	s.declareMany("pg", 3)
	added := s.declare("added", "pg", owner)
	s.commit()
	message := s.exits(1, "apply")
	s.expect(tenant.StateReady, "", names[0], names[1], names[2], added)
	s.expect(tenant.StateHeld, fault.MassRemoval, names[3:5]...)
	expectIntact(t, logins...)

	contains(t, s.run(advice(t, message)...), names[3], names[4])
	s.run("apply")
	s.expect(tenant.StateRetired, fault.InGrace, names[3:5]...)
	logins[3].expectRefused(t)

	t.Log("Small removals add up within one grace, and approved ones do not count.")
	s.undeclare(names[5:8]...)
	s.apply()
	s.undeclare(names[8])
	s.commit()
	s.exits(1, "apply")
	s.expect(tenant.StateHeld, fault.MassRemoval, names[8])

	s.declareMany("pg", 10)
	s.apply()
	expectIntact(t, logins...)
}

func TestAnEmptySourceOrChangedPathsHoldEvenOneRemoval(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	names := s.declareMany("pg", 2)
	s.apply()
	logins := s.noteEach(names...)

	s.undeclare(names...)
	s.commit()
	s.exits(1, "apply")
	s.expect(tenant.StateHeld, fault.EmptySource, names...)
	s.git("revert", "--no-edit", "HEAD")
	s.run("apply")

	s.source = "exclude: [t1.yaml]"
	s.configure()
	must(t, os.Remove(filepath.Join(s.stateDir(), "journal.db")))
	s.exits(1, "apply")
	s.expect(tenant.StateHeld, fault.SourceChanged, names[1])
	expectIntact(t, logins...)
}

func TestAMovedTenantAndAMissingStoreAreBlockedAndKeepWorking(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	moved, stranded := s.declare("moved", "my", owner), s.declare("stranded", "kv", owner)
	s.apply()
	logins := s.noteEach(moved, stranded)

	s.declare("moved", "pg", owner)
	kv := s.stores["kv"]
	delete(s.stores, "kv")
	s.configure()
	s.commit()
	contains(t, s.exits(1, "apply"), "moved.yaml:6:", `store "kv"`)
	s.expect(tenant.StateBlocked, fault.Moved, moved)
	s.expect(tenant.StateBlocked, fault.StoreRemoved, stranded)
	if made := s.stores["pg"].Strings(t, "", "SELECT datname FROM pg_database WHERE datname = $1", s.name); len(made) > 0 {
		t.Error("the moved tenant was made on its new store")
	}
	contains(t, s.exits(1, "rotate", stranded), `store "kv" is not in the config`)
	expectIntact(t, logins...)

	s.stores["kv"] = kv
	s.configure()
	s.declare("moved", "my", owner)
	s.apply()
	expectIntact(t, logins...)
}

func TestANewNameCannotTakeATenantsContainer(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	s.stores["pg"].settings = `adoptable: ["*"]`
	s.configure()
	first := s.tenant("first")
	s.write("first.yaml", declaration(first, "", "store: pg, "+owner))
	s.apply()
	app := s.noteEach(first)[0]

	guest, thief := s.tenant("guest"), s.tenant("thief")
	s.write("guest.yaml", declaration(guest, "", fmt.Sprintf("store: pg, database: %s, schema: guest, adopt: true, %s", app["DB_NAME"], owner)))
	s.write("thief.yaml", declaration(thief, "", fmt.Sprintf("store: pg, database: %s, adopt: true, %s", app["DB_NAME"], owner)))
	s.commit()
	s.exits(1, "apply")
	s.expect(tenant.StateBlocked, fault.Conflict, guest, thief)
	s.expect(tenant.StateReady, "", first)

	t.Log("When the old name goes, that is a rename, and the old tenant keeps working.")
	s.undeclare(first, guest)
	s.commit()
	message := s.exits(1, "apply")
	s.expect(tenant.StateHeld, fault.Renamed, first)
	expectIntact(t, app)

	t.Log("Nor does the new name get the data while the old one is in its grace.")
	contains(t, s.run(advice(t, message)...), "its data stays")
	s.exits(1, "apply")
	app.expectRefused(t)
	contains(t, s.exits(1, "apply"), "retired tenant")
	s.expect(tenant.StateBlocked, fault.Conflict, thief)
	if roles := s.stores["pg"].Strings(t, "", "SELECT rolname FROM pg_roles WHERE rolname ~ $1", s.name+".(guest|thief)"); len(roles) > 0 {
		t.Errorf("blocked tenants got %v", roles)
	}
}

func TestUsersThatDeriveOneLoginAreAnErrorThatNamesBoth(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	first := s.declare("a-b", "pg", "users: [{name: c, access: owner}]")
	s.apply()
	before := s.login(first, "c")
	must(t, before.note())
	second := s.declare("a", "pg", "users: [{name: b-c, access: owner}]")
	s.commit()
	contains(t, s.exits(1, "apply"), "a-b.yaml", "a.yaml", before["DB_USER"])
	s.expect(tenant.StateBlocked, fault.Conflict, second)
	s.expect(tenant.StateReady, "", first)
	if _, err := os.Stat(s.credentialFile(second, "b-c")); err == nil {
		t.Error("the second tenant got a credential")
	}
	expectIntact(t, before)
}

func TestADenialNeverStopsARevocation(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	name := s.declare("a", "pg", "users: [{name: app, access: owner}, {name: writer, access: readwrite}, {name: leaver, access: readonly}]")
	s.apply()
	s.noteEach(name)
	writer, leaver := s.login(name, "writer"), s.login(name, "leaver")

	const rule = `rules: [{name: labelled, require: '"team" in tenant.labels', message: every tenant names its team}]`
	must(t, os.WriteFile(filepath.Join(s.dir, "policies.yaml"), []byte(rule), 0o600))
	s.settings = "policies: [policies.yaml]"
	s.configure()
	s.declare("a", "pg", "users: [{name: app, access: owner}, {name: writer, access: readonly}, {name: newcomer, access: readonly}]")
	s.commit()
	contains(t, s.exits(1, "apply"), "labelled", "every tenant names its team")
	s.expect(tenant.StateBlocked, fault.Denied, name)
	leaver.expectRefused(t)
	if writer.expectNotes(t, 1); writer.with(addNote) == nil {
		t.Error("the narrowed user can still write")
	}
	if _, err := os.Stat(s.credentialFile(name, "newcomer")); err == nil {
		t.Error("a denied declaration added a user")
	}
}

func TestAGrantLandsSoonAfterItsTableAppears(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	const users = "users: [{name: app, access: owner}, {name: billing, grants: [{table: notes, privileges: [select]}]}]"
	names := []string{s.declare("a", "pg", users), s.declare("b", "my", users)}
	s.commit()
	s.daemon()
	s.await(tenant.StatePending, fault.MissingObject, names...)
	s.noteEach(names...)
	s.awaitReady(names...)
	expectIntact(t, s.login(names[0], "billing"), s.login(names[1], "billing"))
}

// The manual's bad day: each recovery uses only what the messages say.
func TestABadDay(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	var names []string
	for i := range 9 {
		names = append(names, s.declare(fmt.Sprint("t", i), []string{"pg", "my", "kv"}[i%3], owner))
	}
	s.commit()
	d := s.daemon()
	s.awaitReady(names...)
	logins := s.noteEach(names...)

	t.Log("A commit deletes half of the tenants.")
	s.undeclare(names[:5]...)
	s.commit()
	s.await(tenant.StateHeld, fault.MassRemoval, names[:5]...)
	d.awaitLog("tenant is held")
	s.git("revert", "--no-edit", "HEAD")
	s.awaitReady(names...)

	t.Log("Another has a typo.")
	s.declare("t0", "pg", "users: [{name: app, access: onwer}]")
	s.commit()
	s.await(tenant.StateBlocked, fault.Invalid, names[0])
	contains(t, s.run("status", names[0]), "t0.yaml:6:", `users[0].access: "onwer" is not one of`)
	d.awaitLog("tenant is blocked")
	expectIntact(t, logins...)

	t.Log("The state directory is lost, credentials and all.")
	testenv.Eventually(t, func() error { return os.RemoveAll(s.stateDir()) })
	d.awaitLog("recovering")
	s.declare("t0", "pg", owner)
	s.commit()
	testenv.Eventually(t, func() error {
		if r := s.try("sync"); r.status != 0 {
			return fmt.Errorf("sync: %s", r)
		}
		return nil
	})
	contains(t, s.run("status", names[1]), "the old one works until the next rotation")
	for i, name := range names {
		if expectIntact(t, logins[i], s.login(name, "app")); maps.Equal(logins[i], s.login(name, "app")) {
			t.Errorf("%s was given its lost password again", name)
		}
	}

	t.Log("A password leaks, and is in use.")
	for i, name := range names[:3] {
		leaked := s.login(name, "app")
		intruder, err := leaked.dial(t.Context())
		must(t, err)
		defer intruder.Close()
		contains(t, s.run("rotate", "--revoke", name+"/app"), "no longer work")
		leaked.expectRefused(t)
		logins[i].expectRefused(t)
		if _, err := intruder.count(t.Context()); err == nil {
			t.Errorf("the intruder is still connected to %s", name)
		}
		expectIntact(t, s.login(name, "app"))
	}
}
