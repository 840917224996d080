// Package report turns the journal and plans into what people and scripts read. The commands, the
// status page and the metrics all show these same reports.
package report

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// Status is where things stand.
type Status struct {
	Revision string              `json:"revision"`
	Source   Source              `json:"source"`
	Stores   []state.StoreStatus `json:"stores"`
	Tenants  []tenant.Status     `json:"tenants"` // by name, once each
}

// Source is the revision in force, and how the last fetch went.
type Source struct {
	Author    string    `json:"author,omitempty"`
	Time      time.Time `json:"time,omitzero"`
	FetchedAt time.Time `json:"fetchedAt,omitzero"`
	Error     string    `json:"error,omitempty"`
	Problems  []string  `json:"problems,omitempty"`
}

// ReadStatus reads the status of one tenant, or of all if the name is empty.
func ReadStatus(ctx context.Context, journal *state.Journal, name string) (*Status, error) {
	// The revision is read first, so that no tenant is shown as ready at a revision it has not seen.
	source, err := journal.Source(ctx)
	if err != nil {
		return nil, err
	}
	stores, err := journal.Stores(ctx)
	if err != nil {
		return nil, err
	}
	tenants, err := journal.Statuses(ctx, name)
	if err != nil {
		return nil, err
	}
	if name != "" && len(tenants) == 0 {
		return nil, &UnknownTenantError{name}
	}
	return NewStatus(source, stores, tenants), nil
}

// UnknownTenantError says that the journal knows no tenant of a name.
type UnknownTenantError struct{ Name string }

func (e *UnknownTenantError) Error() string {
	return fmt.Sprintf("there is no tenant %q; `grantd status` lists them", e.Name)
}

// NewStatus takes tenants in order of name. Of a name's statuses on several stores, such as retained
// data on one and a new tenant on another, it keeps the one that most needs attention.
func NewStatus(source state.Source, stores []state.StoreStatus, tenants []tenant.Status) *Status {
	s := &Status{
		Revision: source.Revision, Stores: append([]state.StoreStatus{}, stores...), Tenants: make([]tenant.Status, 0, len(tenants)),
		Source: Source{Author: source.Author, Time: source.Time, FetchedAt: source.FetchedAt, Error: source.Error, Problems: source.Problems},
	}
	for _, t := range tenants {
		switch last := len(s.Tenants) - 1; {
		case last < 0 || s.Tenants[last].Name != t.Name:
			s.Tenants = append(s.Tenants, t)
		case Urgency(t.State) < Urgency(s.Tenants[last].State):
			s.Tenants[last] = t
		}
	}
	return s
}

// Urgency ranks a state: the lower, the more it needs attention.
func Urgency(state tenant.State) int { return slices.Index(tenant.States(), state) }

// Counts returns how many tenants are in each state.
func (s *Status) Counts() map[tenant.State]int {
	counts := map[tenant.State]int{}
	for i := range s.Tenants {
		counts[s.Tenants[i].State]++
	}
	return counts
}

// Troubled reports whether the source, a file, a store or a tenant has a fault.
func (s *Status) Troubled() bool {
	return s.Source.Error != "" || len(s.Source.Problems) > 0 ||
		slices.ContainsFunc(s.Stores, func(store state.StoreStatus) bool { return store.Reason != "" }) ||
		slices.ContainsFunc(s.Tenants, func(t tenant.Status) bool { return t.State.Troubled() })
}

// NextRenewal returns when the first of a tenant's credentials is renewed, or zero if none ever is.
func NextRenewal(t tenant.Status) (next time.Time) {
	for _, u := range t.Users {
		if !u.RenewsAt.IsZero() && (next.IsZero() || u.RenewsAt.Before(next)) {
			next = u.RenewsAt
		}
	}
	return next
}
