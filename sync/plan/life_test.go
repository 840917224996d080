package plan_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
	"github.com/grantd/grantd/sync/plan"
)

func TestRemovalsAreHeldPastTheThresholds(t *testing.T) {
	for _, c := range []struct {
		tenants, removed int
		want             fault.Reason
	}{
		{5, 3, ""}, {5, 4, fault.MassRemoval}, {40, 4, ""}, {39, 4, fault.MassRemoval},
		{1000, 25, ""}, {1000, 26, fault.MassRemoval}, {1, 1, fault.EmptySource},
	} {
		var records []*tenant.Record
		var kept []*admit.Declaration
		for i := range c.tenants {
			name := fmt.Sprint("t", i)
			d := declare(name, tenant.User{Name: "app"})
			switch records = append(records, applied(d)); {
			case i >= c.removed:
				kept = append(kept, d)
			case i%2 == 1:
				kept = append(kept, declare(name)) // losing a user counts as much
			}
		}
		verdicts := plan.Weigh(records, revisionOf(kept...), nil, nil, start, grace)
		for _, r := range records[:c.removed] {
			if got := verdicts[r.ID].Hold.Reason; got != c.want || len(verdicts) != c.removed {
				t.Fatalf("%d of %d: held for %q, not %q, among %d verdicts", c.removed, c.tenants, got, c.want, len(verdicts))
			}
		}
	}
}

func TestAnApprovalCoversOnlyWhatWasShown(t *testing.T) {
	r := applied(declare("acme", tenant.User{Name: "a"}, tenant.User{Name: "b"}))
	r.Hold = tenant.Hold{Reason: fault.MassRemoval, Revision: "r0"}
	approval := []tenant.Request{{Kind: tenant.ApproveRemoval, Tenant: "acme", Removal: tenant.Removal{Users: []string{"a"}}}}
	held := func(d *admit.Declaration) bool {
		return plan.Weigh([]*tenant.Record{r}, revisionOf(d), nil, approval, start, grace)[r.ID].Held()
	}
	if held(declare("acme", tenant.User{Name: "b"})) || !held(declare("acme")) || !held(declare("other")) {
		t.Error("the approval of one user's removal did not release exactly that")
	}
}

func TestAHoldThatNoPassHasRecordedOutlastsItsRevision(t *testing.T) {
	kept := declare("kept")
	records := []*tenant.Record{applied(kept), applied(declare("acme"))}
	verdicts := plan.Weigh(records, revisionOf(), nil, nil, start, grace)
	verdicts = plan.Weigh(records, revisionOf(kept), verdicts, nil, start, grace)
	if verdicts[records[0].ID].Held() || verdicts[records[1].ID].Hold.Reason != fault.EmptySource {
		t.Errorf("the verdicts are %+v", verdicts)
	}
}

func TestNoGraceEndsWhileTheSourceCannotBeFetched(t *testing.T) {
	d := declare("acme", tenant.User{Name: "app"})
	d.Tenant.Spec.DeletionPolicy = tenant.Delete
	leaving := plan.Advance(input("acme", applied(d), start))
	leaving.Settle(drivers.Survey{}, start)
	in := input("acme", leaving.Next, start.Add(grace))
	in.Store.AllowDelete, in.Stale = true, true
	step := plan.Advance(in)
	if status, _ := step.Status(drivers.Survey{}, nil); step.Rewrites() || status.Reason != fault.GraceOver {
		t.Errorf("it would %v, and its status is %+v", step.Actions, status)
	}
	if in.Stale = false; plan.Advance(in).Next.Phase != tenant.Deleting {
		t.Error("the grace does not end once the source is back")
	}
}

func TestWithdrawingTheDeletionPolicyCountsWhereTheRestDoesNot(t *testing.T) {
	for name, edit := range map[string]func(*admit.Declaration){
		"paused": func(d *admit.Declaration) { d.Tenant.Spec.Paused = true },
		"moved":  func(d *admit.Declaration) { d.Tenant.Spec.Store = "other" },
		"denied": func(d *admit.Declaration) { d.Denied = tenant.Problems{{Message: "denied"}} },
	} {
		was, now := declare("acme"), declare("acme")
		was.Tenant.Spec.DeletionPolicy = tenant.Delete
		if edit(now); plan.Advance(input("acme", applied(was), start, now)).Next.Spec.DeletionPolicy == tenant.Delete {
			t.Errorf("a tenant that is %s would still be deleted", name)
		}
	}
}

func TestADeniedDeclarationOnlyTakesAway(t *testing.T) {
	grant := func(table string, columns []string, privileges ...string) tenant.Grant {
		return tenant.Grant{Table: table, Columns: columns, Privileges: privileges}
	}
	type user = tenant.User
	for name, c := range map[string]struct{ was, now, want user }{
		"a wider preset":    {user{Access: tenant.ReadOnly}, user{Access: tenant.Owner}, user{Access: tenant.ReadOnly}},
		"a narrower preset": {user{Access: tenant.Owner}, user{Access: tenant.ReadOnly}, user{Access: tenant.ReadOnly}},
		"a preset swapped for grants": {
			user{Access: tenant.ReadOnly},
			user{Grants: []tenant.Grant{grant("a", nil, "select", "delete"), {Schema: "pg_catalog", Table: "pg_authid", Privileges: []string{"select"}}}},
			user{Grants: []tenant.Grant{grant("a", nil, "select")}},
		},
		"a table narrowed to columns, and another added": {
			user{Grants: []tenant.Grant{grant("a", nil, "select", "insert")}},
			user{Grants: []tenant.Grant{grant("a", []string{"id"}, "select"), grant("b", nil, "select")}},
			user{Grants: []tenant.Grant{grant("a", []string{"id"}, "select")}},
		},
		"hosts and server privileges": {
			user{Hosts: []string{"a", "b"}, ServerPrivileges: []string{"process", "reload"}},
			user{Hosts: []string{"b", "c"}, ServerPrivileges: []string{"reload", "replication"}},
			user{Hosts: []string{"b"}, ServerPrivileges: []string{"reload"}},
		},
	} {
		c.was.Name, c.now.Name, c.want.Name = "app", "app", "app"
		l := newLife(declare("acme", c.was))
		l.declaration = declare("acme", c.now, user{Name: "added"})
		l.declaration.Denied = tenant.Problems{{Message: "denied"}}
		if l.step(); len(l.record.Users) != 1 || !tenant.Same(&l.record.Users[0].Declared, &c.want) {
			t.Errorf("%s: the record has %+v", name, l.record.Users)
		}
		if l.step(); l.last.Rewrites() {
			t.Errorf("%s: a second step changed the record again", name)
		}
	}
}

func TestANameThatReturnsAfterAnUnseenGraceWaitsForAPerson(t *testing.T) {
	d := declare("acme", tenant.User{Name: "app"})
	leaving := plan.Advance(input("acme", applied(d), start))
	leaving.Settle(drivers.Survey{}, start)
	in := input("acme", leaving.Next, start.Add(grace), d)
	if step := plan.Advance(in); fault.ReasonOf(step.Block, "") != fault.RetainedData || step.Rewrites() {
		t.Fatalf("it came back with %v", step.Block)
	}
	in.Requests = []tenant.Request{{Kind: tenant.ApproveTenant, Reason: fault.RetainedData}}
	if step := plan.Advance(in); step.Next.Phase != tenant.Active || step.Next.Users[0].Slots != [2]tenant.Slot{} {
		t.Errorf("once approved it is %s, with the keys %+v", step.Next.Phase, step.Next.Users[0].Slots)
	}
}

func TestNoSurveyMakesAStepDropDataEarly(t *testing.T) {
	d := declare("acme")
	d.Tenant.Spec.DeletionPolicy = tenant.Delete
	survey := drivers.Survey{Live: []fact.Fact{{Kind: fact.Container}}}
	record := applied(d)
	for _, c := range []struct {
		after        time.Duration
		allow, drops bool
	}{{0, true, false}, {grace - time.Second, true, false}, {grace, false, false}, {grace, true, true}} {
		in := input("acme", record, start.Add(c.after))
		in.Store.AllowDelete = c.allow
		step := plan.Advance(in)
		if changes, _ := step.Changes(survey); (len(changes) > 0) != c.drops {
			t.Errorf("after %s with allowDelete %v, it would %v", c.after, c.allow, changes)
		}
		if step.Settle(survey, start); c.after == 0 {
			record = step.Next
		}
	}
}

func TestLoginsCloseFirstAndOpenLastWithAdditionsBeforeRemovals(t *testing.T) {
	privilege := func(name string) fact.Fact { return fact.Fact{Kind: fact.Privilege, Subject: "stays", Name: name} }
	limit := func(value string) fact.Fact {
		return fact.Fact{Kind: fact.Attribute, Subject: "stays", Name: "limit", Value: value}
	}
	of := func(kind fact.Kind, subject, host string) fact.Fact {
		return fact.Fact{Kind: kind, Subject: subject, Host: host}
	}
	want := []fact.Change{
		{Op: fact.Remove, Fact: of(fact.Open, "leaves", "")},
		{Op: fact.Add, Fact: of(fact.Login, "moves", "new")},
		{Op: fact.Add, Fact: limit("2")},
		{Op: fact.Add, Fact: privilege("insert")},
		{Op: fact.Remove, Fact: privilege("delete")},
		{Op: fact.Remove, Fact: of(fact.Connection, "leaves", "")},
		{Op: fact.Remove, Fact: of(fact.Login, "leaves", "")},
		{Op: fact.Add, Fact: of(fact.Open, "moves", "new")},
		{Op: fact.Remove, Fact: of(fact.Open, "moves", "old")},
	}
	wanted, live := []fact.Fact{privilege("select")}, []fact.Fact{privilege("select"), limit("1")}
	for _, c := range slices.Backward(want) {
		if c.Op == fact.Add {
			wanted = append(wanted, c.Fact)
		} else {
			live = append(live, c.Fact)
		}
	}
	if got := plan.Diff(wanted, live); !reflect.DeepEqual(got, want) {
		t.Errorf("the order is:\n%v\nnot:\n%v", got, want)
	}
}
