package etcd

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
)

const (
	// reservedPrefix holds the ledger and the locks. It lies outside "/", so that a role which
	// someone gave all of that tree does not reach it.
	reservedPrefix = "_grantd/"
	// root is both etcd's superuser and the role that makes one.
	root = "root"

	// No derived login has a dot, so names with these endings cannot collide with one.
	twinSuffix = ".alt"
	roleSuffix = ".role"
	userSuffix = ".user"

	// etcd sets no limits, but copies names and prefixes about on every auth write.
	maxLoginBytes  = 255
	maxPrefixBytes = 1024
)

var reservedEnding = regexp.MustCompile(`\.(alt[0-9]*|role)$`)

type resolver struct {
	drivers.Resolver
	store config.Store
}

// Resolve implements drivers.Driver.
func (d *driver) Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems) {
	r := resolver{drivers.Resolver{Tenant: t}, d.Store}
	r.unsupported("database", t.Spec.Database != "", "use prefix")
	r.unsupported("schema", t.Spec.Schema != "", "use prefix")
	r.unsupported("extensions", len(t.Spec.Extensions) > 0, "remove it")
	r.unsupported("settings", len(t.Spec.Settings) > 0, "remove it")

	names := tenant.Names{Container: tenant.Container{Prefix: r.prefix()}}
	for i, user := range t.Spec.Users {
		field := fmt.Sprintf("users[%d]", i)
		login := r.login(field+".login", user)
		names.Users = append(names.Users, tenant.UserNames{Login: login, Twin: login + twinSuffix, Role: login + roleSuffix})
		r.unsupported(field+".serverPrivileges", len(user.ServerPrivileges) > 0, "remove it")
		r.unsupported(field+".hosts", len(user.Hosts) > 0, "remove it")
		r.unsupported(field+".connectionLimit", user.ConnectionLimit != 0, "remove it")
		r.checkAuth(field, user)
		for j, grant := range user.Grants {
			r.checkGrant(fmt.Sprintf("%s.grants[%d]", field, j), names.Container.Prefix, grant)
		}
	}
	return names, r.Problems
}

func (r *resolver) unsupported(field string, typed bool, mend string) {
	if typed {
		r.Refuse(field, "store %q is etcd, which has no such thing; %s", r.store.Name, mend)
	}
}

func (r *resolver) checkText(field, value string, limit int) {
	if len(value) > limit {
		r.Refuse(field, "is %d bytes long; the limit is %d", len(value), limit)
	} else if text.Printable(value) != value {
		r.Refuse(field, "%q has a character that cannot be printed; remove it", value)
	}
}

func (r *resolver) prefix() string {
	typed := r.Spec.Prefix
	if typed == "" {
		return "/" + r.Name + "/"
	}
	prefix := withSlash(typed)
	r.checkText("prefix", prefix, maxPrefixBytes)
	if prefix == "/" {
		r.Refuse("prefix", `"/" would hold every other tenant's keys; use one such as "/%s/"`, r.Name)
	} else if strings.HasPrefix(prefix, reservedPrefix) {
		r.Refuse("prefix", "%q is where grantd keeps its ledger; choose another prefix", reservedPrefix)
	}
	return prefix
}

func (r *resolver) login(field string, user tenant.User) string {
	if user.Login == "" {
		login := tenant.Derive(r.Name, user.Name)
		if login == r.store.Admin {
			return login + userSuffix
		}
		return login
	}
	r.checkText(field, user.Login, maxLoginBytes)
	if user.Login == root || user.Login == r.store.Admin {
		r.Refuse(field, "%q is an admin of store %q; choose another login", user.Login, r.store.Name)
	} else if ending := reservedEnding.FindString(user.Login); ending != "" {
		r.Refuse(field, "grantd keeps names that end in %q for its own roles and second logins; choose another login", ending)
	}
	return user.Login
}

func (r *resolver) checkAuth(field string, user tenant.User) {
	switch auth := user.Auth.OrDefault(); auth {
	case tenant.Password:
		if user.Rotation.ExpireAfter != 0 {
			r.Refuse(field+".rotation.expireAfter", "etcd cannot expire a password; use auth: certificate, or remove expireAfter")
		}
	case tenant.Certificate:
		if r.store.ClientCA == (config.ClientCA{}) {
			r.Refuse(field+".auth", "store %q has no clientCA to sign certificates with; set one in the config, or use auth: password", r.store.Name)
		} else if r.store.TLS.Mode == config.TLSDisable {
			r.Refuse(field+".auth", "store %q has TLS disabled, so it cannot check a certificate; use auth: password", r.store.Name)
		}
	default:
		r.Refuse(field+".auth", "etcd has no %s login; use password or certificate", auth)
	}
}

func (r *resolver) checkGrant(field, prefix string, grant tenant.Grant) {
	r.unsupported(field+".schema", grant.Schema != "", "use prefix")
	r.unsupported(field+".table", grant.Table != "", "use prefix")
	r.unsupported(field+".columns", len(grant.Columns) > 0, "use prefix")
	r.unsupported(field+".sequence", grant.Sequence != "", "use prefix")
	r.unsupported(field+".routine", grant.Routine != "", "use prefix")
	for i, privilege := range grant.Privileges {
		if accessNamed(privilege) == 0 {
			r.Refuse(fmt.Sprintf("%s.privileges[%d]", field, i), "%q is not one of read, write", privilege)
		}
	}

	field += ".prefix"
	r.checkText(field, grant.Prefix, maxPrefixBytes)
	if strings.HasPrefix(grant.Prefix, "/") && !strings.HasPrefix(withSlash(grant.Prefix), prefix) {
		r.Refuse(field, "%q is outside the tenant's prefix %q; for keys below that, leave out the first slash", grant.Prefix, prefix)
	} else if slices.Contains(strings.Split(grant.Prefix, "/"), "..") {
		r.Refuse(field, "%q cannot lead out of the tenant's prefix %q; name a prefix below it", grant.Prefix, prefix)
	}
}

// grantPrefix returns the keys that a grant names. It may spell out the tenant's prefix or leave it
// off, and whatever it says, the result lies within that prefix.
func grantPrefix(prefix string, grant tenant.Grant) string {
	if full := withSlash(grant.Prefix); strings.HasPrefix(full, prefix) {
		return full
	}
	return withSlash(prefix + grant.Prefix)
}

// withSlash ends a prefix in a slash, because /b would also reach /bb/x.
func withSlash(prefix string) string { return strings.TrimSuffix(prefix, "/") + "/" }
