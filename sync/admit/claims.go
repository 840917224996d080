package admit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// usualClaims is about how many resources a tenant takes up.
const usualClaims = 8

// holder is one claim on a resource. There are many, so it is kept small.
type holder struct {
	entry  *entry
	user   int32 // the index of the user, or -1 for the tenant itself
	shared bool
}

// eachClaim visits what a verdict takes up. An invalid or unselected one has no names, and takes nothing.
func (e *entry) eachClaim(visit func(tenant.Resource, holder)) {
	spec, next := e.verdict.Tenant.Spec, 0
	for _, claim := range e.verdict.Names.Claims(spec) {
		h := holder{entry: e, user: -1, shared: claim.Shared}
		if claim.User != "" {
			for spec.Users[next].Name != claim.User { // claims come in the users' order
				next++
			}
			h.user = int32(next)
		}
		visit(claim.Resource, h)
	}
}

// reclaim replaces the stale entries' claims with the fresh ones', and returns the entries whose
// collisions changed. It looks closely only at resources that lose a holder or have several.
func (a *Admitter) reclaim(stale, fresh []*entry) []*entry {
	touched := map[tenant.Resource]bool{}
	if len(a.claims) == 0 {
		a.claims = make(map[tenant.Resource][]holder, usualClaims*len(fresh))
	}
	for _, e := range fresh {
		e.eachClaim(func(r tenant.Resource, h holder) {
			holders := a.claims[r]
			if len(holders) == 1 && holders[0].entry.gone { // as when a tenant is edited and keeps its names
				holders[0] = h
				return
			}
			if a.claims[r] = append(holders, h); len(holders) > 0 {
				touched[r] = true
			}
		})
	}
	for _, e := range stale {
		e.eachClaim(func(r tenant.Resource, _ holder) {
			if holders := a.claims[r]; len(holders) > 1 || holders[0].entry.gone {
				touched[r] = true
			}
		})
	}
	changed := map[*entry]bool{}
	for r := range touched {
		holders := slices.DeleteFunc(a.claims[r], func(h holder) bool { return h.entry.gone })
		if a.claims[r] = holders; len(holders) == 0 {
			delete(a.claims, r)
		}
		clashes := collide(r, holders)
		for _, h := range holders {
			if e := h.entry; !slices.Equal(e.clashes[r], clashes[e]) {
				e.setClashes(r, clashes[e])
				changed[e] = true
			}
		}
	}
	return slices.Collect(maps.Keys(changed))
}

// collide gives each holder that clashes one collision, which names the first that it clashes with.
func collide(r tenant.Resource, holders []holder) map[*entry][]Collision {
	if len(holders) < 2 || !slices.ContainsFunc(holders, func(h holder) bool { return !h.shared }) {
		return nil
	}
	slices.SortFunc(holders, func(a, b holder) int {
		return cmp.Or(cmp.Compare(a.entry.verdict.Tenant.Name, b.entry.verdict.Tenant.Name), cmp.Compare(a.user, b.user))
	})
	sole := holders[slices.IndexFunc(holders, func(h holder) bool { return !h.shared })]
	clashes := map[*entry][]Collision{}
	for i, h := range holders {
		other := holders[0]
		if h.shared {
			other = sole
		} else if i == 0 {
			other = holders[1]
		}
		clashes[h.entry] = append(clashes[h.entry], collision(r, h, other))
	}
	return clashes
}

func collision(r tenant.Resource, h, other holder) Collision {
	t, rival := h.entry.verdict.Tenant, other.entry.verdict.Tenant
	at := rival.Origin.At(other.field(r))
	message := fmt.Sprintf("%s and %s (%s) both resolve to %s; give one of them another %s", h, other, at, r, keyOf(r))
	if h.shared || other.shared {
		message = fmt.Sprintf("%s of %s overlaps %s of %s (%s); give one of them another %s",
			h.entry.verdict.Names.Container, h, other.entry.verdict.Names.Container, other, at, keyOf(r))
	}
	claim := tenant.Claim{Resource: r, Shared: h.shared}
	if h.user >= 0 {
		claim.User = t.Spec.Users[h.user].Name
	}
	return Collision{Claim: claim, Problem: t.Problem(h.field(r), message)}
}

func (h holder) String() string {
	t := h.entry.verdict.Tenant
	if h.user < 0 {
		return fmt.Sprintf("tenant %q", t.Name)
	}
	return fmt.Sprintf("user %q", t.Name+"/"+t.Spec.Users[h.user].Name)
}

// field returns the field that sets the resource's name, whether or not it was typed.
func (h holder) field(r tenant.Resource) string {
	switch {
	case h.user >= 0:
		return yamlx.Item("users", int(h.user)) + "." + keyOf(r)
	case r.Type == tenant.LoginResource:
		return "metadata.name"
	}
	return keyOf(r)
}

func keyOf(r tenant.Resource) string { return strings.ToLower(string(r.Type)) }

func (e *entry) setClashes(r tenant.Resource, collisions []Collision) {
	if len(collisions) == 0 {
		delete(e.clashes, r)
		return
	}
	if e.clashes == nil {
		e.clashes = map[tenant.Resource][]Collision{}
	}
	e.clashes[r] = collisions
}

// declaration returns the verdict with its collisions, in the order of its claims.
func (e *entry) declaration() *Declaration {
	if len(e.clashes) == 0 {
		return &e.verdict
	}
	d, pending := e.verdict, maps.Clone(e.clashes)
	e.eachClaim(func(r tenant.Resource, _ holder) {
		d.Collisions = append(d.Collisions, pending[r]...)
		delete(pending, r)
	})
	return &d
}
