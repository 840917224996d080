package mysql

import (
	"context"
	"database/sql"
	"slices"
	"strings"
)

// connection is a row of the process list, which does not say which account of that name it uses.
type connection struct {
	id, user, client, database string
	overTCP                    bool
	// unattended is a running event or an unfinished login. Events of a locked definer go on.
	unattended bool
}

func connectionQuery(users []string, found func(connection)) query {
	statement := "SELECT ID, USER, HOST, DB, COMMAND FROM information_schema.PROCESSLIST WHERE COMMAND <> 'Killed' AND " + oneOf("USER", users)
	return query{statement, func(row []string) error {
		c := connection{id: row[0], user: row[1], client: row[2], database: row[3], unattended: row[4] == "Connect"}
		if port := strings.LastIndexByte(c.client, ':'); port >= 0 {
			c.client, c.overTCP = c.client[:port], true
		}
		found(c)
		return nil
	}}
}

func (c connection) admittedBy(host string) bool { return admits(host, c.client, c.overTCP) }

// mayBe reports whether a connection may be a login's. It is not if, of the accounts with that
// name, the server would choose a stranger's for its client.
func (c connection) mayBe(ours hosts, namesakes []*account) bool {
	best := -1
	for _, host := range slices.Concat(ours.declared, ours.former) {
		if c.admittedBy(host) {
			best = max(best, precedence(host))
		}
	}
	return !slices.ContainsFunc(namesakes, func(a *account) bool {
		return !a.role && !ours.isOurs(a.host) && c.admittedBy(a.host) && precedence(a.host) > best
	})
}

// eviction says whose connections to end.
type eviction struct {
	user  string
	match func(c connection, namesakes []*account) bool
}

func (s *session) kill(id string) string {
	if s.killProcedure != "" {
		return "CALL mysql." + s.killProcedure + "(" + id + ")"
	}
	return "KILL CONNECTION " + id
}

// evict ends connections. Nothing else does: one that is open keeps its privileges on the current
// database through REVOKE, ACCOUNT LOCK and even DROP USER.
func (s *session) evict(ctx context.Context, conn *sql.Conn, e *eviction) error {
	var (
		open      []connection
		namesakes []*account
	)
	users := []string{e.user}
	if err := s.read(ctx, conn, connectionQuery(users, func(c connection) { open = append(open, c) })); err != nil || len(open) == 0 {
		return err
	}
	if err := s.read(ctx, conn, s.flavour.accountQuery(oneOf("User", users), false, func(a *account) { namesakes = append(namesakes, a) })); err != nil {
		return err
	}
	for _, c := range open {
		// The process list compares names without case.
		if c.user != e.user || !e.match(c, namesakes) {
			continue
		}
		if _, err := s.write(ctx, conn, s.kill(c.id), callTimeout); err != nil && !isCode(err, errUnknownThread) {
			return err
		}
	}
	return nil
}
