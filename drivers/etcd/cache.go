package etcd

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"

	"github.com/grantd/grantd/drivers"
)

// maxCopyAge bounds how long an unchanged revision is believed: a restored backup can repeat one.
const maxCopyAge = time.Hour

// revision stays the same while nobody but this session writes to the auth store.
type revision struct {
	known         bool // false on a server that does not tell
	cluster       uint64
	foreignWrites uint64
}

// revisionReader asks the server for its revision. It fails if it finds auth off, which at the
// start of a sweep it makes sure to look for.
type revisionReader func(ctx context.Context, sweep bool) (revision, error)

// cache keeps a copy of the auth store, because reading all of it takes a call for each user and
// each role. Two rules keep it sound:
//
//   - A sweep reads everything again, unless the revision proves that nobody else has written.
//   - A tenant's own users and roles are read again for each survey, unless that proof holds and
//     grantd has not written to them, or this is the survey that the sweep's read was made for.
//
// So between sweeps only what strangers hold can be out of date.
type cache struct {
	from         clientv3.Auth
	readRevision revisionReader

	ownWrites atomic.Uint64 // each raises etcd's auth revision by one
	sweepDue  atomic.Bool
	written   sync.Map // the names of tenants written to since they were last read

	busy     *semaphore.Weighted // guards the rest
	copy     *authStore
	readAt   time.Time
	revision revision        // at readAt; forgotten once it has moved
	surveyed map[string]bool // tenants surveyed since readAt
}

func newCache(from clientv3.Auth, readRevision revisionReader) *cache {
	return &cache{from: from, readRevision: readRevision, busy: semaphore.NewWeighted(1)}
}

func (c *cache) startSweep() { c.sweepDue.Store(true) }

func (c *cache) wroteTo(tenant string) { c.written.Store(tenant, true) }

// look calls use with a copy that is current for the targets. It must not be kept.
func (c *cache) look(ctx context.Context, targets []drivers.Target, use func(*authStore)) error {
	return holding(ctx, c.busy, 1, func() error {
		sweep := c.sweepDue.Swap(false) || c.copy == nil
		if err := c.update(ctx, targets, sweep); err != nil {
			c.revision = revision{}
			c.copy = nil
			return err
		}
		use(c.copy)
		return nil
	})
}

func (c *cache) update(ctx context.Context, targets []drivers.Target, sweep bool) error {
	current, err := c.readRevision(ctx, sweep)
	if err != nil {
		return err
	}
	if current != c.revision {
		c.revision = revision{}
	}
	justRead := sweep && (!c.revision.known || time.Since(c.readAt) > maxCopyAge)
	if justRead {
		if c.copy, err = readAuthStore(ctx, c.from); err != nil {
			return err
		}
		c.readAt, c.revision, c.surveyed = time.Now(), current, map[string]bool{}
	}

	var users, roles []string
	for _, target := range targets {
		_, written := c.written.LoadAndDelete(target.Tenant)
		trusted := justRead || !written && (c.revision.known || c.awaited(target))
		c.surveyed[target.Tenant] = true
		if trusted {
			continue
		}
		for _, login := range target.Logins {
			users = append(append(users, login.Name), c.copy.holders.get(login.Names.Role)...)
			roles = append(roles, login.Names.Role)
		}
	}
	return c.copy.read(ctx, c.from, users, roles)
}

// awaited reports whether this is the sweep's own survey of a tenant. One with a role still to be
// made may have been declared long after the sweep, and its check for conflicts must be fresh.
func (c *cache) awaited(target drivers.Target) bool {
	return !c.surveyed[target.Tenant] && !target.Adopting &&
		!slices.ContainsFunc(target.Logins, func(l drivers.Login) bool { return c.copy.roles[l.Names.Role] == nil })
}
