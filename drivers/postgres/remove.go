package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/internal/fault"
)

const (
	disconnectTimeout = 5 * time.Second
	disconnectPoll    = 5 * time.Millisecond
)

var (
	//go:embed sql/holdings.sql
	holdingsSQL string
	//go:embed sql/dependents.sql
	dependentsSQL string
)

// termination ends these logins' connections, which takes their privileges.
func (j *job) termination(logins []string) transaction {
	t := transaction{keeper: j.keeper, undone: true}
	for _, login := range logins {
		st := j.byKeeper(0, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename IN (", login)
		st.item, st.tail = literal(login), ")"
		t.statements = append(t.statements, st)
	}
	return t
}

// disconnectAll ends some logins' connections, and waits until they have gone. A role that is
// dropped under a connection leaves it working, and beyond reach.
func (a *applier) disconnectAll(ctx context.Context, loginsOf func(*job) []string) {
	var logins []string
	for _, j := range a.jobs {
		if j.err == nil {
			logins = append(logins, loginsOf(j)...)
		}
	}
	if len(logins) == 0 {
		return
	}
	// A login that stays open may connect again at once, so it is these processes that must go.
	doomed, err := a.connectionsOf(ctx, logins)
	a.failAll(err)
	connected := func(j *job) []string {
		return slices.DeleteFunc(slices.Clone(loginsOf(j)), func(login string) bool { return len(doomed[login]) == 0 })
	}
	a.together(ctx, func(j *job) transaction { return j.termination(connected(j)) })

	waiting := func(j *job) bool { return j.err == nil && len(connected(j)) > 0 }
	pause := disconnectPoll
	for deadline := time.Now().Add(disconnectTimeout); slices.ContainsFunc(a.jobs, waiting) && time.Now().Before(deadline); pause *= 2 {
		select {
		case <-time.After(min(pause, time.Until(deadline))):
		case <-ctx.Done():
		}
		left, err := a.connectionsOf(ctx, logins)
		a.failAll(err)
		for login, pids := range doomed {
			doomed[login] = slices.DeleteFunc(pids, func(pid int32) bool { return !slices.Contains(left[login], pid) })
		}
	}
	for _, j := range a.jobs {
		if waiting(j) {
			j.err = fmt.Errorf("the connections of %s did not end within %s", list(connected(j), ident), disconnectTimeout)
		}
	}
}

func (s *session) connectionsOf(ctx context.Context, logins []string) (map[string][]int32, error) {
	pids := map[string][]int32{}
	return pids, s.atHome(ctx, func(ctx context.Context, c *connection) error {
		return c.ask(ctx, func(b *pgx.Batch) {
			var login string
			var pid int32
			const query = "SELECT pg_get_userbyid(usesysid), pid FROM pg_stat_get_activity(NULL) WHERE pg_get_userbyid(usesysid) = ANY ($1::name[])"
			each(b, query, []any{logins}, []any{&login, &pid}, func() { pids[login] = append(pids[login], pid) })
		})
	})
}

// remove drops containers, and then roles.
func (a *applier) remove(ctx context.Context) {
	a.each(func(j *job) error {
		switch {
		case !j.dropsContainer:
			return nil
		case j.Target.Container.Schema == "":
			return j.dropDatabase(ctx)
		}
		return j.dropSchema(ctx)
	})

	var roles []string
	for _, j := range a.jobs {
		if j.err == nil {
			roles = append(roles, j.drops...)
		}
	}
	if len(roles) == 0 {
		return
	}
	holders, err := a.holdings(ctx, roles)
	a.failAll(err)
	for database, names := range holders {
		a.together(ctx, func(j *job) transaction {
			if !slices.ContainsFunc(j.drops, func(role string) bool { return names[role] }) {
				return transaction{}
			}
			return j.release(place{database: database, brief: database != a.home()})
		})
	}
	a.together(ctx, (*job).dropRoles)
}

// holdings returns, for each database that the admin can enter, the roles that own or hold anything there.
func (s *session) holdings(ctx context.Context, roles []string) (map[string]map[string]bool, error) {
	holders := map[string]map[string]bool{}
	return holders, s.atHome(ctx, func(ctx context.Context, c *connection) error {
		return c.ask(ctx, func(b *pgx.Batch) {
			var database, role string
			each(b, holdingsSQL, []any{roles}, []any{&database, &role}, func() {
				if holders[database] == nil {
					holders[database] = map[string]bool{}
				}
				holders[database][role] = true
			})
		})
	})
}

// release passes what the dropped logins own in one database to the owner role, and revokes what
// they hold. The admin does it, since outside the tenant it can revoke more than a keeper can.
func (j *job) release(at place) transaction {
	t := transaction{at: at, lenient: true}
	owner := j.Target.OwnerRole
	logins := slices.DeleteFunc(slices.Clone(j.drops), func(role string) bool { return role == owner })
	add := func(in phase, as, head string, roles []string, tail string) {
		for _, role := range roles {
			t.statements = append(t.statements, statement{phase: in, as: as, head: head, item: ident(role), tail: tail})
		}
	}
	add(reassigning, "", "REASSIGN OWNED BY ", logins, " TO "+ident(owner))
	add(disowning, "", "DROP OWNED BY ", logins, "")
	// Anywhere else, what the owner role owns is data that the tenant's deletion does not cover.
	if len(logins) < len(j.drops) && at.database == j.Target.Container.Database {
		add(disowning, "", "DROP OWNED BY ", []string{owner}, "")
	}
	if len(t.statements) > 0 && !j.superuser {
		lent := append(slices.Clip(logins), owner)
		add(joining, j.keeper, "GRANT ", lent, " TO "+ident(j.admin)+j.options("INHERIT TRUE"))
		add(givingBack, j.keeper, "REVOKE ", lent, " FROM "+ident(j.admin))
	}
	return t
}

func (j *job) dropRoles() (t transaction) {
	for _, role := range j.drops {
		st := j.byKeeper(0, "DROP ROLE ")
		st.item = ident(role)
		st.mend = "REASSIGN OWNED BY " + list(j.drops, ident) + " TO a role that stays; DROP OWNED BY " + list(j.drops, ident) +
			" (as a superuser, in each database that holds them)"
		t.statements = append(t.statements, st)
	}
	return t
}

// dropContainer is sent as the keeper, unless the container was adopted from another owner.
func (j *job) dropContainer() statement {
	head := "DROP " + objectSQL(containerObject(j.Target.Container))
	switch {
	case j.Target.Container.Schema != "":
		head += " CASCADE"
	case j.superuser:
		head += " WITH (FORCE)"
	}
	return j.byKeeper(makingContainers, head)
}

// seize makes the keeper the container's owner, if it is not.
func (j *job) seize(ctx context.Context, at place, owner string) error {
	if owner == j.keeper || j.superuser {
		return nil
	}
	st := statement{head: "ALTER " + objectSQL(containerObject(j.Target.Container)) + " OWNER TO " + ident(j.keeper)}
	switch {
	case isOwnRole(&j.Target, owner):
		st = j.byKeeper(0, st.head, owner)
	case owner != j.admin:
		st.mend = "GRANT " + ident(owner) + " TO " + ident(j.admin)
	}
	return j.insist(ctx, transaction{at: at, keeper: j.keeper, statements: []statement{st}})
}

func (j *job) dropDatabase(ctx context.Context) error {
	name := j.Target.Container.Database
	db, err := j.lookUpDatabase(ctx, name)
	if err != nil || db == nil {
		return err
	}
	if err := j.seize(ctx, place{}, db.owner); err != nil {
		return err
	}
	j.pool.discard(func(c *connection) bool { return c.database == name })
	drop := j.dropContainer()
	return j.sendAlone(ctx, drop.as, drop)
}

func (j *job) dropSchema(ctx context.Context) error {
	at := placeOf(&j.Target)
	var owner, dependent string
	err := j.at(ctx, at, func(ctx context.Context, c *connection) error {
		return c.QueryRow(ctx, dependentsSQL, j.Target.Container.Schema).Scan(&owner, &dependent)
	})
	switch {
	case err != nil, owner == "":
		return err
	case dependent != "":
		return fault.New(fault.Conflict, fmt.Errorf("%s depends on %s, and would be dropped with it; remove that dependency",
			dependent, j.Target.Container))
	}
	if err := j.seize(ctx, at, owner); err != nil {
		return err
	}
	return j.insist(ctx, transaction{at: at, keeper: j.keeper, statements: []statement{j.dropContainer()}})
}
