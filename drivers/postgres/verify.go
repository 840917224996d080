package postgres

import (
	"context"
	_ "embed" // for the .sql files
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
)

//go:embed sql/effective.sql
var effectiveSQL string

// verifier checks one login from the inside.
type verifier struct {
	*surveyor
	trial    *drivers.Trial
	conn     *connection // the login's own
	rights   *rights
	findings []check.Finding
}

func (s *session) Verify(ctx context.Context, trial drivers.Trial) []check.Finding {
	if trial.Login.User.Auth.Cloud() {
		return []check.Finding{check.Warn("only its cloud identity can log in as "+ident(trial.Login.Name)+", so it was not tried", "")}
	}
	ctx, cancel := s.life.Bound(ctx, callTimeout)
	defer cancel()
	v := verifier{trial: &trial}
	err := s.survey(ctx, []drivers.Target{trial.Target}, func(_ int, done *surveyor) { v.surveyor = done })
	if err == nil {
		err = v.result.Err
	}
	if err != nil {
		return []check.Finding{failure("cannot read the tenant", err)}
	}
	conn, err := s.dialTenant(ctx, trial.Target.Container.Database, trial.Login.Name, trial.Key.Password)
	switch err = whyRefused(err); {
	case errors.Is(err, errAtLimit), errors.Is(err, drivers.ErrHostRefused):
		return []check.Finding{check.Warn(fmt.Sprintf("%s was not tried: %v", ident(trial.Login.Name), err), "")}
	case err != nil:
		return []check.Finding{failure("cannot log in as "+ident(trial.Login.Name), err)}
	}
	defer hangUp(conn)
	v.conn = &connection{Conn: conn}
	v.pass("logs in as %s", ident(trial.Login.Name))

	holder := trial.Login.Names.Login
	if trial.Login.User.Access == tenant.Owner {
		holder = v.owner
	}
	if v.rights = v.rightsHeldBy(holder); v.rights == nil || v.foreseen {
		return append(v.findings, check.Fail(fmt.Sprintf("%s is not as declared", v.Container), ""))
	}
	v.checkRoles()
	if err := v.checkInside(ctx); err != nil {
		return append(v.findings, failure("cannot check the login's rights", err))
	}
	return v.findings
}

func (v *verifier) pass(format string, args ...any) {
	v.findings = append(v.findings, check.Pass(fmt.Sprintf(format, args...)))
}

// What mends a fault that the next sweep may leave.
const (
	mendBeyond = "grantd sync; what is left after that, grantd cannot take away, so do it by hand"
	mendKept   = "it had this before it was adopted; revoke it by hand once nothing needs it"
	mendUsed   = "grantd sync; if it is still refused, declare a grant on what the error names"
)

// judge passes a check that found no faults. Those that were kept at adoption are only a warning.
func (v *verifier) judge(good, bad string, faults []string, mend string) {
	const shown = 5
	if len(faults) > shown {
		faults = append(faults[:shown:shown], fmt.Sprintf("and %d more", len(faults)-shown))
	}
	switch message := bad + strings.Join(faults, "; "); {
	case len(faults) == 0:
		v.pass("%s", good)
	case mend == mendKept:
		v.findings = append(v.findings, check.Warn(message, mend))
	default:
		v.findings = append(v.findings, check.Fail(message, mend))
	}
}

// checkRoles looks for rights that the login could take up by switching role, or has outside its tenant.
func (v *verifier) checkRoles() {
	roles := []string{v.trial.Login.Name, v.trial.Login.Names.Login, v.rights.holder}
	slices.Sort(roles)
	var faults []string
	for _, name := range slices.Compact(roles) {
		faults = append(faults, v.beyond[name]...)
		for _, f := range v.result.Live {
			switch {
			case f.Subject != name:
			case f.Kind == fact.Membership:
				faults = append(faults, fmt.Sprintf("role %q is a member of %q", name, f.Name))
			case f.Kind == fact.Attribute && f.Value == yes:
				faults = append(faults, fmt.Sprintf("role %q is %s", name, f.Name))
			case f.Kind == fact.Privilege && f.Value == fact.GrantOption:
				faults = append(faults, fmt.Sprintf("role %q can pass on %s on %s", name, f.Name, describe(f.Object)))
			case f.Kind == fact.Privilege && v.Adopted: // elsewhere the login's own view shows it
				faults = append(faults, fmt.Sprintf("role %q has %s on %s", name, f.Name, describe(f.Object)))
			}
		}
	}
	v.judge("has no undeclared role or attribute, and nothing outside its tenant", "", faults, mendBeyond)
}

func (v *verifier) checkInside(ctx context.Context) error {
	held, err := effective(ctx, v.conn, v.Container)
	if err != nil {
		return err
	}
	missing, extra := v.compareRights(held)
	v.judge("has every privilege that it is declared to have", "lacks ", missing, "")
	mend := mendBeyond
	if v.Adopted || v.trial.Login.Adopted {
		mend = mendKept
	}
	v.judge("has no other privilege in its tenant", "has the undeclared ", extra, mend)
	wrong, err := v.attempt(ctx, held)
	if err != nil {
		return err
	}
	v.judge("the server allows and refuses its statements accordingly", "", wrong, mendUsed)
	for _, neighbour := range v.trial.Neighbours {
		if err := v.checkNeighbour(ctx, neighbour); err != nil {
			return err
		}
	}
	return nil
}

// effective asks the server what this connection may do on each of a container's objects. A column
// is listed only for what its table does not give.
func effective(ctx context.Context, c *connection, in tenant.Container) (map[fact.Object]privileges, error) {
	held := map[fact.Object]privileges{}
	return held, c.ask(ctx, func(b *pgx.Batch) {
		var o fact.Object
		var names []string
		each(b, effectiveSQL, []any{in.Schema}, []any{&o.Type, &o.Schema, &o.Name, &o.Column, &o.Detail, &names}, func() {
			o.Database = in.Database
			held[o] = 0
			for _, name := range names {
				held[o] |= privilegeNamed(name)
			}
		})
	})
}

func (v *verifier) compareRights(held map[fact.Object]privileges) (missing, extra []string) {
	isOwner := v.trial.Login.User.Access == tenant.Owner
	compare := func(o fact.Object, needed, allowed privileges) {
		has, exists := held[o]
		if !exists && o.Column == "" {
			return // dropped since the survey
		}
		if lacking := needed &^ has &^ canMaintain; lacking != 0 {
			missing = append(missing, fmt.Sprintf("%s on %s", lacking, describe(o)))
		}
		if surplus := has &^ allowed; surplus != 0 && !isOwner {
			extra = append(extra, fmt.Sprintf("%s on %s", surplus, describe(o)))
		}
	}
	for _, s := range v.schemas {
		o := fact.Object{Type: fact.Schema, Database: v.db.name, Schema: s.name}
		compare(o, v.rights.on(o, false), v.rights.on(o, false))
		for _, b := range s.batches {
			for i := 0; i < len(b.names) && !b.extension; i++ {
				o := b.object(v.db.name, s.name, i)
				// A reader gets a new routine only at the next sweep.
				compare(o, v.rights.on(o, true), v.rights.on(o, b.definer))
			}
		}
		columns := v.rights.columnsIn(s.name)
		for _, b := range s.columns {
			if o := b.object(v.db.name, s.name, 0); !slices.Contains(columns, o) {
				columns = append(columns, o)
			}
		}
		for _, o := range columns {
			table := o
			table.Column = ""
			compare(o, v.rights.named[o]&^held[table], v.rights.on(o, false))
		}
	}
	return missing, extra
}

// attempt plans, without running, statements on one table of each access list, and returns those
// that the server does not answer as it said it would. A table that a migration has locked is passed over.
func (v *verifier) attempt(ctx context.Context, held map[fact.Object]privileges) (wrong []string, err error) {
	for _, s := range v.schemas {
		canLook := held[fact.Object{Type: fact.Schema, Database: v.db.name, Schema: s.name}]&canUse != 0
		for _, b := range s.batches {
			if b.kind != fact.Table || b.extension {
				continue
			}
			o := b.object(v.db.name, s.name, 0)
			name := ident(o.Schema) + "." + ident(o.Name)
			for p, sql := range map[privileges]string{canSelect: "SELECT * FROM " + name, canDelete: "DELETE FROM " + name} {
				_, err := v.conn.Exec(ctx, "EXPLAIN "+sql)
				switch allowed := canLook && held[o]&p != 0; {
				case isStoreWide(classify(err)):
					return nil, err
				case allowed && hasCode(err, codeNoPrivilege) && p == canSelect:
					wrong = append(wrong, fmt.Sprintf("%s is refused: %v", sql, err))
				case !allowed && err == nil && (p != canSelect || len(s.columns) == 0):
					wrong = append(wrong, sql+" is allowed")
				}
			}
		}
	}
	return wrong, nil
}

func (v *verifier) checkNeighbour(ctx context.Context, neighbour tenant.Container) error {
	conn, refused := v.conn, "is refused "+neighbour.String()
	if neighbour.Database != v.Container.Database {
		other, err := v.dialTenant(ctx, neighbour.Database, v.trial.Login.Name, v.trial.Key.Password)
		switch {
		case hasCode(err, codeTooManyConnections):
			v.findings = append(v.findings, check.Warn(fmt.Sprintf("%s was not tried: %v", neighbour, err), ""))
			return nil
		case isStoreWide(err):
			return err
		case err != nil:
			v.pass("%s", refused)
			return nil
		}
		defer hangUp(other)
		conn = &connection{Conn: other}
	}
	held, err := effective(ctx, conn, neighbour)
	if err != nil {
		return err
	}
	var faults []string
	for o, has := range held {
		onSchema := held[fact.Object{Type: fact.Schema, Database: o.Database, Schema: o.Schema}]
		// An adopted database may be open to PUBLIC, which then has these as in any other.
		usual := neighbour.Schema == "" && o.Schema == publicSchema && (has == canUse && o.Type == fact.Schema || o.Type == routine)
		if has != 0 && !usual && (o.Type != routine || onSchema&canUse != 0) {
			faults = append(faults, fmt.Sprintf("%s on %s", has, describe(o)))
		}
	}
	slices.Sort(faults)
	if len(faults) == 0 && conn != v.conn {
		v.findings = append(v.findings, check.Warn(fmt.Sprintf("can connect to database %q, but reaches none of that neighbour's data", neighbour.Database),
			v.howToClose(neighbour.Database)))
		return nil
	}
	v.judge(refused, fmt.Sprintf("reaches %s: it has ", neighbour), faults, mendBeyond)
	return nil
}
