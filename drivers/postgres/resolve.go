package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

type resolver struct{ drivers.Resolver }

func (d *driver) Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems) {
	r := resolver{drivers.Resolver{Tenant: t}}
	names := tenant.Names{
		Container: r.container(),
		OwnerRole: suffixed(derive(reservedSchema, t.Name), ownerSuffix),
		Users:     make([]tenant.UserNames, len(t.Spec.Users)),
	}
	r.settings()
	for i := range t.Spec.Users {
		u, at := &t.Spec.Users[i], fmt.Sprintf("users[%d]", i)
		login := u.Login
		if login == "" {
			login = derive(d.reservedLogin, t.Name, u.Name)
		} else {
			r.name(at+".login", login, d.reservedLogin(login))
		}
		names.Users[i] = tenant.UserNames{Login: login, Twin: suffixed(login, twinSuffix)}
		r.user(at, u)
	}
	return names, r.Problems
}

// name checks a typed name, given why it is reserved if it is.
func (r *resolver) name(field, name, reserved string) {
	for _, why := range []string{unfit(name), reserved} {
		if why != "" {
			r.Refuse(field, "%q %s", name, why)
			return
		}
	}
}

func (r *resolver) container() tenant.Container {
	c := tenant.Container{Database: r.Spec.Database, Schema: r.Spec.Schema}
	r.name("database", c.Database, reservedDatabase(c.Database))
	r.name("schema", c.Schema, reservedSchema(c.Schema))
	switch {
	case c.Database == "" && c.Schema != "":
		r.Refuse("schema", "a schema tenant must also name its database")
	case c.Database == "":
		c.Database = derive(reservedDatabase, r.Name)
	}
	if r.Spec.Prefix != "" {
		r.Refuse("prefix", "only etcd has prefixes; on PostgreSQL use database or schema")
	}
	if c.Schema != "" && len(r.Spec.Extensions) > 0 {
		r.Refuse("extensions", "an extension belongs to the whole database, so a schema tenant cannot have one")
	}
	for i, extension := range r.Spec.Extensions {
		r.name(fmt.Sprintf("extensions[%d]", i), extension, "")
	}
	return c
}

func (r *resolver) settings() {
	seen := map[string]string{}
	for _, typed := range slices.Sorted(maps.Keys(r.Spec.Settings)) {
		name, value, at := strings.ToLower(typed), r.Spec.Settings[typed], "settings."+typed
		switch {
		case name == "" || len(name) > maxName || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_.") != "":
			r.Refuse(at, "%q is not the name of a PostgreSQL setting", typed)
		case seen[name] != "":
			r.Refuse(at, "%q and %q are the same setting; keep one", seen[name], typed)
		case name == roleSetting || name == "session_authorization":
			r.Refuse(at, "grantd chooses the role that a login works as; use access or grants")
		case strings.ContainsRune(value, 0):
			r.Refuse(at, "the value holds a NUL character")
		case name == searchPath && r.Spec.Schema != "" && splitList(value)[0] != r.Spec.Schema:
			r.Refuse(at, "a schema tenant's search path must begin with its schema, %s", ident(r.Spec.Schema))
		}
		seen[name] = typed
	}
}

func (r *resolver) user(at string, u *tenant.User) {
	if len(u.Hosts) > 0 {
		r.Refuse(at+".hosts", "only MySQL accounts have hosts; on PostgreSQL use pg_hba.conf")
	}
	r.CheckConnectionLimit(at, u.ConnectionLimit)
	switch {
	case u.Auth == tenant.Certificate:
		r.Refuse(at+".auth", "only etcd users log in by certificate; on PostgreSQL use password, entra or aws-iam")
	case u.Auth == tenant.EntraID && u.Entra.ObjectID == "":
		r.Refuse(at+".entra", "PostgreSQL finds an Entra principal by its objectId; add it")
	case strings.Trim(u.Entra.ObjectID, "0123456789abcdefABCDEF-") != "":
		r.Refuse(at+".entra.objectId", "%q is not a UUID", u.Entra.ObjectID)
	}
	for i, name := range u.ServerPrivileges {
		field := fmt.Sprintf("%s.serverPrivileges[%d]", at, i)
		switch {
		case !slices.Contains(serverPrivileges(), name):
			r.Refuse(field, "%q is not one of %s", name, strings.Join(serverPrivileges(), ", "))
		case u.Access == tenant.Owner && name != replication:
			r.Refuse(field, "an owner works as the tenant's owner role, where %s would have no effect; give it to another user", name)
		}
	}
	for i := range u.Grants {
		r.grant(fmt.Sprintf("%s.grants[%d]", at, i), &u.Grants[i])
	}
}

func (r *resolver) grant(at string, g *tenant.Grant) {
	if g.Prefix != "" {
		r.Refuse(at+".prefix", "only etcd has prefixes; on PostgreSQL name a table, sequence or routine")
		return
	}
	r.name(at+".schema", g.Schema, reservedSchema(g.Schema))
	if g.Schema != "" && r.Spec.Schema != "" && g.Schema != r.Spec.Schema {
		r.Refuse(at+".schema", "%q is outside this tenant, which is schema %q", g.Schema, r.Spec.Schema)
	}
	r.name(at+".table", g.Table, "")
	r.name(at+".sequence", g.Sequence, "")
	routineName, _, _ := strings.Cut(g.Routine, "(")
	r.name(at+".routine", routineName, "")
	for i, column := range g.Columns {
		r.name(fmt.Sprintf("%s.columns[%d]", at, i), column, "")
	}

	what, allowed := grantable(g)
	for i, name := range g.Privileges {
		field := fmt.Sprintf("%s.privileges[%d]", at, i)
		switch p := privilegeNamed(name); {
		case p == canCreate:
			r.Refuse(field, "only a user with access: owner creates objects, so that they belong to the tenant")
		case p&allowed == 0:
			r.Refuse(field, "%q is not a privilege on %s; use %s", name, what, allowed)
		}
	}
}

// grantable says what a grant is on, and which privileges it may list.
func grantable(g *tenant.Grant) (string, privileges) {
	const inSchema = onTable | canUse | canExecute
	switch kind, _ := objectOf(g); {
	case len(g.Columns) > 0:
		return "a column", onColumn
	case kind != "":
		return "a " + string(kind), privilegesOn(kind)
	case g.Schema != "":
		return "a schema", inSchema
	}
	return "the whole tenant", inSchema | canConnect | canUseTemporary
}

// objectOf returns the sort and name of the object that a grant names, if it names one.
func objectOf(g *tenant.Grant) (fact.ObjectType, string) {
	switch {
	case g.Table != "":
		return fact.Table, g.Table
	case g.Sequence != "":
		return fact.Sequence, g.Sequence
	case g.Routine != "":
		return routine, g.Routine
	}
	return "", ""
}
