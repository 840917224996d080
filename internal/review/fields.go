package review

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
)

// FieldChange is a change to something other than a privilege. An empty value is the default.
type FieldChange struct {
	Field string `json:"field"`
	Old   string `json:"old"`
	New   string `json:"new"`
}

// fields holds the values that differ from their defaults.
type fields map[string]string

func (f fields) set(name, value, byDefault string) {
	if value != byDefault && value != "" {
		f[name] = value
	}
}

func sorted(list []string) string { return strings.Join(slices.Sorted(slices.Values(list)), ", ") }

func tenantFields(d *admit.Declaration) fields {
	f := fields{}
	if d == nil {
		return f
	}
	spec := d.Tenant.Spec
	f.set("profile", spec.Profile, "")
	f.set("deletionPolicy", string(spec.DeletionPolicy), string(tenant.Retain))
	f.set("adopt", strconv.FormatBool(spec.Adopt), "false")
	f.set("paused", strconv.FormatBool(spec.Paused), "false")
	f.set("extensions", sorted(spec.Extensions), "")
	for name, value := range d.Tenant.Labels {
		f["labels."+name] = strconv.Quote(value)
	}
	for name, value := range spec.Settings {
		f["settings."+name] = strconv.Quote(value)
	}
	return f
}

func userFields(u *tenant.User) fields {
	f := fields{}
	if u == nil {
		return f
	}
	f.set("login", u.Login, "")
	f.set("auth", string(u.Auth), string(tenant.Password))
	f.set("entra.name", u.Entra.Name, "")
	f.set("entra.objectId", u.Entra.ObjectID, "")
	f.set("entra.type", string(u.Entra.Type), string(tenant.EntraUser))
	f.set("rotation.every", u.Rotation.Every.String(), "0s")
	f.set("rotation.overlap", u.Rotation.Overlap.String(), "0s")
	f.set("rotation.expireAfter", u.Rotation.ExpireAfter.String(), "0s")
	f.set("hosts", sorted(u.Hosts), "%")
	f.set("connectionLimit", strconv.Itoa(u.ConnectionLimit), "0")
	f.set("secret.namespace", u.Secret.Namespace, "")
	f.set("secret.name", u.Secret.Name, "")
	return f
}

func compareFields(before, after fields) []FieldChange {
	both := maps.Clone(before)
	maps.Copy(both, after)
	var changes []FieldChange
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if before[name] != after[name] {
			changes = append(changes, FieldChange{Field: name, Old: before[name], New: after[name]})
		}
	}
	return changes
}

func (c FieldChange) String() string {
	switch {
	case c.Old == "":
		return c.Field + ": " + c.New
	case c.New == "" && c.Field == "hosts":
		return "hosts: any (was " + c.Old + ")"
	case c.New == "":
		return c.Field + ": unset (was " + c.Old + ")"
	}
	return c.Field + ": " + c.New + " (was " + c.Old + ")"
}
