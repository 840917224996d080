package drivertest

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func privilegeScenarios() []scenario {
	return []scenario{
		{name: "a preset allows what it says and nothing of a neighbour's", run: presetsAndNeighbours},
		{name: "tenant, container and login may all have different names", run: typedNames},
		{name: "a narrowed preset binds open connections too", run: narrowedPreset},
		{name: "changing grants denies no read that stays", run: changedGrants},
		{name: "a grant on a missing table lands when the table does", run: pendingGrant, needsTables: true},
		{name: "a pass with nothing to do writes nothing and reads in bulk", run: idlePass},
	}
}

func presetsAndNeighbours(_ *testing.T, h *Harness) {
	// The first name matches the second as a MySQL pattern, and begins the third.
	tenants := []*Tenant{h.Tenant("a-b"), h.Tenant("axb"), h.Tenant("a-bc")}
	for _, tn := range tenants {
		tn.Declare(staff + "- {name: nobody}")
	}
	h.Converge()
	for _, tn := range tenants {
		tn.Expect(tenant.StateReady, "")
		tn.make(items)
	}
	// No pass has seen these objects.
	tenants[0].expectStaff()
	tenants[1].expectStaff()
	h.refused("a user with no access", tenants[0].Credential("nobody"), tenants[0].Container)
	for _, user := range []string{owner, writer, reader} {
		client := tenants[0].Dial(user)
		h.expectAccess(user, client, tenants[1].Container, items, "")
		h.expectAccess(user, client, tenants[2].Container, items, "")
	}
	h.expectAccess(owner, tenants[2].Dial(owner), tenants[0].Container, items, "")
	h.ExpectEmptyPlan()
}

func typedNames(t *testing.T, h *Harness) {
	tn, elsewhere := h.Tenant("acme"), h.Tenant("elsewhere")
	login := h.Tenant("third").Login("name")
	tn.Container = elsewhere.Container
	tn.Declare(fmt.Sprintf("users: [{name: owner, access: owner, login: %s}]", login))
	h.Converge()
	tn.make(items)
	tn.expectAccess(owner, tenant.Owner)
	if got := tn.Credential(owner).Env["DB_USER"]; got != login {
		t.Errorf("DB_USER is %q, not %q", got, login)
	}
	if derived := h.Tenant("acme"); h.backend.HasContainer(t, derived.Container) || h.backend.HasLogin(t, derived.Login(owner)) {
		t.Error("a derived name was made beside the typed one")
	}
}

const swappedStaff = `users:
- {name: owner, access: owner}
- {name: writer, access: readonly}
- {name: reader, access: readwrite}
`

func narrowedPreset(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	open, was := tn.Dial(writer), tn.Credential(writer)
	must(t, open.Write(t.Context(), tn.Container, items))

	tn.Declare(swappedStaff)
	h.Converge()
	tn.expectAccess(writer, tenant.ReadOnly)
	tn.expectAccess(reader, tenant.ReadWrite)
	tn.expectCredential(writer, was)
	if open.Write(t.Context(), tn.Container, items) == nil {
		t.Error("a connection from before the change can still write")
	}

	tn.Declare("users: [{name: owner, access: readwrite}, {name: writer, access: owner}, {name: reader}]")
	h.Converge()
	tn.expectAccess(owner, tenant.ReadWrite)
	tn.expectAccess(writer, tenant.Owner)
	h.refused("a user with no access", tn.Credential(reader), tn.Container)
}

// keepReading reads an object over and over on one connection, until the function that it returns is
// called. Any failed read fails the test.
func keepReading(t *testing.T, client Client, c tenant.Container, object string) (stop func()) {
	t.Helper()
	stopping, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() {
		for {
			last := stopping.Err() != nil
			if _, err := client.Read(t.Context(), c, object); err != nil || last {
				done <- err
				return
			}
		}
	}()
	return func() {
		t.Helper()
		cancel()
		if err := <-done; err != nil {
			t.Errorf("a read of %q failed: %v", object, err)
		}
	}
}

func changedGrants(t *testing.T, h *Harness) {
	const orders, clerk = "orders", "clerk"
	tn := h.staffed("acme")
	tn.make(orders)
	declare := func(fields string) {
		tn.Declare(staff + "- {name: clerk, " + fields + "}")
		h.Converge()
		tn.Expect(tenant.StateReady, "")
	}
	declare("grants: [" + h.readGrant(items) + "]")
	tn.expectAccess(clerk, tenant.ReadOnly)
	h.expectAccess(clerk, tn.Dial(clerk), tn.Container, orders, "")

	defer keepReading(t, tn.Dial(clerk), tn.Container, items)()
	declare("grants: [" + h.readGrant(items) + ", " + h.readGrant(orders) + "]")
	h.expectAccess(clerk, tn.Dial(clerk), tn.Container, orders, tenant.ReadOnly)
	declare("grants: [" + h.readGrant(items) + "]")
	h.expectAccess(clerk, tn.Dial(clerk), tn.Container, orders, "")
	declare("access: readonly")
	h.expectAccess(clerk, tn.Dial(clerk), tn.Container, orders, tenant.ReadOnly)
	declare("access: readwrite")
	tn.expectAccess(clerk, tenant.ReadWrite)
}

func pendingGrant(t *testing.T, h *Harness) {
	tn := h.Tenant("acme")
	tn.Declare(staff + "- {name: clerk, grants: [" + h.readGrant(items) + "]}")
	h.Converge()
	tn.Expect(tenant.StatePending, fault.MissingObject)
	delivered := tn.Credential("clerk")

	h.backend.DropLogin(t, tn.Login(reader))
	h.Converge()
	tn.expectDriftJournaled()

	tn.make(items)
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	if last := tn.History()[0]; last.Cause != tenant.CauseDeclared {
		t.Errorf("the grant that waited is journaled as %s", last.Cause)
	}
	tn.expectCredential("clerk", delivered)
	tn.expectAccess("clerk", tenant.ReadOnly)
}

func idlePass(t *testing.T, h *Harness) {
	const more = 3
	first := h.staffed("a")
	sweep := func() int {
		h.Converge()
		files := h.credentialFiles()
		h.Proxy.Reset()
		h.Pass()
		requests := h.Proxy.Requests()
		if len(requests) == 0 {
			t.Fatal("the sweep did not look at the server")
		}
		if writes := slices.DeleteFunc(requests, func(r string) bool { return !testenv.Writes(r) }); len(writes) > 0 {
			t.Errorf("the sweep wrote: %q", writes)
		}
		expectSameFiles(t, files, h.credentialFiles())
		return h.Proxy.RoundTrips()
	}
	alone := sweep()

	for i := range more {
		h.staffed("b" + letters(i))
		first.make("more" + letters(i))
	}
	limit := alone + more*h.backend.Traits().TripsPerTenant
	together := sweep()
	for try := 0; try < 5 && together > limit; try++ {
		together = sweep() // the lock's heartbeat may have fallen into it
	}
	if together > limit {
		t.Errorf("a sweep of one tenant took %d round trips, and of %d took %d, over the %d allowed:\n%.80q",
			alone, 1+more, together, limit, h.Proxy.Requests())
	}
}
