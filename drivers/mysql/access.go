package mysql

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
)

// Access follows every account's grants and roles to the tenant's database.
func (s *session) Access(ctx context.Context, target drivers.Target) ([]drivers.Reach, error) {
	database := target.Container.Database
	c, err := s.readCatalog(ctx, scope{databases: []string{database}, everyone: true})
	if err != nil {
		return nil, err
	}
	g := reachGraph{catalog: c, database: database, byUser: map[string][]grant{}, common: c.commonRoles()}
	for _, row := range slices.Concat(c.grantsIn[database], c.wildcards) {
		if c.reaches(row, database) {
			g.byUser[row.holder.user] = append(g.byUser[row.holder.user], row)
		}
	}
	for _, user := range slices.Sorted(maps.Keys(c.accounts)) {
		for _, a := range c.accounts[user] {
			if !a.role {
				g.follow(a)
			}
		}
	}
	return g.found, nil
}

// commonRoles returns the roles that every login has: MariaDB's PUBLIC, or MySQL's mandatory ones.
func (c *catalog) commonRoles() []accountID {
	if c.mariaDB {
		return []accountID{{user: fact.Public}}
	}
	var roles []accountID
	for name := range strings.SplitSeq(c.mandatoryRoles, ",") {
		id := splitAccount(name)
		if id.user = strings.Trim(id.user, " `'\""); id.user != "" {
			roles = append(roles, accountID{id.user, cmp.Or(strings.Trim(id.host, " `'\""), anyHost)})
		}
	}
	return roles
}

type reachGraph struct {
	*catalog
	database string
	byUser   map[string][]grant // those that reach the database
	common   []accountID
	found    []drivers.Reach
}

// follow visits an account and each role that it could activate.
func (g *reachGraph) follow(login *account) {
	roles := slices.Concat(g.common, g.roles[login.accountID])
	rows := g.grantsFor(login.accountID, true)
	for _, role := range roles {
		for _, row := range g.grantsWith(login.accountID, role) {
			if !slices.Contains(rows, row) {
				rows = append(rows, row)
			}
		}
	}
	for _, holder := range append([]accountID{login.accountID}, g.closure(roles...)...) {
		if a := g.account(holder); a != nil {
			g.add(login, holder, right{databaseObject(g.database), a.globalOn(g.database)}, "global grant")
		}
	}
	for _, row := range rows {
		how := "direct grant"
		if g.isWildcard(row) {
			how = "wildcard grant on " + row.object.Detail
		}
		if row.object.Type == fact.Database {
			row.object = databaseObject(g.database)
		}
		g.add(login, row.holder, row.right, how)
	}
}

// closure returns these roles and all that they hold in turn, each once.
func (g *reachGraph) closure(roles ...accountID) []accountID {
	var all []accountID
	for todo := slices.Clone(roles); len(todo) > 0; todo = todo[1:] {
		if !slices.Contains(all, todo[0]) {
			all, todo = append(all, todo[0]), append(todo, g.roles[todo[0]]...)
		}
	}
	return all
}

// grantsWith returns the rows that apply while a login has one role active. MySQL then pools the
// login's rows with its roles', and heeds one pattern alone: the database's bare name if that has
// no special character, or else the first in byte order. That is known from 8.0.33 on; for
// earlier releases all are listed.
func (g *reachGraph) grantsWith(login, role accountID) []grant {
	var rows []grant
	holders := g.closure(role)
	if g.mariaDB {
		for _, holder := range holders {
			rows = append(rows, g.grantsFor(holder, false)...)
		}
		return rows
	}
	var patterns []string
	for _, holder := range append(holders, login) {
		for _, row := range g.byUser[holder.user] {
			if row.holder == holder {
				rows = append(rows, row)
			}
			if row.holder == holder && row.object.Type == fact.Database {
				patterns = append(patterns, row.object.Detail)
			}
		}
	}
	if len(patterns) == 0 || !g.atLeast(8, 0, 33) {
		return rows
	}
	heeded := slices.Min(patterns)
	if slices.Contains(patterns, g.database) && !strings.ContainsAny(g.database, "_%") {
		heeded = g.database
	}
	return slices.DeleteFunc(rows, func(row grant) bool { return row.object.Type == fact.Database && row.object.Detail != heeded })
}

// grantsFor returns the rows that the server applies. A role has its own. A login has all that bear
// its name and admit its client, whichever account they were granted to, and the anonymous user's on
// databases; but of the rows for the database as a whole, only the most specific.
func (g *reachGraph) grantsFor(holder accountID, isLogin bool) []grant {
	var onDatabase, onObjects []grant
	rows := g.byUser[holder.user]
	if isLogin && holder.user != "" {
		rows = slices.Concat(rows, g.byUser[""])
	}
	for _, row := range rows {
		switch {
		case row.holder != holder && (!isLogin || g.mariaDB && row.holder.host == "" || !matchHost(row.holder.host, holder.host)):
		case row.object.Type == fact.Database:
			onDatabase = append(onDatabase, row)
		case row.holder.user == holder.user:
			onObjects = append(onObjects, row)
		}
	}
	if len(onDatabase) > 1 {
		best := slices.MaxFunc(onDatabase, g.compareRows)
		onDatabase = slices.DeleteFunc(onDatabase, func(row grant) bool { return g.compareRows(row, best) < 0 })
	}
	return append(onDatabase, onObjects...)
}

// compareRows orders database grants by host, then by exactness. The servers' order among wildcards
// varies with the version, so all of those are taken to apply.
func (g *reachGraph) compareRows(a, b grant) int {
	rank := func(row grant) int {
		switch {
		case g.isWildcard(row):
			return 0
		case row.holder.user == "":
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(precedence(a.holder.host), precedence(b.holder.host)), cmp.Compare(rank(a), rank(b)))
}

func (g *reachGraph) add(login *account, holder accountID, r right, how string) {
	path := how
	switch {
	case g.isEveryone(holder) && holder != login.accountID:
		holder.user, path = fact.Public, fact.Public
	case holder.user != login.user || g.mariaDB && holder.host == "":
		path = "member of " + holder.user
	case holder != login.accountID:
		path = "namesake of " + holder.user + "@" + holder.host
	}
	if path != how && how != "direct grant" {
		path += ", " + how
	}
	for one := range (r.privileges & databasePrivileges).each() {
		g.found = append(g.found, drivers.Reach{
			Login: login.user, Host: login.host, Object: r.object, Privilege: one.name(),
			Path: path, Holder: holder.user, Locked: login.locked,
		})
	}
}
