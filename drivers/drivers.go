// Package drivers is the contract between grantd and a kind of store. A driver names things, says
// which facts a tenant wants and which are live, and turns changes into statements. The diff, its
// order, retries, a tenant's life and rotation are written once, above the drivers.
//
// A backend is one folder below this one, whose tests run drivertest.
package drivers

import (
	"context"
	"log/slog"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// Options is what a driver is made from. Making one does no I/O and cannot fail.
type Options struct {
	Instance string // the config's name
	Store    config.Store
	// Token fetches the admin's cloud token. It is nil for a store with no cloud login. A token is
	// fetched for each connection, and sent only over verified TLS.
	Token TokenSource
	Log   *slog.Logger
}

// TokenSource fetches cloud tokens for one store's admin.
type TokenSource interface {
	Token(ctx context.Context) (secret.Text, error)
	// Explain adds, to the server's refusal of the last token, who the token was for and what the
	// login name must be.
	Explain(refusal error) error
}

// Driver is one store, before any connection. Its methods may run at once.
type Driver interface {
	// Resolve names a declaration's container, roles and logins, and reports each field that this
	// backend cannot honour. It does no I/O, and leaves UserNames.Secret alone.
	Resolve(t *tenant.Tenant) (tenant.Names, tenant.Problems)
	// Env returns the keys of a delivered credential. It does no I/O.
	Env(c Credential) map[string]string
	// Probe logs in as a tenant, at the store's own address. It fails with ErrKeyRefused or
	// ErrHostRefused where the server says so.
	Probe(ctx context.Context, c Credential) error
	// Connect logs in as the admin, and writes nothing.
	Connect(ctx context.Context) (Session, error)
}

// Credential is all that one login needs to connect.
type Credential struct {
	Container tenant.Container
	Login     string
	User      tenant.User
	Key       secret.Key
	CAFile    string // where the application finds the store's private CA; empty if unknown or none
}

// Session is the admin's bounded set of connections to one store. Its methods may run at once, for
// different tenants. Each ends soon after its context does, and puts a deadline of its own on every
// call to the server. After an error for the whole store, the caller closes it and connects again.
type Session interface {
	Ledger
	Auditor

	// Survey reads the live facts of these tenants and works out the wanted ones, one survey for
	// each target in order. It writes nothing and needs no lock. It costs a fixed number of
	// queries for each database, and time in proportion to the targets rather than to the store.
	// An error is the whole store's; one tenant's is in its survey.
	Survey(ctx context.Context, targets []Target) ([]Survey, error)

	// Apply carries out each tenant's changes, and returns an error or nil for each. It may merge
	// and reorder statements, provided that a cut at any instant leaves no login with a privilege
	// that it neither had nor was to get, and takes nothing that it was to keep. One tenant's
	// failure does not fail another. It needs the lock. The caller surveys again afterwards and
	// applies what is left, so facts that show only once a container exists can wait for that.
	Apply(ctx context.Context, work []Work) []error

	// Statements shows what Apply would send, with a placeholder for each password or hash.
	Statements(w Work) []string

	// Close frees the lock and the connections, within about two seconds even if the server hangs.
	Close()
}

// Ledger is the store's own copy of the records, and its lock, where no tenant can reach them.
type Ledger interface {
	// Lock makes this process the only writer for its instance name, and creates the ledger if it
	// is missing. It does not wait: if another process has the lock, it fails with LockHeld and
	// names that holder. A lock that this very holder left behind on a broken connection is taken
	// over. It refuses a server that is read-only or enforces no grants. A killed holder's lock is
	// free within 10 s. The channel closes when the lock is lost or the session is closed.
	Lock(ctx context.Context, holder string) (lost <-chan struct{}, err error)

	// ReadLedger returns entries in any order. A missing ledger is empty. It needs no lock.
	ReadLedger(ctx context.Context, scope Scope) ([]Entry, error)

	// WriteLedger stores entries durably, by ID. An entry whose Counter is not above the stored
	// one's is left out, and the call then fails with ErrStale. It needs the lock.
	WriteLedger(ctx context.Context, entries []Entry) error
}

// Scope selects ledger entries.
type Scope int

// The scopes.
const (
	AllInstances   Scope = iota
	OtherInstances       // asked often, so it must not cost a transfer of this instance's entries
)

// Entry is one record in the ledger. A driver does not look inside its body.
type Entry struct {
	ID       string // 26 lower-case letters and digits
	Instance string
	Counter  int64
	Body     []byte // JSON, usually about 1 KiB
}

// Grouper is a Session that spreads tenants over groups (PostgreSQL's keepers). The caller gives
// each new tenant a group, and sends a group's tenants together where it can.
type Grouper interface {
	GroupSize() int
	// MakeGroups creates those that are missing. It is called before the first Apply of a pass that
	// creates tenants, and needs the lock.
	MakeGroups(ctx context.Context, groups []tenant.Group) error
}

// Marker is a Session whose admin can read password hashes, so that Survey sees a changed password.
type Marker interface {
	// Mark returns a digest of the hash that Apply stores for this password.
	Mark(password secret.Text) string
}
