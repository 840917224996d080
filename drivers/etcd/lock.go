package etcd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/grantd/grantd/internal/fault"
)

const (
	lockPrefix = reservedPrefix + "locks/"

	// leaseTTL outlasts an election, and with the server's half-second rounds still frees a killed
	// holder's lock within 10 s.
	leaseTTL       = 8 * time.Second
	renewInterval  = time.Second
	renewTimeout   = 2 * time.Second
	releaseTimeout = 1500 * time.Millisecond
)

var errLockLost = fault.New(fault.LockHeld, errors.New("this process does not hold the store's lock"))

// lock is a key that names the holder and lives as long as its lease.
type lock struct {
	conn   *conn
	leases pb.LeaseClient
	key    string
	lease  int64
	held   context.Context //nolint:containedctx // it is the lock's lifetime, not a call's
	lose   context.CancelFunc
}

// Lock implements drivers.Ledger.
func (s *session) Lock(ctx context.Context, holder string) (<-chan struct{}, error) {
	if err := s.requireVersion(); err != nil {
		return nil, err
	}
	if _, err := s.authRevision(ctx, true); err != nil {
		return nil, err
	}
	l := &lock{conn: s.conn, leases: pb.NewLeaseClient(caller(s.call)), key: lockPrefix + url.PathEscape(s.Instance)}
	granted := time.Now()
	lease, err := l.leases.LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: int64(leaseTTL.Seconds())})
	if err != nil {
		return nil, fmt.Errorf("take the lock: %w", err)
	}
	l.lease = lease.ID
	l.held, l.lose = context.WithCancel(context.WithoutCancel(ctx))
	if err := s.claim(ctx, l, holder); err != nil {
		l.release()
		return nil, err
	}
	go l.keep(granted)
	if former := s.lock.Swap(l); former != nil {
		former.lose()
	}
	return l.held.Done(), nil
}

// claim puts the key on the lock's lease, if it is free or this holder's own.
func (s *session) claim(ctx context.Context, l *lock, holder string) error {
	put := clientv3.OpPut(l.key, holder, clientv3.WithLease(clientv3.LeaseID(l.lease)))
	ifOwn := clientv3.OpTxn(
		[]clientv3.Cmp{clientv3.Compare(clientv3.Value(l.key), "=", holder)},
		[]clientv3.Op{put}, []clientv3.Op{clientv3.OpGet(l.key)})
	reply, err := s.kv.Txn(ctx).If(clientv3.Compare(clientv3.CreateRevision(l.key), "=", 0)).Then(put).Else(ifOwn).Commit()
	if err != nil {
		return fmt.Errorf("take the lock: %w", err)
	}
	if reply.Succeeded {
		return nil
	}
	if taken := reply.Responses[0].GetResponseTxn(); !taken.Succeeded {
		return s.LockHeldBy(string(taken.Responses[0].GetResponseRange().Kvs[0].Value))
	}
	return nil
}

// keep renews the lease. The lock counts as lost once the server says so, or just before the lease
// could have run out unseen.
func (l *lock) keep(renewed time.Time) {
	defer l.lose()
	expiry := time.AfterFunc(time.Until(renewed.Add(leaseTTL-renewInterval)), l.lose)
	defer expiry.Stop()
	for sleep(l.held, renewInterval) == nil {
		sent := time.Now()
		switch err := l.renew(); {
		case err == nil:
			expiry.Reset(time.Until(sent.Add(leaseTTL - renewInterval)))
		case errors.Is(err, errLockLost):
			return
		}
	}
}

func (l *lock) renew() error {
	ctx, cancel := context.WithTimeout(l.held, renewTimeout)
	defer cancel()
	err := l.conn.do(ctx, func(ctx context.Context, member *grpc.ClientConn) error {
		stream, err := pb.NewLeaseClient(member).LeaseKeepAlive(ctx)
		if err != nil {
			return err
		}
		// After EOF it is Recv that has the reason.
		if err := stream.Send(&pb.LeaseKeepAliveRequest{ID: l.lease}); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if err := stream.CloseSend(); err != nil {
			return err
		}
		// Reading to the end spares the server's log a line about a broken stream.
		for err == nil {
			_, err = stream.Recv()
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	// A lease has no key once it has run out, or the key was deleted or taken over.
	lease, err := l.leases.LeaseTimeToLive(ctx, &pb.LeaseTimeToLiveRequest{ID: l.lease, Keys: true})
	if err == nil && len(lease.Keys) == 0 {
		return errLockLost
	}
	return err
}

func (l *lock) release() {
	l.lose()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.held), releaseTimeout)
	defer cancel()
	_, _ = l.leases.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: l.lease}) // failing that, the lease runs out
}

func (s *session) heldLock() (*lock, error) {
	l := s.lock.Load()
	if l == nil || l.held.Err() != nil {
		return nil, errLockLost
	}
	return l, nil
}

// commit carries out ops if the conditions hold, and reports whether they did. The server checks
// in the same step that the lock is still this session's.
func (s *session) commit(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (bool, error) {
	l, err := s.heldLock()
	if err != nil {
		return false, err
	}
	locked := clientv3.Compare(clientv3.LeaseValue(l.key), "=", l.lease)
	reply, err := s.kv.Txn(ctx).If(append(conditions, locked)...).Then(ops...).Else(clientv3.OpGet(l.key)).Commit()
	if err != nil || reply.Succeeded {
		return err == nil, err
	}
	if keys := reply.Responses[0].GetResponseRange().Kvs; len(keys) == 0 || keys[0].Lease != l.lease {
		l.lose()
		return false, errLockLost
	}
	return false, nil
}
