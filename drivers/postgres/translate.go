package postgres

import (
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
)

// job is one tenant's changes as statements. Apply takes its parts in the order of these fields.
type job struct {
	*session
	*drivers.Work
	keeper string
	hash   func(secret.Text) (string, error)

	takeOver   []string // roles that the keeper must administer, and did not make
	closing    []statement
	disconnect []string
	identities []statement // logins that only the cloud's own function can make, at home

	needsKeeper, needsEntrance bool
	makesDatabase              bool
	opening                    []statement // the tenant's database

	main   []statement // one transaction
	inside bool        // main must be sent in the tenant's database
	// apart are statements that may need more than the admin has, and so must not undo the others.
	apart []transaction
	// demoted logins have left a role, which their connections may have switched to and would keep.
	demoted []string

	dropsContainer bool
	drops          []string // roles

	// declared settings come last, so that a value that the server refuses holds up nothing else.
	declared []statement

	lacks   []lack // what the admin would need for the rest
	err     error  // what stopped it
	refused error  // of a part that holds up no other
}

func (s *session) translate(w *drivers.Work, hash func(secret.Text) (string, error)) *job {
	j := &job{session: s, Work: w, keeper: s.keeperOf(&w.Target), hash: hash}
	j.alterRoles()
	for i := range w.Changes {
		switch c := &w.Changes[i]; c.Kind {
		case fact.SharedDatabase, fact.Container:
			j.container(c)
		case fact.Attribute:
			j.attribute(c)
		case fact.Extension:
			j.extension(c)
		case fact.Setting:
			j.setting(c)
		case fact.Membership:
			j.membership(c)
		case fact.DefaultPrivilege:
			j.defaultPrivilege(c)
		case fact.Privilege:
			j.privilege(c)
		default: // alterRoles has dealt with it
		}
	}
	if len(j.lacks) > 0 {
		j.refused = fault.New(fault.MissingPrivilege, joinLacks(j.lacks))
	}
	return j
}

func (j *job) has(op fact.Op, f fact.Fact) bool {
	return slices.Contains(j.Changes, fact.Change{Op: op, Fact: f})
}

// byKeeper returns a statement that the keeper sends, as a member of these roles. A superuser needs neither.
func (j *job) byKeeper(in phase, head string, borrow ...string) statement {
	if j.superuser {
		return statement{phase: in, head: head}
	}
	return statement{phase: in, as: j.keeper, borrow: borrow, head: head}
}

// byRole returns a statement that is sent as this very role.
func (j *job) byRole(in phase, head, role string) statement {
	st := statement{phase: in, as: role, head: head}
	switch {
	case role == j.admin:
		st.as = ""
	case !j.superuser && isOwnRole(&j.Target, role):
		st.borrow = []string{role}
	}
	return st
}

// withRightsOf returns a statement that needs a role's privileges, but need not be sent as it.
func (j *job) withRightsOf(in phase, head, role string) statement {
	if j.superuser || isOwnRole(&j.Target, role) {
		return j.byKeeper(in, head, role)
	}
	return j.byRole(in, head, role)
}

func (j *job) add(st statement) { j.main = append(j.main, st) }

func (j *job) addInside(st statement) {
	j.add(st)
	j.inside = true
}

func (j *job) addApart(at place, st statement) {
	j.apart = append(j.apart, transaction{at: at, keeper: j.keeper, statements: []statement{st}})
}

func (j *job) container(c *fact.Change) {
	t := &j.Target
	switch {
	case c.Op == fact.Remove:
		j.dropsContainer = j.dropsContainer || c.Kind == fact.Container
		return
	case c.Kind == fact.SharedDatabase:
		j.needsKeeper, j.needsEntrance = true, true
		return
	case t.Container.Schema == "":
		j.needsKeeper, j.makesDatabase = true, true
		j.openDatabase()
		j.addInside(j.byKeeper(revokingSchemas, "REVOKE ALL ON SCHEMA "+publicSchema+" FROM PUBLIC"))
	default:
		j.needsKeeper, j.needsEntrance = true, true
		j.addInside(j.byKeeper(makingContainers, "CREATE SCHEMA "+ident(t.Container.Schema)+" AUTHORIZATION "+ident(j.keeper)))
	}
	closing := j.withRightsOf(revokingObjects, "ALTER DEFAULT PRIVILEGES FOR ROLE ", t.OwnerRole)
	closing.item, closing.tail = ident(t.OwnerRole), " REVOKE EXECUTE ON ROUTINES FROM PUBLIC"
	j.addInside(closing)
}

func (j *job) openDatabase() {
	name := j.Target.Container.Database
	opening := []statement{closeToPublic(name), allowConnections(name)}
	if !j.superuser {
		opening = append(opening, j.admitAdmin(name))
	}
	for _, st := range opening {
		j.opening = append(j.opening, j.byKeeper(0, st.head))
	}
}

func (j *job) attribute(c *fact.Change) {
	switch {
	case c.Name == attrOpen && c.Op == fact.Add:
		j.openDatabase()
	case c.Name == attrOwner && c.Op == fact.Add:
		j.reclaim(c)
	case c.Name == attrOwnsObjects:
		owner := j.Target.OwnerRole
		j.addInside(j.byKeeper(reassigning, "REASSIGN OWNED BY "+ident(c.Subject)+" TO "+ident(owner), c.Subject, owner))
	}
}

// reclaim hands a container back to its keeper.
func (j *job) reclaim(c *fact.Change) {
	j.needsKeeper = true
	st := statement{head: "ALTER " + objectSQL(c.Object) + " OWNER TO " + ident(j.keeper)}
	for _, f := range j.Live {
		if f.Kind == fact.Attribute && f.Name == attrOwner && isOwnRole(&j.Target, f.Value) {
			st = j.byKeeper(0, st.head, f.Value)
		}
	}
	if c.Object.Type == fact.Schema {
		j.needsEntrance = true
		j.addApart(placeOf(&j.Target), st)
	} else {
		j.addApart(place{}, st)
	}
}

// extension installs it as the owner, so that the server allows only trusted ones, and so that the
// owner can restore a dump that mentions it.
func (j *job) extension(c *fact.Change) {
	if c.Op == fact.Remove {
		return
	}
	owner := c.Grantor
	if owner == "" {
		owner = j.Target.OwnerRole
	}
	j.addApart(placeOf(&j.Target), j.byRole(0, "CREATE EXTENSION IF NOT EXISTS "+ident(c.Name)+" SCHEMA "+publicSchema+" CASCADE", owner))
}
