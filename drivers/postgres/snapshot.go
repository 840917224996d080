package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"maps"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/grantd/grantd/drivers"
)

// readersAtOnce bounds the connections that one survey uses.
const readersAtOnce = 3

//go:embed sql/ancestors.sql
var ancestorsSQL string

// snapshot is what the catalogs say about some tenants.
type snapshot struct {
	databases map[string]*database
	roles     map[string]*role
	ancestors map[string][]string // of the logins being adopted: every role that each is a member of
	strangers map[string]stranger
	elsewhere map[confined][]outsideRight
	contents  map[place]*contents // of the databases that were entered
	failed    map[place]error     // the databases that could not be read
}

func (s *session) takeSnapshot(ctx context.Context, targets []*drivers.Target) (*snapshot, error) {
	snap := &snapshot{
		ancestors: map[string][]string{}, strangers: map[string]stranger{}, elsewhere: map[confined][]outsideRight{},
		contents: map[place]*contents{}, failed: map[place]error{},
	}
	byDatabase := map[place][]*drivers.Target{}
	var names, adopting, databases []string
	grantees := []string{s.admin}
	for i, t := range targets {
		at := placeOf(t)
		if byDatabase[at] = append(byDatabase[at], t); len(byDatabase[at]) == 1 {
			databases = append(databases, at.database)
		}
		names = append(names, ownRoles(t)...)
		if i == 0 || t.Group != targets[i-1].Group || at != placeOf(targets[i-1]) {
			doors := entrancesOf(s.keeperOf(t), at.database)
			grantees = append(grantees, s.keeperOf(t), doors.readers, doors.writers)
		}
		for _, l := range t.Logins {
			if t.Adopting && l.Adopted {
				adopting = append(adopting, l.Name)
			}
		}
	}
	err := s.atHome(ctx, func(ctx context.Context, c *connection) (err error) {
		if snap.databases, err = readDatabases(ctx, c, databases, append(grantees, names...)); err != nil {
			return err
		}
		return readAncestors(ctx, c, adopting, snap.ancestors)
	})
	if err != nil {
		return nil, err
	}

	var mu sync.Mutex
	visits, fromHome := s.planVisits(snap, byDatabase)
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(readersAtOnce)
	readers.Go(func() error {
		return s.atHome(ctx, func(ctx context.Context, c *connection) (err error) {
			if snap.roles, err = s.readRoles(ctx, c, names); err != nil {
				return err
			}
			return c.ask(ctx, func(b *pgx.Batch) { fromHome.queue(b, snap.elsewhere) })
		})
	})
	for at, q := range visits {
		readers.Go(func() error {
			in, err := s.visit(ctx, at, q)
			if isStoreWide(err) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if snap.failed[at] = err; err == nil {
				snap.contents[at] = in
			}
			return nil
		})
	}
	if err := readers.Wait(); err != nil {
		return nil, err
	}
	for _, in := range snap.contents {
		maps.Copy(snap.elsewhere, in.elsewhere)
	}
	return snap, nil
}

// planVisits says what to ask in each database that must be entered, and what can be asked at home.
func (s *session) planVisits(snap *snapshot, byDatabase map[place][]*drivers.Target) (visits map[place]*question, fromHome confinement) {
	visits = map[place]*question{}
	for at, all := range byDatabase {
		db := snap.databases[at.database]
		q := questionFor(all)
		if db != nil && db.enterable() && slices.ContainsFunc(all, func(t *drivers.Target) bool { return s.looksInside(t, db) }) {
			visits[at] = q
		}
		for _, t := range all {
			if at.brief || visits[at] == nil {
				snap.confine(&fromHome, t, "")
			} else {
				snap.confine(&q.confinement, t, t.Container.Schema)
			}
		}
	}
	return visits, fromHome
}

func (s *session) visit(ctx context.Context, at place, q *question) (in *contents, err error) {
	err = s.at(ctx, at, func(ctx context.Context, c *connection) error {
		in, err = readContents(ctx, c, q)
		return err
	})
	return in, err
}

// looksInside reports whether a survey needs what is in the database. One that a tenant only
// collides with is a stranger's, and is not entered.
func (s *session) looksInside(t *drivers.Target, db *database) bool {
	return t.Container.Schema != "" || !t.Drop && (t.Adopted || db.owner == s.keeperOf(t))
}

// confine asks what a tenant's roles, and those that its newly adopted logins belong to, hold elsewhere.
func (snap *snapshot) confine(c *confinement, t *drivers.Target, schema string) {
	for _, name := range ownRoles(t) {
		c.add(name, t.Container.Database, schema)
		for _, ancestor := range snap.ancestors[name] {
			c.add(ancestor, t.Container.Database, schema)
		}
	}
}

func readAncestors(ctx context.Context, c *connection, logins []string, found map[string][]string) error {
	if len(logins) == 0 {
		return nil
	}
	return c.ask(ctx, func(b *pgx.Batch) {
		var login, ancestor string
		each(b, ancestorsSQL, []any{logins}, []any{&login, &ancestor}, func() { found[login] = append(found[login], ancestor) })
	})
}
