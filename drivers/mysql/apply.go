package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

// Account statements stall every login and query on the server, for longer the more accounts it has.
// After a slow one the writer rests for a part of that time, so that those who waited get through.
const (
	slowStatement = 20 * time.Millisecond
	restFraction  = 10
	longestRest   = 100 * time.Millisecond
	// stepsPerPacket bounds how long an urgent batch waits for the writer.
	stepsPerPacket = 6
)

// Statements shows a work's script, as the server stood at the last survey.
func (s *session) Statements(w drivers.Work) []string {
	srv := s.lastSeen.Load()
	all, err := s.sortChanges(srv, &w)
	if err != nil {
		return nil
	}
	sc := script{server: srv, target: &w.Target}
	sc.write(all)
	var shown []string
	for _, step := range sc.steps {
		shown = append(shown, step.shown...)
	}
	return shown
}

// Apply runs each tenant's script in turn. Batches take turns on the writer, packet by packet.
func (s *session) Apply(ctx context.Context, work []drivers.Work) []error {
	errs := make([]error, len(work))
	failAll := func(err error) []error { return slices.Repeat([]error{err}, len(work)) }
	w, err := s.lockedWriter()
	if err != nil {
		return failAll(err)
	}
	srv, err := s.refresh(ctx, w)
	if err != nil {
		return failAll(err)
	}
	sorted := make([]*edits, len(work))
	for i := range work {
		sorted[i], errs[i] = s.sortChanges(srv, &work[i])
	}
	live, err := s.readHashes(ctx, sorted)
	if err != nil {
		return failAll(fault.New(fault.ReasonOf(err, fault.Unreachable), err))
	}
	if !slices.ContainsFunc(sorted, func(all *edits) bool { return all == nil || !all.createDatabase }) {
		w.founding.Lock()
		defer w.founding.Unlock()
	}
	for i := range work {
		if errs[i] == nil {
			sc := &script{server: srv, target: &work[i].Target, live: live}
			sc.write(sorted[i])
			errs[i] = s.run(ctx, w, sc)
		}
	}
	return errs
}

// refresh reads the server's settings on the writer. A connection keeps the global privileges that
// it logged in with until it sets its roles, so that is done when the admin's have changed.
func (s *session) refresh(ctx context.Context, w *writer) (srv *server, err error) {
	err = w.use(ctx, func(conn *sql.Conn) error {
		if srv, err = s.readServer(ctx, conn); err != nil || srv.admin.grants == w.grants {
			return err
		}
		var roles string
		if err := s.read(ctx, conn, into("SELECT CURRENT_ROLE()", &roles)); err != nil {
			return err
		}
		if srv.mariaDB && roles != "" {
			roles = identifier(roles)
		}
		w.grants = srv.admin.grants
		_, err := s.write(ctx, conn, "SET ROLE "+cmp.Or(roles, "NONE"), callTimeout)
		return err
	})
	return srv, err
}

// readHashes reads the accounts whose passwords are to change or to be copied. Facts hold no hashes.
func (s *session) readHashes(ctx context.Context, sorted []*edits) (map[string][]*account, error) {
	var logins []string
	for _, all := range sorted {
		if all == nil {
			continue
		}
		for _, e := range all.accounts {
			forgotten := slices.ContainsFunc(e.login.Passwords, func(p drivers.Password) bool { return p.Text == "" })
			if e.password && !e.create || e.create && (forgotten || e.login.Adopted) {
				logins = append(logins, e.user)
			}
		}
	}
	live := map[string][]*account{}
	if len(logins) == 0 {
		return live, nil
	}
	err := s.read(ctx, s.pool, s.flavour.accountQuery(oneOf("User", logins), false, func(a *account) { live[a.user] = append(live[a.user], a) }))
	if err != nil {
		return nil, fmt.Errorf("read accounts: %w", err)
	}
	return live, nil
}

// run returns the first failure, having done all that does not depend on what failed.
func (s *session) run(ctx context.Context, w *writer, sc *script) error {
	for steps := sc.steps; len(steps) > 0; {
		packet, done := sc.packet(steps), 0
		err := w.use(ctx, func(conn *sql.Conn) (err error) {
			done, err = s.runPacket(ctx, conn, packet)
			return err
		})
		if err == nil {
			steps = steps[len(packet):]
			continue
		}
		if w.isLost() || ctx.Err() != nil {
			return err
		}
		failed := steps[done]
		if steps = steps[done+1:]; isCode(err, errNoSuchGrant, errNoSuchTableGrant, errNoSuchRoutineGrant) {
			continue // somebody else revoked it first; the next survey shows what is left
		}
		if sc.errs = append(sc.errs, sc.explain(&failed, err)); len(failed.logins) == 0 {
			break // there is no database
		}
		steps = slices.DeleteFunc(steps, func(later step) bool {
			return !later.regardless && slices.ContainsFunc(later.logins, func(login string) bool { return slices.Contains(failed.logins, login) })
		})
	}
	if len(sc.errs) > 0 {
		return sc.errs[0]
	}
	return nil
}

// packet returns the first of the steps, with those that may be sent along. Only a new tenant's
// are, since only those come in their thousands.
func (sc *script) packet(steps []step) []step {
	n := 1
	for sc.founding && n < min(len(steps), stepsPerPacket) && steps[0].eviction == nil && steps[n].eviction == nil {
		n++
	}
	return steps[:n]
}

// runPacket returns, with an error, how many steps succeeded before it.
func (s *session) runPacket(ctx context.Context, conn *sql.Conn, packet []step) (done int, err error) {
	if packet[0].eviction != nil {
		return 0, s.evict(ctx, conn, packet[0].eviction)
	}
	statements := make([]string, len(packet))
	for i := range packet {
		if statements[i] = packet[i].sql; len(packet) > 1 {
			statements[i] = fmt.Sprintf("SET @done = %d;\n%s", i, packet[i].sql)
		}
	}
	start := time.Now()
	_, err = s.write(ctx, conn, strings.Join(statements, ";\n"), cmp.Or(packet[0].timeout, callTimeout))
	if took := time.Since(start); took > slowStatement*time.Duration(len(packet)) {
		time.Sleep(min(took/restFraction, longestRest))
	}
	if err != nil && answered(err) && len(packet) > 1 {
		ctx, cancel := s.life.Bound(ctx, callTimeout)
		defer cancel()
		if lost := conn.QueryRowContext(ctx, "SELECT COALESCE(@done, 0)").Scan(&done); lost != nil {
			return 0, lost
		}
	}
	return min(done, len(packet)-1), err
}

// explain names the statement that failed, and the mend where there is one.
func (sc *script) explain(step *step, err error) error {
	shown := strings.Join(step.shown, "; ")
	switch {
	case step.eviction != nil && denied(err):
		return sc.lacks(sc.connectionAdmin(), "to end a login's connections")
	case !sc.mariaDB && isCode(err, errDefinerInUse) && !strings.HasPrefix(shown, "DROP"):
		return sc.lacks(sc.orphanAdmin(), "to make an account again that a view, routine, trigger or event names as its definer")
	case isCode(err, errOptionPrevents) && strings.Contains(err.Error(), "strict-password-validation"):
		return fault.New(fault.MissingPrivilege, errors.New(hashesRefused+": "+sc.setting(allowHashes)))
	case isCode(err, errSyntax):
		return fmt.Errorf("%s: the server does not understand the statement", shown) // its own message could quote a hash
	case denied(err):
		return fault.New(fault.MissingPrivilege, fmt.Errorf("%s: %w", shown, err))
	case isCode(err, errLockWaitTimeout):
		return fmt.Errorf("%s: another connection holds a lock that it needs: %w", shown, err)
	}
	return fmt.Errorf("%s: %w", shown, err)
}

const (
	hashesRefused = "the server's password validation refuses hashes, and grantd never sends a password itself"
	allowHashes   = "strict_password_validation = OFF"
)

func (f flavour) connectionAdmin() string {
	if f.mariaDB {
		return privConnectionAdmin.sql()
	}
	return "CONNECTION_ADMIN"
}

// orphanAdmin is the privilege that MySQL asks for to create an account that is already a definer.
func (f flavour) orphanAdmin() string {
	if f.atLeast(8, 2) {
		return "ALLOW_NONEXISTENT_DEFINER"
	}
	return "SET_USER_ID"
}
