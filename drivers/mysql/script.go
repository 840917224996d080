package mysql

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fact"
)

const (
	hiddenHash = "'<hash>'"
	// dropTimeout allows for a database with very many tables.
	dropTimeout = 15 * time.Minute
)

// step is statements that are sent together, or the ending of some connections.
type step struct {
	sql      string
	shown    []string // the statements, with no hash
	eviction *eviction
	timeout  time.Duration

	// logins are those that the step is about. After a failure the later steps for its logins are
	// left out, so that a login is neither opened half-made nor narrowed before its new grant is there.
	logins []string
	// regardless marks a step that only takes access away, and so is tried after a failure too.
	regardless bool
}

// script is one tenant's work as steps.
type script struct {
	*server
	target *drivers.Target
	// live holds the accounts whose hashes may be kept or copied. It is nil for a script that is only shown.
	live map[string][]*account

	founding bool // it makes the tenant's database
	steps    []step
	errs     []error // changes that could not be made into steps
}

// write puts the steps in an order that is safe to cut anywhere: who is to lose everything loses it
// first, additions precede removals, and data goes only when nobody can be using it.
func (sc *script) write(all *edits) {
	for _, e := range all.accounts {
		sc.close(e)
	}
	// DROP DATABASE leaves grants behind, so these go before a new database takes the name.
	for _, e := range all.outsiders {
		sc.revokeFromOutsider(e)
	}
	if sc.founding = all.createDatabase; sc.founding {
		sc.add(step{}, "CREATE DATABASE "+identifier(sc.target.Container.Database))
	}

	staying := slices.DeleteFunc(slices.Clone(all.accounts), func(e *edit) bool { return e.drop })
	sc.createAccounts(staying)
	for _, stage := range []func(*edit){sc.alter, sc.grant, sc.revoke, sc.open} {
		for _, e := range staying {
			stage(e)
		}
	}

	for _, e := range all.accounts {
		sc.retireHost(e)
	}
	for _, f := range all.evictions {
		if login := sc.target.Login(f.Subject); login != nil {
			sc.evictLogin(login, f.Host)
		}
	}
	if all.dropDatabase {
		logins := make([]string, len(sc.target.Logins))
		for i, login := range sc.target.Logins {
			logins[i] = login.Name
		}
		sc.add(step{logins: logins, timeout: dropTimeout}, "DROP DATABASE IF EXISTS "+identifier(sc.target.Container.Database))
	}
	for _, e := range all.accounts {
		if e.drop && !isStagingHost(e.host) && !sc.shadows(e) {
			sc.add(e.step(), sc.dropUser(e))
		}
	}
}

func (e *edit) step() step { return step{logins: []string{e.user}} }

func (e *edit) stepRegardless() step { return step{logins: []string{e.user}, regardless: true} }

func (sc *script) add(s step, statements ...string) {
	s.sql, s.shown = strings.Join(statements, ";\n"), statements
	sc.steps = append(sc.steps, s)
}

// addSecret adds a statement that holds hashes, given a way to spell them.
func (sc *script) addSecret(s step, statement func(spell func(stored string) string) string) {
	s.shown = []string{statement(func(string) string { return hiddenHash })}
	s.sql = statement(func(stored string) string {
		if sc.mariaDB {
			return literal(stored)
		}
		return fmt.Sprintf("0x%x", stored) // the server's own salts hold control characters
	})
	sc.steps = append(sc.steps, s)
}

func (sc *script) dropUser(e *edit) string { return "DROP USER IF EXISTS " + sc.quote(e.accountID) }

// isFormer reports whether an account leaves a login that goes on working through others.
func (sc *script) isFormer(e *edit) bool {
	return e.login.State == drivers.Open && !sc.hostsOf(e.login).isDeclared(e.host)
}

// shadows reports whether the server may choose a former account for clients that are still welcome.
func (sc *script) shadows(e *edit) bool { return sc.isFormer(e) && sc.hostsOf(e.login).cover(e.host) }

// close locks an account at once, unless its clients must first have another to go to.
func (sc *script) close(e *edit) {
	switch {
	case isStagingHost(e.host) && e.drop:
		sc.add(e.step(), sc.dropUser(e))
	case e.lock && !sc.isFormer(e):
		sc.add(e.stepRegardless(), "ALTER USER "+sc.quote(e.at)+" ACCOUNT LOCK")
	}
}

func (sc *script) open(e *edit) {
	if e.unlock {
		sc.add(e.step(), "ALTER USER "+sc.quote(e.at)+" ACCOUNT UNLOCK")
	}
	if e.at != e.accountID {
		sc.add(e.step(), "RENAME USER "+sc.quote(e.at)+" TO "+sc.quote(e.accountID))
	}
}

// retireHost shuts the account at a host that is no longer declared.
func (sc *script) retireHost(e *edit) {
	switch {
	case isStagingHost(e.host) || sc.hostsOf(e.login).isDeclared(e.host) || !e.drop && !e.lock:
		return
	case e.drop && sc.shadows(e):
		sc.add(e.step(), sc.dropUser(e))
	case !e.lock || sc.isFormer(e):
		sc.add(e.step(), "ALTER USER "+sc.quote(e.at)+" ACCOUNT LOCK")
	}
	sc.evict(e.step(), e.login, e.host)
}

func (sc *script) evictLogin(login *drivers.Login, host string) {
	sc.evict(step{logins: []string{login.Name}, regardless: true}, login, host)
}

// evict ends a login's connections. Given a host, it spares those that can only be another host's.
func (sc *script) evict(s step, login *drivers.Login, host string) {
	ours := sc.hostsOf(login)
	s.eviction = &eviction{login.Name, func(c connection, namesakes []*account) bool {
		elsewhere := host != "" && !c.admittedBy(host) && slices.ContainsFunc(ours.declared, c.admittedBy)
		return !elsewhere && c.mayBe(ours, namesakes)
	}}
	sc.addEviction(s, accountID{login.Name, host}.String())
}

func (sc *script) addEviction(s step, whose string) {
	s.shown = []string{"KILL CONNECTION <each connection of " + whose + ">"}
	sc.steps = append(sc.steps, s)
}

// revokeFromOutsider also ends the outsider's connections that have the tenant's database as their
// current one, since those alone keep a revoked privilege.
func (sc *script) revokeFromOutsider(e *edit) {
	sc.revoke(e)
	if sc.isEveryone(e.accountID) || !slices.ContainsFunc(e.revoke, func(r right) bool { return r.object.Type == fact.Database }) {
		return
	}
	s, database := e.step(), sc.target.Container.Database
	namesake := sc.target.Login(e.user)
	s.eviction = &eviction{e.user, func(c connection, namesakes []*account) bool {
		return c.database == database && (namesake == nil || !c.mayBe(sc.hostsOf(namesake), namesakes))
	}}
	sc.addEviction(s, fmt.Sprintf("%q to database %q", e.user, database))
}
