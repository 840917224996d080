package tenant

import "fmt"

// Resource is a name that two tenants cannot both have to themselves.
type Resource struct {
	Store string // empty for a Secret, whose name all stores share
	Type  ResourceType
	Name  string
}

// ResourceType is a namespace of resources.
type ResourceType string

// The namespaces. Roles share the logins', as they do on PostgreSQL.
const (
	DatabaseResource ResourceType = "database"
	SchemaResource   ResourceType = "schema"
	PrefixResource   ResourceType = "prefix"
	LoginResource    ResourceType = "login"
	SecretResource   ResourceType = "Secret"
)

func (r Resource) String() string { return fmt.Sprintf("%s %q", r.Type, r.Name) }

// Claim is a tenant's use of a resource. Two claims on one resource clash unless both are shared.
// A schema shares its database and a prefix shares each prefix above it, so overlaps clash too.
type Claim struct {
	Resource
	Shared bool
	User   string // empty for the container and the owner role
}

// Claims lists what a container takes up on a store.
func (c Container) Claims(store string) []Claim {
	var claims []Claim
	if c.Database != "" {
		claims = append(claims, Claim{Resource: Resource{store, DatabaseResource, c.Database}, Shared: c.Schema != ""})
	}
	if c.Schema != "" {
		claims = append(claims, Claim{Resource: Resource{store, SchemaResource, c.Database + "." + c.Schema}})
	}
	for i := range len(c.Prefix) {
		if c.Prefix[i] == '/' {
			claims = append(claims, Claim{Resource: Resource{store, PrefixResource, c.Prefix[:i+1]}, Shared: i+1 < len(c.Prefix)})
		}
	}
	return claims
}

// Claims lists what one user takes up.
func (n UserNames) Claims(store, user string) []Claim {
	var claims []Claim
	for _, name := range []string{n.Login, n.Twin, n.Role} {
		if name != "" {
			claims = append(claims, Claim{Resource: Resource{store, LoginResource, name}, User: user})
		}
	}
	if n.Secret != (SecretRef{}) {
		claims = append(claims, Claim{Resource: Resource{"", SecretResource, n.Secret.Namespace + "/" + n.Secret.Name}, User: user})
	}
	return claims
}

// Claims lists all that a declaration with these names takes up.
func (n Names) Claims(spec Spec) []Claim {
	claims := append(n.Container.Claims(spec.Store), UserNames{Role: n.OwnerRole}.Claims(spec.Store, "")...)
	for i, names := range n.Users {
		claims = append(claims, names.Claims(spec.Store, spec.Users[i].Name)...)
	}
	return claims
}
