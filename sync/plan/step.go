// Package plan decides what one pass does for one tenant. It does no I/O.
//
// A step starts from the tenant's record and declaration, and goes through these stages:
//
//	Advance  the next record, by the rules of a tenant's life
//	Renew    the slots of that record, given the delivered credentials
//	Target   the record as a driver takes it
//	Judge    what the driver's survey reveals; if it is news, the step starts again knowing it
//	Changes  wanted facts minus live facts, and the reverse
//	Settled  the record once the store agrees with it
//
// The target comes from the record alone, so a pass that is cut short leaves all that the next needs.
package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/admit"
)

// Revision is a revision of the source, with the verdict on each of its declarations.
type Revision struct {
	ID     string
	Author string
	Source string // identifies the source settings that it was fetched under
	*admit.Result
}

// Input is all that is known of one tenant name on one store.
type Input struct {
	Tenant   string
	Instance string
	Store    config.Store
	Grace    time.Duration
	Now      time.Time

	Revision *Revision
	// Stale says that the source could not be fetched, so that it may be past the revision.
	Stale  bool
	Record *tenant.Record // nil if the name has none on this store
	// Elsewhere names another store on which this name has a live record.
	Elsewhere string
	Removal   Verdict
	Requests  []tenant.Request
	Claims    *Claims

	// NewID and Group are for a record that this step may create.
	NewID string
	Group tenant.Group

	Seen Seen
}

// scope is how much of the difference a step may apply.
type scope int

const (
	everything scope = iota
	removals         // the container is missing, and is not to be made again
	renewals         // the tenant is paused
	nothing
)

// Step is one tenant's part of a pass.
type Step struct {
	Input
	// Old is the record that the step starts from. It is not Input.Record when the tenant is new, or
	// takes over retained data or another instance's tenant.
	Old *tenant.Record
	// Next is the record that the step works towards, or nil if there is none to have.
	Next *tenant.Record
	// Block is what waits for a person. The step still keeps the last applied declaration true.
	Block error
	// Actions say what the step does beside changing facts.
	Actions []string

	scope scope
	gains bool // the declaration was taken whole, so a refusal can still narrow it
	keys  map[string]userKeys
	notes []string
	again bool
}

// Again reports whether the tenant needs another step as soon as this one is done.
func (s *Step) Again() bool { return s.again }

// Surveys reports whether the step has anything on the store to look at.
func (s *Step) Surveys() bool { return s.Next != nil && s.Next.Container != tenant.Container{} }

// Rewrites reports whether the step changes the record.
func (s *Step) Rewrites() bool { return !tenant.Same(s.Old, s.Next) }

// Declaration returns the declaration that the step works from, or nil.
func (s *Step) Declaration() *admit.Declaration { return s.Revision.Declarations[s.Tenant] }

func (s *Step) block(reason fault.Reason, format string, args ...any) {
	s.refuse(fault.New(reason, fmt.Errorf(format, args...)))
}

func (s *Step) refuse(err error) {
	if s.Block == nil {
		s.Block = err
	}
}

func (s *Step) act(format string, args ...any) {
	s.Actions = append(s.Actions, fmt.Sprintf(format, args...))
}

// approved reports whether a person allowed what the tenant waits for.
func (s *Step) approved(reason fault.Reason) bool {
	return slices.ContainsFunc(s.Requests, func(r tenant.Request) bool {
		return r.Kind == tenant.ApproveTenant && r.Reason == reason
	})
}

func (s *Step) startFrom(r *tenant.Record) {
	s.Old, s.Next = r, nil
	if r != nil {
		s.Next = r.Clone()
	}
}

// mayEndGrace is false while the source may declare again, unseen, what has left it.
func (s *Step) mayEndGrace() bool { return !s.Stale && len(s.Revision.Unreadable) == 0 }

func (s *Step) graceOver(retiredAt time.Time) bool {
	return !retiredAt.IsZero() && !s.Now.Before(retiredAt.Add(s.Grace))
}
