package drivertest

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func ownershipScenarios() []scenario {
	return []scenario{
		{name: "a stranger's container is a conflict", run: strangersContainer},
		{name: "a stranger's login is a conflict", run: strangersLogin},
		{name: "a second process of one name writes nothing until the holder dies", run: secondProcess},
		{name: "instances with different names leave each other alone", run: secondInstance},
		{name: "a lost journal changes nothing, and starts the grace again", run: lostJournal},
		{name: "an old journal gives way to the ledger", run: oldJournal},
	}
}

func strangersContainer(_ *testing.T, h *Harness) {
	h.Store.AllowDelete = true
	healthy, tn := h.staffed("healthy"), h.Tenant("acme")
	other := h.legacy(tn.Container, h.Tenant("stranger").Login("app"))
	// The store lists nothing as adoptable.
	for adopt, reason := range map[bool]fault.Reason{false: fault.Conflict, true: fault.Denied} {
		tn.Declare(fmt.Sprintf("adopt: %t\n", adopt) + deletable + staff)
		h.Converge()
		tn.Expect(tenant.StateBlocked, reason)
		tn.expectGone(owner, writer, reader)
	}
	healthy.Expect(tenant.StateReady, "")

	tn.outliveGrace()
	tn.expectItsRow()
	h.works("the stranger", other.credential, other.container)
}

func strangersLogin(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	other := h.legacy(h.Tenant("stranger").Container, tn.Login("clerk"))
	fresh := h.Tenant("fresh")
	fresh.Declare("users: [{name: app, access: owner, login: " + other.login + "}]")
	h.Converge()
	fresh.Expect(tenant.StateBlocked, fault.Conflict)
	if h.backend.HasContainer(t, fresh.Container) {
		t.Error("the blocked tenant's container was made")
	}

	fresh.Remove()
	tn.Declare(staff + "- {name: clerk, access: readwrite}")
	h.Converge()
	tn.Expect(tenant.StateBlocked, fault.Conflict)
	tn.expectStaff()
	h.refused("the stranger", other.credential, tn.Container)

	tn.outliveGrace()
	h.works("the stranger", other.credential, other.container)
}

func secondProcess(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	second := h.sibling(h.Config.Name)
	second.Config.Credentials = h.Config.Credentials
	second.Tenant("acme").Declare(swappedStaff)
	second.Pass()
	status := second.Tenant("acme").Status()
	if status.Reason != fault.LockHeld || !strings.Contains(status.Message, h.holder) {
		t.Fatalf("the second process should name the holder %q: %+v", h.holder, status)
	}
	tn.expectStaff()

	// The holder has no chance to let go.
	h.Proxy.Break()
	h.Stop()
	testenv.Eventually(t, func() error {
		second.Pass()
		return second.Failures()
	})
	second.Converge()
	tn.expectAccess(writer, tenant.ReadOnly)

	second.Stop()
	h.Proxy.Heal()
	h.Converge()
	tn.expectStaff()
}

func secondInstance(_ *testing.T, h *Harness) {
	tn := h.staffed("acme")
	second := h.sibling(h.Config.Name + "-second")
	second.Store.AllowDelete, second.Store.Adoptable = true, config.Patterns{"*"}
	own, claim := second.staffed("own"), second.Tenant("acme")
	claim.Container = tn.Container
	claim.Declare("adopt: true\n" + deletable + swappedStaff)
	second.Converge()
	claim.Expect(tenant.StateBlocked, fault.Conflict)
	claim.outliveGrace()

	h.Advance(2 * Grace)
	h.Converge()
	tn.expectItsRow()
	tn.expectStaff()
	own.expectStaff()
}

func lostJournal(t *testing.T, h *Harness) {
	h.Store.AllowDelete = true
	tn, leaver := h.staffed("acme"), h.staffed("leaver")
	leaver.Declare(deletable + staff)
	tn.Rotate(writer)
	h.Converge()
	leaver.Remove()
	h.Converge()
	files := h.credentialFiles()

	h.Advance(Grace + time.Hour)
	h.Stop()
	must(t, os.RemoveAll(h.Config.StateDir))
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	leaver.Expect(tenant.StateRetired, fault.InGrace)
	leaver.expectItsRow()
	expectSameFiles(t, files, h.credentialFiles())
	tn.expectStaff()

	h.Advance(Grace)
	h.Converge()
	if h.backend.HasContainer(t, leaver.Container) {
		t.Error("the deletion was forgotten")
	}
}

func oldJournal(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	h.Stop()
	backup := t.TempDir()
	must(t, os.CopyFS(backup, os.DirFS(h.Config.StateDir)))

	revoked := tn.Credential(writer)
	tn.Declare(staff + "- {name: clerk, access: readonly}")
	tn.Revoke(writer)
	later := h.staffed("later")
	files := h.credentialFiles()

	h.Stop()
	h.Config.StateDir = backup
	h.Converge()
	for _, each := range []*Tenant{tn, later} {
		each.Expect(tenant.StateReady, "")
		each.expectStaff()
	}
	tn.expectAccess("clerk", tenant.ReadOnly)
	h.refused("the revoked credential", revoked, tn.Container)
	expectSameFiles(t, files, h.credentialFiles())
}
