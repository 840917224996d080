package tenant

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
)

// RecordFormat is the version of a record's JSON form.
const RecordFormat = 1

// Record says what grantd owns for one incarnation of a tenant. The journal and the store's ledger
// each have a copy. A record that has been stored is never modified: change a Clone.
type Record struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	Instance  string    `json:"instance"`
	Tenant    string    `json:"tenant"`
	Counter   int64     `json:"counter"` // of two copies, the higher wins
	CreatedAt time.Time `json:"createdAt"`
	Source    string    `json:"source"` // identifies the source settings under which it was last declared

	Spec      Spec      `json:"spec"` // as last applied; its users are in Users
	Container Container `json:"container"`
	OwnerRole string    `json:"ownerRole,omitempty"`
	Group     Group     `json:"group,omitzero"`
	// Built says that the container has been seen to exist, so that its absence is a loss.
	Built   bool `json:"built,omitempty"`
	Adopted bool `json:"adopted,omitempty"`
	// Kept is the sorts of grant that outsiders had at adoption, with the objects' names left out.
	Kept []fact.Fact `json:"kept,omitempty"`

	Phase     Phase     `json:"phase"`
	RetiredAt time.Time `json:"retiredAt,omitzero"` // set once the logins are locked
	Hold      Hold      `json:"hold,omitzero"`
	// Offered says that the selector no longer matches, so that another instance may take over.
	Offered bool `json:"offered,omitempty"`

	// Certified is the login names that have had a certificate, in earlier incarnations too. A server
	// knows a certificate only by that name, so to use one again would bring the certificate back.
	Certified []string `json:"certified,omitempty"`

	Users []UserRecord `json:"users,omitempty"`
}

// Phase is where a tenant or a user is in its life.
type Phase string

// The phases. A user is only ever Active, Retired or Deleting.
const (
	Active   Phase = "active"
	Retired  Phase = "retired"  // locked, and waiting out the grace
	Retained Phase = "retained" // the logins go and the data stays
	Deleting Phase = "deleting"
	Deleted  Phase = "deleted" // a tombstone
)

// Live reports whether a declaration of the same name means this very tenant.
func (p Phase) Live() bool { return p == Active || p == Retired }

// Group is a set of tenants that one role on the store looks after. Zero is none.
type Group struct {
	Instance string `json:"instance"` // that made the group; a tenant keeps it when it is taken over
	Number   int    `json:"number"`   // from 1
}

// Hold says why a tenant's removals wait, and since which revision. Zero is no hold.
type Hold struct {
	Reason   fault.Reason `json:"reason"`
	Revision string       `json:"revision"`
}

// UserRecord is what grantd owns for one user.
type UserRecord struct {
	Declared User      `json:"declared"` // as last applied
	Names    UserNames `json:"names"`
	// Claimed says, for the login and its twin, that the name was free or was adopted.
	Claimed     [2]bool  `json:"claimed"`
	Adopted     bool     `json:"adopted,omitempty"`
	FormerHosts []string `json:"formerHosts,omitempty"`
	// Serials, once not 0, name a slot's login in place of a name that has had a certificate.
	Serials      [2]int64 `json:"serials,omitzero"`
	FormerLogins []string `json:"formerLogins,omitempty"` // replaced in that way, and not known to be gone

	Phase     Phase     `json:"phase"`
	RetiredAt time.Time `json:"retiredAt,omitzero"`
	Approved  bool      `json:"approved,omitempty"` // a person approved its removal

	Slots [2]Slot `json:"slots"`

	// The rest is work that was begun and is not known to be done.
	Rotate       bool        `json:"rotate,omitempty"`
	Revoke       bool        `json:"revoke,omitempty"`  // the rotation also ends the old credential
	Turning      bool        `json:"turning,omitempty"` // the slots changed, and the store must follow
	Resend       bool        `json:"resend,omitempty"`  // the store may have another password
	Disconnect   []string    `json:"disconnect,omitempty"`
	StaleSecrets []SecretRef `json:"staleSecrets,omitempty"`
}

// Slot is a place for one of a user's two keys.
type Slot struct {
	State       SlotState `json:"state,omitempty"`
	Auth        Auth      `json:"auth,omitempty"`
	Fingerprint string    `json:"fingerprint,omitempty"` // empty for the key that an adopted login came with
	Mark        string    `json:"mark,omitempty"`
	Secret      SecretRef `json:"secret,omitzero"`
	Lifetime    Duration  `json:"lifetime,omitempty"`
	ExpiresAt   time.Time `json:"expiresAt,omitzero"`
	DeliveredAt time.Time `json:"deliveredAt,omitzero"`
	// Lost says that this key was replaced because its delivered copy was missing. Nobody knows who
	// still uses it, so it works until the next rotation.
	Lost bool `json:"lost,omitempty"`
	// Unverified says that the server's host rules kept grantd from trying this key.
	Unverified bool `json:"unverified,omitempty"`
}

// SlotState is what a slot holds. Empty is nothing.
type SlotState string

// The states of a slot that is not empty.
const (
	Pending  SlotState = "pending" // recorded, and perhaps set or delivered
	Current  SlotState = "current"
	Previous SlotState = "previous" // works until the overlap ends
)

// Inherited reports whether the slot holds the key that an adopted login came with.
func (s Slot) Inherited() bool { return s.State != "" && s.Fingerprint == "" }

// Slot returns the number of the slot that is in a state.
func (u *UserRecord) Slot(state SlotState) (int, bool) {
	i := slices.IndexFunc(u.Slots[:], func(s Slot) bool { return s.State == state })
	return i, i >= 0
}

// Login returns the login that a slot's key belongs to.
func (u *UserRecord) Login(slot int) string {
	switch {
	case u.Serials[slot] != 0:
		return u.Names.Twin + strconv.FormatInt(u.Serials[slot], 10)
	case slot == 1 && u.Names.Twin != "":
		return u.Names.Twin
	}
	return u.Names.Login
}

// Has reports whether a login or role is this user's.
func (u *UserRecord) Has(name string) bool {
	return name != "" && (name == u.Names.Login || name == u.Names.Twin || name == u.Names.Role ||
		name == u.Login(0) || name == u.Login(1) || slices.Contains(u.FormerLogins, name))
}

// User returns the record of a declared user, or nil.
func (r *Record) User(name string) *UserRecord {
	for i := range r.Users {
		if r.Users[i].Declared.Name == name {
			return &r.Users[i]
		}
	}
	return nil
}

// Claims lists what the record takes up. A tombstone takes up nothing.
func (r *Record) Claims() []Claim {
	if r.Phase == Deleted {
		return nil
	}
	claims := Names{Container: r.Container, OwnerRole: r.OwnerRole}.Claims(r.Spec)
	for i := range r.Users {
		u := &r.Users[i]
		claims = append(claims, u.Names.Claims(r.Spec.Store, u.Declared.Name)...)
		for _, former := range append([]SecretRef{u.Slots[0].Secret, u.Slots[1].Secret}, u.StaleSecrets...) {
			if former != u.Names.Secret {
				claims = append(claims, UserNames{Secret: former}.Claims(r.Spec.Store, u.Declared.Name)...)
			}
		}
	}
	return claims
}

// Clone returns a copy whose fields and users may be assigned and appended to.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Kept, clone.Certified = slices.Clip(r.Kept), slices.Clip(r.Certified)
	clone.Users = slices.Clone(r.Users)
	for i := range clone.Users {
		u := &clone.Users[i]
		u.FormerHosts, u.FormerLogins = slices.Clip(u.FormerHosts), slices.Clip(u.FormerLogins)
		u.Disconnect, u.StaleSecrets = slices.Clip(u.Disconnect), slices.Clip(u.StaleSecrets)
	}
	return &clone
}

// Same reports whether two values would be stored alike: an empty list equals a missing one.
func Same[T Record | Spec | User | Status](a, b *T) bool {
	if reflect.DeepEqual(a, b) {
		return true
	}
	left, leftErr := json.Marshal(a)
	right, rightErr := json.Marshal(b)
	return leftErr == nil && rightErr == nil && bytes.Equal(left, right)
}

// Decode reads what grantd stored as JSON, in under half the time that encoding/json takes.
func Decode[T any](body []byte, value *T) error {
	return jsonv2.Unmarshal(body, value, jsontext.AllowDuplicateNames(true)) // looking for them is slow
}

// DecodeRecord reads a stored record.
func DecodeRecord(body []byte) (*Record, error) {
	// Users are large and kept for long, so their list is made once, at its size.
	r := Record{Users: slices.Grow([]UserRecord(nil), bytes.Count(body, []byte(`"declared":`)))}
	if err := Decode(body, &r); err != nil {
		return nil, fmt.Errorf("decode record: %w", err)
	}
	if r.Format != RecordFormat {
		return nil, fmt.Errorf("the record of tenant %q has format %d, and this grantd reads format %d: upgrade grantd",
			r.Tenant, r.Format, RecordFormat)
	}
	return &r, nil
}
