package drivertest

import (
	"testing"
	"time"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

func lifeScenarios() []scenario {
	return []scenario{
		{name: "a retired tenant is locked out, and restored with the same passwords", run: retireAndRestore},
		{name: "a retired user goes after the grace, and its tables stay usable", run: retireUser},
		{name: "retained data waits for an approval when its name returns", run: retainAndReturn},
		{name: "deleted data goes after the grace, and its name starts afresh", run: deleteAndReturn},
		{name: "deleting needs the store's permission", run: deleteNotAllowed},
		{name: "deleted data that comes back is not dropped again", run: deletedDataBack},
		{name: "a vanished container is not made again unasked", run: vanishedContainer, needsTables: true},
		{name: "an edited container blocks, and the old one keeps working", run: movedContainer},
		{name: "a paused tenant keeps its drift", run: pausedTenant},
	}
}

func retireAndRestore(t *testing.T, h *Harness) {
	tn, neighbour := h.staffed("acme"), h.staffed("neighbour")
	open, bystander, was := tn.Dial(writer), neighbour.Dial(writer), tn.Credential(writer)

	tn.Remove()
	h.Converge()
	tn.Expect(tenant.StateRetired, fault.InGrace)
	for _, user := range []string{owner, writer, reader} {
		h.refused("a retired "+user, tn.Credential(user), tn.Container)
	}
	if _, err := open.Read(t.Context(), tn.Container, items); err == nil {
		t.Error("a connection from before the retirement can still read")
	}
	must(t, bystander.Write(t.Context(), neighbour.Container, items))
	tn.expectItsRow()

	h.backend.DropLogin(t, tn.Login(reader)) // it too gets its password back
	h.Advance(Grace - time.Minute)
	h.Converge()
	tn.Declare(staff)
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.expectCredential(writer, was)
	tn.expectStaff()
}

func retireUser(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	open, bystander, was := tn.Dial(owner), tn.Dial(writer), tn.Credential(owner)

	tn.Declare("users: [{name: heir, access: owner}, {name: writer, access: readwrite}, {name: reader, access: readonly}]")
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	h.refused("the retired user", was, tn.Container)
	if _, err := open.Read(t.Context(), tn.Container, items); err == nil {
		t.Error("the retired user's connection can still read")
	}

	h.Advance(Grace)
	h.Converge()
	tn.expectGone(owner)
	tn.expectItsRow()
	must(t, bystander.Write(t.Context(), tn.Container, items))
	tn.expectAccess("heir", tenant.Owner)
	tn.expectAccess(reader, tenant.ReadOnly)
}

// expectGone fails unless these users' logins and credentials are gone.
func (tn *Tenant) expectGone(users ...string) {
	t := tn.h.t
	t.Helper()
	for _, user := range users {
		names := tn.names(user)
		if tn.h.backend.HasLogin(t, names.Login) || names.Twin != "" && tn.h.backend.HasLogin(t, names.Twin) {
			t.Errorf("a login of %s is still there", user)
		}
		if tn.HasCredential(user) {
			t.Errorf("the credential of %s is still there", user)
		}
	}
}

// outliveGrace removes the tenant from the source, and lets its grace run out.
func (tn *Tenant) outliveGrace() {
	tn.h.t.Helper()
	tn.Remove()
	tn.h.Converge()
	tn.h.Advance(Grace)
	tn.h.Converge()
}

func retainAndReturn(_ *testing.T, h *Harness) {
	h.Store.AllowDelete = true
	tn := h.staffed("acme")
	old := tn.Credential(reader)
	tn.outliveGrace()
	tn.Expect(tenant.StateRetired, fault.Retained)
	tn.expectGone(owner, writer, reader)
	tn.expectItsRow()

	tn.Declare(staff)
	h.Converge()
	tn.Expect(tenant.StateBlocked, fault.RetainedData)
	tn.expectGone(owner, writer, reader)

	tn.Approve()
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.expectItsRow()
	tn.expectStaff()
	h.refused("the former customer", old, tn.Container)
}

func deleteAndReturn(t *testing.T, h *Harness) {
	h.Store.AllowDelete = true
	tn, neighbour := h.staffed("acme"), h.staffed("acmes")
	old := tn.Credential(reader)
	tn.Declare(deletable + staff)
	h.Converge()
	tn.Remove()
	h.Converge()
	h.Advance(Grace - time.Minute)
	h.Converge()
	tn.expectItsRow()

	h.Advance(time.Minute)
	h.Converge()
	tn.expectGone(owner, writer, reader)
	if h.backend.HasContainer(t, tn.Container) {
		t.Fatalf("%s is still there", tn.Container)
	}
	neighbour.expectItsRow()
	neighbour.expectStaff()

	tn.Declare(staff)
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.make(items)
	tn.expectItsRow()
	if tn.Credential(reader).Env["DB_USER"] != old.Env["DB_USER"] {
		t.Error("the new tenant's login has another name")
	}
	h.refused("the deleted tenant", old, tn.Container)
}

func deleteNotAllowed(_ *testing.T, h *Harness) {
	tn := h.staffed("acme")
	tn.Declare(deletable + staff)
	h.Converge()
	tn.outliveGrace()
	tn.Expect(tenant.StateRetired, fault.Retained)
	tn.expectItsRow()
}

func deletedDataBack(_ *testing.T, h *Harness) {
	h.Store.AllowDelete = true
	tn := h.staffed("acme")
	tn.Declare(deletable + staff)
	h.Converge()
	tn.outliveGrace()
	h.legacy(tn.Container, h.Tenant("restorer").Login("app"))
	h.Converge()
	h.Advance(2 * Grace)
	h.Converge()
	tn.Expect(tenant.StateBlocked, fault.DataBack)
	tn.expectItsRow()
}

func vanishedContainer(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	h.backend.DropContainer(t, tn.Container)
	h.Converge()
	tn.Expect(tenant.StateBlocked, fault.Vanished)
	if h.backend.HasContainer(t, tn.Container) {
		t.Fatal("the container was made again")
	}

	tn.Approve()
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.make(items)
	tn.expectStaff()
}

func movedContainer(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	moved := *tn
	moved.Container = h.Tenant("elsewhere").Container
	moved.Declare(staff)
	h.Converge()
	tn.Expect(tenant.StateBlocked, fault.Moved)
	tn.expectStaff()
	if h.backend.HasContainer(t, moved.Container) {
		t.Error("the new container was made")
	}
}

func pausedTenant(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	tn.Declare("paused: true\n" + staff)
	h.Converge()
	h.backend.GrantWrite(t, tn.Login(reader), tn.Container, items)
	h.Converge()
	tn.Expect(tenant.StatePaused, fault.Drifted)
	must(t, tn.Dial(reader).Write(t.Context(), tn.Container, items))

	tn.Declare(staff)
	h.Converge()
	tn.expectAccess(reader, tenant.ReadOnly)
}
