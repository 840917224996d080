package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// keysPerDelete keeps each deletion short, since all other writes to the cluster wait for it.
const keysPerDelete = 10_000

// Apply implements drivers.Session.
func (s *session) Apply(ctx context.Context, work []drivers.Work) []error {
	errs := make([]error, len(work))
	_, storeErr := s.heldLock()
	for i, w := range work {
		if errs[i] = storeErr; storeErr != nil {
			continue
		}
		errs[i] = s.applyOne(ctx, w)
		// Each further tenant would wait out a timeout of its own.
		if fault.ReasonOf(errs[i], fault.ApplyFailed) != fault.ApplyFailed {
			storeErr = errors.Unwrap(errs[i])
		}
	}
	return errs
}

func (s *session) applyOne(ctx context.Context, w drivers.Work) error {
	for _, step := range stepsFor(w) {
		err := s.take(ctx, step)
		s.cache.wroteTo(w.Target.Tenant)
		if err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	return nil
}

// take carries out one step. Finding it done already is success.
func (s *session) take(ctx context.Context, st step) (err error) {
	switch st.action {
	case addRole:
		_, err = s.authWriter.RoleAdd(ctx, st.role)
		return unless(err, rpctypes.ErrRoleAlreadyExist)
	case deleteRole:
		_, err = s.authWriter.RoleDelete(ctx, st.role)
		return unless(err, rpctypes.ErrRoleNotFound)
	case addUser:
		if err = s.addUser(ctx, st.login); errors.Is(err, rpctypes.ErrUserAlreadyExist) {
			return s.setPassword(ctx, st.login)
		}
		return err
	case deleteUser:
		return s.deleteUser(ctx, st.login.Name)
	case setPassword:
		return s.setPassword(ctx, st.login)
	case bind:
		_, err = s.authWriter.UserGrantRole(ctx, st.login.Name, st.role)
		return err
	case unbindFirst, unbindLast:
		_, err = s.authWriter.UserRevokeRole(ctx, st.login.Name, st.role)
		return unless(err, rpctypes.ErrRoleNotGranted, rpctypes.ErrUserNotFound)
	case widen:
		return s.grant(ctx, st.role, st.span, st.access)
	case narrow:
		return s.narrow(ctx, st.role, st.span, st.access)
	case revoke:
		return s.revoke(ctx, st.role, st.span)
	default:
		return s.deleteKeys(ctx, st.span)
	}
}

func unless(err error, harmless ...error) error {
	for _, h := range harmless {
		if errors.Is(err, h) {
			return nil
		}
	}
	return err
}

// addUser sends the password itself: given a hash, etcd makes a user whose password is empty. A
// login whose password is lost gets one that nobody knows.
func (s *session) addUser(ctx context.Context, login drivers.Login) error {
	options := &clientv3.UserAddOptions{NoPassword: login.User.Auth == tenant.Certificate}
	var password secret.Text
	if !options.NoPassword {
		password = cmp.Or(passwordOf(login), secret.NewPassword())
	}
	_, err := s.authWriter.UserAddWithOptions(ctx, login.Name, password.Reveal(), options)
	return err
}

func (s *session) deleteUser(ctx context.Context, name string) error {
	_, err := s.authWriter.UserDelete(ctx, name)
	return unless(err, rpctypes.ErrUserNotFound)
}

// setPassword writes only if it must, because even setting the same password again ends the
// tokens of the login's clients.
func (s *session) setPassword(ctx context.Context, login drivers.Login) error {
	password := passwordOf(login)
	if password == "" {
		return nil
	}
	try := func() error {
		return s.pacer.betweenWrites(ctx, func() error {
			_, err := s.conn.authenticate(ctx, login.Name, password)
			return err
		})
	}
	if err := try(); !errors.Is(err, errRefused) {
		return err
	}
	if _, err := s.authWriter.UserChangePassword(ctx, login.Name, password.Reveal()); err != nil {
		return err
	}
	if err := try(); !errors.Is(err, errRefused) {
		return err
	}
	// A user that was made without a password accepts a new one and ignores it. The next survey
	// finds its replacement unbound.
	if err := s.deleteUser(ctx, login.Name); err != nil {
		return err
	}
	return unless(s.addUser(ctx, login), rpctypes.ErrUserAlreadyExist)
}

func (s *session) grant(ctx context.Context, role string, keys span, a access) error {
	_, err := s.authWriter.RoleGrantPermission(ctx, role, keys.key, keys.end, a.permissionType())
	return err
}

func (s *session) revoke(ctx context.Context, role string, keys span) error {
	_, err := s.authWriter.RoleRevokePermission(ctx, role, keys.key, keys.end)
	return unless(err, rpctypes.ErrPermissionNotGranted, rpctypes.ErrRoleNotFound)
}

// narrow takes one privilege on a span away, while the other never lapses.
//
// A grant replaces the role's entry for the span, but etcd looks only at the first entry that
// starts at the same key. If another range came first, the role may by now have several entries
// for the span, and only a revocation removes those. For its duration the same keys are granted
// in two pieces.
func (s *session) narrow(ctx context.Context, role string, keys span, kept access) error {
	if err := s.grant(ctx, role, keys, kept); err != nil {
		return err
	}
	reply, err := s.auth.RoleGet(ctx, role)
	if err != nil || permissionsOf(reply.Perm)[keys] == kept {
		return err
	}
	var pieces []span
	if keys.isPrefix() {
		pieces = []span{{key: keys.key}, {keys.key + "\x00", keys.end}}
	}
	for _, piece := range pieces {
		if err := s.grant(ctx, role, piece, kept); err != nil {
			return err
		}
	}
	if err := s.revoke(ctx, role, keys); err != nil {
		return err
	}
	if err := s.grant(ctx, role, keys, kept); err != nil {
		return err
	}
	for _, piece := range pieces {
		if err := s.revoke(ctx, role, piece); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) deleteKeys(ctx context.Context, keys span) error {
	for keys.key != keys.end {
		next, err := s.kv.Get(ctx, keys.key, clientv3.WithRange(keys.end), clientv3.WithKeysOnly(), clientv3.WithLimit(keysPerDelete))
		if err != nil {
			return err
		}
		end := keys.end
		if next.More {
			end = string(next.Kvs[len(next.Kvs)-1].Key)
		}
		if _, err := s.commit(ctx, nil, clientv3.OpDelete(keys.key, clientv3.WithRange(end))); err != nil {
			return err
		}
		keys.key = end
	}
	return nil
}
