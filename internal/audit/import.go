package audit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
)

// Import is a store's unmanaged containers, as declarations that adopt them.
type Import struct {
	Store string `json:"store"`
	// Adoptable and ServerPrivileges are what the store's config must say, with what it says now.
	// Each is empty if the config needs no change there.
	Adoptable        config.Patterns            `json:"adoptable,omitempty"`
	ServerPrivileges map[string]config.Patterns `json:"serverPrivileges,omitempty"`
	Tenants          []Imported                 `json:"tenants"`
	// LeftOut has a sentence for each container that cannot be declared at all.
	LeftOut []string `json:"leftOut,omitempty"`
}

// Imported is one declaration.
type Imported struct {
	Name    string      `json:"name"`
	Spec    tenant.Spec `json:"spec"`
	LeftOut []string    `json:"leftOut,omitempty"` // a sentence for each login or right that it does not express
}

// Import describes what is on a store and belongs to no instance.
func (a *Auditor) Import(ctx context.Context, storeName string) (*Import, error) {
	s, err := a.open(ctx, storeName)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	journaled, err := a.journaled(ctx, "")
	if err != nil {
		return nil, err
	}
	statuses, err := a.statuses(ctx, "")
	if err != nil {
		return nil, err
	}
	records, err := s.records(journaled)
	if err != nil {
		return nil, err
	}
	discoveries, err := s.Discover(ctx, managedBy(records))
	if err != nil {
		return nil, fmt.Errorf("store %s: %w", storeName, err)
	}

	im := importer{Import: &Import{Store: storeName, Tenants: []Imported{}}, store: s.config, driver: a.Drivers[storeName], names: newNamer()}
	for _, r := range records {
		im.names.reserve(r)
	}
	for _, r := range journaled {
		im.names.reserve(r.Record)
	}
	for _, status := range statuses {
		// One on this store that has no record is an earlier import's, which waits for its adoptable.
		im.names.tenants[status.Name] = im.names.tenants[status.Name] || status.Store != storeName
	}
	// A container whose name is a tenant's as it stands has the first claim to that.
	exact := func(d drivers.Discovery) bool { return label(d.Container.Name(), "") == d.Container.Name() }
	slices.SortFunc(discoveries, func(a, b drivers.Discovery) int { return compareContainers(a.Container, b.Container) })
	for _, first := range []bool{true, false} {
		for _, d := range discoveries {
			if exact(d) == first {
				im.add(d)
			}
		}
	}
	slices.SortFunc(im.Tenants, func(a, b Imported) int { return strings.Compare(a.Name, b.Name) })
	return im.Import, nil
}

// managedBy reports the resources that records take up, and the prefixes below theirs.
func managedBy(records []*tenant.Record) func(tenant.Resource) bool {
	type key struct {
		kind tenant.ResourceType
		name string
	}
	exclusive := map[key]bool{}
	for _, r := range records {
		for _, claim := range r.Claims() {
			exclusive[key{claim.Type, claim.Name}] = !claim.Shared
		}
	}
	return func(r tenant.Resource) bool {
		if _, claimed := exclusive[key{r.Type, r.Name}]; claimed || r.Type != tenant.PrefixResource {
			return claimed
		}
		return slices.ContainsFunc(tenant.Container{Prefix: r.Name}.Claims(""), func(above tenant.Claim) bool {
			return exclusive[key{above.Type, above.Name}]
		})
	}
}

type importer struct {
	*Import
	store  config.Store
	driver drivers.Driver
	names  namer
	listed map[string]bool // in Adoptable
}

func (im *importer) add(d drivers.Discovery) {
	t := &tenant.Tenant{Name: im.names.tenant(d.Container, im.Store), Spec: d.Spec}
	t.Spec.Store, t.Spec.Adopt, t.Spec.Users = im.Store, true, nil
	if _, problems := im.driver.Resolve(t); len(problems) > 0 {
		im.LeftOut = append(im.LeftOut, fmt.Sprintf("%s is left out: %s", d.Container, problems[0].Message))
		return
	}
	var users []tenant.User
	leftOut := slices.Clone(d.Inexpressible)
	for _, u := range d.Spec.Users {
		u.Name = im.names.user(t.Name, d.Container, u.Login)
		t.Spec.Users = []tenant.User{u}
		if _, problems := im.driver.Resolve(t); len(problems) > 0 {
			leftOut = append(leftOut, fmt.Sprintf("login %q is left out, and keeps what it has: %s", u.Login, problems[0].Message))
		} else {
			users = append(users, u)
		}
	}
	t.Spec.Users = users
	im.Tenants = append(im.Tenants, Imported{Name: t.Name, Spec: t.Spec, LeftOut: leftOut})

	im.allow(cmp.Or(d.Container.Database, d.Container.Prefix))
	im.allow(d.Container.Name())
	for _, u := range users {
		im.allow(u.Login)
		for _, privilege := range u.ServerPrivileges {
			im.allowPrivilege(privilege, u.Login)
		}
	}
}

// patternFor returns the narrowest pattern that matches a name, since patterns have no escapes.
func patternFor(name string) string { return strings.ReplaceAll(name, "*", "?") }

func (im *importer) allow(name string) {
	if im.store.Adoptable.Match(name) || im.listed[name] {
		return
	}
	if im.listed == nil {
		im.listed, im.Adoptable = map[string]bool{}, slices.Clone(im.store.Adoptable)
	}
	im.listed[name], im.Adoptable = true, append(im.Adoptable, patternFor(name))
}

func (im *importer) allowPrivilege(privilege, login string) {
	if im.store.ServerPrivileges[privilege].Match(login) {
		return
	}
	if im.ServerPrivileges == nil {
		im.ServerPrivileges = map[string]config.Patterns{}
		maps.Copy(im.ServerPrivileges, im.store.ServerPrivileges)
	}
	im.ServerPrivileges[privilege] = append(slices.Clip(im.ServerPrivileges[privilege]), patternFor(login))
}
