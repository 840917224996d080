package drivertest

import (
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

func driftScenarios(b Backend) []scenario {
	scenarios := []scenario{
		{name: "a sweep undoes a changed password", run: changedPassword},
		{name: "a sweep undoes a grant on a neighbour's data", run: grantOnNeighbour},
		{name: "a privilege that was revoked by hand counts as revoked", run: alreadyRevoked},
		{name: "a stranger's grant that is to stay, stays", run: keptGrant},
	}
	for i, d := range driftsOf(b) {
		scenarios = append(scenarios, scenario{name: "a sweep undoes " + d.Name, run: func(t *testing.T, h *Harness) {
			driftsOf(h.backend)[i].repair(t, h) // the scenario may have another server than b's
		}})
	}
	return scenarios
}

func driftsOf(b Backend) []Drift {
	drifts := []Drift{
		{"an added privilege", func(t testing.TB, s Scene) { b.GrantWrite(t, s.Reader, s.Container, s.Object) }},
		{"a removed privilege", func(t testing.TB, s Scene) { b.RevokeRead(t, s.Reader, s.Container, s.Object) }},
		{"a dropped login", func(t testing.TB, s Scene) { b.DropLogin(t, s.Reader) }},
	}
	if b.Traits().Tables {
		drifts = append(drifts, Drift{"a grant to a stranger", func(t testing.TB, s Scene) { b.GrantRead(t, s.Stranger, s.Container, s.Object) }})
	}
	if b.Traits().Public {
		drifts = append(drifts, Drift{"a grant to PUBLIC", func(t testing.TB, s Scene) { b.GrantRead(t, fact.Public, s.Container, s.Object) }})
	}
	return append(drifts, b.Drifts()...)
}

func (d Drift) repair(t *testing.T, h *Harness) {
	tn, other := h.staffed("acme"), h.stranger()
	rights, delivered := tn.rights(other.login), tn.Credential(reader)
	d.Make(t, Scene{
		Container: tn.Container, Object: items,
		Owner: tn.Login(owner), Writer: tn.Login(writer), Reader: tn.Login(reader), Stranger: other.login,
	})
	drifted := tn.rights(other.login)
	if slices.Equal(rights, drifted) {
		t.Fatal("the drift does not show in the backend's Rights")
	}
	if len(h.Plan()) == 0 {
		t.Error("the plan does not show the drift")
	}
	expectSameRights(t, "after a plan", drifted, tn.rights(other.login))

	h.Converge()
	tn.Expect(tenant.StateReady, "")
	expectSameRights(t, "after the sweep", rights, tn.rights(other.login))
	tn.expectDriftJournaled()
	tn.expectCredential(reader, delivered)
	tn.expectItsRow()
	tn.expectStaff()
	h.refused("the stranger", other.credential, tn.Container)
	h.works("the stranger", other.credential, other.container)
}

func (tn *Tenant) expectDriftJournaled() {
	tn.h.t.Helper()
	history := tn.History()
	if !slices.ContainsFunc(history, func(e state.Event) bool { return e.Cause == tenant.CauseDrift && e.Outcome == state.Applied }) {
		tn.h.t.Errorf("no repair of drift is journaled: %+v", history)
	}
}

func changedPassword(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	delivered, key := tn.Credential(reader), secret.Key{Password: secret.NewPassword()}
	h.backend.SetPassword(t, tn.Login(reader), key.Password.Reveal())
	h.refused("the delivered password", delivered, tn.Container)

	h.Daemon = true
	h.Converge()
	tn.expectDriftJournaled()
	tn.expectCredential(reader, delivered)
	h.works("the delivered password", delivered, tn.Container)
	h.refused("the password set by hand", h.credentialFor(tn.Container, tn.Login(reader), key), tn.Container)
}

func grantOnNeighbour(t *testing.T, h *Harness) {
	tn, neighbour := h.staffed("acme"), h.staffed("neighbour")
	h.backend.GrantRead(t, tn.Login(reader), neighbour.Container, items)
	h.works("the reader", tn.Credential(reader), neighbour.Container)
	h.Converge()
	h.refused("the reader", tn.Credential(reader), neighbour.Container)
	tn.expectStaff()
	neighbour.expectStaff()
}

func alreadyRevoked(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	h.backend.RevokeRead(t, tn.Login(reader), tn.Container, items)
	tn.Declare("users: [{name: owner, access: owner}, {name: writer, access: readwrite}, {name: reader}]")
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	h.refused("the reader", tn.Credential(reader), tn.Container)
}

// keptGrant covers keepGrantees, and on a store without tables a stranger's role, which grantd
// reports and never alters.
func keptGrant(t *testing.T, h *Harness) {
	other := h.stranger()
	if h.backend.Traits().Tables {
		h.Store.KeepGrantees = config.Patterns{other.login}
	}
	tn := h.staffed("acme")
	h.backend.GrantRead(t, other.login, tn.Container, items)
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	h.works("the stranger", other.credential, tn.Container)
	if notes := strings.Join(tn.Status().Notes, "\n"); !h.backend.Traits().Tables && !strings.Contains(notes, other.login) {
		t.Errorf("the status does not name the stranger: %q", notes)
	}
}
