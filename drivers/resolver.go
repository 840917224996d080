package drivers

import (
	"fmt"
	"math"

	"github.com/grantd/grantd/internal/tenant"
)

// Resolver collects what a Resolve finds wrong with one declaration.
type Resolver struct {
	*tenant.Tenant
	Problems tenant.Problems
}

// Refuse notes a problem at a field, such as users[0].login.
func (r *Resolver) Refuse(field, format string, args ...any) {
	r.Problems = append(r.Problems, r.Problem(field, fmt.Sprintf(format, args...)))
}

// CheckConnectionLimit refuses a limit that no SQL server stores, for the user at a path.
func (r *Resolver) CheckConnectionLimit(path string, limit int) {
	if limit < 0 || limit > math.MaxInt32 {
		r.Refuse(path+".connectionLimit", "%d is not between 1 and %d", limit, math.MaxInt32)
	}
}
