package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/grantd/grantd/internal/fault"
)

// phase orders the statements of a transaction. Every change to roles empties the server's cache of
// memberships, which later statements need, so all of a batch's come first.
type phase int

const (
	makingRoles phase = iota
	alteringRoles
	leaving
	joining
	makingContainers
	configuring
	grantingSchemas // a grantor needs USAGE to name an object
	revokingAsOthers
	revokingObjects // before granting, because a table's REVOKE also takes the privilege from its columns
	grantingObjects
	revokingSchemas
	reassigning
	disowning
	givingBack
	// sharing statements change a shared database's access list, and are sent under session.sharing.
	sharing
)

// statement is one SQL statement, and what it takes to send it.
type statement struct {
	phase  phase
	as     string   // the role to send it as; empty for the admin
	borrow []string // the roles that the keeper must be a member of

	// Statements that differ only in their item are sent as one, which lists the items.
	head, item, tail string
	verifier         string // follows them as the role's password

	mend string // what to run if the server says that the admin may not; by default, the statement itself
}

// shown is the statement with a placeholder for its password's hash.
func (st *statement) shown() string {
	if st.verifier != "" {
		return st.head + " PASSWORD '<hash>'"
	}
	return st.head + st.item + st.tail
}

func (st *statement) sql() string {
	if st.verifier != "" {
		return st.head + " PASSWORD " + literal(st.verifier)
	}
	return st.shown()
}

// transaction is statements that take effect together.
type transaction struct {
	at         place // the zero place is home
	keeper     string
	statements []statement
	// lenient lets a REVOKE do nothing, which the server otherwise only warns of.
	lenient bool
	// undone rolls it back, for statements that act outside the database.
	undone bool
}

// merged returns the statements in order, with those joined that can be.
func (t *transaction) merged() []statement {
	type key struct {
		phase          phase
		as, head, tail string
	}
	merged := make([]statement, 0, len(t.statements))
	items := map[key][]string{}
	for _, st := range t.statements {
		k := key{st.phase, st.as, st.head, st.tail}
		if st.item == "" || items[k] == nil {
			merged = append(merged, st)
		}
		if st.item != "" && !slices.Contains(items[k], st.item) {
			items[k] = append(items[k], st.item)
		}
	}
	for i := range merged {
		if st := &merged[i]; st.item != "" {
			st.item = strings.Join(items[key{st.phase, st.as, st.head, st.tail}], ", ")
		}
	}
	slices.SortStableFunc(merged, func(a, b statement) int { return cmp.Compare(a.phase, b.phase) })
	return merged
}

// script returns all that is sent between BEGIN and COMMIT, with the borrowing and the switches of role.
func (s *session) script(t *transaction) []statement {
	var script []statement
	current := ""
	add := func(st statement) {
		if st.as != current {
			script = append(script, s.switchTo(st.as, st.phase))
			current = st.as
		}
		script = append(script, st)
	}
	var borrowed []string
	for i := range t.statements {
		borrowed = append(borrowed, t.statements[i].borrow...)
	}
	slices.Sort(borrowed)
	roles, held, last := list(slices.Compact(borrowed), ident), false, makingRoles
	for _, st := range t.merged() {
		if len(st.borrow) > 0 && !held {
			add(statement{phase: st.phase, as: t.keeper, head: "GRANT " + roles + " TO " + ident(t.keeper) + s.options("INHERIT TRUE")})
			held = true
		}
		add(st)
		last = st.phase
	}
	if held && !t.undone {
		add(statement{phase: last, as: t.keeper, head: "REVOKE " + roles + " FROM " + ident(t.keeper)})
	}
	return script
}

func (s *session) switchTo(role string, in phase) statement {
	if role == "" {
		return statement{phase: in, head: "SET LOCAL ROLE NONE"}
	}
	return statement{
		phase: in, head: "SET LOCAL ROLE " + ident(role),
		mend: "GRANT " + ident(role) + " TO " + ident(s.admin) + s.options("SET TRUE, INHERIT FALSE"),
	}
}

// options returns a membership's options, for a server that has them.
func (s *server) options(options string) string {
	if !s.hasMembershipOptions() {
		return ""
	}
	return " WITH " + options
}

// send runs a transaction. COMMIT goes on its own, so that the server commits nothing that it only
// warned of, and nothing for a process that has died meanwhile.
func (s *session) send(ctx context.Context, t transaction) error {
	if t.at == (place{}) {
		t.at.database = s.home()
	}
	script := append([]statement{{head: "BEGIN"}}, s.script(&t)...)
	private := slices.IndexFunc(script, func(st statement) bool { return st.phase == sharing })
	if private < 0 {
		private = len(script)
	}
	return s.at(ctx, t.at, func(ctx context.Context, c *connection) error {
		err := c.run(ctx, script[:private], t.lenient)
		if err == nil && private < len(script) {
			s.sharing.Lock()
			defer s.sharing.Unlock()
			err = c.run(ctx, script[private:], t.lenient)
		}
		if err != nil || t.undone {
			_, _ = c.Exec(ctx, "ROLLBACK") // if this fails, the pool closes the connection
			return err
		}
		_, err = c.Exec(ctx, "COMMIT")
		return err
	})
}

// run sends statements in one message.
func (c *connection) run(ctx context.Context, statements []statement, lenient bool) error {
	var text strings.Builder
	for i := range statements {
		text.WriteString(statements[i].sql())
		text.WriteString(";\n")
	}
	c.refusal = nil
	results := c.PgConn().Exec(ctx, text.String())
	done := 0
	for results.NextResult() {
		if _, err := results.ResultReader().Close(); err != nil || c.refusal != nil && !lenient {
			break
		}
		done++
	}
	err := results.Close()
	if c.refusal != nil && !lenient {
		err = c.refusal
	}
	if err != nil && done < len(statements) {
		return statements[done].explain(err, c.database)
	}
	return err
}

// explain says which statement the server refused, and how to mend a lack of privilege.
func (st *statement) explain(err error, database string) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	parts := []string{refusal.Message}
	for _, more := range []string{refusal.Detail, refusal.Hint} {
		if more != "" {
			parts = append(parts, strings.ReplaceAll(strings.TrimSuffix(more, "."), "\n", "; "))
		}
	}
	why := strings.Join(parts, ": ")
	switch plain := (refused{refusal, fmt.Sprintf("%s: %s", st.shown(), why)}); {
	case st.phase == configuring && hasCode(err, codeInvalidValue, codeUndefinedObject):
		return fault.New(fault.Invalid, plain)
	case !hasCode(err, codeNoPrivilege, codeNotGranted, codeNotRevoked, codeStillDependedOn):
		return plain
	case st.mend == "" && st.verifier != "": // run as shown, it would make the placeholder the password
		return fault.New(fault.MissingPrivilege, plain)
	case st.mend == "":
		const format = "%s; to mend it, connect to database %s and run as a superuser: %s"
		return fault.New(fault.MissingPrivilege, refused{refusal, fmt.Sprintf(format, why, ident(database), st.shown())})
	}
	return fault.New(fault.MissingPrivilege, refused{refusal, lack{problem: why, mend: st.mend}.Error()})
}

// refused is the server's error in grantd's words.
type refused struct {
	cause   *pgconn.PgError
	message string
}

func (r refused) Error() string { return r.message }

func (r refused) Unwrap() error { return r.cause }
