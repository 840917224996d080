package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
)

const (
	// groupSize keeps a keeper's memberships, and the locks of its transaction, few.
	groupSize = 40

	// databaseTimeout is for creating or dropping a database, which may wait for a checkpoint.
	databaseTimeout = 2 * time.Minute

	// sharedComment marks the shared databases that grantd made, and so keeps closed to PUBLIC.
	sharedComment = "Shared by grantd's schema tenants"
)

func (s *session) GroupSize() int { return groupSize }

func (s *session) MakeGroups(ctx context.Context, groups []tenant.Group) error {
	keepers := make([]string, len(groups))
	for i, g := range groups {
		keepers[i] = keeperName(g)
	}
	return s.makeKeepers(ctx, keepers)
}

func (s *session) makeKeepers(ctx context.Context, keepers []string) error {
	err := persist(ctx, func() error {
		missing, err := s.missingRoles(ctx, keepers)
		if err != nil || len(missing) == 0 {
			return err
		}
		var t transaction
		for _, keeper := range missing {
			t.statements = append(t.statements, statement{
				head: "CREATE ROLE " + ident(keeper) + " NOLOGIN CREATEROLE CREATEDB",
				mend: "ALTER ROLE " + ident(s.admin) + " CREATEROLE CREATEDB",
			})
		}
		if !s.superuser {
			grant := "GRANT " + list(missing, ident) + " TO " + ident(s.admin) + s.options("SET TRUE, INHERIT FALSE")
			t.statements = append(t.statements, statement{head: grant})
		}
		return s.send(ctx, t)
	})
	if err != nil {
		return fmt.Errorf("make keepers: %w", err)
	}
	return nil
}

func (s *session) missingRoles(ctx context.Context, names []string) (missing []string, err error) {
	err = s.atHome(ctx, func(ctx context.Context, c *connection) error {
		rows, _ := c.Query(ctx, "SELECT DISTINCT name FROM unnest($1::text[]) AS name WHERE to_regrole(quote_ident(name)) IS NULL", names)
		missing, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return missing, err
}

// createDatabase makes it closed. It copies template0, since tenants can leave things in template1.
func (s *session) createDatabase(name, owner string) statement {
	mend := "ALTER ROLE " + ident(s.admin) + " CREATEDB"
	if owner != s.admin {
		mend += "; " + s.switchTo(owner, 0).mend
	}
	return statement{head: "CREATE DATABASE " + ident(name) + " OWNER " + ident(owner) + " TEMPLATE template0 ALLOW_CONNECTIONS false", mend: mend}
}

func closeToPublic(database string) statement {
	return statement{head: "REVOKE ALL ON DATABASE " + ident(database) + " FROM PUBLIC"}
}

func allowConnections(database string) statement {
	return statement{head: "ALTER DATABASE " + ident(database) + " ALLOW_CONNECTIONS true"}
}

func (s *session) admitAdmin(database string) statement {
	return statement{head: "GRANT CONNECT ON DATABASE " + ident(database) + " TO " + ident(s.admin)}
}

// sendAlone sends a statement that cannot be part of a transaction.
func (s *session) sendAlone(ctx context.Context, as string, st statement) error {
	return s.within(ctx, databaseTimeout, place{database: s.home()}, func(ctx context.Context, c *connection) error {
		if as != "" {
			become := s.switchTo(as, 0)
			become.head = "SET ROLE " + ident(as)
			if err := c.run(ctx, []statement{become}, false); err != nil {
				return err
			}
			defer func() {
				if _, err := c.Exec(ctx, "SET ROLE NONE"); err != nil {
					hangUp(c.Conn)
				}
			}()
		}
		return c.run(ctx, []statement{st}, false)
	})
}

// makeDatabase returns a database that several processes may be making at once.
func (s *session) makeDatabase(ctx context.Context, name string, grantees ...string) (*database, error) {
	db, err := s.lookUpDatabase(ctx, name, grantees...)
	if err != nil || db != nil {
		return db, err
	}
	err = s.sendAlone(ctx, "", s.createDatabase(name, s.admin))
	if err != nil && !hasCode(err, codeDuplicateDatabase, codeUniqueViolation) {
		return nil, err
	}
	if db, err = s.lookUpDatabase(ctx, name); err == nil && db == nil {
		err = fmt.Errorf("database %q was dropped as it was being made", name)
	}
	return db, err
}

func openShared(database string) []statement {
	comment := statement{head: "COMMENT ON DATABASE " + ident(database) + " IS " + literal(sharedComment)}
	return []statement{closeToPublic(database), comment, allowConnections(database)}
}

// admits reports whether a shared database has all that one keeper's tenants need.
func (db *database) admits(keeper string, doors entrances) bool {
	const both = canConnect | canUseTemporary
	return db.acl.heldBy(keeper)&canCreate != 0 && db.acl.heldBy(doors.readers)&canConnect != 0 && db.acl.heldBy(doors.writers)&both == both
}

// admit lets a keeper's tenants into a shared database.
func admit(database, keeper string, missing []string) (statements []statement) {
	for _, door := range missing {
		statements = append(statements, statement{as: keeper, head: "CREATE ROLE " + ident(door) + " NOLOGIN"})
	}
	doors, on := entrancesOf(keeper, database), " ON DATABASE "+ident(database)+" TO "
	return append(statements,
		statement{phase: sharing, head: "GRANT CREATE" + on + ident(keeper)},
		statement{phase: sharing, head: "GRANT CONNECT" + on + ident(doors.readers)},
		statement{phase: sharing, head: "GRANT CONNECT, TEMPORARY" + on + ident(doors.writers)})
}

// share makes a shared database if it is missing, and lets a keeper's tenants in.
func (s *session) share(ctx context.Context, name, keeper string) error {
	doors := entrancesOf(keeper, name)
	return persist(ctx, func() error {
		db, err := s.makeDatabase(ctx, name, keeper, doors.readers, doors.writers)
		if err != nil || db.admits(keeper, doors) {
			return err
		}
		if !db.mayShare {
			return s.cannotShare(db)
		}
		missing, err := s.missingRoles(ctx, []string{doors.readers, doors.writers})
		if err != nil {
			return err
		}
		t := transaction{statements: admit(name, keeper, missing)}
		if db.halfMade() {
			for _, st := range openShared(name) {
				st.phase = sharing
				t.statements = append(t.statements, st)
			}
		}
		return s.send(ctx, t)
	})
}

func (s *session) cannotEnter(db *database) error {
	if !db.allowsConnections {
		return missingPrivilege(allowConnections(db.name).head, "database %q does not allow connections", db.name)
	}
	if db.madeShared {
		return s.cannotShare(db)
	}
	return missingPrivilege(s.admitAdmin(db.name).head, "the admin cannot connect to database %q", db.name)
}

// cannotGrant is the admin's lack of grant options on an object.
func (s *session) cannotGrant(o fact.Object, owner string) lack {
	l := lack{problem: "the admin cannot grant on " + describe(o) + ", which belongs to " + ident(owner)}
	if o.Type != fact.Database {
		l.database = o.Database
	}
	if o.Type == fact.Table || o.Type == fact.Sequence {
		o.Name = "" // there may be thousands
	}
	l.mend = "GRANT ALL ON " + objectSQL(o) + " TO " + ident(s.admin) + " WITH GRANT OPTION"
	return l
}

func (s *session) cannotShare(db *database) error {
	return fault.New(fault.MissingPrivilege, s.cannotGrant(databaseObject(db.name), db.owner))
}
