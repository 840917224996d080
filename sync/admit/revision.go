// Package admit decides what a revision may ask for. It expands profiles, applies the selector,
// resolves names, checks policies and finds declarations that collide. It does no I/O.
package admit

import "github.com/grantd/grantd/internal/tenant"

// Result is a revision's declarations, each with its verdict. It is never modified.
type Result struct {
	// Declarations holds every tenant that the revision names, selected or not, valid or not. One
	// whose text, profile and verdict did not change is the same pointer as in the last result.
	Declarations map[string]*Declaration
	// Unreadable is why files of ours could not be read. While there are any, no tenant is removed.
	Unreadable tenant.Problems
	// Loose is what is wrong with profiles, whether or not a tenant uses them.
	Loose tenant.Problems
}

// Declaration is one tenant and its verdict.
type Declaration struct {
	Tenant *tenant.Tenant
	Names  tenant.Names // set if it is selected and valid
	// Unselected says that its labels were readable and do not match the selector. Nothing else
	// about it is then checked.
	Unselected bool
	// Invalid is why it cannot be understood, or why its store cannot honour it.
	Invalid tenant.Problems
	// Denied is what the ceilings and the operator's rules refuse.
	Denied tenant.Problems
	// Collisions are its claims that clash with another declaration's, or with its own.
	Collisions []Collision
}

// Sound reports whether there is a declaration, and nothing objects to it.
func (d *Declaration) Sound() bool {
	return d != nil && !d.Unselected && len(d.Invalid)+len(d.Denied)+len(d.Collisions) == 0
}

// Collision is a clash of claims. It does not block a tenant whose record already has the claim.
type Collision struct {
	Claim   tenant.Claim
	Problem tenant.Problem // names both declarations
}
