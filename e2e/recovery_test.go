package e2e

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// backUp copies a file or folder that nothing is writing, and returns a function that puts it back.
func backUp(t *testing.T, path string) (restore func()) {
	t.Helper()
	backup := filepath.Join(t.TempDir(), "backup")
	must(t, exec.CommandContext(t.Context(), "cp", "-a", path, backup).Run())
	return func() {
		t.Helper()
		must(t, os.RemoveAll(path))
		must(t, exec.CommandContext(t.Context(), "cp", "-a", backup, path).Run())
	}
}

func (s *site) journalFile() string { return filepath.Join(s.stateDir(), "journal.db") }

func TestADamagedJournalIsSetAsideAndRebuiltFromTheLedgers(t *testing.T) {
	t.Parallel()
	s := onEveryKind(t)
	names := []string{s.declare("a", "pg", owner), s.declare("b", "my", owner), s.declare("c", "kv", owner)}
	s.apply()
	logins := s.noteEach(names...)
	const page = 4096
	for _, damage := range []struct {
		name string
		do   func([]byte) []byte
	}{
		{"its header", func(b []byte) []byte { return append([]byte("not a database"), b...) }},
		{"its pages", func(b []byte) []byte { return append(b[:page:page], bytes.Repeat([]byte{0x5a}, len(b)-page)...) }},
		{"its end", func(b []byte) []byte { return b[:3*page] }},
		{"a record", func(b []byte) []byte { return bytes.ReplaceAll(b, []byte(`{"format":1`), []byte(`#"format":1`)) }},
	} {
		t.Log("The damage is to", damage.name)
		journal, err := os.ReadFile(s.journalFile())
		must(t, err)
		must(t, os.WriteFile(s.journalFile(), damage.do(journal), 0o600))
		contains(t, s.run("apply"), "the journal was damaged", "3 ready")
		if events := s.history(""); len(events) > 0 {
			t.Fatalf("recovery changed something: %+v", events)
		}
	}
	for i, name := range names {
		if !maps.Equal(logins[i], s.login(name, "app")) {
			t.Errorf("the credential of %s changed", name)
		}
	}
	expectIntact(t, logins...)
}

func TestAnOldJournalChangesNothingUntilTheSourceIsFetched(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	first := s.declare("a", "pg", owner)
	s.apply()
	restore := backUp(t, s.journalFile())
	later := s.declare("b", "pg", owner)
	s.apply()
	logins := s.noteEach(first, later)

	restore()
	must(t, os.Rename(s.repo, s.repo+".away"))
	for range 2 {
		contains(t, s.exits(1, "apply"), "until the source can be fetched")
		expectIntact(t, logins...)
	}
	must(t, os.Rename(s.repo+".away", s.repo))
	s.apply()
	expectIntact(t, logins...)
}

// lockless is a driver whose MySQL sessions cannot take the lock, so that its passes never start.
type lockless struct{ drivers.Driver }

type locklessSession struct{ drivers.Session }

func (l lockless) Connect(ctx context.Context) (drivers.Session, error) {
	session, err := l.Driver.Connect(ctx)
	if _, isMySQL := session.(drivers.Marker); isMySQL {
		return locklessSession{session}, err
	}
	return session, err
}

func (locklessSession) Lock(context.Context, string) (<-chan struct{}, error) {
	return nil, fault.New(fault.ReadOnly, errors.New("the server is read-only"))
}

func TestALostJournalDoesNotLetAMovedTenantStartAgainEmpty(t *testing.T) {
	t.Parallel()
	e := newSite(t, map[string]*testenv.Server{"pg": testenv.Shared(t, testenv.Postgres18), "my": testenv.Shared(t, testenv.MariaDB)}).inProcess()
	moved := e.declare("moved", "my", owner)
	e.apply()
	before := e.noteEach(moved)[0]

	e.declare("moved", "pg", owner)
	other := e.declare("other", "pg", owner)
	e.commit()
	must(t, os.Remove(e.journalFile()))
	e.wrap = func(d drivers.Driver) drivers.Driver { return lockless{d} }
	must(t, e.loop().Once(t.Context()))
	e.expect(tenant.StateReady, "", other)
	if !maps.Equal(before, e.login(moved, "app")) {
		t.Fatal("its credential now leads to the new store")
	}

	e.stop()
	e.exits(1, "apply")
	e.expect(tenant.StateBlocked, fault.Moved, moved)
	expectIntact(t, e.login(moved, "app"))
}

func TestAMovedTenantKeepsItsCredentialWhenTheJournalIsLostAndItsStoreIsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, map[string]*testenv.Server{"pg": testenv.Shared(t, testenv.Postgres18), "my": testenv.Shared(t, testenv.MariaDB)})
	moved := s.declare("moved", "my", owner)
	s.apply()
	before := s.noteEach(moved)[0]

	s.declare("moved", "pg", owner)
	other := s.declare("other", "pg", owner)
	s.commit()
	must(t, os.Remove(s.journalFile()))
	s.behindProxy("my").Break()
	contains(t, s.exits(1, "apply"), `may live on store "my"`)
	s.expect(tenant.StateReady, "", other)
	if !maps.Equal(before, s.login(moved, "app")) {
		t.Fatal("its credential now leads to the new store")
	}

	s.stores["my"].address = ""
	s.configure()
	s.exits(1, "apply")
	s.expect(tenant.StateBlocked, fault.Moved, moved)
	expectIntact(t, s.login(moved, "app"))
}

func TestAStoreRestoredFromAnOlderBackupIsMendedAndDropsNothingAgain(t *testing.T) {
	t.Parallel()
	for _, version := range []testenv.Version{testenv.Postgres18, testenv.MariaDB, testenv.Etcd37} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			server := testenv.Private(t, version, testenv.Options{})
			s := newSite(t, map[string]*testenv.Server{"main": server})
			s.stores["main"].settings, s.settings = "allowDelete: true", "removal: {grace: 1ms}"
			s.configure()
			kept := s.declare("kept", "main", "users: [{name: app, access: owner}, {name: leaver, access: readonly}]")
			deleted := s.declare("deleted", "main", "deletionPolicy: delete, "+owner)
			s.apply()
			old, leaver := s.noteEach(kept, deleted), s.login(kept, "leaver")
			server.Stop()
			restore := backUp(t, filepath.Join(server.Dir, "data"))
			server.Restart(t)

			s.undeclare(deleted)
			s.declare("kept", "main", owner)
			s.commit()
			s.run("apply")
			contains(t, s.run("apply"), "and all its data")
			s.run("rotate", "--revoke", kept)
			current := s.login(kept, "app")

			server.Stop()
			restore()
			server.Restart(t)
			for range 2 {
				s.exits(1, "apply")
				s.expect(tenant.StateBlocked, fault.DataBack, deleted)
				s.expect(tenant.StateReady, "", kept)
			}
			expectIntact(t, current)
			old[0].expectRefused(t)
			leaver.expectRefused(t)

			s.declare("deleted", "main", owner)
			s.commit()
			s.run(advice(t, s.exits(1, "apply"))...)
			s.apply()
			expectIntact(t, s.login(deleted, "app"))
		})
	}
}
