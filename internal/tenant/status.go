package tenant

import (
	"cmp"
	"time"

	"github.com/grantd/grantd/internal/fault"
)

// State is a tenant's standing, as users see it.
type State string

// The states.
const (
	StateBlocked State = "blocked" // needs a person
	StateFailed  State = "failed"  // will be retried
	StateHeld    State = "held"
	StatePending State = "pending"
	StatePaused  State = "paused"
	StateReady   State = "ready"
	StateRetired State = "retired"
)

// States lists every state, those that most need attention first.
func States() []State {
	return []State{StateBlocked, StateFailed, StateHeld, StatePending, StatePaused, StateReady, StateRetired}
}

// Troubled reports whether the state makes a command exit with an error.
func (s State) Troubled() bool { return s == StateBlocked || s == StateFailed || s == StateHeld }

// Status is where one tenant stands on one store. It holds no secret.
type Status struct {
	Name    string       `json:"name"`
	Store   string       `json:"store"`
	State   State        `json:"state"`
	Reason  fault.Reason `json:"reason"`
	Message string       `json:"message"`

	File      string       `json:"file,omitempty"`
	Container Container    `json:"container,omitzero"`
	Users     []UserStatus `json:"users,omitempty"`
	Notes     []string     `json:"notes,omitempty"`
	Held      Removal      `json:"held,omitzero"`
}

// UserStatus is where one user's credential stands.
type UserStatus struct {
	Name        string    `json:"name"`
	Login       string    `json:"login"` // of the delivered credential
	Access      Access    `json:"access,omitempty"`
	Auth        Auth      `json:"auth"`
	Retired     bool      `json:"retired,omitempty"`
	DeliveredAt time.Time `json:"deliveredAt,omitzero"`
	RenewsAt    time.Time `json:"renewsAt,omitzero"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
	// OverlapEndsAt is when the previous credential stops working.
	OverlapEndsAt time.Time `json:"overlapEndsAt,omitzero"`
	// RemovedAt is when a retired user's grace ends.
	RemovedAt time.Time `json:"removedAt,omitzero"`
}

// Removal is what a revision takes from a tenant.
type Removal struct {
	Tenant bool     `json:"tenant,omitempty"` // the whole tenant has left the source
	Users  []string `json:"users,omitempty"`
	Since  string   `json:"since,omitempty"` // the revision at which it was held
	// Deletes says that the tenant's data goes when the grace ends.
	Deletes bool `json:"deletes,omitempty"`
}

// Empty reports whether nothing is removed.
func (r Removal) Empty() bool { return !r.Tenant && len(r.Users) == 0 }

// Request is something that a person asked for, which the tenant's next pass carries out.
type Request struct {
	ID     int64       `json:"-"`
	Kind   RequestKind `json:"kind"`
	Tenant string      `json:"tenant,omitempty"`
	Store  string      `json:"store,omitempty"`

	User    string       `json:"user,omitempty"`   // Rotate: empty for all
	Revoke  bool         `json:"revoke,omitempty"` // Rotate
	Reason  fault.Reason `json:"reason,omitempty"` // ApproveTenant: what the person was shown
	Removal Removal      `json:"removal,omitzero"` // ApproveRemoval: what the person was shown
}

// RequestKind is a sort of request.
type RequestKind string

// The sorts of request.
const (
	Sync           RequestKind = "sync"
	Rotate         RequestKind = "rotate"
	ApproveTenant  RequestKind = "approveTenant"
	ApproveRemoval RequestKind = "approveRemoval"
)

// Cause says why changes are made.
type Cause string

// The causes.
const (
	CauseDeclared   Cause = "declared" // the source asked for them
	CauseDrift      Cause = "drift"
	CauseRotation   Cause = "rotation"
	CauseGraceEnded Cause = "graceEnded"
)

// CompareStatuses orders by name, and a name's statuses by store.
func CompareStatuses(a, b Status) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Store, b.Store))
}
