package drivers

import "errors"

// Errors that callers act on. A driver gives any other error a reason from package fault; one
// without counts as ApplyFailed for a tenant and as Unreachable for a store.
var (
	// ErrKeyRefused says that the server refused the login's password or certificate.
	ErrKeyRefused = errors.New("the server refused the credential")
	// ErrHostRefused says that the server's host rules keep grantd from trying this login.
	ErrHostRefused = errors.New("the server's host rules refuse this login from grantd's address")
	// ErrStale says that the ledger has a newer copy of a record.
	ErrStale = errors.New("the ledger has a newer record")
)
