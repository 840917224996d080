package plan_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
	"github.com/grantd/grantd/sync/plan"
)

// life takes one tenant through steps whose every change succeeds.
type life struct {
	declaration *admit.Declaration
	record      *tenant.Record
	now         time.Time
	delivered   map[string]plan.Delivered
	last        *plan.Step
}

func newLife(d *admit.Declaration) *life {
	l := &life{declaration: d, now: start, delivered: map[string]plan.Delivered{}}
	l.step()
	return l
}

func (l *life) step(requests ...tenant.Request) {
	in := input(l.declaration.Tenant.Name, l.record, l.now, l.declaration)
	in.Requests = requests
	l.last = plan.Advance(in)
	for _, u := range l.last.Holders() {
		if l.last.Renew(u, l.delivered[u.Declared.Name]) {
			key := secret.Key{Password: secret.NewPassword()}
			l.last.Fill(u, key, "")
			l.delivered[u.Declared.Name] = plan.Delivered{Key: key, Present: true}
			l.last.Promote(u, l.now)
		}
	}
	l.last.Settle(drivers.Survey{}, l.now)
	l.record = l.last.Next
}

func (l *life) open() (logins []string) {
	for _, login := range plan.TargetOf(l.record).Logins {
		if login.State == drivers.Open {
			logins = append(logins, login.Name)
		}
	}
	return logins
}

func TestUsersMadeTogetherRotateApartAndNeverLate(t *testing.T) {
	const users, every = 1000, 30 * 24 * time.Hour
	byHour := map[time.Time]int{}
	for i := range users {
		due := newLife(declare(fmt.Sprint("t", i), tenant.User{Name: "app", Rotation: tenant.Rotation{Every: tenant.Duration(every)}})).last.WakeAt()
		if wait := due.Sub(start); wait > every || wait < every*9/10 {
			t.Fatalf("a user rotates after %s", wait)
		}
		byHour[due.Truncate(time.Hour)]++
	}
	for hour, n := range byHour {
		if n > users/20 {
			t.Errorf("%d users rotate in the hour from %s", n, hour)
		}
	}
}

func TestAnOldKeyWorksForADayWhenNoRotationIsScheduled(t *testing.T) {
	l := newLife(declare("acme", tenant.User{Name: "app"}))
	l.step(tenant.Request{Kind: tenant.Rotate})
	if l.now = l.last.WakeAt(); l.now.Sub(start) != 24*time.Hour || len(l.open()) != 2 {
		t.Fatalf("it wakes at %s, with %v open", l.now, l.open())
	}
	if l.step(); !slices.Equal(l.open(), []string{"acme_app.2"}) {
		t.Errorf("after the overlap %v are open", l.open())
	}
}

func TestALostCredentialIsReplacedOnceAndThenWaitsForAPerson(t *testing.T) {
	l := newLife(declare("acme", tenant.User{Name: "app", Rotation: tenant.Rotation{Overlap: tenant.Duration(time.Minute)}}))
	clear(l.delivered)
	l.step()
	l.now = l.now.Add(1000 * time.Hour)
	if l.step(); len(l.open()) != 2 {
		t.Fatalf("the lost key stopped working before a rotation: %v", l.open())
	}
	clear(l.delivered)
	if l.step(); fault.ReasonOf(l.last.Block, "") != fault.NoFreeSlot || len(l.delivered) > 0 {
		t.Fatalf("a second loss gave %v and %v", l.last.Block, l.delivered)
	}
	if l.step(tenant.Request{Kind: tenant.Rotate, Revoke: true}); l.last.Block != nil || len(l.open()) != 1 {
		t.Errorf("revoking gave %v, with %v open", l.last.Block, l.open())
	}
}

func TestARevocationThatCannotStartWaitsInTheRecord(t *testing.T) {
	l := newLife(declare("acme", tenant.User{Name: "app"}))
	in := input("acme", l.record, l.now, l.declaration)
	in.Requests, in.Seen.Vanished = []tenant.Request{{Kind: tenant.Rotate, Revoke: true}}, true
	l.record = plan.Advance(in).Next
	if l.step(); !slices.Equal(l.open(), []string{"acme_app.2"}) {
		t.Errorf("once the database is back, %v are open", l.open())
	}
}

func TestAMissingCredentialIsNotReadyWhileAnOverlapDelaysItsRotation(t *testing.T) {
	l := newLife(declare("acme", tenant.User{Name: "app", Rotation: tenant.Rotation{Overlap: tenant.Duration(time.Hour)}}))
	l.step(tenant.Request{Kind: tenant.Rotate})
	clear(l.delivered)
	if l.step(tenant.Request{Kind: tenant.Rotate}); fault.ReasonOf(l.last.Block, "") != fault.NoFreeSlot {
		t.Fatalf("it waits with %v", l.last.Block)
	}
	l.now = l.last.WakeAt()
	if l.step(); l.last.Block != nil || len(l.delivered) == 0 {
		t.Errorf("after the overlap it has %v and %v", l.last.Block, l.delivered)
	}
}

func TestARestoredStoreDoesNotPassARevokedKeyOffAsThePreviousOne(t *testing.T) {
	l := newLife(declare("acme", tenant.User{Name: "app"}))
	backup := l.record
	l.step(tenant.Request{Kind: tenant.Rotate})
	if l.record = plan.Overrule(l.record, backup); len(l.open()) != 2 {
		t.Fatalf("the backup has the previous key, yet only %v is open", l.open())
	}
	l.step(tenant.Request{Kind: tenant.Rotate, Revoke: true})
	l.step(tenant.Request{Kind: tenant.Rotate})
	if l.record = plan.Overrule(l.record, backup); !slices.Equal(l.open(), []string{"acme_app.2"}) {
		t.Errorf("the backup has a revoked key for the first login, and %v are open", l.open())
	}
}

func TestALoginThatHadACertificateIsNeverUsedAgain(t *testing.T) {
	l := newLife(declare("acme", tenant.User{Name: "app", Auth: tenant.Certificate}))
	used := l.open()
	expectNew := func(when string) {
		t.Helper()
		open := l.open()
		if len(open) != 1 || slices.Contains(used, open[0]) {
			t.Fatalf("%s, %v are open, after %v", when, open, used)
		}
		used = append(used, open[0])
	}
	for range 4 {
		l.step(tenant.Request{Kind: tenant.Rotate, Revoke: true})
		expectNew("after a revocation")
	}
	l.record.Phase, l.now = tenant.Deleted, l.now.Add(grace)
	l.declaration = declare("acme", tenant.User{Name: "app"})
	l.step()
	expectNew("in the next incarnation")
}

func TestAChangedSecretRotatesAndTheOldOneGoesWithItsKey(t *testing.T) {
	at := func(name string) *admit.Declaration {
		d := declare("acme", tenant.User{Name: "app"})
		d.Names.Users[0].Secret = tenant.SecretRef{Namespace: "apps", Name: name}
		return d
	}
	l := newLife(at("old"))
	l.declaration = at("new")
	clear(l.delivered)
	if l.step(); len(l.open()) != 2 || len(l.record.Users[0].StaleSecrets) > 0 {
		t.Fatalf("during the overlap %v are open and %v stale", l.open(), l.record.Users[0].StaleSecrets)
	}
	l.now = l.last.WakeAt()
	if l.step(); !slices.Equal(l.record.Users[0].StaleSecrets, []tenant.SecretRef{{Namespace: "apps", Name: "old"}}) {
		t.Errorf("after the overlap %v are stale", l.record.Users[0].StaleSecrets)
	}
}
