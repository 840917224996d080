package state

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, dir string) *Journal {
	t.Helper()
	j, _, err := Create(t.Context(), dir)
	must(t, err)
	t.Cleanup(func() { must(t, j.Close()) })
	return j
}

func TestHistoryStaysBoundedAndKeepsWhenAPrivilegeThatHoldsWasGranted(t *testing.T) {
	j := create(t, t.TempDir())
	record := func(revision string, outcome Outcome, op fact.Op, privileges ...string) {
		e := &Event{Tenant: "acme", Revision: revision}
		for _, name := range privileges {
			e.Changes = append(e.Changes, fact.Change{Op: op, Fact: fact.Fact{Kind: fact.Privilege, Subject: "app", Name: name}})
		}
		must(t, j.Commit(t.Context(), Update{Intents: []*Event{e}}))
		e.Outcome = outcome
		must(t, j.Commit(t.Context(), Update{Outcomes: []*Event{e}}))
	}
	record("first", Applied, fact.Add, "select", "insert", "delete")
	record("second", Applied, fact.Remove, "insert")
	record("third", Failed, fact.Remove, "delete")
	for i := range 3 * keepWhole {
		record(fmt.Sprint("churn", i), Applied, []fact.Op{fact.Add, fact.Remove}[i%2], "update")
	}

	events, err := j.History(t.Context(), "acme", 0)
	must(t, err)
	if len(events) <= keepWhole || len(events) > keepWhole+compactEvery+1 {
		t.Errorf("%d events are kept", len(events))
	}
	oldest := events[len(events)-1]
	if got := fact.Sentences(oldest.Changes); oldest.Revision != "first" || len(got) != 1 || !strings.HasPrefix(got[0], "grant select, delete on") {
		t.Errorf("the oldest event is %s: %v", oldest.Revision, got)
	}
}

func TestAnIntentWithNoOutcomeCountsAsInterruptedAtTheNextStart(t *testing.T) {
	dir := t.TempDir()
	must(t, create(t, dir).Commit(t.Context(), Update{Intents: []*Event{{Tenant: "acme"}}}))
	events, err := create(t, dir).History(t.Context(), "", 0)
	if must(t, err); len(events) != 1 || events[0].Outcome != Interrupted {
		t.Errorf("the history is %+v", events)
	}
}

func TestAnUpdateIsWrittenWholeOrNotAtAll(t *testing.T) {
	j := create(t, t.TempDir())
	_, err := j.db.ExecContext(t.Context(), `DROP TABLE requests`)
	must(t, err)
	if j.Commit(t.Context(), Update{Statuses: []tenant.Status{{Name: "acme"}}, Done: []int64{1}}) == nil {
		t.Fatal("the update did not fail")
	}
	if statuses, err := j.Statuses(t.Context(), ""); err != nil || len(statuses) > 0 {
		t.Errorf("a part was written: %v, %v", statuses, err)
	}
}

func TestANewerFormatIsRefusedAndLeftAlone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a dir?#%20")
	must(t, os.Mkdir(dir, 0o700))
	_, err := create(t, dir).db.ExecContext(t.Context(), fmt.Sprint("PRAGMA user_version = ", format+1))
	must(t, err)
	for range 2 {
		if _, setAside, err := Create(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "upgrade grantd") || setAside != "" {
			t.Fatalf("opening it gave %v, and set aside %q", err, setAside)
		}
	}
}

func TestTheLockNamesItsHolderUntilItIsReleased(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "state")
	holders := func() (holder string, refusal error) {
		holder, err := Holder(dir)
		must(t, err)
		second, refusal := Acquire(t.Context(), dir, "the second")
		if refusal == nil {
			must(t, second.Release())
		}
		return holder, refusal
	}
	first, err := Acquire(t.Context(), dir, "the first")
	must(t, err)
	holder, refusal := holders()
	if busy, ok := errors.AsType[*BusyError](refusal); !ok || !slices.Equal([]string{holder, busy.Holder}, []string{"the first", "the first"}) {
		t.Fatalf("it is held by %q, and refuses with %v", holder, refusal)
	}
	must(t, first.Release())
	if holder, refusal := holders(); holder != "" || refusal != nil {
		t.Errorf("once released it is held by %q, and refuses with %v", holder, refusal)
	}
}
