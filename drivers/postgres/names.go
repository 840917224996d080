package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

// The roles that grantd names for itself all hold a dot, which no derived login does.
const (
	ownPrefix   = "grantd."
	ownerSuffix = ".owner"
	twinSuffix  = ".2"

	// The server cuts a longer name short, with only a notice.
	maxName = 63

	ledgerDatabase = "grantd"
	publicSchema   = "public"
	// databaseOwner is the predefined role that stands for whoever owns the current database.
	databaseOwner = "pg_database_owner"
	iamRole       = "rds_iam"
)

func suffixed(name, suffix string) string { return tenant.Shorten(name, maxName-len(suffix)) + suffix }

func keeperName(g tenant.Group) string {
	return suffixed(ownPrefix+g.Instance, "."+strconv.Itoa(g.Number))
}

// keeperOf returns the target's keeper. A plan may ask before the tenant has been given a group.
func (d *driver) keeperOf(t *drivers.Target) string {
	if t.Group == (tenant.Group{}) {
		return keeperName(tenant.Group{Instance: d.Instance, Number: 1})
	}
	return keeperName(t.Group)
}

// entrances are the roles through which one keeper's tenants reach a shared database.
type entrances struct{ readers, writers string }

func entrancesOf(keeper, database string) entrances {
	base := keeper + "." + database
	return entrances{readers: suffixed(base, ".connect"), writers: suffixed(base, ".temporary")}
}

func (e entrances) has(role string) bool { return role == e.readers || role == e.writers }

// ownRoles lists the roles that belong to a tenant.
func ownRoles(t *drivers.Target) []string {
	names := make([]string, 0, 1+len(t.Logins))
	names = append(names, t.OwnerRole)
	for i := range t.Logins {
		names = append(names, t.Logins[i].Name)
	}
	return names
}

func isOwnRole(t *drivers.Target, name string) bool {
	return name == t.OwnerRole || t.Login(name) != nil
}

func databaseObject(name string) fact.Object { return fact.Object{Type: fact.Database, Database: name} }

func containerObject(c tenant.Container) fact.Object {
	if c.Schema == "" {
		return databaseObject(c.Database)
	}
	return fact.Object{Type: fact.Schema, Database: c.Database, Schema: c.Schema}
}

// unfit says why no object can have this name, or nothing if one can.
func unfit(name string) string {
	switch {
	case len(name) > maxName:
		return fmt.Sprintf("is %d bytes long, and PostgreSQL allows %d", len(name), maxName)
	case strings.ContainsRune(name, 0):
		return "holds a NUL character"
	}
	return ""
}

const (
	reservedByServer = "is reserved by the server; choose another name"
	reservedByGrantd = "is a name that grantd uses for itself; choose another"
)

// reservedDatabase says why no tenant can have this database, or nothing if one can.
func reservedDatabase(name string) string {
	system := []string{"postgres", "template0", "template1", "rdsadmin", "azure_maintenance", "azure_sys", "cloudsqladmin"}
	switch {
	case name == ledgerDatabase:
		return reservedByGrantd
	case slices.Contains(system, name):
		return reservedByServer
	}
	return ""
}

func reservedSchema(name string) string {
	if strings.HasPrefix(name, "pg_") || name == "information_schema" {
		return reservedByServer
	}
	return ""
}

func (d *driver) reservedLogin(name string) string {
	switch {
	case strings.HasPrefix(name, "pg_"), strings.EqualFold(name, fact.Public), name == "none":
		return reservedByServer
	case strings.HasPrefix(name, ownPrefix), strings.HasSuffix(name, ownerSuffix), name == d.Store.Admin:
		return reservedByGrantd
	}
	return ""
}

// derive makes a usable name from declared ones.
func derive(reserved func(string) string, parts ...string) string {
	name := tenant.Derive(parts...)
	if reserved(name) != "" {
		name = "t_" + name
	}
	return tenant.Shorten(name, maxName)
}
