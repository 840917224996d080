// Package credential is the contract for delivering credentials. The sinks are the folders below it.
package credential

import (
	"context"
	"maps"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// The names of a credential's files, and the key of its password.
const (
	CertFile    = "tls.crt"
	KeyFile     = "tls.key"
	CAFile      = "ca.crt"
	PasswordKey = "DB_PASSWORD"
)

// Ref says whose credential is meant.
type Ref struct {
	Tenant string
	User   string
	ID     string           // the tenant's incarnation
	Secret tenant.SecretRef // zero when credentials are files
}

// RefOf returns the reference to a user's credential.
func RefOf(r *tenant.Record, u *tenant.UserRecord) Ref {
	return Ref{Tenant: r.Tenant, User: u.Declared.Name, ID: r.ID, Secret: u.Names.Secret}
}

// Credential is what an application is given. Both maps hold secrets, so it never prints.
type Credential struct {
	Env   map[string]string
	Files map[string]string // by CertFile, KeyFile and CAFile
}

func (Credential) String() string { return "[credential]" }

// Key returns the part that proves who the login is.
func (c Credential) Key() secret.Key {
	return secret.Key{
		Password:    secret.Text(c.Env[PasswordKey]),
		Certificate: c.Files[CertFile],
		PrivateKey:  secret.Text(c.Files[KeyFile]),
	}
}

// Equal reports whether two credentials have the same content.
func (c Credential) Equal(other Credential) bool {
	return maps.Equal(c.Env, other.Env) && maps.Equal(c.Files, other.Files)
}

// Found is what a sink holds for one user. A missing or garbled credential is empty, with no error.
type Found struct {
	Credential
	// Untidy says that its mode, owner or labels are wrong, so that it should be written again.
	Untidy bool
	// Err says that the sink could not be read; or, with fault.Conflict, that the place is taken
	// by something that is not this instance's.
	Err error
}

// Delivery is one credential to write.
type Delivery struct {
	Ref
	Credential Credential
}

// Sink keeps delivered credentials. Its methods may run at once, for different tenants, and return
// one result for each argument, in order.
type Sink interface {
	// Read returns what is delivered. It may answer from what it has read or written since Refresh.
	Read(ctx context.Context, refs []Ref) []Found
	// Refresh forgets what earlier calls saw. It is called when a pass starts, and does no I/O.
	Refresh()
	// Write replaces each credential atomically, and returns once they are durable.
	Write(ctx context.Context, deliveries []Delivery) []error
	// Remove deletes credentials. One that is missing, or is not this instance's, counts as done.
	Remove(ctx context.Context, refs []Ref) []error
	// Path returns where an application finds one of a credential's files, or "" if that is unknown.
	Path(ref Ref, file string) string
	// Doctor checks that credentials can be read, written and removed.
	Doctor(ctx context.Context) []check.Finding
}
