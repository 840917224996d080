// Package fault gives errors a class, which decides the retry, and a stable reason for the status.
package fault

import "errors"

// Reason is a stable code for why a tenant or store is not ready.
type Reason string

// Reasons that time may mend. grantd retries with back-off.
const (
	Unreachable  Reason = "StoreUnreachable"
	AdminRefused Reason = "AdminLoginRefused"
	ReadOnly     Reason = "StoreReadOnly"
	Unsupported  Reason = "StoreUnsupported" // too old, or it enforces no grants
	LockHeld     Reason = "LockHeld"
	ApplyFailed  Reason = "ApplyFailed"
	NotConverged Reason = "NotConverged"
	SinkFailed   Reason = "CredentialSinkFailed"
	JournalError Reason = "JournalFailed"
)

// Reasons that wait for a person. grantd looks again at each sweep.
const (
	Invalid          Reason = "Invalid"
	Denied           Reason = "Denied"
	Conflict         Reason = "Conflict"
	AdoptionRefused  Reason = "AdoptionRefused"
	MissingPrivilege Reason = "MissingPrivilege"
	Moved            Reason = "Moved"
	StoreRemoved     Reason = "StoreRemoved"
	RetainedData     Reason = "RetainedData"
	Vanished         Reason = "ContainerVanished"
	DataBack         Reason = "DeletedDataBack"
	NotSelected      Reason = "NotSelected"
	Offered          Reason = "Offered"
	NoFreeSlot       Reason = "NoFreeSlot"
)

// Reasons for which a removal is held.
const (
	EmptySource   Reason = "EmptySource"
	SourceChanged Reason = "SourceChanged"
	MassRemoval   Reason = "MassRemoval"
	Renamed       Reason = "Renamed"
	BrokenFile    Reason = "BrokenFile"
)

// Reasons that only explain a state.
const (
	MissingObject Reason = "MissingObject"
	Queued        Reason = "Queued"
	Drifted       Reason = "Drifted"
	InGrace       Reason = "InGrace"
	GraceOver     Reason = "GraceOver"
	Retained      Reason = "Retained"
)

// NeedsPerson reports whether retrying is of no use until someone acts.
func (r Reason) NeedsPerson() bool {
	switch r {
	case Invalid, Denied, Conflict, AdoptionRefused, MissingPrivilege, Moved, StoreRemoved,
		RetainedData, Vanished, DataBack, NotSelected, Offered, NoFreeSlot:
		return true
	default:
		return false
	}
}

// Error is an error with a reason.
type Error struct {
	Reason Reason
	Err    error
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// New gives err a reason.
func New(reason Reason, err error) error { return &Error{Reason: reason, Err: err} }

// ReasonOf returns the outermost reason in err, or else fallback.
func ReasonOf(err error, fallback Reason) Reason {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Reason
	}
	return fallback
}
