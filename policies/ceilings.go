package policies

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// ceilings checks one subject against the built-in limits.
type ceilings struct {
	Subject
	denied tenant.Problems
}

func checkCeilings(s Subject) tenant.Problems {
	c := ceilings{Subject: s}
	c.container()
	c.adoption()
	c.settings()
	c.account("metadata.name", s.Names.OwnerRole)
	for i, user := range s.Tenant.Spec.Users {
		c.user(yamlx.Item("users", i), user, s.Names.Users[i])
	}
	return c.denied
}

func (c *ceilings) deny(field, format string, args ...any) {
	c.denied = append(c.denied, c.Tenant.Problem(field, fmt.Sprintf(format, args...)))
}

// on reports whether the store is, or for all that is known may be, of this kind.
func (c *ceilings) on(kind tenant.Kind) bool { return c.Store == nil || c.Store.Kind == kind }

func (c *ceilings) container() {
	spec, container := c.Tenant.Spec, c.Names.Container
	// With no config, a driver may yet give a derived name another spelling.
	if name := strings.ToLower(container.Database); c.Store != nil || spec.Database != "" {
		if name == ledgerDatabase || c.on(tenant.Postgres) && isPostgresDatabase(name) || c.on(tenant.MySQL) && isMySQLDatabase(name) {
			c.deny("database", "%q is a system database, which no tenant may use; set database to another name", container.Database)
		}
	}
	if isSystemSchema(container.Schema) || container.Schema == "public" {
		c.deny("schema", "%q is a schema of the whole database, which cannot be one tenant's; choose another name", container.Schema)
	}
	if container.Prefix == "/" {
		c.deny("prefix", `"/" holds every other tenant's keys; choose a prefix below it`)
	}
}

// adoption refuses what could adopt nothing. Which objects exist, and so must match, shows only on the store.
func (c *ceilings) adoption() {
	if !c.Tenant.Spec.Adopt || c.Store == nil {
		return
	}
	adoptable, container := c.Store.Adoptable, c.Names.Container
	if !adoptable.Match(container.Name()) && !adoptable.Match(container.Database) &&
		!slices.ContainsFunc(c.Names.Users, func(names tenant.UserNames) bool { return adoptable.Match(names.Login) }) {
		c.deny("adopt", "store %q does not allow adopting %s; remove adopt, or have the operator add it and its logins to stores.%s.adoptable",
			c.Store.Name, container, c.Store.Name)
	}
}

func (c *ceilings) settings() {
	for _, name := range slices.Sorted(maps.Keys(c.Tenant.Spec.Settings)) {
		switch field := "settings." + name; {
		case name == "role" || name == "session_authorization":
			c.deny(field, "decides whose rights a login uses, so only grantd sets it; use access or grants")
		case name == "search_path":
			c.searchPath(field, c.Tenant.Spec.Settings[name])
		case !isSafeSetting(name):
			c.deny(field, "is not among the settings that a tenant may change%s", cmp.Or(yamlx.Suggest(name, safeSettings()), "; remove it"))
		}
	}
}

// searchPath keeps a login's unqualified names within its tenant. Naming pg_catalog or pg_temp moves
// them, so that someone's own function or table stands in for a built-in or a real one.
func (c *ceilings) searchPath(field, value string) {
	own := c.Names.Container.Schema
	for i, schema := range strings.Split(value, ",") {
		if schema = strings.TrimSpace(schema); strings.HasPrefix(schema, `"`) {
			schema = strings.ReplaceAll(strings.TrimSuffix(schema[1:], `"`), `""`, `"`)
		} else {
			schema = strings.ToLower(schema)
		}
		switch {
		case isSystemSchema(strings.TrimLeft(schema, "'")):
			c.deny(field, "%q is a system schema, whose place in the path is the server's to choose; remove it", schema)
		case own != "" && schema != own && (i == 0 || schema != "public"):
			c.deny(field, "a schema tenant's path is its own schema, %q, and after it at most public; remove %q", own, schema)
		}
	}
}

func (c *ceilings) user(field string, user tenant.User, names tenant.UserNames) {
	if c.Store != nil || user.Login != "" {
		for _, name := range []string{names.Login, names.Twin, names.Role} {
			c.account(field+".login", name)
		}
	}
	if c.Store != nil && strings.EqualFold(user.Entra.Name, c.Store.Admin) && user.Entra.Name != "" {
		c.deny(field+".entra.name", "%q is the store's admin, which no tenant may have; name another principal", user.Entra.Name)
	}
	for i, grant := range user.Grants {
		c.grant(yamlx.Item(field+".grants", i), grant)
	}
	for i, privilege := range user.ServerPrivileges {
		switch field := yamlx.Item(field+".serverPrivileges", i); {
		case isSuperuserLike(privilege):
			c.deny(field, "%q reaches the whole server or other tenants' data, and no config can allow it; remove it", privilege)
		case c.Store != nil && !c.Store.ServerPrivileges[privilege].Match(names.Login):
			c.deny(field, "store %q does not allow %q for login %q; remove it, or have the operator list the login in stores.%s.serverPrivileges",
				c.Store.Name, privilege, names.Login, c.Store.Name)
		}
	}
}

func (c *ceilings) account(field, name string) {
	switch lower := strings.ToLower(name); {
	case name == "":
	case c.Store != nil && strings.EqualFold(name, c.Store.Admin):
		c.deny(field, "%q is the store's admin, which no tenant may have; choose another name", name)
	case lower == "root" || c.on(tenant.Postgres) && isPostgresAccount(lower) || c.on(tenant.MySQL) && isMySQLAccount(lower):
		c.deny(field, "%q is a system account, which no tenant may have; choose another name", name)
	}
}

func (c *ceilings) grant(field string, grant tenant.Grant) {
	switch own := c.Names.Container.Schema; {
	case isSystemSchema(grant.Schema):
		c.deny(field+".schema", "%q is a system schema, on which nothing may be granted; remove the grant", grant.Schema)
	case own != "" && grant.Schema != "" && grant.Schema != own:
		c.deny(field+".schema", "%q is outside the tenant, which is schema %q; remove it", grant.Schema, own)
	}
	for i, privilege := range grant.Privileges {
		if passesOn(privilege) {
			c.deny(yamlx.Item(field+".privileges", i), "%q would let the login give access that nobody declared; remove it", privilege)
		}
	}
}
