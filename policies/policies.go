// Package policies decides what a declaration may ask for: built-in ceilings that nothing lifts, and
// on top of them the operator's CEL rules. It does no I/O.
package policies

import (
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
)

// Subject is a valid declaration with its names resolved.
type Subject struct {
	Tenant *tenant.Tenant
	Names  tenant.Names
	// Store is nil when there is no config. Only what would be refused under any config is then denied.
	Store *config.Store
}

// Check returns what the ceilings and the rules refuse. Nil rules hold the ceilings alone. It may
// run for several tenants at once.
func (r *Rules) Check(s Subject) tenant.Problems {
	denied := checkCeilings(s)
	if r != nil {
		denied = append(denied, r.evaluate(s)...)
	}
	return denied
}
