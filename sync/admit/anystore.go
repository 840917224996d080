package admit

import (
	"cmp"
	"slices"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// anyStore stands in for a driver when there is no config to say what kind of store a tenant is
// on. It gives the usual names, and refuses only what every backend would.
type anyStore struct{}

func (anyStore) Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems) {
	spec := t.Spec
	names := tenant.Names{Container: tenant.Container{Prefix: spec.Prefix}, Users: make([]tenant.UserNames, len(spec.Users))}
	if spec.Prefix == "" {
		names.Container = tenant.Container{Database: cmp.Or(spec.Database, tenant.Derive(t.Name)), Schema: spec.Schema}
	}
	var problems tenant.Problems
	for i, user := range spec.Users {
		names.Users[i].Login = cmp.Or(user.Login, tenant.Derive(t.Name, user.Name))
		for j, grant := range user.Grants {
			for k, privilege := range grant.Privileges {
				if !slices.Contains(privileges(), privilege) {
					field := yamlx.Item(yamlx.Item(yamlx.Item("users", i)+".grants", j)+".privileges", k)
					mend := cmp.Or(yamlx.Suggest(privilege, privileges()), "; list each privilege by name, such as [select, insert]")
					problems = append(problems, t.Problem(field, yamlx.Quote(privilege)+" is not a privilege that grantd gives"+mend))
				}
			}
		}
	}
	return names, problems
}

// privileges lists what some backend grants on a tenant's objects.
func privileges() []string {
	return []string{
		"select", "insert", "update", "delete", "references", "trigger", "execute", "create",
		"truncate", "maintain", "usage", "connect", "temporary",
		"alter", "drop", "index", "event", "create view", "show view", "create routine", "alter routine",
		"create temporary tables", "lock tables", "delete history", "show create routine",
		"read", "write",
	}
}
