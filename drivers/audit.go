package drivers

import (
	"context"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// Auditor answers people's questions about a store. It needs no lock and leaves data as it was.
type Auditor interface {
	// Doctor checks the server's version, TLS and writability and the admin's privileges, and warns
	// of what grantd cannot cure on this server.
	Doctor(ctx context.Context) []check.Finding

	// Verify logs in as one user. It proves what the user may do, and that what it may not do, and
	// its neighbours' data, is refused. Its cost does not grow with the number of tenants.
	Verify(ctx context.Context, trial Trial) []check.Finding

	// Access lists every login, grantd's or not, that can really reach the tenant's objects.
	Access(ctx context.Context, target Target) ([]Reach, error)

	// Discover describes the store's containers as declarations, with the logins that use them. It
	// leaves out system and admin ones, and those that managed reports.
	Discover(ctx context.Context, managed func(tenant.Resource) bool) ([]Discovery, error)
}

// Trial is one login to verify.
type Trial struct {
	Target     Target
	Login      Login
	Key        secret.Key
	Neighbours []tenant.Container // a few
}

// Reach is one privilege that a login really has, and one way in which it has it.
type Reach struct {
	Login     string
	Host      string // MySQL
	Object    fact.Object
	Privilege string // lower case, as in declarations
	// Path says how, as in "direct grant", "owner", "member of analysts", "PUBLIC", "superuser",
	// "global grant" or "wildcard grant on app\_%".
	Path string
	// Holder is the login or role that the privilege was granted to, or that owns the object.
	Holder string
	Locked bool // the login cannot log in at present
}

// Discovery is an existing container, as a declaration that would take nothing from its logins.
type Discovery struct {
	Container tenant.Container
	// Spec has the container's fields, and a user with Login set for each login that keeps within
	// the container. The caller fills in the store, adopt, and the users' names.
	Spec tenant.Spec
	// Inexpressible has a sentence for each login or right that the declaration leaves out.
	Inexpressible []string
}
