package request

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

// failingFor is how long a tenant may stay failed before a command stops waiting for its rotation.
// The failure may be from before the request, so the daemon is given time to try.
const failingFor = 5 * time.Second

// Rotation is a request to rotate.
type Rotation struct {
	Journal *state.Journal
	Subject string // TENANT or TENANT/USER
	Revoke  bool
	// Pass runs a pass on a store if no other process has the state directory, and reports whether it did.
	Pass func(ctx context.Context, store string) (bool, error)
}

// Rotated is what became of one user's credential.
type Rotated struct {
	Tenant string `json:"tenant"`
	tenant.UserStatus
	// Waiting says that the rotation follows when the declared overlap of the last one ends.
	Waiting bool `json:"waiting,omitempty"`
}

// Do asks for the rotation and waits for it. If it fails, the request stays for a later pass.
func (r Rotation) Do(ctx context.Context) ([]Rotated, error) {
	name, user, _ := strings.Cut(r.Subject, "/")
	record, err := r.record(ctx, name)
	if err != nil {
		return nil, err
	}
	users, err := r.users(record.Record, user)
	if err != nil {
		return nil, err
	}
	asked, err := r.Journal.Ask(ctx, tenant.Request{Kind: tenant.Rotate, Tenant: name, Store: record.Spec.Store, User: user, Revoke: r.Revoke})
	if err != nil {
		return nil, err
	}

	var rotated []Rotated
	started := time.Now()
	err = await(ctx, func() (bool, error) {
		passed, err := r.Pass(ctx, record.Spec.Store)
		if err != nil {
			return false, err
		}
		var status tenant.Status
		if rotated, status, err = r.result(ctx, asked[0], record.Record, users); err != nil || rotated != nil {
			return true, err
		}
		if passed || status.State.Troubled() && time.Since(started) > failingFor {
			return false, fmt.Errorf("tenant %q is %s: %s", name, status.State, status.Message)
		}
		return false, nil
	})
	if err != nil {
		return nil, fmt.Errorf("the rotation is not done, and a later pass will try it: %w", err)
	}
	return rotated, nil
}

func (r Rotation) record(ctx context.Context, name string) (state.Record, error) {
	records, err := r.Journal.Records(ctx, name)
	if err != nil {
		return state.Record{}, err
	}
	i := slices.IndexFunc(records, func(r state.Record) bool { return r.Tenant == name && r.Phase == tenant.Active })
	if i < 0 {
		return state.Record{}, fmt.Errorf("no tenant %q has working logins; `grantd status` lists the tenants", name)
	}
	return records[i], nil
}

func (r Rotation) users(record *tenant.Record, only string) ([]string, error) {
	var names, others []string
	for i := range record.Users {
		switch u := record.Users[i].Declared; {
		case record.Users[i].Phase != tenant.Active:
		case only != "" && u.Name != only:
			others = append(others, u.Name)
		case !u.Auth.Cloud() || r.Revoke:
			names = append(names, u.Name)
		case only != "":
			return nil, fmt.Errorf("user %q logs in by %s, and has no key to rotate", only, u.Auth)
		}
	}
	switch {
	case len(names) > 0:
		return names, nil
	case only != "":
		return nil, fmt.Errorf("tenant %q has no working user %q; it has: %s", record.Tenant, only, strings.Join(others, ", "))
	}
	return nil, errors.New("the tenant has no user with a key to rotate")
}

// result returns what became of each user, or nil while the rotation is not done.
func (r Rotation) result(ctx context.Context, request tenant.Request, before *tenant.Record, users []string) ([]Rotated, tenant.Status, error) {
	waiting, err := isWaiting(ctx, r.Journal, request)
	if err != nil {
		return nil, tenant.Status{}, err
	}
	record, err := r.record(ctx, request.Tenant)
	if err != nil {
		return nil, tenant.Status{}, err
	}
	statuses, err := r.Journal.Statuses(ctx, request.Tenant)
	i := slices.IndexFunc(statuses, func(s tenant.Status) bool { return s.Store == request.Store })
	if err != nil || i < 0 {
		return nil, tenant.Status{}, err
	}
	status := statuses[i]

	var rotated []Rotated
	for _, u := range status.Users {
		now := record.User(u.Name)
		if now == nil || !slices.Contains(users, u.Name) {
			continue
		}
		_, overlapping := now.Slot(tenant.Previous)
		promised := overlapping && now.Declared.Rotation.Overlap != 0 && u.OverlapEndsAt.After(time.Now())
		deferred := now.Rotate && !now.Revoke && promised && status.Reason != fault.NoFreeSlot
		unchanged := !u.Auth.Cloud() && currentKey(now) == currentKey(before.User(u.Name))
		if waiting || now.Turning || len(now.Disconnect) > 0 || !deferred && (now.Rotate || unchanged) {
			return nil, status, nil
		}
		rotated = append(rotated, Rotated{Tenant: request.Tenant, UserStatus: u, Waiting: deferred})
	}
	return rotated, status, nil
}

func currentKey(u *tenant.UserRecord) string {
	if i, ok := u.Slot(tenant.Current); ok {
		return u.Slots[i].Fingerprint
	}
	return ""
}
