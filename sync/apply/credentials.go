package apply

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/sync/plan"
)

// parcel is a credential that a job has to deliver.
type parcel struct {
	job  *job
	user string
	// fresh says that it holds a new key, which must work first.
	fresh bool
	credential.Delivery
}

func sinkError(doing, user string, err error) error {
	return fault.New(fault.ReasonOf(err, fault.SinkFailed), fmt.Errorf("%s the credential of user %q: %w", doing, user, err))
}

// renew reads the delivered credentials, moves the slots on, and makes the credentials to deliver.
func (b *batch) renew(ctx context.Context, jobs []*job) {
	var refs []credential.Ref
	for _, j := range jobs {
		for _, u := range j.step.Holders() {
			refs = append(refs, credential.RefOf(j.step.Next, u))
		}
	}
	if len(refs) == 0 {
		return
	}
	all := b.Sink.Read(ctx, refs)
	ca, caErr := b.readCA()
	for _, j := range jobs {
		for _, u := range j.step.Holders() {
			found := all[0]
			all = all[1:]
			if j.step.Old == nil && len(found.Env) > 0 {
				if err := b.mayLiveElsewhere(); err != nil {
					j.halt(err)
				}
			}
			if err := errors.Join(found.Err, caErr); err != nil {
				j.fail(sinkError("read", u.Declared.Name, err))
			} else if err := b.renewUser(j, u, found, ca); err != nil {
				j.fail(fmt.Errorf("make a key for user %q: %w", u.Declared.Name, err))
			}
		}
	}
}

func (b *batch) renewUser(j *job, u *tenant.UserRecord, found credential.Found, ca string) error {
	before, actions := *u, j.step.Actions
	fresh := j.step.Renew(u, plan.Delivered{Key: found.Key(), Present: len(found.Env) > 0})
	if fresh {
		key, mark, err := b.newKey(u)
		if err != nil {
			*u, j.step.Actions = before, actions
			j.step.Forget(u)
			return err
		}
		j.step.Fill(u, key, mark)
	}
	login, ok := b.credentialOf(j.step, u)
	if !ok {
		return nil
	}
	p := parcel{job: j, user: u.Declared.Name, fresh: fresh, Delivery: b.render(credential.RefOf(j.step.Next, u), login, ca)}
	if !fresh {
		if !found.Untidy && found.Equal(p.Credential) {
			return nil
		}
		j.step.Actions = append(j.step.Actions, fmt.Sprintf("write the credential of user %q again, with the same key", p.user))
	}
	j.parcels = append(j.parcels, p)
	return nil
}

func (b *batch) readCA() (string, error) {
	if b.config.TLS.CAFile == "" {
		return "", nil
	}
	ca, err := os.ReadFile(b.config.TLS.CAFile)
	return credential.Certificates(ca), err
}

func (b *batch) newKey(u *tenant.UserRecord) (key secret.Key, mark string, err error) {
	slot, _ := u.Slot(tenant.Pending)
	switch auth := u.Slots[slot].Auth; {
	case auth == tenant.Certificate && !b.dry:
		key, err = credential.Issue(b.config.ClientCA, u.Login(slot), b.now(), u.Slots[slot].ExpiresAt)
	case auth == tenant.Password:
		key.Password = secret.NewPassword()
		if marker, ok := b.link.Session.(drivers.Marker); ok {
			if mark = "planned"; !b.dry {
				mark = marker.Mark(key.Password)
			}
		}
	}
	return key, mark, err
}

// credentialOf returns the login that a user's delivered credential should name, if its key is known.
func (b *batch) credentialOf(step *plan.Step, u *tenant.UserRecord) (drivers.Credential, bool) {
	slot, key, known := step.Key(u)
	c := drivers.Credential{Container: step.Next.Container, Login: u.Login(slot), User: u.Declared, Key: key}
	c.User.Auth = u.Slots[slot].Auth
	return c, known
}

func (b *batch) render(ref credential.Ref, c drivers.Credential, ca string) credential.Delivery {
	var files map[string]string
	if c.Key.Certificate != "" || ca != "" {
		files = map[string]string{}
	}
	if c.Key.Certificate != "" {
		files[credential.CertFile], files[credential.KeyFile] = c.Key.Certificate, c.Key.PrivateKey.Reveal()
	}
	if ca != "" {
		files[credential.CAFile], c.CAFile = ca, b.Sink.Path(ref, credential.CAFile)
	}
	return credential.Delivery{Ref: ref, Credential: credential.Credential{Env: b.driver.Env(c), Files: files}}
}

// deliver settles the jobs that converged, writes the credentials that work, and removes stale ones.
func (b *batch) deliver(ctx context.Context) {
	jobs := slices.DeleteFunc(b.working(), func(j *job) bool { return !j.surveyed })
	var parcels []parcel
	var deliveries []credential.Delivery
	for _, j := range jobs {
		for _, p := range j.parcels {
			if !p.fresh || b.prove(ctx, j, j.step.Next.User(p.user)) {
				parcels, deliveries = append(parcels, p), append(deliveries, p.Delivery)
			}
		}
		if len(j.changes) == 0 {
			j.step.Settle(j.survey, b.now())
		} else {
			j.step.Turned(j.changes)
		}
	}
	if len(deliveries) > 0 {
		errs := b.Sink.Write(ctx, deliveries)
		for i, p := range parcels {
			if errs[i] != nil {
				p.job.fail(sinkError("write", p.user, errs[i]))
			} else if p.fresh {
				p.job.step.Promote(p.job.step.Next.User(p.user), b.now())
			}
		}
	}
	jobs = slices.DeleteFunc(jobs, func(j *job) bool { return len(j.changes) > 0 })
	b.removeStale(ctx, jobs)
	for _, j := range jobs {
		j.step.Tidy(j.survey)
	}
}

// prove reports whether a user's new key may be delivered. One that replaces another must log in.
func (b *batch) prove(ctx context.Context, j *job, u *tenant.UserRecord) bool {
	if !j.step.Works(u, j.changes) {
		return false
	}
	if _, replaces := u.Slot(tenant.Current); !replaces {
		return true
	}
	login, _ := b.credentialOf(j.step, u)
	switch err := b.driver.Probe(ctx, login); {
	case errors.Is(err, drivers.ErrHostRefused):
		slot, _ := u.Slot(tenant.Pending)
		u.Slots[slot].Unverified = true
	case err != nil:
		j.fail(fmt.Errorf("log in with the new credential of user %q, which was not delivered: %w", u.Declared.Name, err))
		return false
	}
	return true
}

func (b *batch) removeStale(ctx context.Context, jobs []*job) {
	var refs []credential.Ref
	var owners []parcel
	for _, j := range jobs {
		for i := range j.step.Next.Users {
			u := &j.step.Next.Users[i]
			for _, place := range u.StaleSecrets {
				ref := credential.RefOf(j.step.Next, u)
				ref.Secret = place
				refs, owners = append(refs, ref), append(owners, parcel{job: j, user: ref.User})
			}
			u.StaleSecrets = nil
		}
	}
	if len(refs) == 0 {
		return
	}
	for i, err := range b.Sink.Remove(ctx, refs) {
		if p := owners[i]; err != nil {
			p.job.fail(sinkError("remove", p.user, err))
			u := p.job.step.Next.User(p.user)
			u.StaleSecrets = append(u.StaleSecrets, refs[i].Secret)
		}
	}
}
