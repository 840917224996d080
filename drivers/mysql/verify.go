package mysql

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/fact"
)

// Verify compares a login's rows in the grant tables with its declaration, then logs in and tries.
func (s *session) Verify(ctx context.Context, trial drivers.Trial) []check.Finding {
	login, database, srv := &trial.Login, trial.Target.Container.Database, s.lastSeen.Load()
	hosts := srv.hostsOf(login).declared
	sc := scope{logins: []string{login.Name, fact.Public, ""}, hosts: append(slices.Clone(hosts), anyHost, "")}
	sc.objects.addGrants(srv, database, login)
	c, err := s.readCatalog(ctx, sc)
	if err != nil {
		return []check.Finding{check.Fail(err.Error(), "")}
	}
	v := &verifier{catalog: c, session: s, database: database, declared: c.declare(database, login.User)}
	for _, host := range hosts {
		v.checkGrants(accountID{login.Name, host})
	}
	v.conclude("holds exactly the declared privileges")

	if c.readOnly { // it refuses a write before it looks at privileges, which would seem to be allowed
		return append(v.findings, check.Fail("could not try them: "+readOnlyError().Error(), ""))
	}
	if trial.Key.Password == "" {
		return append(v.findings, check.Warn("grantd has no password for this login, so it could not log in to try them", ""))
	}
	v.db, err = s.logIn(ctx, drivers.Credential{Login: login.Name, User: login.User, Key: trial.Key})
	switch {
	case errors.Is(err, drivers.ErrHostRefused) || atConnectionLimit(err):
		return append(v.findings, check.Warn("could not log in to try them: "+err.Error(), ""))
	case err != nil:
		return append(v.findings, check.Fail("cannot log in: "+err.Error(), ""))
	}
	defer v.db.Close()
	v.conclude("logs in with its delivered credential")

	v.tryDatabase(ctx)
	for _, r := range v.rights {
		v.tryTable(ctx, r)
	}
	v.conclude("can do what was declared, and is refused the rest")

	others := []string{"mysql", ledgerDatabase}
	for _, neighbour := range trial.Neighbours {
		others = append(others, neighbour.Database)
	}
	for _, other := range others {
		// Any privilege on anything in a database lets a login use it.
		v.try(ctx, fmt.Sprintf("use database %q", other), "USE "+identifier(other), false)
	}
	v.conclude("is refused its neighbours' databases, the server's and grantd's")
	return v.findings
}

type verifier struct {
	*catalog
	declared
	session  *session
	database string
	db       *sql.DB // logged in as the tenant

	findings []check.Finding
	failed   bool // since the last conclusion
}

// fail reports what the next sweep mends.
func (v *verifier) fail(format string, args ...any) { v.failWith("", format, args...) }

func (v *verifier) failWith(mend, format string, args ...any) {
	v.findings, v.failed = append(v.findings, check.Fail(fmt.Sprintf(format, args...), mend)), true
}

// conclude sums up the checks since the last conclusion, if none of them failed.
func (v *verifier) conclude(message string) {
	if !v.failed {
		v.findings = append(v.findings, check.Pass(message))
	}
	v.failed = false
}

func (v *verifier) checkGrants(id accountID) {
	a := v.account(id)
	if a == nil {
		v.fail("account %s does not exist", id)
		return
	}
	want, live := v.compare(v.database, &v.declared, a)
	for _, r := range want {
		if missing := r.privileges &^ live.on(r.object); missing != 0 {
			v.fail("account %s lacks %s on %s", id, missing, describe(r.object))
		}
	}
	for _, r := range live {
		if surplus := r.privileges &^ want.on(r.object); surplus != 0 {
			v.fail("account %s has %s on %s, which was not declared", id, surplus, describe(r.object))
		}
	}
	for _, p := range a.dynamic {
		v.fail("account %s has %s on the server, which was not declared", id, p.name)
	}
	for _, role := range v.roles[id] {
		v.failWith(fmt.Sprintf("REVOKE %s FROM %s;", v.quote(role), v.quote(id)), "account %s has role %s, which was not declared", id, role)
	}
	for _, g := range v.grantsIn[v.database] {
		if surplus := g.privileges &^ v.allowedOn(v.factObject(g)); v.isEveryone(g.holder) && surplus != 0 {
			v.fail("%s has %s on %s", v.whom(g.holder), surplus, describe(g.object))
		}
	}
}

// allowedOn returns what was declared for an object or for something that holds it.
func (v *verifier) allowedOn(o fact.Object) privileges {
	whole := o
	whole.Column = ""
	return v.rights.on(o) | v.rights.on(whole) | v.rights.on(databaseObject(v.database))
}

// try sends a statement that changes nothing. Any answer but a refusal shows that it was allowed.
func (v *verifier) try(ctx context.Context, action, statement string, allowed bool) {
	ctx, cancel := v.session.life.Bound(ctx, callTimeout)
	defer cancel()
	_, err := v.db.ExecContext(ctx, statement)
	switch {
	case err != nil && (!answered(err) || isCode(err, errSyntax, errUserLimit, errMustChangePassword)):
		v.failWith("grantd doctor", "could not try to %s: %v", action, err)
	case allowed && denied(err):
		v.fail("cannot %s: %v", action, err)
	case !allowed && !denied(err):
		v.failWith("find the grant with grantd access", "can %s, which was not declared", action)
	}
}

// tryDatabase acts on an object that does not exist. The server checks privileges first, so it
// either refuses or finds nothing to act on.
func (v *verifier) tryDatabase(ctx context.Context) {
	absent := identifier(v.database) + "." + identifier("grantd_"+strings.ToLower(rand.Text()))
	held := v.rights.on(databaseObject(v.database))
	for _, attempt := range []struct {
		needs     privileges
		statement string
	}{
		{privSelect, "SELECT * FROM " + absent},
		{privInsert, "INSERT INTO " + absent + " VALUES (1)"},
		{privUpdate, "UPDATE " + absent + " SET a = 1"},
		{privDelete, "DELETE FROM " + absent},
		{privCreate, "CREATE TABLE " + absent + " (a INT, a INT)"},
		{privAlter, "ALTER TABLE " + absent + " COMMENT ''"},
		{privDrop, "DROP TABLE " + absent},
		{privExecute, "CALL " + absent},
	} {
		v.try(ctx, fmt.Sprintf("%s in database %q", attempt.needs, v.database), attempt.statement, held.has(attempt.needs))
	}
}

// tryTable prepares statements on a granted table, which checks privileges and runs nothing.
func (v *verifier) tryTable(ctx context.Context, r right) {
	columns := v.columns[objectKey{v.database, r.object.Name}]
	if r.object.Type != fact.Table || len(columns) == 0 {
		return
	}
	prepare := func(one privileges, o fact.Object, statement string) {
		// A hexadecimal literal means the same under any sql_mode.
		v.try(ctx, fmt.Sprintf("%s on %s", one, describe(o)), fmt.Sprintf("SET @attempt = _utf8mb4 X'%x'", statement), true)
		v.try(ctx, fmt.Sprintf("%s on %s", one, describe(o)), "PREPARE attempt FROM @attempt", v.allowedOn(o).has(one))
	}
	table, column := v.on(r.object), r.object
	if column.Column == "" {
		column.Column = columns[0]
		prepare(privDelete, r.object, "DELETE FROM "+table)
	}
	name := identifier(column.Column)
	prepare(privSelect, column, fmt.Sprintf("SELECT %s FROM %s", name, table))
	prepare(privInsert, column, fmt.Sprintf("INSERT INTO %s (%s) VALUES (NULL)", table, name))
	prepare(privUpdate, column, fmt.Sprintf("UPDATE %s SET %s = NULL", table, name))
	for _, other := range columns {
		if column.Column = other; r.object.Column != "" && !v.allowedOn(column).has(privSelect) {
			prepare(privSelect, column, fmt.Sprintf("SELECT %s FROM %s", identifier(other), table))
			break
		}
	}
}
