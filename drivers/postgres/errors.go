package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/grantd/grantd/internal/fault"
)

// The server's error codes that the driver acts on.
const (
	codeNotRevoked         = "01006"
	codeNotGranted         = "01007"
	codeInvalidValue       = "22023"
	codeUniqueViolation    = "23505"
	codeReadOnly           = "25006"
	codeNotAuthorized      = "28000"
	codeWrongPassword      = "28P01"
	codeStillDependedOn    = "2BP01"
	codeNoDatabase         = "3D000"
	codeDeadlock           = "40P01"
	codeNoPrivilege        = "42501"
	codeNoTable            = "42P01"
	codeDuplicateDatabase  = "42P04"
	codeUndefinedObject    = "42704"
	codeDuplicateRole      = "42710"
	codeTooManyConnections = "53300"
	codeLockTimeout        = "55P03"
	codeConcurrentUpdate   = "XX000" // "tuple concurrently updated" has no code of its own

	// routineSessionUser is the server's function that checks a role once it has authenticated.
	// Unlike a message, its name does not depend on the server's language.
	routineSessionUser = "InitializeSessionUserId"
	// routineDatabase then checks the database, and its own connection limit.
	routineDatabase = "CheckMyDatabase"
)

func hasCode(err error, codes ...string) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.Contains(codes, e.Code)
}

// isContention reports whether another transaction got in the way, so that a second try may work.
func isContention(err error) bool {
	return hasCode(err, codeConcurrentUpdate, codeUniqueViolation, codeDuplicateRole, codeDeadlock, codeLockTimeout)
}

// persist tries again, a few times, work that another transaction got in the way of.
func persist(ctx context.Context, work func() error) error {
	err := work()
	for try := 1; try <= 4 && isContention(err); try++ {
		if try > 1 && hasCode(err, codeLockTimeout) {
			break // a tenant is holding a lock, and the caller's back-off is the better wait
		}
		select {
		case <-time.After(rand.N(time.Duration(try) * 20 * time.Millisecond)): //nolint:gosec // jitter
		case <-ctx.Done():
			return err
		}
		err = work()
	}
	return err
}

// isStoreWide reports whether an error is the server's or the link's, rather than one tenant's.
func isStoreWide(err error) bool {
	reason := fault.ReasonOf(err, fault.ApplyFailed)
	return reason == fault.Unreachable || reason == fault.ReadOnly
}

// classify gives a reason to the error of a call to the server.
func classify(err error) error {
	if err == nil || fault.ReasonOf(err, "") != "" {
		return err
	}
	e, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok, strings.HasPrefix(e.Code, "08"), strings.HasPrefix(e.Code, "57P"), e.Code == codeTooManyConnections && e.Routine != routineDatabase:
		return fault.New(fault.Unreachable, err)
	case e.Code == codeReadOnly:
		return fault.New(fault.ReadOnly, err)
	}
	return fault.New(fault.ApplyFailed, err)
}

// lack is a right that the admin does not have, and the statement that gives it.
type lack struct {
	problem, mend string
	database      string // where the mend must be run, if that matters
}

func (l lack) Error() string {
	if l.database != "" {
		return l.problem + "; to mend it, connect to database " + ident(l.database) + " and run: " + l.mend
	}
	return l.problem + "; to mend it, run: " + l.mend
}

// joinLacks gives the first problem, with the mends for all.
func joinLacks(lacks []lack) lack {
	var mends []string
	var database string
	for _, l := range lacks {
		database = cmp.Or(database, l.database)
		widened := func(other lack) bool { return other.mend == l.mend+" WITH ADMIN OPTION" }
		if !slices.Contains(mends, l.mend) && !slices.ContainsFunc(lacks, widened) {
			mends = append(mends, l.mend)
		}
	}
	return lack{problem: lacks[0].problem, mend: strings.Join(mends, "; "), database: database}
}

func missingPrivilege(mend, format string, args ...any) error {
	return fault.New(fault.MissingPrivilege, lack{problem: fmt.Sprintf(format, args...), mend: mend})
}
