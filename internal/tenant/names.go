package tenant

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// Container is where a tenant's data lives: a database, a schema in a shared database, or a prefix.
type Container struct {
	Database string `json:"database,omitempty"`
	Schema   string `json:"schema,omitempty"`
	Prefix   string `json:"prefix,omitempty"` // ends in a slash
}

func (c Container) String() string {
	switch {
	case c.Prefix != "":
		return fmt.Sprintf("prefix %q", c.Prefix)
	case c.Schema != "":
		return fmt.Sprintf("schema %q in database %q", c.Schema, c.Database)
	}
	return fmt.Sprintf("database %q", c.Database)
}

// Name is the container's own name, which a store's adoptable patterns must match.
func (c Container) Name() string {
	switch {
	case c.Prefix != "":
		return c.Prefix
	case c.Schema != "":
		return c.Schema
	}
	return c.Database
}

// Names is what a declaration is called on its store.
type Names struct {
	Container Container
	OwnerRole string      // the role that owns the tenant's objects, where the backend has one
	Users     []UserNames // in the order of Spec.Users
}

// UserNames is what one user is called.
type UserNames struct {
	Login string `json:"login"`
	// Twin is the login of the second slot. It is empty where one login holds both passwords.
	Twin string `json:"twin,omitempty"`
	// Role holds the user's privileges, where the backend keeps them apart from its logins.
	Role string `json:"role,omitempty"`
	// Secret is where the credential goes. It is zero when credentials are files.
	Secret SecretRef `json:"secret,omitzero"`
}

// Derive joins declared names into a backend name: acme-eu and app give acme_eu_app.
func Derive(parts ...string) string {
	return strings.ReplaceAll(strings.Join(parts, "_"), "-", "_")
}

// Shorten fits a name into limit bytes. Names that share their start stay apart, because a
// shortened one ends in a hash of the whole.
func Shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "_" + hex.EncodeToString(sum[:4])
	return strings.ToValidUTF8(name[:limit-len(suffix)], "") + suffix
}
