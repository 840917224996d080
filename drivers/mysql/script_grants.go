package mysql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/internal/fact"
)

// on spells an object after ON. Only a database's own grant is a pattern.
func (s *server) on(o fact.Object) string {
	switch {
	case o.Type == fact.Server:
		return "*.*"
	case o.Type == nominalPattern:
		return identifier(o.Name) + ".*"
	case o.Detail != "":
		return identifier(o.Detail) + ".*"
	case o.Type == fact.Database:
		return identifier(s.exactPattern(o.Database)) + ".*"
	case o.Type == fact.Table:
		return identifier(o.Database) + "." + identifier(o.Name)
	}
	return strings.ToUpper(string(o.Type)) + " " + identifier(o.Database) + "." + identifier(o.Name)
}

// byObject gathers the rights that one statement can name: a table's and its columns'.
func byObject(all rights) []rights {
	var groups []rights
	index := map[fact.Object]int{}
	for _, r := range all {
		whole := r.object
		whole.Column = ""
		i, ok := index[whole]
		if !ok {
			i, index[whole], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// clause spells one group of byObject, as in SELECT (`id`), INSERT ON `shop`.`orders`.
func (s *server) clause(group rights) string {
	var (
		parts     []string
		onColumns privileges
	)
	for _, r := range group {
		if r.object.Column == "" {
			parts = append(parts, r.privileges.sql())
		} else {
			onColumns |= r.privileges
		}
	}
	for one := range onColumns.each() {
		columns := slices.DeleteFunc(slices.Clone(group), func(r right) bool { return r.object.Column == "" || !r.privileges.has(one) })
		parts = append(parts, one.sql()+" ("+join(columns, func(r right) string { return identifier(r.object.Column) })+")")
	}
	return strings.Join(parts, ", ") + " ON " + s.on(group[0].object)
}

func (sc *script) grantStatements(to accountID, all rights) []string {
	var statements []string
	for _, group := range byObject(all) {
		statements = append(statements, "GRANT "+sc.clause(group)+" TO "+sc.quote(to))
	}
	return statements
}

// withinReach leaves out what the admin could not grant or revoke, and returns that too.
func (sc *script) withinReach(all rights) (reachable rights, beyond privileges) {
	for _, r := range all {
		beyond |= r.privileges &^ sc.admin.grantable
		reachable = reachable.with(r.object, r.privileges&sc.admin.grantable)
	}
	return reachable, beyond
}

func (sc *script) grant(e *edit) {
	reachable, beyond := sc.withinReach(e.grant)
	if beyond != 0 {
		sc.errs = append(sc.errs, sc.lacks(beyond.sql(), fmt.Sprintf("to grant it to %q", e.user)))
	}
	for _, statement := range sc.grantStatements(e.at, reachable) {
		sc.add(e.step(), statement)
	}
}

func (sc *script) revoke(e *edit) {
	if !sc.mariaDB {
		for _, role := range e.roles {
			sc.add(e.stepRegardless(), "REVOKE "+sc.quote(role)+" FROM "+sc.quote(e.at))
		}
	}
	reachable, beyond := sc.withinReach(e.revoke)
	switch {
	case e.login != nil && (beyond != 0 || e.revokeDynamic || sc.mariaDB && len(e.roles) > 0):
		sc.reset(e)
		return
	case beyond != 0:
		sc.errs = append(sc.errs, sc.lacks(beyond.sql(), "to revoke it from "+sc.whom(e.accountID)))
	}

	var gained privileges
	for _, r := range e.grant {
		gained |= r.privileges
	}
	for _, group := range byObject(reachable) {
		s := e.stepRegardless()
		// A grant that replaces this one may have failed.
		s.regardless = !slices.ContainsFunc(group, func(r right) bool { return r.privileges&gained != 0 })
		revoke := "REVOKE " + sc.clause(group) + " FROM " + sc.quote(e.at)
		sc.add(s, append([]string{revoke}, sc.grantStatements(e.at, e.collateral(group))...)...)
	}
}

// collateral returns the column rights that are to stay, but that the server takes away with the
// same privilege on their table. They are granted again in the same packet.
func (e *edit) collateral(revoked rights) rights {
	var lost rights
	if revoked[0].object.Type != fact.Table {
		return nil
	}
	for _, r := range e.kept() {
		table := r.object
		if table.Column = ""; r.object.Column != "" {
			lost = lost.with(r.object, r.privileges&revoked.on(table))
		}
	}
	return lost
}

// reset takes away what the admin does not hold itself, such as a hand-made GRANT ALL ON *.*. That
// can only be done by revoking everything, so what is to stay is granted again in the same packet.
func (sc *script) reset(e *edit) {
	kept, _ := sc.withinReach(e.kept())
	// A grant on a table that has gone fails, and must not keep the wider ones from being made.
	slices.SortStableFunc(kept, func(a, b right) int { return min(len(a.object.Name), 1) - min(len(b.object.Name), 1) })
	revoke := "REVOKE ALL PRIVILEGES, GRANT OPTION FROM " + sc.quote(e.at)
	sc.add(e.stepRegardless(), append([]string{revoke}, sc.grantStatements(e.at, kept)...)...)
}
