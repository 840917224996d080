package config

import (
	"regexp"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/tenant"
)

// Store is one server or cluster, and what the operator allows on it.
type Store struct {
	Name string
	URL  string `yaml:"url"` // never holds a password

	// These come from the url.
	Kind      tenant.Kind
	Admin     string   // the admin's login name
	Addresses []string // host:port, with the default port filled in; or the path of one Unix socket
	Database  string   // PostgreSQL: the database to connect to first; default postgres

	Password Secret      `yaml:"password,prefix"` // passwordFile or passwordEnv
	Auth     tenant.Auth `yaml:"auth"`            // never empty
	Entra    Entra       `yaml:"entra"`
	AWS      AWS         `yaml:"aws"`
	TLS      TLS         `yaml:"tls"`

	Advertise []string `yaml:"advertise,one"` // the addresses that tenants are given, like Addresses and by default the same
	ClientCA  ClientCA `yaml:"clientCA"`

	Adoptable        Patterns            `yaml:"adoptable"`
	ServerPrivileges map[string]Patterns `yaml:"serverPrivileges"` // by privilege, in lower case: the logins that may ask for it
	KeepGrantees     Patterns            `yaml:"keepGrantees"`
	AllowDelete      bool                `yaml:"allowDelete"`
}

// Entra chooses the admin's Microsoft Entra ID identity.
type Entra struct {
	ClientID string `yaml:"clientId"`
	TenantID string `yaml:"tenantId"`
}

// AWS chooses the admin's AWS identity.
type AWS struct {
	Region  string `yaml:"region"`
	RoleARN string `yaml:"roleARN"`
}

// ClientCA signs the certificates of etcd users with auth: certificate.
type ClientCA struct {
	CertFile string `yaml:"certFile"`
	KeyFile  string `yaml:"keyFile"`
}

// Patterns match backend names. A * stands for any characters, slashes too, and a ? for one.
type Patterns []string

// Match reports whether any pattern matches the whole name.
func (ps Patterns) Match(name string) bool {
	// An import lists thousands of plain names, which are quicker to compare than to match.
	return slices.Contains(ps, name) || slices.ContainsFunc(ps, func(pattern string) bool {
		if prefix := strings.TrimSuffix(pattern, "*"); !strings.ContainsAny(prefix, "*?") {
			return name == pattern || prefix != pattern && strings.HasPrefix(name, prefix)
		}
		expr := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		matched, err := regexp.MatchString("(?s)^"+expr+"$", name)
		return err == nil && matched
	})
}
