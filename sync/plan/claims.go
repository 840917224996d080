package plan

import (
	"slices"

	"github.com/grantd/grantd/internal/tenant"
)

// Claims indexes the records of every store and instance by what they take up. The zero value is empty.
type Claims struct {
	exclusive map[tenant.Resource][]holder
	shared    map[tenant.Resource]map[string]holder // by record ID: thousands may share a database
	// occupants includes tombstones, which claim nothing but remember where they were.
	occupants       map[place][]*tenant.Record
	sharedDatabases map[place]int
}

type holder struct {
	record *tenant.Record
	User   string
}

type place struct {
	store string
	tenant.Container
}

// Replace swaps one record for another. Either may be nil.
func (c *Claims) Replace(old, next *tenant.Record) {
	if c.exclusive == nil {
		*c = Claims{
			exclusive: map[tenant.Resource][]holder{}, shared: map[tenant.Resource]map[string]holder{},
			occupants: map[place][]*tenant.Record{}, sharedDatabases: map[place]int{},
		}
	}
	if old != nil {
		c.remove(old)
	}
	if next != nil {
		c.add(next)
	}
}

func (c *Claims) add(r *tenant.Record) {
	for _, claim := range r.Claims() {
		h := holder{r, claim.User}
		switch {
		case !claim.Shared:
			c.exclusive[claim.Resource] = append(c.exclusive[claim.Resource], h)
		case c.shared[claim.Resource] == nil:
			c.shared[claim.Resource] = map[string]holder{r.ID: h}
		default:
			c.shared[claim.Resource][r.ID] = h
		}
	}
	at := place{r.Spec.Store, r.Container}
	c.occupants[at] = append(c.occupants[at], r)
	if r.Container.Schema != "" {
		c.sharedDatabases[databaseOf(at)]++
	}
}

func (c *Claims) remove(r *tenant.Record) {
	for _, claim := range r.Claims() {
		if claim.Shared {
			delete(c.shared[claim.Resource], r.ID)
			continue
		}
		c.exclusive[claim.Resource] = slices.DeleteFunc(c.exclusive[claim.Resource], func(h holder) bool { return h.record == r })
		if len(c.exclusive[claim.Resource]) == 0 {
			delete(c.exclusive, claim.Resource)
		}
	}
	at := place{r.Spec.Store, r.Container}
	c.occupants[at] = slices.DeleteFunc(c.occupants[at], func(other *tenant.Record) bool { return other == r })
	if r.Container.Schema != "" {
		c.sharedDatabases[databaseOf(at)]--
	}
}

func databaseOf(at place) place { return place{at.store, tenant.Container{Database: at.Database}} }

// clashing returns a holder whose claim clashes with this one.
func (c *Claims) clashing(claim tenant.Claim) (holder, bool) { return c.clashingExcept(claim, "") }

func (c *Claims) clashingExcept(claim tenant.Claim, id string) (first holder, found bool) {
	for _, h := range c.exclusive[claim.Resource] {
		if h.record.ID != id {
			return h, true
		}
	}
	if claim.Shared {
		return holder{}, false
	}
	for _, h := range c.shared[claim.Resource] {
		// The same one is named each time, so that the status does not flicker.
		if h.record.ID != id && (!found || h.record.ID < first.record.ID) {
			first, found = h, true
		}
	}
	return first, found
}

// Rival returns another record that has taken up something which next does and old did not, or nil.
func (c *Claims) Rival(old, next *tenant.Record) *tenant.Record {
	var had []tenant.Claim
	if old != nil {
		had = old.Claims()
	}
	for _, claim := range next.Claims() {
		if h, found := c.clashingExcept(claim, next.ID); found && !slices.Contains(had, claim) {
			return h.record
		}
	}
	return nil
}

// lastIn returns the record that has a container, or else the last that had it, or nil.
func (c *Claims) lastIn(store string, container tenant.Container) *tenant.Record {
	return Latest(c.occupants[place{store, container}], func(p tenant.Phase) bool { return p != tenant.Deleted })
}

// sharesDatabase reports whether a schema tenant has ever been given this container's database.
func (c *Claims) sharesDatabase(store string, container tenant.Container) bool {
	return c.sharedDatabases[databaseOf(place{store, container})] > 0
}

// Latest returns the newest record in a preferred phase, or else the newest of all, or nil.
func Latest(records []*tenant.Record, preferred func(tenant.Phase) bool) *tenant.Record {
	var latest *tenant.Record
	for _, r := range records {
		switch {
		case latest == nil:
			latest = r
		case preferred(r.Phase) != preferred(latest.Phase):
			if preferred(r.Phase) {
				latest = r
			}
		case r.CreatedAt.After(latest.CreatedAt), r.CreatedAt.Equal(latest.CreatedAt) && r.ID > latest.ID:
			latest = r
		}
	}
	return latest
}
