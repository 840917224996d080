// Package tenant is the shared vocabulary: what a declaration asks for, the names that it has on
// a store, and the record of what grantd owns for it.
//
// The JSON form of these types is stored in journals and ledgers, and is part of their format.
package tenant

// Kind is a kind of store.
type Kind string

// The kinds of store. MySQL stands for MariaDB too.
const (
	Postgres Kind = "postgres"
	MySQL    Kind = "mysql"
	Etcd     Kind = "etcd"
)

// Tenant is one declaration, with its profile's users added to its own.
type Tenant struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	Spec   Spec              `json:"spec"`
	Origin Origin            `json:"origin"`
}

// Spec is what a tenant asks for. Keywords are in lower case; an empty field was not typed.
type Spec struct {
	Store          string            `json:"store"`
	Database       string            `json:"database,omitempty"`
	Schema         string            `json:"schema,omitempty"`
	Prefix         string            `json:"prefix,omitempty"`
	Profile        string            `json:"profile,omitempty"`
	DeletionPolicy DeletionPolicy    `json:"deletionPolicy,omitempty"`
	Adopt          bool              `json:"adopt,omitempty"`
	Paused         bool              `json:"paused,omitempty"`
	Extensions     []string          `json:"extensions,omitempty"`
	Settings       map[string]string `json:"settings,omitempty"`
	Users          []User            `json:"users,omitempty"`
}

// DeletionPolicy says what becomes of a retired tenant's data. Empty means Retain.
type DeletionPolicy string

// The deletion policies.
const (
	Retain DeletionPolicy = "retain"
	Delete DeletionPolicy = "delete"
)

// User is one declared user. On the store it is one login, or two that take turns.
type User struct {
	Name             string    `json:"name"`
	Access           Access    `json:"access,omitempty"`
	Grants           []Grant   `json:"grants,omitempty"`
	Login            string    `json:"login,omitempty"`
	Auth             Auth      `json:"auth,omitempty"`
	Entra            Entra     `json:"entra,omitzero"`
	Rotation         Rotation  `json:"rotation,omitzero"`
	ServerPrivileges []string  `json:"serverPrivileges,omitempty"`
	Hosts            []string  `json:"hosts,omitempty"`
	ConnectionLimit  int       `json:"connectionLimit,omitempty"` // 0 is no limit
	Secret           SecretRef `json:"secret,omitzero"`
}

// Access is a preset of privileges that also covers objects made later. Empty is none.
type Access string

// The presets, from least to most.
const (
	ReadOnly  Access = "readonly"
	ReadWrite Access = "readwrite"
	Owner     Access = "owner"
)

// Rank orders presets: each includes those of lower rank.
func (a Access) Rank() int {
	switch a {
	case ReadOnly:
		return 1
	case ReadWrite:
		return 2
	case Owner:
		return 3
	}
	return 0
}

// Grant gives privileges on at most one object. With none named it covers the whole container.
type Grant struct {
	Schema     string   `json:"schema,omitempty"` // PostgreSQL: where the object is; alone, the whole schema
	Table      string   `json:"table,omitempty"`
	Columns    []string `json:"columns,omitempty"`
	Sequence   string   `json:"sequence,omitempty"`
	Routine    string   `json:"routine,omitempty"`
	Prefix     string   `json:"prefix,omitempty"` // etcd: below the tenant's prefix
	Privileges []string `json:"privileges"`       // lower case, one space between words
}

// Auth is how a user proves who it is. Empty means Password.
type Auth string

// The ways to log in.
const (
	Password    Auth = "password"
	Certificate Auth = "certificate"
	AWSIAM      Auth = "aws-iam"
	EntraID     Auth = "entra"
)

// OrDefault returns the method in force.
func (a Auth) OrDefault() Auth {
	if a == "" {
		return Password
	}
	return a
}

// Cloud reports whether a cloud vouches for the login, so that grantd holds no key for it.
func (a Auth) Cloud() bool { return a == AWSIAM || a == EntraID }

// Entra names a Microsoft Entra ID principal.
type Entra struct {
	Name     string    `json:"name,omitempty"`
	ObjectID string    `json:"objectId,omitempty"`
	Type     EntraType `json:"type,omitempty"`
}

// EntraType is a kind of principal. Empty means EntraUser.
type EntraType string

// The kinds of principal. EntraService is a managed identity or another service principal.
const (
	EntraUser    EntraType = "user"
	EntraGroup   EntraType = "group"
	EntraService EntraType = "service"
)

// Rotation is a user's rotation schedule. A zero field was not typed.
type Rotation struct {
	Every       Duration `json:"every,omitempty"`
	Overlap     Duration `json:"overlap,omitempty"`
	ExpireAfter Duration `json:"expireAfter,omitempty"`
}

// SecretRef names a Kubernetes Secret.
type SecretRef struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
}
