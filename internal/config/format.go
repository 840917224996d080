package config

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx"
)

// Schema describes the config for editors.
func Schema() *jsonschema.Schema {
	schema := format().Schema()
	schema.Schema, schema.Title = yamlx.Dialect, "grantd config"
	return schema
}

func format() *yamlx.Format[Config] {
	return yamlx.NewFormat[Config](yamlx.Options{
		Keywords: map[reflect.Type][]string{
			reflect.TypeFor[tenant.Auth](): yamlx.Words(tenant.Password, tenant.Certificate, tenant.EntraID, tenant.AWSIAM),
			reflect.TypeFor[TLSMode]():     yamlx.Words(TLSVerify, TLSRequire, TLSDisable),
		},
		Keys: map[string]yamlx.Key{
			"Config.name":          {Doc: "This instance's name, written into each ledger record as its owner.", Required: true},
			"Config.stateDir":      {Doc: "The journal's folder. Default: $STATE_DIRECTORY, else .grantd beside this file, or /var/lib/grantd for /etc/grantd/grantd.yaml."},
			"Config.source":        {Doc: "Where declarations come from: one of git, oci and dir.", Required: true},
			"Config.selector":      {Doc: "A label selector. Only tenants that match it are taken. Default: all."},
			"Config.sweepInterval": {Doc: "How often every tenant is checked for drift. Default: 5m."},
			"Config.removal":       {Doc: "What happens to tenants and users that leave the source."},
			"Config.stores":        {Doc: "The servers, by the names that declarations use.", Required: true},
			"Config.credentials":   {Doc: "Where tenants' credentials are delivered."},
			"Config.policies":      {Doc: "Files of CEL rules that every tenant must pass."},
			"Config.http":          {Doc: "The listeners. Each is off unless set."},
			"Removal.grace":        {Doc: "How long a retired tenant or user can return unchanged. Default: 72h."},

			"Source.git":      {Doc: "A Git repository."},
			"Source.oci":      {Doc: "A bundle in an OCI registry."},
			"Source.dir":      {Doc: "A watched folder."},
			"Source.paths":    {Doc: "The folders or files to read within the source. Default: everything."},
			"Source.exclude":  {Doc: "Globs of files to pass over."},
			"Source.interval": {Doc: "How often the source is polled. Default: 30s."},
			"Source.verify":   {Doc: "Refuse revisions that are not signed."},
			"Verify.keyFiles": {Doc: "Public keys, of which one must have signed each revision."},

			"Git.url":            {Doc: "A URL, an scp-style address or a local path.", Required: true},
			"Git.branch":         {Doc: "The branch to follow. Default: the remote's HEAD."},
			"Git.tag":            {Doc: "The tag to follow."},
			"Git.semver":         {Doc: "Follow the highest tag in this range."},
			"Git.commit":         {Doc: "Stay at this full commit hash."},
			"Git.username":       {Doc: "The user name for HTTP."},
			"Git.passwordFile":   {Doc: "A file that holds the password or token for HTTP."},
			"Git.passwordEnv":    {Doc: "An environment variable that holds the password or token for HTTP."},
			"Git.caFile":         {Doc: "The CA of the Git host's certificate."},
			"Git.proxy":          {Doc: "A proxy's URL. Default: the environment's."},
			"Git.sshKeyFile":     {Doc: "The private key for SSH."},
			"Git.knownHostsFile": {Doc: "The host keys that SSH trusts."},

			"OCI.url":              {Doc: "The repository, as oci://host/name.", Required: true},
			"OCI.tag":              {Doc: "The tag to follow."},
			"OCI.semver":           {Doc: "Follow the highest tag in this range."},
			"OCI.digest":           {Doc: "Stay at this digest."},
			"OCI.plainHTTP":        {Doc: "Reach the registry without TLS."},
			"OCI.caFile":           {Doc: "The CA of the registry's certificate."},
			"OCI.dockerConfigFile": {Doc: "A Docker config with the registry's credentials. Default: Docker's own."},

			"Store.url":              {Doc: "The kind of store, its admin and its address, as postgres://grantd@host:5432. No password.", Required: true},
			"Store.passwordFile":     {Doc: "A file that holds the admin's password. It is read at each connection."},
			"Store.passwordEnv":      {Doc: "An environment variable that holds the admin's password."},
			"Store.auth":             {Doc: "How the admin logs in. Default: certificate if tls.certFile is set and no password is, else password."},
			"Store.entra":            {Doc: "The admin's Microsoft Entra ID identity, for auth: entra."},
			"Store.aws":              {Doc: "The admin's AWS identity, for auth: aws-iam."},
			"Store.tls":              {Doc: "TLS to the store. Without it, TLS is verified except on loopback and Unix sockets."},
			"Store.advertise":        {Doc: "The address that tenants are given. Default: the url's."},
			"Store.clientCA":         {Doc: "etcd: the CA that signs the certificates of users with auth: certificate."},
			"Store.adoptable":        {Doc: "Patterns of the existing containers and logins that a declaration may adopt."},
			"Store.serverPrivileges": {Doc: "For each server-wide privilege, patterns of the logins that may ask for it."},
			"Store.keepGrantees":     {Doc: "Patterns of outside roles whose grants on tenants' objects stay."},
			"Store.allowDelete":      {Doc: "Honour deletionPolicy: delete."},
			"Entra.clientId":         {Doc: "The identity's client ID."},
			"Entra.tenantId":         {Doc: "The directory's ID."},
			"AWS.region":             {Doc: "The database's region."},
			"AWS.roleARN":            {Doc: "A role to assume."},
			"TLS.mode":               {Doc: "verify checks the server's certificate; require only encrypts. Default: verify."},
			"TLS.caFile":             {Doc: "The CA of the server's certificate. Default: the system's."},
			"TLS.certFile":           {Doc: "The admin's client certificate."},
			"TLS.keyFile":            {Doc: "The private key of certFile."},
			"TLS.serverName":         {Doc: "The name in the server's certificate. Default: the url's host."},
			"ClientCA.certFile":      {Doc: "The CA's certificate.", Required: true},
			"ClientCA.keyFile":       {Doc: "The CA's private key.", Required: true},

			"Credentials.dir":        {Doc: "The folder of credential files. Default: credentials/ in stateDir."},
			"Credentials.owners":     {Doc: "Unix owners for credential files. The first match wins."},
			"Credentials.kubernetes": {Doc: "Deliver Kubernetes Secrets instead of files."},
			"FileOwner.match":        {Doc: "A glob over TENANT/USER.", Required: true},
			"FileOwner.user":         {Doc: "A Unix user, by name or number."},
			"FileOwner.group":        {Doc: "A Unix group, by name or number."},
			"Kubernetes.namespaces":  {Doc: "The namespaces that may hold Secrets. The first is the default."},

			"HTTP.listen":            {Doc: "The address of /metrics, /healthz, /readyz and /webhook, as :9464."},
			"HTTP.statusPage":        {Doc: "The address of the status page, as 127.0.0.1:9465."},
			"HTTP.statusPageHosts":   {Doc: "Host headers that the status page accepts beside loopback names and its own address."},
			"HTTP.webhookSecretFile": {Doc: "A file that holds the webhook's secret. /webhook is off without one."},
			"HTTP.webhookSecretEnv":  {Doc: "An environment variable that holds the webhook's secret."},
		},
	})
}
