// Package config reads the daemon's config: the part of grantd's input that the operator alone controls.
package config

import "github.com/grantd/grantd/internal/tenant"

// Config is a loaded config. Defaults are filled in, and paths are expanded and absolute.
type Config struct {
	Path          string // the file that it came from
	Name          string
	StateDir      string
	Source        Source
	Selector      string // a Kubernetes label selector; empty selects all
	SweepInterval tenant.Duration
	Removal       Removal
	Stores        map[string]Store
	Credentials   Credentials
	Policies      []string // files of CEL rules
	HTTP          HTTP
}

// Removal governs what leaves the source.
type Removal struct {
	Grace tenant.Duration
}

// Source says where declarations come from. Exactly one of Git, OCI and Dir is set.
type Source struct {
	Git      *Git
	OCI      *OCI
	Dir      string
	Paths    []string // slash-separated, inside the source; none means everything
	Exclude  []string // globs
	Interval tenant.Duration
	Verify   Verify
}

// Git is a repository and at most one of a branch, tag, semver range and commit.
type Git struct {
	URL    string // a URL, an scp-style address or an absolute path
	Branch string
	Tag    string
	Semver string
	Commit string

	Username       string // for HTTP
	Password       Secret // passwordFile or passwordEnv: a password or token
	CAFile         string
	Proxy          string // default: the environment's
	SSHKeyFile     string
	KnownHostsFile string
}

// OCI is a repository in a registry and at most one of a tag, semver range and digest.
type OCI struct {
	URL              string // oci://host/repository
	Tag              string
	Semver           string
	Digest           string
	PlainHTTP        bool
	CAFile           string
	DockerConfigFile string // default: Docker's own
}

// Verify lists the public keys of which one must have signed a revision.
type Verify struct {
	KeyFiles []string
}

// Credentials says where credentials are delivered: Secrets if Kubernetes is set, else files.
type Credentials struct {
	Dir        string
	Owners     []FileOwner // the first match wins
	Kubernetes *Kubernetes
}

// FileOwner gives matching credential files to a Unix user or group, by name or number.
type FileOwner struct {
	Match string // a glob over TENANT/USER
	User  string
	Group string
}

// Kubernetes lists the namespaces that may hold Secrets. The first is the default.
type Kubernetes struct {
	Namespaces []string
}

// HTTP holds the listeners' addresses. Each is off when empty.
type HTTP struct {
	Listen          string
	StatusPage      string
	StatusPageHosts []string // Host headers that the page accepts beside loopback names and its own address
	WebhookSecret   Secret   // webhookSecretFile or webhookSecretEnv; /webhook is off without it
}
