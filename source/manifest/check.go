package manifest

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

const (
	dnsLabelPattern = `^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`
	userNamePattern = `^[a-z0-9]([a-z0-9_-]{0,61}[a-z0-9])?$`
	dnsLabelRule    = "use up to 63 lower-case letters, digits and -, with no - at either end"
)

var objectID = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// isName matches dnsLabelPattern or userNamePattern, by the characters that may be inside a name.
// It runs for every user of every tenant, where a regular expression shows in the profile.
func isName(name, inside string) bool {
	return name != "" && len(name) <= 63 && strings.Trim(name, inside) == name && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(inside, r)
	})
}

// checkMetadata reports whether the declaration has a usable name.
func checkMetadata(r *yamlx.Report, meta metadata) bool {
	for _, key := range slices.Sorted(maps.Keys(meta.Labels)) {
		const rule = "use up to 63 letters, digits, -, _ and ., with a letter or digit at each end"
		if len(validation.IsQualifiedName(key)) > 0 {
			r.Addf("metadata.labels."+key, "%s is not a label's name; %s", yamlx.Quote(key), rule)
		} else if value := meta.Labels[key]; len(validation.IsValidLabelValue(value)) > 0 {
			r.Addf("metadata.labels."+key, "%s is not a label's value; %s", yamlx.Quote(value), rule)
		}
	}
	if !isName(meta.Name, "-") {
		r.Addf("metadata.name", "%s is not a DNS label; %s", yamlx.Quote(meta.Name), dnsLabelRule)
		return false
	}
	return true
}

// checkSpec reports what is wrong on every kind of store, and puts keywords in their one spelling.
func checkSpec(r *yamlx.Report, spec *tenant.Spec) {
	if spec.Schema != "" && spec.Database == "" {
		r.Addf("database", "is required with schema; name the shared database that holds it")
	}
	if spec.Schema != "" && len(spec.Extensions) > 0 {
		r.Addf("extensions", "belong to a whole database, which a schema tenant shares; remove them")
	}
	if spec.Prefix != "" {
		if spec.Database != "" {
			r.Addf("prefix", "is for etcd, and database is not; keep one of them")
		}
		spec.Prefix = strings.TrimSuffix(spec.Prefix, "/") + "/"
	}
	spec.Extensions = distinct(spec.Extensions)
	for _, typed := range slices.Sorted(maps.Keys(spec.Settings)) {
		if name := strings.ToLower(typed); name != typed {
			if _, twice := spec.Settings[name]; twice {
				r.Addf("settings."+typed, "is also set in other letter case; keep one of them")
			}
			spec.Settings[name] = spec.Settings[typed]
			delete(spec.Settings, typed)
		}
	}
	first := make(map[string]int, len(spec.Users))
	for i := range spec.Users {
		user, field := &spec.Users[i], yamlx.Item("users", i)
		if j, twice := first[user.Name]; twice && user.Name != "" {
			r.Addf(field+".name", "user %s is already declared at %s; rename or remove one", yamlx.Quote(user.Name), lazyPosition{r, j})
		} else {
			first[user.Name] = i
		}
		checkUser(r, field, user)
	}
}

// lazyPosition looks up a user only if its message is kept, since each look-up scans the document.
type lazyPosition struct {
	report *yamlx.Report
	user   int
}

func (p lazyPosition) String() string {
	return p.report.At(yamlx.Item("users", p.user) + ".name").String()
}

func checkUser(r *yamlx.Report, field string, user *tenant.User) {
	if !isName(user.Name, "-_") {
		r.Addf(field+".name", "%s is not a user's name; use up to 63 lower-case letters, digits, - and _, "+
			"and put any other spelling in login", yamlx.Quote(user.Name))
	}
	for i := range user.Grants {
		checkGrant(r, yamlx.Item(field+".grants", i), &user.Grants[i])
	}
	if user.Hosts != nil && len(user.Hosts) == 0 {
		r.Addf(field+".hosts", "lists no host; list some, or remove it to allow every host")
	}
	user.Hosts = distinct(user.Hosts)
	user.ServerPrivileges = keywords(user.ServerPrivileges)
	user.Entra.ObjectID = strings.ToLower(user.Entra.ObjectID)
	switch entra := user.Entra; {
	case user.Auth == tenant.EntraID && entra == tenant.Entra{}:
		r.Addf(field+".entra", "is required with auth: entra; write entra: {name: ...}")
	case user.Auth != tenant.EntraID && entra != tenant.Entra{}:
		r.Addf(field+".auth", "must be entra for a user with an entra principal")
	case entra.ObjectID != "" && !objectID.MatchString(entra.ObjectID):
		r.Addf(field+".entra.objectId", "%s is not a UUID", yamlx.Quote(entra.ObjectID))
	}
	if user.Rotation != (tenant.Rotation{}) {
		checkRotation(r, field+".rotation", user)
	}
	if namespace := user.Secret.Namespace; namespace != "" && !isName(namespace, "-") {
		r.Addf(field+".secret.namespace", "%s is not a namespace's name; %s", yamlx.Quote(namespace), dnsLabelRule)
	}
	if name := user.Secret.Name; name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		r.Addf(field+".secret.name", "%s is not a Secret's name; use lower-case letters, digits, - and .", yamlx.Quote(name))
	}
}

func checkRotation(r *yamlx.Report, field string, user *tenant.User) {
	every, overlap, expireAfter := user.Rotation.Every, user.Rotation.Overlap, user.Rotation.ExpireAfter
	switch {
	case user.Auth.Cloud():
		r.Addf(field, "a user with auth: %s has no credential to rotate; remove it", user.Auth)
	case every > 0 && overlap > every:
		r.Addf(field+".overlap", "%s is longer than every (%s), and only two credentials work at once; shorten it", overlap, every)
	case expireAfter > 0 && overlap == 0 && expireAfter <= every:
		r.Addf(field+".expireAfter", "%s would end each credential before it is replaced; make it longer than every (%s)", expireAfter, every)
	case expireAfter > 0 && expireAfter-every <= overlap:
		r.Addf(field+".expireAfter", "%s would end each credential before its overlap does; make it longer than every plus overlap (%s + %s)",
			expireAfter, every, overlap)
	}
}

func checkGrant(r *yamlx.Report, field string, grant *tenant.Grant) {
	named := ""
	for _, object := range [][2]string{{"table", grant.Table}, {"sequence", grant.Sequence}, {"routine", grant.Routine}, {"prefix", grant.Prefix}} {
		if object[1] != "" && named != "" {
			r.Addf(field+"."+object[0], "cannot be in one grant with %s; write a grant for each object", named)
		} else if object[1] != "" {
			named = object[0]
		}
	}
	switch {
	case grant.Columns != nil && len(grant.Columns) == 0:
		r.Addf(field+".columns", "lists no column; list some, or remove it to cover the whole table")
	case grant.Columns != nil && grant.Table == "":
		r.Addf(field+".table", "is required with columns")
	}
	if len(grant.Privileges) == 0 {
		r.Addf(field+".privileges", "lists no privilege; list some, or remove the grant")
	}
	grant.Columns = distinct(grant.Columns)
	grant.Privileges = keywords(grant.Privileges)
}

// keywords puts privileges in lower case, with one space between words.
func keywords(typed []string) []string {
	for i, word := range typed {
		typed[i] = strings.ToLower(strings.Join(strings.Fields(word), " "))
	}
	return distinct(typed)
}

// distinct drops repeats, and keeps the order.
func distinct(list []string) []string {
	if len(list) < 2 {
		return list
	}
	seen := make(map[string]bool, len(list))
	return slices.DeleteFunc(list, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}
