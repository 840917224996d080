package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/text"
	"github.com/grantd/grantd/sync/plan"
)

// driftShown bounds the differences that are spelled out for one tenant.
const driftShown = 20

// trial is the verification of one tenant.
type trial struct {
	Verdict
	verifier *verifier
	record   *tenant.Record
	target   drivers.Target
	drifted  bool
}

// run takes the tenant's survey, and what the sink holds for each of its active users.
func (t *trial) run(ctx context.Context, survey drivers.Survey, delivered []credential.Found) {
	if survey.Err != nil {
		t.add("", check.Fail("it cannot be read: "+survey.Err.Error(), ""))
		return
	}
	t.checkDrift(survey)
	t.checkIntruders(ctx, survey.Notes)
	for _, note := range slices.Concat(survey.Notes, plan.KeptNotes(t.record, survey.Outside)) {
		t.add("", check.Warn(note, ""))
	}
	if len(survey.Pending) > 0 {
		t.add("", check.Warn("grants wait for "+text.List(survey.Pending, 5)+" to exist", ""))
	}
	for i, u := range activeUsers(t.record) {
		t.add(u.Declared.Name, t.logIn(ctx, u, delivered[i])...)
	}
}

// repair says what makes the store agree with the record again.
func (t *trial) repair() string {
	if t.record.Spec.Paused {
		return "the tenant is paused, so grantd leaves this alone; remove paused from its declaration"
	}
	return "grantd sync, or with no daemon grantd apply"
}

func (t *trial) checkDrift(survey drivers.Survey) {
	changes := fact.Merge(plan.Drift(t.verifier.config, t.record, survey))
	if t.drifted = len(changes) > 0; !t.drifted {
		t.add("", check.Pass("its logins, and the grants on "+t.record.Container.String()+", are as declared"))
	}
	for _, c := range changes[:min(len(changes), driftShown)] {
		message := "drift: grantd has to " + c.String()
		if other := t.verifier.holders[c.Subject].record; other != nil && other.ID != t.record.ID {
			message += fmt.Sprintf(", which belongs to tenant %q", other.Tenant)
		}
		t.add("", check.Fail(message, t.repair()))
	}
	if more := len(changes) - driftShown; more > 0 {
		t.add("", check.Fail("it has "+text.Count(more, "more difference")+" from its declaration", "grantd plan shows them all"))
	}
}

// checkIntruders looks for another tenant's login that gets in by a way that grantd cannot revoke,
// such as a superuser's grant of a role. That tenant's own trial shows it too. Listing who has access
// reads the whole store, so with all tenants to verify it is done only where a note gives cause.
func (t *trial) checkIntruders(ctx context.Context, notes []string) {
	v := t.verifier
	foreign := func(name string) bool {
		other := v.holders[name].record
		return other != nil && other.ID != t.record.ID && !v.config.KeepGrantees.Match(name) &&
			!slices.ContainsFunc(t.record.Kept, func(f fact.Fact) bool { return f.Subject == name })
	}
	if v.only == "" && !slices.ContainsFunc(notes, func(note string) bool { return slices.ContainsFunc(words(note), foreign) }) {
		return
	}
	reaches, err := v.Access(ctx, t.target)
	if err != nil {
		t.add("", check.Fail("who has access cannot be read: "+err.Error(), ""))
		return
	}
	var intruders []string
	seen := map[string]bool{}
	for _, r := range reaches {
		// What everyone has is in the survey, where keepGrantees and adoption may allow it.
		if r.Holder != fact.Public && !r.Locked && !seen[r.Login] && foreign(r.Login) && !v.config.KeepGrantees.Match(r.Holder) {
			seen[r.Login] = true
			intruders = append(intruders, fmt.Sprintf("%q of tenant %q (%s)", r.Login, v.holders[r.Login].record.Tenant, r.Path))
		}
	}
	if len(intruders) == 0 {
		t.add("", check.Pass("no other tenant's login is granted access to it"))
		return
	}
	t.add("", check.Fail("other tenants' logins can reach it: "+text.List(intruders, 5), "grantd access "+t.record.Tenant+" shows each path"))
}

// logIn tries a user's delivered key, on the login that the record says it belongs to.
func (t *trial) logIn(ctx context.Context, u *tenant.UserRecord, found credential.Found) []check.Finding {
	one := func(f check.Finding) []check.Finding { return []check.Finding{f} }
	rotate := fmt.Sprintf("grantd rotate %s/%s", t.record.Tenant, u.Declared.Name)
	key := found.Key()
	slot := slices.IndexFunc(u.Slots[:], func(s tenant.Slot) bool {
		return (s.State == tenant.Current || s.State == tenant.Pending) && s.Fingerprint == key.Fingerprint()
	})
	switch current, hasCurrent := u.Slot(tenant.Current); {
	case u.Declared.Auth.Cloud():
		return one(check.Warn("only its cloud identity can log in, so it was not tried", ""))
	case found.Err != nil:
		return one(check.Fail("its delivered credential cannot be read: "+found.Err.Error(), "grantd doctor"))
	case slot >= 0:
	case !hasCurrent:
		return one(check.Fail("it has not been given a credential yet", t.repair()))
	case u.Slots[current].Inherited():
		return one(check.Warn("not tried, because grantd does not know the password of an adopted login", "grantd rotate "+t.record.Tenant))
	case len(found.Env) == 0:
		return one(check.Fail("its delivered credential is missing", rotate))
	default:
		return one(check.Fail("its delivered credential is not the one that grantd wrote, so it was not tried", rotate))
	}
	i := slices.IndexFunc(t.target.Logins, func(l drivers.Login) bool { return l.Name == u.Login(slot) })
	if i < 0 {
		return one(check.Fail(fmt.Sprintf("its login %q has not been made yet", u.Login(slot)), t.repair()))
	}
	t.Logins++
	findings := t.verifier.Verify(ctx, drivers.Trial{
		Target: t.target, Login: t.target.Logins[i], Key: key, Neighbours: t.verifier.neighbours(t.record.Container),
	})
	mend := sync.OnceValue(func() string {
		login := drivers.Credential{Container: t.record.Container, Login: u.Login(slot), User: t.target.Logins[i].User, Key: key}
		switch {
		case t.drifted:
			return t.repair()
		case errors.Is(t.verifier.auditor.Drivers[t.Store].Probe(ctx, login), drivers.ErrKeyRefused):
			return rotate // no survey shows a changed password, so a pass may not set it back
		}
		return ""
	})
	for i, f := range findings {
		if f.Result == check.Failed && f.Mend == "" {
			findings[i].Mend = mend()
		}
	}
	return findings
}
