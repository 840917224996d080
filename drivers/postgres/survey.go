package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

// The names of attributes that are not keywords of ALTER ROLE.
const (
	attrOwner       = "owner"
	attrOpen        = "allow connections"
	attrOwnsObjects = "owner of objects"
	attrIdentity    = "Entra identity"
	attrInherit     = "inherit"
	attrLimit       = "connection limit"
	attrValidUntil  = "valid until"

	yes, no = "true", "false"
)

// surveyor works out one tenant's survey from a snapshot.
type surveyor struct {
	*session
	*snapshot
	*drivers.Target
	keeper string
	doors  entrances

	// The container as it is, or as it will be once made.
	db       *database
	in       *contents
	schemas  []*schema
	foreseen bool

	// owner is the role that owner logins work as: the owner role, unless the container was adopted.
	owner   string
	holders []rights

	agreed  []fact.Fact    // both wanted and live, as nearly all are
	result  drivers.Survey // with the other facts
	unknown map[string]bool
	beyond  map[string][]string // by login: the notes on rights of its own that grantd cannot take away
	lacks   []lack              // what keeps the admin from managing the container
}

func (s *session) Survey(ctx context.Context, targets []drivers.Target) ([]drivers.Survey, error) {
	surveys := make([]drivers.Survey, len(targets))
	return surveys, s.survey(ctx, targets, func(i int, v *surveyor) { surveys[i] = v.finish() })
}

// survey calls done with the finished surveyor of each target.
func (s *session) survey(ctx context.Context, targets []drivers.Target, done func(int, *surveyor)) error {
	all, todo := make([]*drivers.Target, len(targets)), make([]int, len(targets))
	for i := range targets {
		all[i], todo[i] = &targets[i], i
	}
	snap, err := s.takeSnapshot(ctx, all)
	// Few tenants have anything to do with strangers. Those are surveyed again once these have been read.
	var scratch []fact.Fact
	for err == nil {
		unknown := map[string]bool{}
		todo = slices.DeleteFunc(todo, func(i int) bool {
			v := surveyor{session: s, snapshot: snap, Target: all[i], keeper: s.keeperOf(all[i]), agreed: scratch[:0]}
			v.run()
			if maps.Copy(unknown, v.unknown); len(v.unknown) == 0 {
				done(i, &v)
			}
			scratch = v.agreed
			return len(v.unknown) == 0
		})
		if len(todo) == 0 {
			return nil
		}
		err = s.readStrangers(ctx, slices.Collect(maps.Keys(unknown)), snap.strangers)
	}
	return fmt.Errorf("read catalogs: %w", err)
}

func (v *surveyor) finish() drivers.Survey {
	r := v.result
	if len(r.Want) == 0 && len(r.Live) == 0 {
		r.Live = slices.Clip(slices.Clone(v.agreed))
		r.Want = r.Live
	} else {
		r.Want, r.Live = slices.Concat(v.agreed, r.Want), slices.Concat(v.agreed, r.Live)
	}
	return r
}

func (v *surveyor) run() {
	v.owner = v.OwnerRole
	if v.shared() {
		v.doors = entrancesOf(v.keeper, v.Container.Database)
	}
	visible := v.container()
	if visible && v.Adopted {
		v.owner = v.adoptedOwner()
	}
	v.ownerRole()
	for i := range v.Logins {
		v.login(&v.Logins[i])
	}
	if visible {
		v.privileges()
		v.noteAllData()
	}
	v.noteOutsideRights()
	if v.Adopting {
		v.judgeAdoption()
	}
}

func (v *surveyor) shared() bool { return v.Container.Schema != "" }

// want records a fact that should be true, and whether it is.
func (v *surveyor) want(f fact.Fact, isLive bool) {
	if isLive {
		v.agreed = append(v.agreed, f)
	} else {
		v.result.Want = append(v.result.Want, f)
	}
}

// unwanted records a fact that is true and should not be.
func (v *surveyor) unwanted(f fact.Fact) { v.result.Live = append(v.result.Live, f) }

func (v *surveyor) outside(f fact.Fact) { v.result.Outside = append(v.result.Outside, f) }

func (v *surveyor) compare(f fact.Fact, isWanted, isLive bool) {
	if isWanted {
		v.want(f, isLive)
	} else if isLive {
		v.unwanted(f)
	}
}

func (v *surveyor) note(format string, args ...any) string {
	note := fmt.Sprintf(format, args...)
	if !slices.Contains(v.result.Notes, note) {
		v.result.Notes = append(v.result.Notes, note)
	}
	return note
}

// noteBeyond notes a right of one of the tenant's own roles that grantd cannot take away.
func (v *surveyor) noteBeyond(role, format string, args ...any) {
	if v.beyond == nil {
		v.beyond = map[string][]string{}
	}
	v.beyond[role] = append(v.beyond[role], v.note(format, args...))
}

func (v *surveyor) fail(err error) {
	if v.result.Err == nil {
		v.result.Err = err
	}
}

func (v *surveyor) invalid(format string, args ...any) {
	v.fail(fault.New(fault.Invalid, fmt.Errorf(format, args...)))
}

// await records a declared object that does not exist yet.
func (v *surveyor) await(o fact.Object) {
	what := string(o.Type) + " " + strconv.Quote(o.Name)
	switch {
	case o.Type == fact.Schema:
		what = "schema " + strconv.Quote(o.Schema)
	case o.Column != "":
		what = "column " + strconv.Quote(o.Column) + " of " + what
	}
	if o.Type != fact.Schema && o.Schema != schemaOf(&tenant.Grant{}, v.Container) {
		what += " in schema " + strconv.Quote(o.Schema)
	}
	if !slices.Contains(v.result.Pending, what) {
		v.result.Pending = append(v.result.Pending, what)
	}
}

// stranger returns what is known of a role, and asks for it to be read if nothing is.
func (v *surveyor) stranger(name string) stranger {
	r, known := v.strangers[name]
	if !known {
		if v.unknown == nil {
			v.unknown = map[string]bool{}
		}
		v.unknown[name] = true
	}
	return r
}

// mayActAs reports whether Apply can send statements as this role.
func (v *surveyor) mayActAs(name string) bool {
	return v.superuser || name == v.keeper || name == v.admin || isOwnRole(v.Target, name) || v.stranger(name).mayBecome
}

// container surveys the database and schema themselves. It reports whether the survey can go on to
// the privileges, which otherwise wait for the next one.
func (v *surveyor) container() (visible bool) {
	object := containerObject(v.Container)
	v.db, v.in = v.databases[object.Database], v.contents[placeOf(v.Target)]
	if err := v.failed[placeOf(v.Target)]; err != nil && !v.collidesWithDatabase() {
		v.fail(fmt.Errorf("read database %q: %w", object.Database, err))
	}
	if v.shared() {
		v.compare(fact.Fact{Kind: fact.SharedDatabase, Object: databaseObject(object.Database)}, v.db != nil || !v.Drop, v.db != nil)
	}
	exists, owner := v.db != nil, ""
	switch {
	case v.shared() && v.in != nil:
		if s := v.in.schemas[object.Schema]; s != nil {
			owner = s.owner
		}
		exists = owner != ""
	case v.shared():
		exists = false
		if v.db != nil && !v.db.enterable() && !v.collidesWithDatabase() && (v.db.owner != v.admin || !v.db.halfMade()) {
			v.fail(v.cannotEnter(v.db))
		}
	case exists:
		owner = v.db.owner
	}
	v.compare(fact.Fact{Kind: fact.Container, Object: object}, !v.Drop, exists)

	switch {
	case v.Drop:
		if v.shared() && v.db != nil {
			v.databasePrivileges()
		}
		return false
	case !exists:
		v.foresee()
		return true
	case !v.Adopted && owner != v.keeper:
		v.want(fact.Fact{Kind: fact.Attribute, Object: object, Name: attrOwner, Value: v.keeper}, false)
		v.unwanted(fact.Fact{Kind: fact.Attribute, Object: object, Name: attrOwner, Value: owner})
		return false
	case v.in == nil && v.Adopted:
		v.fail(v.cannotEnter(v.db))
		return false
	case v.in == nil:
		v.want(fact.Fact{Kind: fact.Attribute, Object: object, Name: attrOpen, Value: yes}, v.db.enterable())
		return false
	}
	v.schemas = v.in.schemasOf(object.Schema)
	if v.shared() {
		v.entrance()
	}
	return true
}

// collidesWithDatabase reports whether a schema tenant names a database that cannot be its own, so
// that the caller has a conflict to report, whatever is inside.
func (v *surveyor) collidesWithDatabase() bool {
	return v.shared() && !v.db.madeShared && !v.Adopted && v.roles[v.OwnerRole] == nil && !v.Store.Adoptable.Match(v.db.name)
}

// foresee describes a container that does not exist as it will be when it has just been made.
func (v *surveyor) foresee() {
	s := &schema{name: schemaOf(&tenant.Grant{}, v.Container), owner: v.keeper}
	made := &contents{schemas: map[string]*schema{s.name: s}}
	if v.in != nil {
		made.defaults = v.in.defaults // they outlive a schema
	}
	v.schemas, v.in, v.foreseen = []*schema{s}, made, true
	switch {
	case !v.shared():
		v.db = &database{name: v.Container.Database, owner: v.keeper}
	case v.db == nil || v.db.halfMade():
		v.db = &database{name: v.Container.Database, owner: v.admin}
	case v.Adopting && !v.db.mayShare:
		v.lack(v.cannotGrant(databaseObject(v.db.name), v.db.owner))
	}
}

// entrance surveys what lets the keeper's tenants into a shared database. One fact stands for all of it.
func (v *surveyor) entrance() {
	open := v.db.admits(v.keeper, v.doors)
	if !open && !v.db.mayShare && v.Adopting {
		v.lack(v.cannotGrant(databaseObject(v.db.name), v.db.owner))
	}
	v.want(fact.Fact{Kind: fact.Privilege, Subject: v.doors.readers, Name: "connect", Object: databaseObject(v.db.name)}, open)
}

// outsideRights returns what a role holds beyond the container.
func (v *surveyor) outsideRights(role string) []outsideRight {
	return v.elsewhere[confined{role, v.Container.Database, v.Container.Schema}]
}

// noteAllData reports the strangers that reach the tenant with no grant on its objects.
func (v *surveyor) noteAllData() {
	for _, login := range v.db.allData {
		if !isOwnRole(v.Target, login) && !v.Store.KeepGrantees.Match(login) {
			v.note("login %q reaches this tenant's data as a member of pg_read_all_data or pg_write_all_data", login)
		}
	}
}

func (v *surveyor) noteOutsideRights() {
	if len(v.elsewhere) == 0 {
		return
	}
	for _, name := range ownRoles(v.Target) {
		for _, right := range v.outsideRights(name) {
			v.noteBeyond(name, "role %q %s, outside this tenant", name, right)
		}
	}
}
