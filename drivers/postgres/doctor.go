package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"errors"
	"fmt"
	"strings"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/tenant"
)

//go:embed sql/doctor.sql
var doctorSQL string

// health is what Doctor asks the server.
type health struct {
	release                  string
	createsRoles, createsDBs bool
	encrypted                bool
	lostKeepers              []string // this instance's, which the admin cannot become
	openDatabases            []string // which any login can enter
}

func (s *session) Doctor(ctx context.Context) []check.Finding {
	var h health
	var writable error
	err := s.atHome(ctx, func(ctx context.Context, c *connection) error {
		writable = checkWritable(ctx, c)
		keepers := strings.TrimSuffix(keeperName(tenant.Group{Instance: s.Instance, Number: 1}), "1")
		return c.QueryRow(ctx, s.forVersion(doctorSQL), keepers).
			Scan(&h.release, &h.createsRoles, &h.createsDBs, &h.encrypted, &h.lostKeepers, &h.openDatabases)
	})
	if err != nil {
		return []check.Finding{failure("cannot read the server's catalogs", err)}
	}
	findings := []check.Finding{check.Pass("the server is PostgreSQL " + h.release), s.JudgeTLS(s.address, h.encrypted)}
	if writable != nil {
		findings = append(findings, check.Fail(writable.Error(),
			"point the store's url at the primary, or run: ALTER SYSTEM RESET default_transaction_read_only; SELECT pg_reload_conf()"))
	} else {
		findings = append(findings, check.Pass("the server can be written to"))
	}
	findings = append(findings, s.judgeAdmin(&h)...)
	findings = append(findings, s.judgeLedger(ctx))
	if len(h.openDatabases) > 0 {
		findings = append(findings, check.Warn("every login, a tenant's too, can connect to "+list(h.openDatabases, ident), s.howToClose(h.openDatabases...)))
	}
	return append(findings, check.Warn("PostgreSQL lets any login list the names of all databases and roles, "+
		"and in a shared database those of all tables and columns", ""))
}

// howToClose is the mend for databases that are open to PUBLIC, through which the admin too may be getting in.
func (s *session) howToClose(databases ...string) string {
	on := " ON DATABASE " + list(databases, ident)
	return "once all who need CONNECT have their own, run: GRANT CONNECT" + on + " TO " + ident(s.admin) + "; REVOKE ALL" + on + " FROM PUBLIC"
}

// failure turns an error into a finding, with its mend if it has one.
func failure(what string, err error) check.Finding {
	if l, ok := errors.AsType[lack](err); ok {
		return check.Fail(l.problem, l.mend)
	}
	return check.Fail(fmt.Sprintf("%s: %v", what, err), "")
}

func (s *session) judgeAdmin(h *health) (findings []check.Finding) {
	if s.superuser {
		return []check.Finding{check.Pass(fmt.Sprintf("the admin %q is a superuser; CREATEROLE and CREATEDB would do", s.admin))}
	}
	need := func(has bool, attribute string) {
		if has {
			findings = append(findings, check.Pass(fmt.Sprintf("the admin %q has %s", s.admin, attribute)))
		} else {
			findings = append(findings, check.Fail(fmt.Sprintf("the admin %q lacks %s", s.admin, attribute), "ALTER ROLE "+ident(s.admin)+" "+attribute))
		}
	}
	need(h.createsRoles, "CREATEROLE")
	need(h.createsDBs, "CREATEDB")
	if len(h.lostKeepers) > 0 {
		findings = append(findings, check.Fail("the admin cannot act as "+list(h.lostKeepers, ident)+", which looks after this instance's tenants",
			"GRANT "+list(h.lostKeepers, ident)+" TO "+ident(s.admin)+s.options("SET TRUE, INHERIT FALSE")))
	}
	if s.adminHasIAM && s.Token == nil {
		findings = append(findings, check.Warn("the admin is a member of "+iamRole+", for which RDS turns passwords off", "give the store auth: aws-iam"))
	}
	return findings
}

func (s *session) judgeLedger(ctx context.Context) check.Finding {
	db, err := s.lookUpDatabase(ctx, ledgerDatabase)
	if err == nil && (db == nil || db.halfMade()) {
		return check.Pass("there is no ledger yet; the first pass makes the database " + ident(ledgerDatabase))
	}
	if err == nil {
		_, err = s.ReadLedger(ctx, drivers.OtherInstances)
	}
	switch {
	case err != nil:
		return failure("cannot read the ledger", err)
	case db.acl.heldBy(publicGrantee) != 0:
		return check.Fail("every login can connect to the ledger's database", closeToPublic(ledgerDatabase).head)
	}
	return check.Pass("the ledger can be read, and is closed to PUBLIC")
}
