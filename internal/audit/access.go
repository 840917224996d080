package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/plan"
)

// namesSought is the most logins that are looked for in the ledger one by one. Past that, decoding
// all of it costs less.
const namesSought = 32

// Access is who can reach one tenant's objects.
type Access struct {
	Tenant    string           `json:"tenant"`
	Store     string           `json:"store"`
	Container tenant.Container `json:"container"`
	Entries   []Entry          `json:"access"` // managed logins first
}

// Entry is one privilege that a login has, and one way in which it has it.
type Entry struct {
	Login   string `json:"login"`
	Host    string `json:"host,omitempty"`
	Managed bool   `json:"managed"`
	// Instance, Tenant and User say whose login it is, if it is managed.
	Instance  string      `json:"instance,omitempty"`
	Tenant    string      `json:"tenant,omitempty"`
	User      string      `json:"user,omitempty"`
	Object    fact.Object `json:"object"`
	Privilege string      `json:"privilege"`
	Path      string      `json:"path"`
	Locked    bool        `json:"locked,omitempty"`
	Provenance
}

// Access lists who can reach a tenant's objects, or the one that is named.
func (a *Auditor) Access(ctx context.Context, name, object string) (*Access, error) {
	s, r, err := a.find(ctx, name)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	target := plan.TargetOf(r)
	reaches, err := s.Access(ctx, target)
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", s.config.Name, err)
	}
	if object != "" {
		if reaches, err = narrow(reaches, r, s.config.Kind, object); err != nil {
			return nil, err
		}
	}
	surveys, err := s.Survey(ctx, []drivers.Target{target})
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", s.config.Name, err)
	}
	owners, err := s.holdersOf(reaches, r)
	if err != nil {
		return nil, err
	}

	t := newTracer(a, s, r, surveys[0])
	access := &Access{Tenant: r.Tenant, Store: s.config.Name, Container: r.Container, Entries: make([]Entry, len(reaches))}
	for i, reach := range reaches {
		e := Entry{Login: reach.Login, Host: reach.Host, Object: reach.Object, Privilege: reach.Privilege, Path: reach.Path, Locked: reach.Locked}
		if owner := owners[reach.Login]; owner.record != nil && owner.has(reach.Host) {
			e.Managed, e.Instance, e.Tenant = true, owner.record.Instance, owner.record.Tenant
			if owner.user != nil {
				e.User = owner.user.Declared.Name
			}
			if e.Provenance, err = t.trace(ctx, owner, reach); err != nil {
				return nil, err
			}
		}
		access.Entries[i] = e
	}
	rank := func(e Entry) int { return slices.Index([]bool{e.Tenant == r.Tenant, e.Managed, true}, true) }
	slices.SortStableFunc(access.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), strings.Compare(a.Login, b.Login), strings.Compare(a.Host, b.Host))
	})
	return access, nil
}

// has reports whether a MySQL account of the holder's login name is the holder's own.
func (h holder) has(host string) bool {
	if host == "" || h.user == nil {
		return true
	}
	hosts := slices.Concat(h.user.Declared.Hosts, h.user.FormerHosts)
	return host == "%" && len(h.user.Declared.Hosts) == 0 || slices.ContainsFunc(hosts, func(own string) bool { return strings.EqualFold(own, host) })
}

// find returns a tenant's record and its open store. Of several records, such as retained data on one
// store and a new tenant on another, it takes a live one.
func (a *Auditor) find(ctx context.Context, name string) (*store, *tenant.Record, error) {
	journaled, err := a.journaled(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	names := a.storesOf(name, journaled)
	stores, errs := make([]*store, len(names)), make([]error, len(names))
	var opening sync.WaitGroup
	for i := range names {
		opening.Go(func() { stores[i], errs[i] = a.open(ctx, names[i]) })
	}
	opening.Wait()

	var home *store
	var best *tenant.Record
	for i, s := range stores {
		if s == nil {
			continue
		}
		var records []*tenant.Record
		records, errs[i] = s.records(journaled, name)
		for _, r := range records {
			if s.owns(r) && r.Tenant == name && (best == nil || r.Phase.Live() || !best.Phase.Live()) {
				home, best = s, r
			}
		}
	}
	for _, s := range stores {
		if s != nil && s != home {
			s.Close()
		}
	}
	if best == nil {
		return nil, nil, cmp.Or(errors.Join(errs...), a.whyNoRecord(ctx, name))
	}
	return home, best, nil
}

func (a *Auditor) whyNoRecord(ctx context.Context, name string) error {
	statuses, err := a.statuses(ctx, name)
	if len(statuses) == 0 {
		return cmp.Or(err, unknownTenant(name))
	}
	return fmt.Errorf("tenant %q is %s, and has nothing on a store yet; `grantd status %[1]s` says why", name, statuses[0].State)
}

// holdersOf finds whose the logins are that reach a tenant.
func (s *store) holdersOf(reaches []drivers.Reach, r *tenant.Record) (map[string]holder, error) {
	own := holders([]*tenant.Record{r})
	var sought []string
	for _, reach := range reaches {
		// A record spells a login that ends in a serial only up to that.
		stem := cmp.Or(strings.TrimRight(reach.Login, "0123456789"), reach.Login)
		if own[reach.Login].record == nil && reach.Login != s.config.Admin && len(sought) <= namesSought && !slices.Contains(sought, stem) {
			sought = append(sought, stem)
		}
	}
	switch {
	case len(sought) == 0:
		return own, nil
	case len(sought) > namesSought:
		sought = nil
	}
	others, err := s.records(nil, sought...)
	return holders(append(others, r)), err
}
