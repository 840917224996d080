package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/Masterminds/semver/v3"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/fault"
)

type session struct {
	*driver
	conn    *conn
	version *semver.Version // of the member that answered first

	kv         clientv3.KV
	auth       clientv3.Auth // for reading only
	authWriter clientv3.Auth

	cache *cache
	lock  atomic.Pointer[lock]
}

// Connect implements drivers.Driver. It accepts a server with auth off, so that Doctor can say so.
func (d *driver) Connect(ctx context.Context) (drivers.Session, error) {
	who, err := adminIdentity(d.Store)
	if err != nil {
		return nil, fault.New(fault.AdminRefused, err)
	}
	conn, err := dial(d.Store, who)
	if err != nil {
		return nil, err
	}
	s := &session{driver: d, conn: conn}
	s.kv, s.auth, s.authWriter = d.keys(s.call), newAuth(s.call), newAuth(s.writeAuth)
	s.cache = newCache(s.auth, s.authRevision)
	if err := s.greet(ctx); err != nil {
		conn.close()
		return nil, err
	}
	return s, nil
}

func (s *session) greet(ctx context.Context) error {
	err := s.requireAuth(ctx)
	if err == nil && s.conn.who.password == nil {
		err = s.explain(s.conn.prove(ctx))
	}
	if err != nil && !errors.Is(err, errAuthOff) {
		return err
	}
	status, err := s.status(ctx)
	if err != nil {
		return err
	}
	if s.version, err = semver.NewVersion(status.Version); err != nil {
		return fault.New(fault.Unsupported, fmt.Errorf("read etcd's version %q: %w", status.Version, err))
	}
	return nil
}

func (s *session) status(ctx context.Context) (*pb.StatusResponse, error) {
	return pb.NewMaintenanceClient(caller(s.call)).Status(ctx, &pb.StatusRequest{})
}

// atLeast reports whether the server is etcd 3.minor or newer.
func (s *session) atLeast(minor uint64) bool {
	return s.version.Major() > 3 || s.version.Major() == 3 && s.version.Minor() >= minor
}

func (s *session) requireVersion() error {
	if !s.atLeast(4) {
		return fault.New(fault.Unsupported, fmt.Errorf("etcd %s is too old; grantd needs 3.4 or newer", s.version))
	}
	return nil
}

// requireAuth fails with errAuthOff unless the server enforces grants. Trying to log in is the one
// way to ask that every version has.
func (s *session) requireAuth(ctx context.Context) error {
	return s.explain(s.pacer.betweenWrites(ctx, func() error {
		if s.conn.who.password == nil {
			_, err := s.conn.authenticate(ctx, "", "")
			if errors.Is(err, errRefused) {
				return nil
			}
			return err
		}
		start := time.Now()
		err := s.conn.prove(ctx)
		if err == nil {
			s.pacer.loginTime.Store(int64(time.Since(start)))
		}
		return err
	}))
}

// call is a caller for the admin.
func (s *session) call(ctx context.Context, method string, request, reply any) error {
	return s.explain(s.conn.call(ctx, method, request, reply))
}

// writeAuth is a caller for changes to users and roles. etcd cannot make them depend on the lock,
// so that is checked at the last moment.
func (s *session) writeAuth(ctx context.Context, method string, request, reply any) error {
	return s.pacer.write(ctx, func() error {
		if _, err := s.heldLock(); err != nil {
			return err
		}
		err := s.call(ctx, method, request, reply)
		if err == nil {
			s.cache.ownWrites.Add(1)
		}
		return err
	})
}

// authRevision implements revisionReader.
func (s *session) authRevision(ctx context.Context, sweep bool) (revision, error) {
	// AuthStatus came with 3.5, but it goes through the raft log, and a 3.5 member may be in a
	// cluster with 3.4 members that cannot apply it.
	if !s.atLeast(6) {
		if sweep {
			return revision{}, s.requireAuth(ctx)
		}
		return revision{}, nil
	}
	var current revision
	err := s.pacer.betweenWrites(ctx, func() error {
		status, err := s.auth.AuthStatus(ctx)
		if err != nil {
			return err
		}
		if !status.Enabled {
			return errAuthOff
		}
		current = revision{known: true, cluster: status.Header.ClusterId, foreignWrites: status.AuthRevision - s.cache.ownWrites.Load()}
		return nil
	})
	return current, err
}

// explain gives a reason to the errors that are about the store or its admin, whatever the call.
func (s *session) explain(err error) error {
	admin := s.conn.who.name
	switch {
	case errors.Is(err, errRefused), errors.Is(err, rpctypes.ErrUserEmpty):
		return fault.New(fault.AdminRefused, fmt.Errorf("log in as %q: %w", admin, err))
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fault.New(fault.MissingPrivilege, fmt.Errorf("the admin %q lacks the root role; mend it with: %s", admin, grantRoot(admin)))
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fault.New(fault.ReadOnly, fmt.Errorf("etcd is over its quota and takes no writes; %s", freeSpace))
	}
	return err
}

const freeSpace = "compact and defragment it, then run: etcdctl alarm disarm"

func grantRoot(admin string) string { return etcdctl("user grant-role", admin, root) }

// Close implements drivers.Session.
func (s *session) Close() {
	if l := s.lock.Load(); l != nil {
		l.release()
	}
	s.conn.close()
}
