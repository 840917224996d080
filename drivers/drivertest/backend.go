// Package drivertest is the conformance suite that every driver passes, and the harness that it is
// built on. Both run the real engine against a real server, and judge by logging in as the tenant.
//
// A driver's test supplies a Backend, and calls Run:
//
//	func TestConformance(t *testing.T) {
//		drivertest.Run(t, tenant.MySQL, func(s *testenv.Server) drivertest.Backend { return backend{s} })
//	}
package drivertest

import (
	"context"
	"errors"
	"testing"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// Backend is one server as the suite needs it. Many tests use it at once, each with its own names.
// Apart from Driver, it must share no logic with the driver, which it is there to judge.
//
// An object is a table (id integer, a nullable note), or on a store without tables the keys below
// the container's prefix + object + "/". Its name is in lower-case letters.
type Backend interface {
	Hand

	Server() *testenv.Server
	Driver(o drivers.Options) drivers.Driver
	Traits() Traits

	// Dial logs in with nothing but a delivered credential. It fails with ErrRefused if the server
	// turns the login away.
	Dial(ctx context.Context, c credential.Credential) (Client, error)
}

// Traits are the ways in which backends rightly differ.
type Traits struct {
	// Tables says that containers and objects must be created, that only an owner may create and
	// alter objects, that a tenant can hold locks, and that grantd revokes strangers' grants.
	Tables bool
	// Public says that GrantRead takes fact.Public.
	Public bool
	// Schemas makes each tenant a schema in a database that the harness names.
	Schemas bool
	// TripsPerTenant is how many round trips one more tenant, with three users, adds to a sweep. It
	// is zero where a store's tenants can be read all together.
	TripsPerTenant int
	// ReadsWholeStore says that a sweep makes calls for strangers' logins too, so that each test
	// needs a server of its own.
	ReadsWholeStore bool
}

// ErrRefused says that the server refused a login or an action for lack of rights. A missing
// table, a lost connection or a syntax error must not be reported so.
var ErrRefused = errors.New("the server refused")

// Client is one open connection of a tenant's login, which never reconnects. Where a container
// cannot be reached from that connection, a call opens another with the same login for its own use.
type Client interface {
	// Create makes an empty object. It is called only with Traits.Tables, as are Alter and Hold.
	Create(ctx context.Context, c tenant.Container, object string) error
	// Alter changes an object's definition, in a way that can be repeated.
	Alter(ctx context.Context, c tenant.Container, object string) error
	// Write adds one row or key, using no privilege but insert or write.
	Write(ctx context.Context, c tenant.Container, object string) error
	// Read counts an object's rows or keys.
	Read(ctx context.Context, c tenant.Container, object string) (int, error)
	// Hold takes, as an owner, whichever locks on the object and on its own login are most in the
	// admin's way, and keeps them until Close.
	Hold(ctx context.Context, c tenant.Container, object string) error
	// Close may be called more than once.
	Close()
}

// Hand looks at the server and changes it as its superuser would, behind grantd's back.
type Hand interface {
	// MakeLegacy makes what a server has from before grantd: the container, holding the object with
	// one row, and a login that can read and write there and has no other rights. The admin gets what
	// it needs to adopt both. With Traits.Schemas it also makes the database, if that is missing.
	MakeLegacy(t testing.TB, c tenant.Container, object, login, password string)

	// HasContainer reports whether the container exists. A prefix does if it holds a key.
	HasContainer(t testing.TB, c tenant.Container) bool
	DropContainer(t testing.TB, c tenant.Container)
	// Count is Client.Read for the superuser.
	Count(t testing.TB, c tenant.Container, object string) int

	HasLogin(t testing.TB, login string) bool
	// DropLogin drops a readonly user's login, whatever privileges it holds.
	DropLogin(t testing.TB, login string)
	SetPassword(t testing.TB, login, password string)

	// GrantRead lets a login of a tenant or from MakeLegacy read the object, with all that it needs to
	// get there. Where privileges belong to roles, the login's own role gets them.
	GrantRead(t testing.TB, login string, c tenant.Container, object string)
	// GrantWrite lets a readonly user's login write the object.
	GrantWrite(t testing.TB, login string, c tenant.Container, object string)
	// RevokeRead stops a readonly user's login from reading the object.
	RevokeRead(t testing.TB, login string, c tenant.Container, object string)
	// Drifts lists this backend's further ways to spoil a tenant, such as attributes and memberships.
	Drifts() []Drift

	// Rights lists, in any order and words but each with its login's name, what these logins could
	// do at this moment in these containers and on the server as a whole, by any path: directly, by
	// roles, through PUBLIC or by wildcards. A login that is missing or cannot log in has none, and
	// nobody has any in a container that is missing or that it cannot enter. It is called after every
	// cut, so it should be quick.
	Rights(t testing.TB, logins []string, containers []tenant.Container) []string
}

// Drift is one change by hand that a sweep must undo. It must show in Hand.Rights.
type Drift struct {
	Name string
	Make func(t testing.TB, s Scene)
}

// Scene is an applied tenant for a Drift to spoil.
type Scene struct {
	Container tenant.Container
	Object    string
	// These are logins.
	Owner, Writer, Reader string
	Stranger              string // from MakeLegacy, in another container
}
