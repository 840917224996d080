package report

import (
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

func TestTextFromARepositoryOrAServerCannotDriveATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\r\u202e\x9b"
	status := NewStatus(
		state.Source{Revision: "abc", Author: hostile, Error: hostile, Problems: []string{hostile}},
		[]state.StoreStatus{{Name: "pg", Reason: "Down", Message: hostile}},
		[]tenant.Status{{Name: hostile, State: tenant.StateBlocked, Message: hostile, File: hostile, Notes: []string{hostile}, Users: []tenant.UserStatus{{Login: hostile}}}},
	)
	var out strings.Builder
	p := NewPrinter(&out)
	p.Status(status)
	p.Tenant(status)
	p.Plan(&Plan{Status: status, Work: []Work{{Actions: []string{hostile}, Statements: []string{hostile}}}})
	p.History(&History{Events: []Event{{Author: hostile, Outcome: state.Failed, Error: hostile}}})
	if err := p.Flush(); err != nil {
		t.Fatal(err)
	}
	if got := out.String(); strings.ContainsAny(got, "\x1b\r\u202e") || strings.Contains(got, "\x9b") ||
		!strings.Contains(got, `a\x1b[2J\r\u202e`) {
		t.Errorf("the output is %q", got)
	}
}

func TestANameOnTwoStoresShowsItsMostUrgentStatus(t *testing.T) {
	status := NewStatus(state.Source{}, nil, []tenant.Status{
		{Name: "acme", Store: "a", State: tenant.StateRetired},
		{Name: "acme", Store: "b", State: tenant.StateReady},
		{Name: "zeta", Store: "a", State: tenant.StateRetired},
	})
	if len(status.Tenants) != 2 || status.Tenants[0].Store != "b" || status.Troubled() {
		t.Errorf("the status has %+v", status.Tenants)
	}
}
