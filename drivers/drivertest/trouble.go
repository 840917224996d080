package drivertest

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func troubleScenarios() []scenario {
	return []scenario{
		{name: "a tenant's locks hold up no other tenant, nor its own retirement", run: tenantHoldsLocks, needsTables: true},
		{name: "a pass on a hung connection ends when it is told to", run: hungConnection},
		{name: "closing frees the lock and every connection", run: closeFrees},
	}
}

// settle repeats the pass until no tenant has failed, as the daemon's retries would.
func (h *Harness) settle() {
	h.t.Helper()
	testenv.Eventually(h.t, func() error {
		h.Pass()
		return h.Failures()
	})
	h.ExpectEmptyPlan()
}

func tenantHoldsLocks(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	holder := tn.Dial(owner)
	must(t, holder.Hold(t.Context(), tn.Container, items))

	tn.Declare(swappedStaff)
	other := h.Tenant("other")
	other.Declare(staff)
	h.Pass()
	other.Expect(tenant.StateReady, "")

	tn.Remove()
	h.settle()
	tn.Expect(tenant.StateRetired, fault.InGrace)
	if _, err := holder.Read(t.Context(), tn.Container, items); err == nil {
		t.Error("the connection that held the locks can still read")
	}
	h.refused("the owner", tn.Credential(owner), tn.Container)
	tn.expectItsRow()
}

func hungConnection(t *testing.T, h *Harness) {
	tn := h.staffed("acme")
	tn.Declare(swappedStaff)
	h.Proxy.Hang()
	ctx, cancel := context.WithCancel(t.Context())
	ended := h.startPass(ctx)
	testenv.Eventually(t, func() error {
		if h.Proxy.Waiting() == 0 {
			return errors.New("nothing was sent")
		}
		return nil
	})
	cancel()
	testenv.Eventually(t, func() error {
		select {
		case <-ended:
			return nil
		default:
			return errors.New("the pass has not ended")
		}
	})
	h.Stop()

	h.Proxy.Break()
	h.Proxy.Heal()
	h.settle()
	tn.expectAccess(writer, tenant.ReadOnly)
}

func closeFrees(t *testing.T, h *Harness) {
	h.staffed("acme")
	h.Stop()
	testenv.Eventually(t, func() error {
		if n := h.Proxy.Connections(); n > 0 {
			return fmt.Errorf("%d connections are open", n)
		}
		return nil
	})
	session := h.Session()
	defer session.Close()
	lost, err := session.Lock(t.Context(), "another holder")
	must(t, err)
	select {
	case <-lost:
		t.Error("a lock that was just taken is lost")
	default:
	}
}
