package drivertest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
)

func rotationScenarios() []scenario {
	return []scenario{
		{name: "the old credential works for the overlap and no longer", run: rotationOverlap},
		{name: "objects stay the tenant's from one rotation to the next", run: rotatingOwner},
		{name: "revoking ends both old credentials and their connections", run: revocation},
		{name: "a lost credential is replaced, and the old one lives on", run: lostCredential},
		{name: "a lost credential that comes back is trusted again", run: credentialComesBack},
		{name: "both credentials are narrowed, retired, restored and removed", run: lifeInOverlap},
		{name: "a password is in its credential and nowhere else", run: secretsStayHome},
	}
}

func rotationOverlap(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	tn.Declare(staff + "- {name: app, access: readwrite, rotation: {overlap: 1h}}")
	h.Converge()
	old, others := tn.Credential("app"), tn.Credential(reader)

	stop := keepReading(t, tn.Dial("app"), tn.Container, items)
	tn.Rotate("app")
	h.Converge()
	if tn.Credential("app").Key() == old.Key() {
		t.Fatal("the credential is the same")
	}
	tn.expectAccess("app", tenant.ReadWrite)
	tn.expectCredential(reader, others)
	h.Advance(59 * time.Minute)
	h.Converge()
	h.works("the old credential", old, tn.Container)
	stop()

	h.Advance(time.Minute)
	h.Converge()
	h.refused("the old credential", old, tn.Container)
	tn.expectAccess("app", tenant.ReadWrite)
}

func rotatingOwner(t *testing.T, h *Harness) {
	tn := h.Tenant("acme")
	tn.Declare("users: [{name: owner, access: owner, rotation: {every: 1d}}, {name: reader, access: readonly}]")
	h.Converge()
	tn.make(items)
	history, objects := []credential.Credential{tn.Credential(owner)}, []string{items}
	for i := range 3 {
		h.Advance(24 * time.Hour)
		h.Converge()
		history = append(history, tn.Credential(owner))
		if history[i+1].Key() == history[i].Key() {
			t.Fatalf("no rotation on day %d", i+1)
		}
		h.works("the previous credential", history[i], tn.Container)
		if i > 0 {
			h.refused("the credential before that", history[i-1], tn.Container)
		}
		objects = append(objects, "day"+letters(i))
		tn.make(objects[i+1])
		for _, object := range objects[i:] {
			h.expectAccess(owner, tn.Dial(owner), tn.Container, object, tenant.Owner)
			h.expectAccess(reader, tn.Dial(reader), tn.Container, object, tenant.ReadOnly)
		}
	}
}

func revocation(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	first, firstOpen := tn.Credential(writer), tn.Dial(writer)
	tn.Rotate(writer)
	h.Converge()
	second, secondOpen, bystander := tn.Credential(writer), tn.Dial(writer), tn.Dial(reader)

	tn.Revoke(writer)
	h.Converge()
	h.refused("the first credential", first, tn.Container)
	h.refused("the second credential", second, tn.Container)
	for i, open := range []Client{firstOpen, secondOpen} {
		if _, err := open.Read(t.Context(), tn.Container, items); err == nil {
			t.Errorf("the connection of credential %d can still read", i+1)
		}
	}
	h.expectAccess(reader, bystander, tn.Container, items, tenant.ReadOnly)
	tn.expectAccess(writer, tenant.ReadWrite)
}

func lostCredential(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	old := tn.Credential(writer)
	must(t, os.Remove(tn.credentialFile(writer)))
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.expectAccess(writer, tenant.ReadWrite)
	h.Advance(30 * 24 * time.Hour)
	h.Converge()
	h.works("the lost credential", old, tn.Container)
}

func credentialComesBack(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	old, file := tn.Credential(writer), tn.credentialFile(writer)
	aside := filepath.Join(h.Config.StateDir, "aside")
	must(t, os.Rename(file, aside))
	h.Converge()
	standIn := tn.Credential(writer)

	must(t, os.Rename(aside, file))
	h.Converge()
	tn.Expect(tenant.StateReady, "")
	tn.expectCredential(writer, old)
	h.works("the stand-in", standIn, tn.Container)

	tn.Rotate(writer)
	h.Converge()
	h.works("the credential that came back", old, tn.Container)
	h.refused("the stand-in", standIn, tn.Container)
	tn.expectAccess(writer, tenant.ReadWrite)
}

func lifeInOverlap(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	old := tn.Credential(writer)
	tn.Rotate(writer)
	h.Converge()
	both := map[string]credential.Credential{"the old credential": old, "the new credential": tn.Credential(writer)}
	expectReadOnly := func() {
		t.Helper()
		for who, key := range both {
			h.expectAccess(who, h.Dial(key), tn.Container, items, tenant.ReadOnly)
		}
	}

	tn.Declare(swappedStaff)
	h.Converge()
	expectReadOnly()
	tn.Remove()
	h.Converge()
	for who, key := range both {
		h.refused(who, key, tn.Container)
	}
	tn.Declare(swappedStaff)
	h.Converge()
	expectReadOnly()
	tn.outliveGrace()
	tn.expectGone(writer)
}

func secretsStayHome(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	keys := []credential.Credential{tn.Credential(owner), tn.Credential(writer), tn.Credential(reader)}
	tn.Rotate(writer)
	h.backend.DropLogin(t, tn.Login(reader))
	places := map[string]string{"the plan": strings.Join(h.Plan(), "\n") + strings.Join(h.Statements(), "\n")}
	h.Converge()
	keys = append(keys, tn.Credential(writer))

	entries, err := h.Session().ReadLedger(t.Context(), drivers.AllInstances)
	must(t, err)
	var ledger strings.Builder
	for _, entry := range entries {
		ledger.Write(entry.Body)
	}
	places["the ledger"], places["the log"] = ledger.String(), h.Log()
	places["the status"], places["the statements sent"] = fmt.Sprint(tn.Status()), strings.Join(h.Proxy.Requests(), "\n")
	for path := range filesIn(t, h.Config.StateDir) {
		data, err := os.ReadFile(path)
		must(t, err)
		places["the journal"] += string(data)
	}
	for place, text := range places {
		if text == "" {
			t.Errorf("%s is empty, so the search proves nothing", place)
		}
		for _, key := range keys {
			if strings.Contains(text, key.Key().Password.Reveal()) {
				t.Errorf("%s holds a password", place)
			}
		}
	}
}
