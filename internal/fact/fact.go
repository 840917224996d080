// Package fact describes a store's state as a set of small facts, and work as changes to that set.
//
// The JSON form of a change is stored in the journal, and is part of its format.
package fact

// Kind is a sort of fact.
type Kind string

// The kinds of fact, in the order in which they are added. They are removed in reverse.
const (
	// SharedDatabase: Object, the database of a schema tenant, exists. It is never removed.
	SharedDatabase Kind = "sharedDatabase"
	// Role: Subject exists, holds privileges or objects, and is not for logging in.
	Role Kind = "role"
	// Login: Subject exists. It is made closed: see Open.
	Login Kind = "login"
	// Container: Object, the tenant's database, schema or prefix, exists. Removing it drops data.
	Container Kind = "container"
	// Extension: extension Name is installed in Object.
	Extension Kind = "extension"
	// Attribute: attribute Name of Subject, or of Object if there is no subject, is Value.
	Attribute Kind = "attribute"
	// Setting: Subject's connections, or Object's if there is no subject, start with Name = Value.
	Setting Kind = "setting"
	// Membership: Subject is a member of role Name. Value holds the membership's options.
	Membership Kind = "membership"
	// DefaultPrivilege: Subject will hold privilege Name on each Object.Type that role Value makes.
	DefaultPrivilege Kind = "defaultPrivilege"
	// Privilege: Subject holds privilege Name on Object. Value is empty, or GrantOption.
	Privilege Kind = "privilege"
	// Password: Subject has exactly the passwords that its target lists.
	Password Kind = "password"
	// Open: Subject may log in and use its privileges (LOGIN, an unlocked account, a bound role).
	Open Kind = "open"
	// Connection: Subject has connections that must end. It is only ever removed.
	Connection Kind = "connection"
)

// Kinds lists every kind, in the order of addition.
func Kinds() []Kind {
	return []Kind{
		SharedDatabase, Role, Login, Container, Extension, Attribute, Setting,
		Membership, DefaultPrivilege, Privilege, Password, Open, Connection,
	}
}

// GrantOption is the Value of the fact that a privilege may be passed on. It stands beside the
// fact for the privilege itself, so that it can be removed alone.
const GrantOption = "grant option"

// Public is the Subject of a privilege that everyone holds.
const Public = "PUBLIC"

// Fact is one thing that is true, or should be, on a store. Facts are compared with ==, so a
// driver must spell a wanted fact and a live one alike. No fact holds a secret.
type Fact struct {
	Kind    Kind   `json:"kind"`
	Subject string `json:"subject,omitempty"` // a login or role
	Host    string `json:"host,omitempty"`    // MySQL: the account's host
	Name    string `json:"name,omitempty"`    // a privilege is named in lower case, as in declarations
	Value   string `json:"value,omitempty"`
	Object  Object `json:"object,omitzero"`
	Grantor string `json:"grantor,omitempty"` // set only where it is not the usual one
}

// ObjectType is a sort of object. A driver may add its own, in words fit for a sentence.
type ObjectType string

// The common sorts of object.
const (
	Server    ObjectType = "server"
	Database  ObjectType = "database"
	Schema    ObjectType = "schema"
	Table     ObjectType = "table"
	Sequence  ObjectType = "sequence"
	Function  ObjectType = "function"
	Procedure ObjectType = "procedure"
	Prefix    ObjectType = "prefix"
)

// Object is what a fact is about.
type Object struct {
	Type     ObjectType `json:"type"`
	Database string     `json:"database,omitempty"`
	Schema   string     `json:"schema,omitempty"`
	// Name is the table, sequence, routine or prefix. Without it, such a Type means all of them.
	Name   string `json:"name,omitempty"`
	Column string `json:"column,omitempty"`
	// Detail tells apart objects of one name: a routine's argument types, the end of a key range
	// that is no prefix, the stored spelling of a MySQL database pattern.
	Detail string `json:"detail,omitempty"`
}

// Op is what a change does to its fact.
type Op string

// The operations.
const (
	Add    Op = "add"
	Remove Op = "remove"
)

// Change adds or removes one fact. Adding an Attribute or Setting replaces its old value, so no
// removal goes with it.
type Change struct {
	Op Op `json:"op"`
	Fact
}
