package etcd_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func (r *rig) entry(size int) drivers.Entry {
	return drivers.Entry{
		ID: strings.ToLower(rand.Text()), Instance: r.instance, Counter: 1,
		Body: fmt.Appendf(nil, `{"a": %q}`, strings.Repeat("x", size)),
	}
}

func (r *rig) wantLedger(scope drivers.Scope, want ...drivers.Entry) {
	r.t.Helper()
	got, err := r.session.ReadLedger(r.t.Context(), scope)
	must(r.t, err)
	byID := func(a, b drivers.Entry) int { return strings.Compare(a.ID, b.ID) }
	if !reflect.DeepEqual(slices.SortedFunc(slices.Values(got), byID), slices.SortedFunc(slices.Values(want), byID)) {
		r.t.Fatalf("the ledger's %d entries are not the %d wanted", len(got), len(want))
	}
}

func TestLedgerTakesMoreThanFitsInATransactionAndKeepsInstancesApart(t *testing.T) {
	onPrivate(t, testenv.Options{}, func(t *testing.T, s *testenv.Server) {
		first, second := connect(t, "prod", s.Store("kv")), connect(t, "prod/eu", s.Store("kv"))
		for _, r := range []*rig{first, second} {
			_, err := r.session.Lock(t.Context(), "the test")
			must(t, err)
		}
		var entries []drivers.Entry
		for i := range 205 {
			entries = append(entries, first.entry(1000+i/200*400_000))
		}
		must(t, first.session.WriteLedger(t.Context(), entries))
		first.wantLedger(drivers.OtherInstances)
		second.wantLedger(drivers.OtherInstances, entries...)

		moved := slices.Clone(entries[:100])
		for i := range moved {
			moved[i].Instance, moved[i].Counter = second.instance, 2
		}
		must(t, second.session.WriteLedger(t.Context(), moved))
		first.wantLedger(drivers.OtherInstances, moved...)

		entries[0].Counter, entries[100].Counter = 2, 2
		if err := first.session.WriteLedger(t.Context(), []drivers.Entry{entries[0], entries[100]}); !errors.Is(err, drivers.ErrStale) {
			t.Errorf("got %v, want a stale entry", err)
		}
		first.wantLedger(drivers.AllInstances, append(moved, entries[100:]...)...)
	})
}

func TestLedgerWriteWhoseReplyIsLostIsNotTakenForStale(t *testing.T) {
	t.Parallel()
	testenv.Each(t, tenant.Etcd, func(t *testing.T, s *testenv.Server) {
		link := s.Proxy(t)
		store := link.Route(s.Store("kv"))
		store.Addresses, store.TLS.Mode = append(store.Addresses, s.Address()), config.TLSDisable
		r := newRig(t, store)
		second := testenv.Nth(2) // the first reads
		cut := link.CutAt(testenv.After, func(request string) bool { return strings.Contains(request, "Txn") && second(request) })
		must(t, r.session.WriteLedger(t.Context(), []drivers.Entry{r.entry(1)}))
		<-cut
	})
}

func TestSessionThatLostItsLockWritesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, r *rig, h hand) {
		_, err := connect(t, r.instance, r.store).session.Lock(t.Context(), "a rival")
		wantFault(t, err, fault.LockHeld, "the test")

		successor := connect(t, r.instance, r.store)
		lost, err := successor.session.Lock(t.Context(), "the test")
		must(t, err)
		// The first session has had no time to notice, so it is the server that must refuse.
		wantFault(t, r.session.WriteLedger(t.Context(), []drivers.Entry{r.entry(1)}), fault.LockHeld, "lock")
		target := r.tenant(user("app", tenant.ReadOnly))
		_, err = r.apply(target)
		wantFault(t, err, fault.LockHeld, "lock")
		if _, exists := h.roles(target.Logins[0].Name); exists {
			t.Error("the login was made")
		}

		r.session.Close()
		must(t, successor.session.WriteLedger(t.Context(), []drivers.Entry{r.entry(1)}))
		h.must(h.etcd.Delete(h.ctx, "_grantd/locks/"+r.instance, clientv3.WithPrefix()))
		<-lost
	})
}
