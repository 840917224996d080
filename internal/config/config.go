// Package config reads the daemon's config: the part of grantd's input that the operator alone controls.
package config

import "github.com/grantd/grantd/internal/tenant"

// Config is a loaded config. Defaults are filled in, and paths are expanded and absolute.
type Config struct {
	Path          string           // the file that it came from
	Name          string           `yaml:"name"`
	StateDir      string           `yaml:"stateDir"`
	Source        Source           `yaml:"source"`
	Selector      string           `yaml:"selector"` // a Kubernetes label selector; empty selects all
	SweepInterval tenant.Duration  `yaml:"sweepInterval"`
	Removal       Removal          `yaml:"removal"`
	Stores        map[string]Store `yaml:"stores"`
	Credentials   Credentials      `yaml:"credentials"`
	Policies      []string         `yaml:"policies"` // files of CEL rules
	HTTP          HTTP             `yaml:"http"`
}

// Removal governs what leaves the source.
type Removal struct {
	Grace tenant.Duration `yaml:"grace"`
}

// Source says where declarations come from. Exactly one of Git, OCI and Dir is set.
type Source struct {
	Git      *Git            `yaml:"git"`
	OCI      *OCI            `yaml:"oci"`
	Dir      string          `yaml:"dir"`
	Paths    []string        `yaml:"paths"`   // slash-separated, inside the source; none means everything
	Exclude  []string        `yaml:"exclude"` // globs
	Interval tenant.Duration `yaml:"interval"`
	Verify   Verify          `yaml:"verify"`
}

// Git is a repository and at most one of a branch, tag, semver range and commit.
type Git struct {
	URL    string `yaml:"url"` // a URL, an scp-style address or an absolute path
	Branch string `yaml:"branch"`
	Tag    string `yaml:"tag"`
	Semver string `yaml:"semver"`
	Commit string `yaml:"commit"`

	Username       string `yaml:"username"`        // for HTTP
	Password       Secret `yaml:"password,prefix"` // passwordFile or passwordEnv: a password or token
	CAFile         string `yaml:"caFile"`
	Proxy          string `yaml:"proxy"` // default: the environment's
	SSHKeyFile     string `yaml:"sshKeyFile"`
	KnownHostsFile string `yaml:"knownHostsFile"`
}

// OCI is a repository in a registry and at most one of a tag, semver range and digest.
type OCI struct {
	URL              string `yaml:"url"` // oci://host/repository
	Tag              string `yaml:"tag"`
	Semver           string `yaml:"semver"`
	Digest           string `yaml:"digest"`
	PlainHTTP        bool   `yaml:"plainHTTP"`
	CAFile           string `yaml:"caFile"`
	DockerConfigFile string `yaml:"dockerConfigFile"` // default: Docker's own
}

// Verify lists the public keys of which one must have signed a revision.
type Verify struct {
	KeyFiles []string `yaml:"keyFiles"`
}

// Credentials says where credentials are delivered: Secrets if Kubernetes is set, else files.
type Credentials struct {
	Dir        string      `yaml:"dir"`
	Owners     []FileOwner `yaml:"owners"` // the first match wins
	Kubernetes *Kubernetes `yaml:"kubernetes"`

	StateDir string // whose owner is the Unix user that grantd runs as
}

// FileOwner gives matching credential files to a Unix user or group, by name or number.
type FileOwner struct {
	Match string `yaml:"match"` // a glob over TENANT/USER
	User  string `yaml:"user"`
	Group string `yaml:"group"`
}

// Kubernetes lists the namespaces that may hold Secrets. The first is the default.
type Kubernetes struct {
	Namespaces []string `yaml:"namespaces"`
}

// HTTP holds the listeners' addresses. Each is off when empty.
type HTTP struct {
	Listen          string   `yaml:"listen"`
	StatusPage      string   `yaml:"statusPage"`
	StatusPageHosts []string `yaml:"statusPageHosts"`      // Host headers that the page accepts beside loopback names and its own address
	WebhookSecret   Secret   `yaml:"webhookSecret,prefix"` // webhookSecretFile or webhookSecretEnv; /webhook is off without it
}
