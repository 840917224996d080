package cloud

import (
	"testing"

	"github.com/grantd/grantd/internal/config"
)

// Only the choice is tested: a managed identity or the default chain would call a metadata address.
func TestStoreThatNamesAClientNeverGetsAnotherIdentity(t *testing.T) {
	withSecret := map[string]string{"AZURE_CLIENT_ID": "a", "AZURE_CLIENT_SECRET": "s"}
	for name, c := range map[string]struct {
		client string
		env    map[string]string
		want   method
	}{
		"in a pod":                  {"b", map[string]string{"AZURE_FEDERATED_TOKEN_FILE": "/token"}, workloadIdentity},
		"on a virtual machine":      {"b", nil, managedIdentity},
		"beside another's secret":   {"b", withSecret, managedIdentity},
		"with its own secret":       {"A", withSecret, defaultChain},
		"when no client is named":   {"", nil, defaultChain},
		"with only its id, not key": {"a", map[string]string{"AZURE_CLIENT_ID": "a"}, managedIdentity},
	} {
		if got := chooseMethod(config.Entra{ClientID: c.client}, func(name string) string { return c.env[name] }); got != c.want {
			t.Errorf("%s: got method %d, want %d", name, got, c.want)
		}
	}
}
