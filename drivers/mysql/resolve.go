package mysql

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/tenant"
)

// reservedPrefix goes before a derived name that is taken by the server or by grantd.
const reservedPrefix = "tenant_"

// Resolve names the tenant's database and logins.
func (s *store) Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems) {
	r := resolver{drivers.Resolver{Tenant: t}, s}
	r.unsupported("schema", t.Spec.Schema != "", "on MySQL a tenant is a whole database: use database")
	r.unsupported("prefix", t.Spec.Prefix != "", "only etcd has prefixes: use database")
	r.unsupported("extensions", len(t.Spec.Extensions) > 0, "MySQL has no extensions")
	r.unsupported("settings", len(t.Spec.Settings) > 0, "MySQL keeps no settings for a login")

	names := tenant.Names{Container: tenant.Container{Database: r.database()}}
	for i, user := range t.Spec.Users {
		path := fmt.Sprintf("users[%d]", i)
		names.Users = append(names.Users, tenant.UserNames{Login: r.login(path+".login", user)})
		r.user(path, user)
	}
	return names, r.Problems
}

type resolver struct {
	drivers.Resolver
	*store
}

func (r *resolver) unsupported(field string, typed bool, why string) {
	if typed {
		r.Refuse(field, "%s", why)
	}
}

// name checks what MySQL asks of any quoted name.
func (r *resolver) name(field, name string, limit int) bool {
	switch length := utf8.RuneCountInString(name); {
	case length == 0:
		r.Refuse(field, "a name cannot be empty")
	case length > limit:
		r.Refuse(field, "%q has %d characters, and MySQL allows %d", name, length, limit)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(c rune) bool { return c == 0 || c > math.MaxUint16 }):
		r.Refuse(field, "%q has a NUL or a character above U+FFFF, which MySQL does not allow in a name", name)
	case strings.TrimRight(name, " \t\n\v\f\r") != name:
		r.Refuse(field, "%q ends in white space, which MySQL does not allow in a name", name)
	default:
		return true
	}
	return false
}

func (r *resolver) database() string {
	typed := r.Spec.Database
	switch {
	case typed == "":
		return deriveDatabase(r.Name)
	case !r.name("database", typed, maxNameLength):
	case systemDatabase(typed):
		r.Refuse("database", "%q is a system database or grantd's own: choose another name", typed)
	case !fitsPattern(typed):
		r.Refuse("database", `%q is too long for an exact grant: MySQL allows %d characters, and each _, %% and \ counts twice`, typed, maxNameLength)
	}
	return typed
}

func deriveDatabase(tenantName string) string {
	whole := tenant.Derive(tenantName)
	if systemDatabase(whole) {
		whole = reservedPrefix + whole
	}
	name := whole
	for limit := maxNameLength; !fitsPattern(name); limit-- {
		name = tenant.Shorten(whole, limit)
	}
	return name
}

func (r *resolver) login(field string, user tenant.User) string {
	switch {
	case user.Login == "":
		name := tenant.Derive(r.Name, user.Name)
		if r.reservedLogin(name) {
			name = reservedPrefix + name
		}
		return tenant.Shorten(name, maxLoginLength)
	case !r.name(field, user.Login, maxLoginLength):
	case r.reservedLogin(user.Login):
		r.Refuse(field, "%q is a system account or the store's admin: choose another name", user.Login)
	case strings.TrimLeft(user.Login, " \t\n\v\f\r") != user.Login:
		r.Refuse(field, "%q begins with white space, which MySQL would drop", user.Login)
	}
	return user.Login
}

func (r *resolver) user(path string, user tenant.User) {
	r.unsupported(path+".auth", user.Auth == tenant.Certificate, "grantd issues certificates only for etcd: use password, entra or aws-iam")
	r.unsupported(path+".rotation.expireAfter", user.Rotation.ExpireAfter != 0,
		"MySQL cannot enforce it, since a login may renew its own expired password: use rotation.every with an overlap")
	r.CheckConnectionLimit(path, user.ConnectionLimit)
	if user.Auth == tenant.EntraID {
		r.entra(path, user)
	}
	for i, host := range user.Hosts {
		r.host(fmt.Sprintf("%s.hosts[%d]", path, i), host)
	}
	for i, name := range user.ServerPrivileges {
		if p := privilegeNamed(name); p == 0 || !serverPrivileges.has(p) {
			r.Refuse(fmt.Sprintf("%s.serverPrivileges[%d]", path, i), "%q is not one of %s, %s", name, replication, serverPrivileges)
		}
	}
	for i, grant := range user.Grants {
		r.grant(fmt.Sprintf("%s.grants[%d]", path, i), grant)
	}
}

func (r *resolver) entra(path string, user tenant.User) {
	r.unsupported(path+".hosts", len(user.Hosts) > 0, "an Entra ID account cannot be limited to hosts")
	if user.Entra.Type == tenant.EntraService {
		r.unsupported(path+".entra", user.Entra.ObjectID == "", "a service needs objectId, which on MySQL is its client ID")
	} else {
		r.unsupported(path+".entra", user.Entra.Name == "", "a user or group needs name, by which MySQL looks it up")
	}
}

func (r *resolver) host(field, host string) {
	network, isNetwork := parseNetwork(host)
	switch {
	case host == "" || len(host) > maxHostLength || strings.Trim(strings.ToLower(host), "abcdefghijklmnopqrstuvwxyz0123456789.:-_%/") != "":
		r.Refuse(field, "%q is not a host name, an address, a network such as 10.0.0.0/8 or a pattern such as 10.%%", host)
	case strings.Contains(host, "/") && (!isNetwork || network.Bits() == 0 || network != network.Masked()):
		r.Refuse(field, "%q is not an IPv4 network such as 10.0.0.0/8 or 10.0.0.0/255.0.0.0, so no client would match it", host)
	case isStagingHost(strings.ToLower(host)):
		r.Refuse(field, "%q is a name that grantd itself uses", host)
	}
}

func (r *resolver) grant(path string, grant tenant.Grant) {
	r.unsupported(path+".schema", grant.Schema != "", "a MySQL database has no schemas")
	r.unsupported(path+".sequence", grant.Sequence != "", "MySQL has no sequences: name one of MariaDB's as a table")
	r.unsupported(path+".prefix", grant.Prefix != "", "only etcd has prefixes: use table or routine")
	r.unsupported(path+".routine", grant.Routine != "" && grant.Table != "", "a grant names a table or a routine, not both")
	r.unsupported(path+".columns", len(grant.Columns) > 0 && grant.Table == "", "columns need a table")

	allowed, sort := databasePrivileges, "database"
	switch {
	case grant.Table != "":
		allowed, sort = tablePrivileges, "table"
		r.name(path+".table", grant.Table, maxNameLength)
	case grant.Routine != "":
		allowed, sort = routinePrivileges, "routine"
		r.name(path+".routine", grant.Routine, maxNameLength)
	}
	for i, column := range grant.Columns {
		allowed, sort = columnPrivileges, "column"
		r.name(fmt.Sprintf("%s.columns[%d]", path, i), column, maxNameLength)
	}
	for i, name := range grant.Privileges {
		if p := privilegeNamed(name); p == 0 || !allowed.has(p) {
			r.Refuse(fmt.Sprintf("%s.privileges[%d]", path, i), "%q is not a privilege on a %s: use one of %s", name, sort, allowed)
		}
	}
}
