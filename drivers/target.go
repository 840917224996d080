package drivers

import (
	"time"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// Target is how one tenant should be right now. Every name in it comes from the tenant's record.
type Target struct {
	Tenant    string
	Container tenant.Container
	OwnerRole string
	Group     tenant.Group
	// Drop asks for the container, its data and the owner role to go. Every login is then Gone.
	Drop bool
	// Adopted says that the container was there before grantd. Its objects keep their owners.
	Adopted bool
	// Adopting is set only for the survey that decides whether to adopt the container or a login.
	// That survey fails with AdoptionRefused if an adopted login has rights outside the container
	// or is too powerful, and with MissingPrivilege and the statement that mends it if the admin
	// could not manage what it would adopt.
	Adopting   bool
	Extensions []string
	Settings   map[string]string
	Logins     []Login // a user's twin follows its first login
}

// Login returns nil for a name that is not one of the target's logins.
func (t *Target) Login(name string) *Login {
	for i := range t.Logins {
		if t.Logins[i].Name == name {
			return &t.Logins[i]
		}
	}
	return nil
}

// Login is how one login should be.
type Login struct {
	Name  string
	User  tenant.User // what it may do; Auth is the method of this login's slot, and never empty
	Names tenant.UserNames
	State LoginState
	// Adopted says that the login was there before grantd.
	Adopted bool
	// Passwords are those that should work, oldest first: at most one if the user has a twin, else
	// two. There are none for an Idle login, a certificate or a cloud identity.
	Passwords []Password
	// SendPassword makes the Password fact count as missing, on a backend that cannot read hashes.
	// There the fact is otherwise live whenever the login is.
	SendPassword bool
	// Revoking says that the older password is about to be revoked, so it may go at once if the
	// server cannot keep it beside the newer.
	Revoking  bool
	ExpiresAt time.Time // whole seconds; zero for never
	// FormerHosts are MySQL hosts that are no longer declared, whose accounts are grantd's to drop.
	FormerHosts []string
}

// IsTwin reports whether this is the login of a user's second slot.
func (l Login) IsTwin() bool { return l.Name != l.Names.Login }

// LoginState says whether a login should work.
type LoginState int

// The states of a login.
const (
	// Open logins work.
	Open LoginState = iota
	// Idle is the login of an empty slot. Its old key is refused, and its connections may live on.
	// It keeps whatever its twin depends on; a backend may delete it otherwise.
	Idle
	// Locked logins are retired. They keep their privileges and passwords, but have no Open fact,
	// and a survey reports a Connection fact for each that has connections.
	Locked
	// Gone logins are locked, disconnected and dropped; what they own passes to the tenant. One
	// that the data depends on (a MySQL definer) stays Locked instead, unless the target is Drop.
	Gone
)

// Password is one password that a login should have.
type Password struct {
	// Text is empty when grantd no longer has it. The password then stays if the server has it, and
	// is not missed if it does not.
	Text secret.Text
	// Mark is the Marker's digest. With neither Text nor Mark, this stands for whatever password an
	// adopted login came with.
	Mark string
}

// Survey is one tenant's wanted and live facts.
type Survey struct {
	// Want is what should be true. It may depend on the live objects. Where a container needs no
	// creating (an etcd prefix), it is live when it holds data, and wanted only when it is live.
	Want []fact.Fact
	// Live is what is true of the target's container, roles and logins, whoever made them: the
	// caller finds conflicts by its SharedDatabase, Container, Role and Login facts. Any of these
	// that is not wanted is removed.
	Live []fact.Fact
	// Outside is what PUBLIC and other roles hold on the tenant's objects and could be revoked. The
	// caller revokes it, except for keepGrantees and for what was there at adoption.
	Outside []fact.Fact
	// Pending names each declared object that does not exist yet, as in `table "invoices"`.
	Pending []string
	// Notes are sentences about access that reaches the tenant and that grantd never alters: a
	// stranger's global or wildcard grant or etcd role, or a grant that the admin cannot revoke.
	Notes []string
	// Err is why this tenant could not be read, or cannot be as its target asks.
	Err error
}

// Work is one tenant's changes, in a safe order: closing logins, additions, removals, opening
// logins. They may be only a part of the difference between the survey's facts.
//
// Removing a Connection fact ends that login's connections. It may be asked for any login, whether
// or not the survey reported the fact; Host is then empty and means every host.
type Work struct {
	Target  Target
	Live    []fact.Fact // from the survey that the changes came from
	Changes []fact.Change
}
