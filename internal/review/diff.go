package review

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/source/manifest"
	"github.com/grantd/grantd/sync/admit"
)

// Diff is who gains or loses what from one revision to another.
type Diff struct {
	Old string `json:"old"`
	New string `json:"new"`
	// Problems is what is wrong with the new revision's files and profiles.
	Problems tenant.Problems `json:"problems"`
	// Tenants has those that change, with the events that most need a reviewer's eye first.
	Tenants []TenantChange `json:"tenants"`
}

// Event is what happens to a tenant or a user.
type Event string

// The events.
const (
	Deleted    Event = "deleted" // it is removed, and its data will be dropped
	Removed    Event = "removed"
	Denied     Event = "denied"
	Blocked    Event = "blocked" // it is invalid, collides, or would move
	Unselected Event = "unselected"
	Changed    Event = "changed"
	Added      Event = "added"
)

// events lists the events in the order in which they are shown.
func events() []Event { return []Event{Deleted, Removed, Denied, Blocked, Unselected, Changed, Added} }

// TenantChange is what changes for one tenant.
type TenantChange struct {
	Name      string           `json:"name"`
	Store     string           `json:"store"`
	Container tenant.Container `json:"container,omitzero"` // left out where only a config could tell
	Event     Event            `json:"event"`
	// Attention says that something is removed, refused or marked for deletion.
	Attention bool            `json:"attention"`
	Notes     []string        `json:"notes,omitempty"`
	Problems  tenant.Problems `json:"problems,omitempty"`
	Fields    []FieldChange   `json:"fields,omitempty"`
	Users     []UserChange    `json:"users,omitempty"`
}

// UserChange is what changes for one user.
type UserChange struct {
	Name   string        `json:"name"`
	Event  Event         `json:"event"`
	Gained []Right       `json:"gained,omitempty"`
	Lost   []Right       `json:"lost,omitempty"`
	Fields []FieldChange `json:"fields,omitempty"`
}

// Compare works out a diff. The newer revision may leave out the data of files whose hash is the older's.
func (r Reviewer) Compare(older, newer *source.Revision) (*Diff, error) {
	admitter, err := admit.New(r.Config, r.Resolvers, r.Rules)
	if err != nil {
		return nil, err
	}
	oldFiles, err := manifest.Read(nil, older)
	if err != nil {
		return nil, fmt.Errorf("read the old revision: %w", err)
	}
	newFiles, err := manifest.Read(oldFiles, newer)
	if err != nil {
		return nil, fmt.Errorf("read the new revision: %w", err)
	}
	before := admitter.Admit(oldFiles)
	after := admitter.Admit(newFiles)
	diff := &Diff{Old: older.ID, New: newer.ID, Tenants: []TenantChange{}}
	diff.Problems = append(tenant.Problems{}, slices.Concat(after.Unreadable, after.Loose)...)
	renames := r.renames(before, after)
	for name, was := range before.Declarations {
		if after.Declarations[name] == nil && !was.Unselected {
			diff.Tenants = append(diff.Tenants, r.removal(was, after, renames[name]))
		}
	}
	for name, now := range after.Declarations {
		if was := before.Declarations[name]; was != now {
			if change, ok := r.change(was, now, renames[name]); ok {
				diff.Tenants = append(diff.Tenants, change)
			}
		}
	}
	slices.SortFunc(diff.Tenants, func(a, b TenantChange) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Name, b.Name))
	})
	return diff, nil
}

// renames pairs each tenant that leaves with a new one that asks for its data, both ways.
func (r Reviewer) renames(before, after *admit.Result) map[string]string {
	vacated, pairs := map[home]string{}, map[string]string{}
	for name, was := range before.Declarations {
		if after.Declarations[name] == nil && !was.Unselected && !refused(was) {
			vacated[r.homeOf(was)] = name
		}
	}
	for name, now := range after.Declarations {
		if former := vacated[r.homeOf(now)]; former != "" && before.Declarations[name] == nil {
			pairs[name], pairs[former] = former, name
		}
	}
	return pairs
}

func (c *TenantChange) rank() int {
	rank := slices.Index(events(), c.Event)
	if !c.Attention {
		rank += len(events())
	}
	return rank
}

func (c *TenantChange) note(format string, args ...any) {
	c.Notes = append(c.Notes, fmt.Sprintf(format, args...))
}

func (r Reviewer) start(d *admit.Declaration, event Event) TenantChange {
	c := TenantChange{Name: d.Tenant.Name, Store: d.Tenant.Spec.Store, Event: event, Attention: event != Changed && event != Added}
	if spec := d.Tenant.Spec; r.Config != nil || spec.Database != "" || spec.Prefix != "" {
		c.Container = d.Names.Container
	}
	return c
}

func (r Reviewer) removal(was *admit.Declaration, after *admit.Result, newName string) TenantChange {
	c := r.start(was, Removed)
	switch spec := was.Tenant.Spec; {
	case spec.DeletionPolicy == tenant.Delete && r.Config == nil:
		c.Event = Deleted
		c.note("its logins are locked, and when the grace ends its data is DELETED if the store sets allowDelete")
	case spec.DeletionPolicy == tenant.Delete && r.mayDelete(was.Tenant):
		c.Event = Deleted
		c.note("its logins are locked, and after %s its data is DELETED", r.Config.Removal.Grace)
	case len(was.Invalid) > 0:
		c.note("its logins are locked; its declaration was invalid, so the last one applied says whether its data stays")
	default:
		c.note("its logins are locked, and its data is retained")
	}
	switch {
	case len(after.Unreadable) > 0:
		c.note("the removal is held for as long as a file cannot be read")
	case newName != "":
		c.note("tenant %q asks for its data, so the removal is held for `grantd approve`", newName)
	case len(after.Declarations) == 0:
		c.note("the source would declare nothing, so the removal is held for `grantd approve`")
	}
	c.Users = compareUsers(was, nil, true)
	return c
}

// change compares two verdicts on one name, of which the first may be nil.
func (r Reviewer) change(was, now *admit.Declaration, formerName string) (TenantChange, bool) {
	selected := was != nil && !was.Unselected
	if now.Unselected {
		c := r.start(now, Unselected)
		c.note("it no longer matches the selector, so it is blocked here until another instance takes it over")
		return c, selected
	}
	c := r.start(now, Added)
	if selected {
		c.Event = Changed
	} else {
		was = nil
	}
	c.Problems = problemsOf(now)
	if len(now.Invalid) > 0 {
		c.Event, c.Attention = Blocked, true
		c.note("nothing changes for it until the declaration is mended")
		return c, true
	}
	// What a refused declaration asked for may never have been granted, so it is no baseline for gains.
	wasRefused := was != nil && refused(was)
	mended := wasRefused && len(c.Problems) == 0
	if mended {
		c.note("its old declaration was refused, so all of its access is shown as gained")
	}
	c.Fields = compareFields(tenantFields(was), tenantFields(now))
	c.Users = compareUsers(was, now, !mended)
	if was != nil && wasRefused == (len(c.Problems) > 0) && len(c.Fields)+len(c.Users) == 0 && !r.moves(was, now) {
		return c, false
	}
	r.weigh(&c, was, now)
	if formerName != "" && c.Event == Added {
		c.Event, c.Attention = Blocked, true
		c.note("a tenant cannot be renamed, and %s is still the data of tenant %q", now.Names.Container, formerName)
	}
	return c, true
}

func refused(d *admit.Declaration) bool { return len(d.Invalid)+len(d.Denied)+len(d.Collisions) > 0 }

// weigh decides whether a valid declaration's change needs attention.
func (r Reviewer) weigh(c *TenantChange, was, now *admit.Declaration) {
	switch replaced := replacedLogin(was, now); {
	case was != nil && len(was.Invalid) == 0 && r.moves(was, now):
		c.Event = Blocked
		c.note("a tenant never moves; it stays at %s on store %q and keeps working", was.Names.Container, was.Tenant.Spec.Store)
	case len(now.Denied) > 0:
		c.Event = Denied
		c.note("nothing that it adds is granted, and what it takes away still goes")
	case replaced != "":
		c.Event = Blocked
		c.note("the login of user %q is never replaced; add a user with a new name, and remove this one", replaced)
	case len(now.Collisions) > 0:
		c.Event = Blocked
		c.note("of two declarations that collide, only the one already applied works")
	case now.Tenant.Spec.Paused:
		c.note("it is paused, so its changes wait")
	}
	marked := now.Tenant.Spec.DeletionPolicy == tenant.Delete && was != nil && was.Tenant.Spec.DeletionPolicy != tenant.Delete
	if marked && r.mayDelete(now.Tenant) {
		c.note("removing it will from now on delete its data")
	}
	c.Attention = c.Event == Blocked || c.Event == Denied || marked ||
		slices.ContainsFunc(c.Users, func(u UserChange) bool { return u.Event == Removed })
}

// home is where a tenant's data lives.
type home struct {
	store string
	tenant.Container
}

func (r Reviewer) homeOf(d *admit.Declaration) home {
	t, container := d.Tenant, d.Names.Container
	// With no config the default is taken for a database, and the same prefix typed out is no move.
	if r.Config == nil && container.Prefix == "/"+t.Name+"/" {
		container = tenant.Container{Database: tenant.Derive(t.Name)}
	}
	return home{t.Spec.Store, container}
}

func (r Reviewer) moves(was, now *admit.Declaration) bool { return r.homeOf(was) != r.homeOf(now) }

// replacedLogin returns a user whose login would have to be dropped and made again, or nothing.
func replacedLogin(was, now *admit.Declaration) string {
	if was == nil || refused(was) {
		return ""
	}
	for i, user := range now.Tenant.Spec.Users {
		j := slices.IndexFunc(was.Tenant.Spec.Users, func(u tenant.User) bool { return u.Name == user.Name })
		if j < 0 {
			continue
		}
		old := was.Tenant.Spec.Users[j]
		if now.Names.Users[i].Login != was.Names.Users[j].Login || user.Entra != old.Entra ||
			user.Auth != old.Auth && (user.Auth.Cloud() || old.Auth.Cloud()) {
			return user.Name
		}
	}
	return ""
}

// compareUsers lists the users that change. Either declaration may be nil. Without a baseline,
// all that the newer one gives counts as gained.
func compareUsers(was, now *admit.Declaration, baseline bool) []UserChange {
	oldUsers, newUsers := usersOf(was), usersOf(now)
	names := slices.Collect(maps.Keys(newUsers))
	for name := range oldUsers {
		if newUsers[name] == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var changes []UserChange
	for _, name := range names {
		before, after := oldUsers[name], newUsers[name]
		if baseline && reflect.DeepEqual(before, after) {
			continue
		}
		had, has := rightsOf(was, before), rightsOf(now, after)
		c := UserChange{Name: name, Event: Changed, Lost: had.without(has)}
		if !baseline {
			had, before = rights{}, nil
		}
		if c.Gained = has.without(had); after == nil {
			c.Event = Removed
		} else if c.Fields = compareFields(userFields(before), userFields(after)); oldUsers[name] == nil {
			c.Event = Added
		}
		if c.Event != Changed || len(c.Gained)+len(c.Lost)+len(c.Fields) > 0 {
			changes = append(changes, c)
		}
	}
	return changes
}

func usersOf(d *admit.Declaration) map[string]*tenant.User {
	if d == nil {
		return nil
	}
	users := make(map[string]*tenant.User, len(d.Tenant.Spec.Users))
	for i, user := range d.Tenant.Spec.Users {
		users[user.Name] = &d.Tenant.Spec.Users[i]
	}
	return users
}
