package manifest

import (
	"sync"

	"github.com/grantd/grantd/internal/tenant"
)

// sharedFormats is built once and never modified.
var sharedFormats = sync.OnceValue(newFormats)

// Render writes a tenant as one YAML document, with no marker before it, that reads back the same.
// Pass it a tenant whose profile is not expanded.
func Render(t *tenant.Tenant) ([]byte, error) {
	return sharedFormats().tenant.Encode(&tenantDocument{
		APIVersion: APIVersion, Kind: tenantKind, Metadata: metadata{Name: t.Name, Labels: t.Labels}, Spec: t.Spec,
	})
}
