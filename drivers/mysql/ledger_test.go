package mysql_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/testenv"
)

func awaitLoss(t *testing.T, lost <-chan struct{}) {
	t.Helper()
	testenv.Eventually(t, func() error {
		select {
		case <-lost:
			return nil
		default:
			return errors.New("the lock is still held")
		}
	})
}

func TestTheLockAndTheLedger(t *testing.T) {
	t.Parallel()
	// Engines read each other's records, so these made-up ones get a server of their own.
	s := newScene(t, testenv.Private(t, testenv.MariaDB, testenv.Options{}))
	ctx, session := t.Context(), s.Session()
	read := func(scope drivers.Scope) []drivers.Entry {
		entries, err := session.ReadLedger(ctx, scope)
		must(t, err)
		slices.SortFunc(entries, func(a, b drivers.Entry) int { return strings.Compare(a.ID, b.ID) })
		return entries
	}
	if entries := read(drivers.AllInstances); len(entries) > 0 || len(s.strings(t, "SHOW DATABASES LIKE 'grantd'")) > 0 {
		t.Fatal("reading a missing ledger made one")
	}
	if session.WriteLedger(ctx, []drivers.Entry{{ID: "a", Counter: 1}}) == nil {
		t.Error("the ledger was written without the lock")
	}
	lost, err := session.Lock(ctx, "first")
	must(t, err)

	var many []drivers.Entry
	for i := range 40 {
		many = append(many, drivers.Entry{ID: fmt.Sprintf("%026d", i), Instance: s.Config.Name, Counter: 2, Body: bytes.Repeat([]byte("'\\\x00é"), 10_000)})
	}
	must(t, session.WriteLedger(ctx, many))
	stale, newer := many[0], many[1]
	stale.Body, newer.Body, newer.Counter, newer.Instance = []byte("stale"), []byte("newer"), 3, "another"
	if err := session.WriteLedger(ctx, []drivers.Entry{stale, newer}); !errors.Is(err, drivers.ErrStale) {
		t.Errorf("writing a stale entry gave: %v", err)
	}
	many[1] = newer
	same := func(a, b drivers.Entry) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
	if !slices.EqualFunc(read(drivers.AllInstances), many, same) || !slices.EqualFunc(read(drivers.OtherInstances), many[1:2], same) {
		t.Error("the ledger does not hold what was written")
	}

	name := s.strings(t, "SELECT name FROM grantd.locks")[0]
	if requests := strings.Join(s.Proxy.Requests(), "\n"); len(name) != 32 || strings.Contains(requests, name) {
		t.Errorf("the lock's name %q can be guessed or seen", name)
	}
	if _, err := s.Session().Lock(ctx, "second"); fault.ReasonOf(err, "") != fault.LockHeld || !strings.Contains(err.Error(), "first") {
		t.Errorf("a second holder got: %v", err)
	}
	lostAgain, err := s.Session().Lock(ctx, "first")
	must(t, err)
	newer.Counter++
	if session.WriteLedger(ctx, []drivers.Entry{newer}) == nil {
		t.Error("a session wrote after its lock was taken over")
	}
	awaitLoss(t, lost)

	s.byHand("DROP DATABASE grantd")
	awaitLoss(t, lostAgain)
}

func TestASilentHoldersLockComesFree(t *testing.T) {
	onEach(t, func(t *testing.T, s *scene) {
		lost, err := s.Session().Lock(t.Context(), "silent")
		must(t, err)
		s.Proxy.Hang()
		awaitLoss(t, lost)

		s.Store = s.server.Store("main")
		session := s.Session()
		testenv.Eventually(t, func() error {
			_, err := session.Lock(t.Context(), "next")
			return err
		})
	})
}
