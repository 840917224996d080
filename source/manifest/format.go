package manifest

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// What a declaration says that it is.
const (
	APIVersion  = group + "/v1"
	group       = "grantd.dev"
	tenantKind  = "Tenant"
	profileKind = "Profile"
)

type (
	version string
	kind    string
)

type metadata struct {
	Name        string            `yaml:"name"`
	Labels      map[string]string `yaml:"labels"`
	Annotations map[string]string `yaml:"annotations"`
}

type tenantDocument struct {
	APIVersion version     `yaml:"apiVersion"`
	Kind       kind        `yaml:"kind"`
	Metadata   metadata    `yaml:"metadata"`
	Spec       tenant.Spec `yaml:"spec,root"`
}

type profileDocument struct {
	APIVersion version     `yaml:"apiVersion"`
	Kind       kind        `yaml:"kind"`
	Metadata   metadata    `yaml:"metadata"`
	Spec       profileSpec `yaml:"spec,root"`
}

type profileSpec struct {
	Users []tenant.User `yaml:"users"`
}

// formats decodes the two kinds of declaration.
type formats struct {
	tenant  *yamlx.Format[tenantDocument]
	profile *yamlx.Format[profileDocument]
}

func newFormats() formats {
	return formats{
		tenant:  yamlx.NewFormat[tenantDocument](options(tenantKind)),
		profile: yamlx.NewFormat[profileDocument](options(profileKind)),
	}
}

// Schema describes both kinds of declaration for editors.
func Schema() *jsonschema.Schema {
	f := sharedFormats()
	return &jsonschema.Schema{
		Schema: yamlx.Dialect,
		Title:  "grantd declaration",
		If: &jsonschema.Schema{
			Properties: map[string]*jsonschema.Schema{"kind": {Enum: []any{profileKind}}},
			Required:   []string{"kind"},
		},
		Then: f.profile.Schema(),
		Else: f.tenant.Schema(),
	}
}

func options(name string) yamlx.Options {
	keys := map[string]yamlx.Key{
		"metadata.name":        {Doc: "The declaration's identity: a DNS label.", Required: true, Pattern: dnsLabelPattern},
		"metadata.labels":      {Doc: "Labels for selectors and policies."},
		"metadata.annotations": {Doc: "Notes for people and other tools. grantd passes over them."},
		"profileSpec.users":    {Doc: "The users that each tenant with this profile gets beside its own.", Required: true},

		"Spec.store":          {Doc: "A store in the daemon's config.", Required: true},
		"Spec.database":       {Doc: "PostgreSQL, MySQL: the tenant's database. Default: the name, with - as _."},
		"Spec.schema":         {Doc: "PostgreSQL: makes the tenant this schema in a shared database."},
		"Spec.prefix":         {Doc: "etcd: the key prefix. Default: /<name>/."},
		"Spec.profile":        {Doc: "A Profile whose users this tenant gets beside its own."},
		"Spec.deletionPolicy": {Doc: "What becomes of the data once the tenant is removed and its grace ends. Default: retain."},
		"Spec.adopt":          {Doc: "Take over existing objects that the store's adoptable allows."},
		"Spec.paused":         {Doc: "Leave the tenant alone, and keep reporting its drift."},
		"Spec.extensions":     {Doc: "PostgreSQL: trusted extensions to install in the tenant's database."},
		"Spec.settings":       {Doc: "PostgreSQL: settings for the tenant's logins, such as statement_timeout."},
		"Spec.users":          {Doc: "Who may log in, and what each may do."},

		"User.name":             {Doc: "The user's name within the tenant.", Required: true, Pattern: userNamePattern},
		"User.access":           {Doc: "A preset that also covers objects made later. Default: none."},
		"User.grants":           {Doc: "Privileges on single objects, or on the whole container."},
		"User.login":            {Doc: "The name on the backend. Default: <tenant>_<user>, with - as _."},
		"User.auth":             {Doc: "How the user logs in. Default: password."},
		"User.entra":            {Doc: "The Microsoft Entra ID principal, for auth: entra."},
		"User.rotation":         {Doc: "When the credential is replaced. Default: never."},
		"User.serverPrivileges": {Doc: "Server-wide privileges that the store's config lists for this login."},
		"User.hosts":            {Doc: "MySQL: the account's hosts. Default: %."},
		"User.connectionLimit":  {Doc: "The most connections at once. Default: no limit."},
		"User.secret":           {Doc: "The Kubernetes Secret that gets the credential."},

		"Grant.schema":     {Doc: "PostgreSQL: the schema that holds the object; alone, the whole schema."},
		"Grant.table":      {Doc: "A table or view."},
		"Grant.columns":    {Doc: "Only these columns of the table."},
		"Grant.sequence":   {Doc: "A sequence."},
		"Grant.routine":    {Doc: "A function or procedure."},
		"Grant.prefix":     {Doc: "etcd: a prefix below the tenant's."},
		"Grant.privileges": {Doc: "Such as select or insert; on etcd, read or write.", Required: true},

		"Entra.name":           {Doc: "The principal's name.", Required: true},
		"Entra.objectId":       {Doc: "The principal's object ID."},
		"Entra.type":           {Doc: "service is a managed identity or another service principal. Default: user."},
		"Rotation.every":       {Doc: "The time between rotations, such as 24h or 30d."},
		"Rotation.overlap":     {Doc: "How long the old credential still works. Default: until the next rotation, or 24h."},
		"Rotation.expireAfter": {Doc: "A lifetime that the server itself enforces."},
		"SecretRef.namespace":  {Doc: "One of the config's namespaces. Default: the first."},
		"SecretRef.name":       {Doc: "Default: <tenant>-<user>."},
	}
	for _, document := range []string{"tenantDocument", "profileDocument"} {
		keys[document+".apiVersion"] = yamlx.Key{Doc: "The version of this format.", Required: true}
		keys[document+".kind"] = yamlx.Key{Doc: "Tenant, or Profile for users that many tenants share.", Required: true}
		keys[document+".metadata"] = yamlx.Key{Doc: "The name and labels.", Required: true}
		keys[document+".spec"] = yamlx.Key{Doc: "What is asked for.", Required: true}
	}
	return yamlx.Options{
		Keys: keys,
		// A blank table would grant on every table, and a file cut short often ends at a blank key.
		RefuseBlank: true,
		Keywords: map[reflect.Type][]string{
			reflect.TypeFor[version]():               {APIVersion},
			reflect.TypeFor[kind]():                  {name},
			reflect.TypeFor[tenant.DeletionPolicy](): yamlx.Words(tenant.Retain, tenant.Delete),
			reflect.TypeFor[tenant.Access]():         yamlx.Words(tenant.Owner, tenant.ReadWrite, tenant.ReadOnly),
			reflect.TypeFor[tenant.Auth]():           yamlx.Words(tenant.Password, tenant.Certificate, tenant.AWSIAM, tenant.EntraID),
			reflect.TypeFor[tenant.EntraType]():      yamlx.Words(tenant.EntraUser, tenant.EntraGroup, tenant.EntraService),
		},
	}
}
