package drivertest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

func auditScenarios() []scenario {
	return []scenario{
		{name: "doctor passes the documented admin", run: doctorPasses},
		{name: "verify fails on a missing, surplus or cross-tenant grant", run: verifyFindsFaults},
		{name: "access agrees with real attempts", run: accessAgrees},
		{name: "a discovered container is adopted under a running client", run: discoverAndAdopt},
		{name: "a login with rights elsewhere is not adopted", run: adoptionRefused},
	}
}

func failed(findings []check.Finding) []check.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f check.Finding) bool { return f.Result != check.Failed })
}

func doctorPasses(t *testing.T, h *Harness) {
	if findings := h.Session().Doctor(t.Context()); len(findings) == 0 || len(failed(findings)) > 0 {
		t.Errorf("doctor found: %+v", findings)
	}
}

func verifyFindsFaults(t *testing.T, h *Harness) {
	tn, neighbour := h.staffed("acme"), h.staffed("neighbour")
	session, target := h.Session(), tn.Target()
	verify := func(user string) []check.Finding {
		i := slices.IndexFunc(target.Logins, func(l drivers.Login) bool { return l.User.Name == user })
		return session.Verify(t.Context(), drivers.Trial{
			Target: target, Login: target.Logins[i], Key: tn.Credential(user).Key(), Neighbours: []tenant.Container{neighbour.Container},
		})
	}
	for _, user := range []string{owner, writer, reader} {
		if findings := verify(user); len(findings) == 0 || len(failed(findings)) > 0 {
			t.Errorf("verifying a sound %s found: %+v", user, findings)
		}
	}
	h.ExpectEmptyPlan()

	login := tn.Login(reader)
	for _, d := range []struct {
		name  string
		spoil func()
	}{
		{"a missing grant", func() { h.backend.RevokeRead(t, login, tn.Container, items) }},
		{"a surplus grant", func() { h.backend.GrantWrite(t, login, tn.Container, items) }},
		{"a cross-tenant grant", func() { h.backend.GrantRead(t, login, neighbour.Container, items) }},
		{"a dropped login", func() { h.backend.DropLogin(t, login) }},
	} {
		d.spoil()
		if findings := verify(reader); len(failed(findings)) == 0 {
			t.Errorf("verify missed %s: %+v", d.name, findings)
		}
		h.Converge()
	}
	tn.expectItsRow()
	neighbour.expectItsRow()
}

func accessAgrees(t *testing.T, h *Harness) {
	tn, neighbour, other := h.staffed("acme"), h.staffed("neighbour"), h.stranger()
	h.backend.GrantRead(t, other.login, tn.Container, items)
	reaches, err := h.Session().Access(t.Context(), tn.Target())
	must(t, err)
	listed := func(login string, privileges ...string) bool {
		return slices.ContainsFunc(reaches, func(r drivers.Reach) bool {
			return r.Login == login && !r.Locked && r.Path != "" && slices.Contains(privileges, r.Privilege)
		})
	}
	clients := map[string]Client{other.login: h.Dial(other.credential), neighbour.Login(owner): neighbour.Dial(owner)}
	for _, user := range []string{owner, writer, reader} {
		clients[tn.Login(user)] = tn.Dial(user)
	}
	for login, client := range clients {
		_, err := client.Read(t.Context(), tn.Container, items)
		expectOutcome(t, "by the list, "+login+" reading", listed(login, "select", "read"), err)
		expectOutcome(t, "by the list, "+login+" writing", listed(login, "insert", "write"), client.Write(t.Context(), tn.Container, items))
	}
}

func discoverAndAdopt(t *testing.T, h *Harness) {
	tn := h.Tenant("legacy")
	other := h.legacy(tn.Container, h.Tenant("old").Login("app"))
	session := h.Session()
	discover := func(managed func(tenant.Resource) bool) []drivers.Discovery {
		found, err := session.Discover(t.Context(), managed)
		must(t, err)
		return slices.DeleteFunc(found, func(d drivers.Discovery) bool { return d.Container != tn.Container })
	}
	if found := discover(func(tenant.Resource) bool { return true }); len(found) > 0 {
		t.Errorf("a managed container was discovered: %+v", found)
	}
	// Other tests' containers count as managed, since they come and go.
	found := discover(func(r tenant.Resource) bool { return !strings.Contains(r.Name, h.prefix) })
	if len(found) != 1 || len(found[0].Spec.Users) != 1 || found[0].Spec.Users[0].Login != other.login {
		t.Fatalf("the container and its login were not discovered: %+v", found)
	}
	user := found[0].Spec.Users[0]
	user.Name = "app"
	declared, err := json.Marshal(user)
	must(t, err)

	stop := keepReading(t, h.Dial(other.credential), tn.Container, items)
	h.Store.Adoptable = config.Patterns{tn.Container.Name(), tn.Container.Database, other.login}
	tn.Declare("adopt: true\nusers: [" + string(declared) + ", {name: reader, access: readonly}]")
	h.Converge()
	h.Stop()
	h.Converge()
	stop()
	tn.Expect(tenant.StateReady, "")
	tn.expectItsRow()
	tn.expectAccess(reader, tenant.ReadOnly)
	must(t, h.Dial(other.credential).Write(t.Context(), tn.Container, items))
	if tn.HasCredential("app") {
		t.Error("the adopted login got a credential before its first rotation")
	}

	tn.Rotate("app")
	h.Converge()
	must(t, tn.Dial("app").Write(t.Context(), tn.Container, items))
	h.works("the old password", other.credential, tn.Container)
	tn.Revoke("app")
	h.Converge()
	h.refused("the old password", other.credential, tn.Container)
	h.works("the new credential", tn.Credential("app"), tn.Container)
}

func adoptionRefused(t *testing.T, h *Harness) {
	tn, elsewhere := h.Tenant("legacy"), h.stranger()
	other := h.legacy(tn.Container, h.Tenant("old").Login("app"))
	h.backend.GrantRead(t, other.login, elsewhere.container, items)
	h.Store.Adoptable = config.Patterns{"*"}
	tn.Declare("adopt: true\nusers: [{name: app, access: readwrite, login: " + other.login + "}]")
	h.Converge()
	tn.Expect(tenant.StateBlocked, fault.AdoptionRefused)
	h.works("the login", other.credential, tn.Container)
	h.works("the login", other.credential, elsewhere.container)
}
