package web

import (
	"net/http"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
)

const historyLength = 30

type tenantPage struct {
	tenant.Status
	Grid    grid
	History []report.Event
	Older   bool // there is more history than is shown
}

func (s Site) tenant(r *http.Request) (string, tenantPage, error) {
	ctx, name := r.Context(), r.URL.Query().Get("name")
	if name == "" {
		return "", tenantPage{}, &report.UnknownTenantError{}
	}
	status, err := report.ReadStatus(ctx, s.Journal, name)
	if err != nil {
		return "", tenantPage{}, err
	}
	history, err := report.ReadHistory(ctx, s.Journal, name, historyLength+1)
	if err != nil {
		return "", tenantPage{}, err
	}
	records, err := s.Journal.Records(ctx, name)
	if err != nil {
		return "", tenantPage{}, err
	}
	p := tenantPage{
		Status:  status.Tenants[0],
		History: history.Events[:min(len(history.Events), historyLength)],
		Older:   len(history.Events) > historyLength,
	}
	// If its store was edited, the tenant is blocked and its only live record is on the old one.
	for _, record := range records {
		if record.Phase.Live() && (p.Grid.Users == nil || record.Spec.Store == p.Store) {
			p.Grid = newGrid(record.Record, s.Config.Stores[record.Spec.Store].Kind)
		}
	}
	return name, p, nil
}
