package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
)

const (
	// callTimeout is above the 7 s after which a server with default settings gives up by itself.
	callTimeout = 10 * time.Second
	// patience is how long a call is repeated while the cluster answers but cannot serve it, as
	// during an election.
	patience   = 12 * time.Second
	retryPause = 100 * time.Millisecond
)

// conn is one identity's way to a cluster. It stays with one member until that one fails.
//
// It stands in for clientv3's own connection, which has one TLS setting for all members, hides a
// refused connection or certificate behind a timeout, and hangs on 3.4 when its token expires. A
// call may be sent twice, so each caller must take "already done" for success.
type conn struct {
	who     identity
	routes  []route
	current atomic.Int64 // index into routes

	token     atomic.Pointer[string]
	loggingIn *semaphore.Weighted
}

// dial prepares the routes. Each connects when it is first used.
func dial(store config.Store, who identity) (*conn, error) {
	c := &conn{who: who, loggingIn: semaphore.NewWeighted(1)}
	for _, address := range store.Addresses {
		choices, err := tlsChoices(store.TLS, address, who)
		for _, choice := range choices {
			err = errors.Join(err, c.addRoute(address, choice))
		}
		if err != nil {
			c.close()
			return nil, err
		}
	}
	return c, nil
}

func (c *conn) close() {
	for _, r := range c.routes {
		_ = r.client.Close() // it fails only if it is closed already
	}
}

// route returns the route in use.
func (c *conn) route() route { return c.routes[c.current.Load()] }

// attempt is one try of a call, at one member.
type attempt func(ctx context.Context, member *grpc.ClientConn) error

// send tries members in turn until one serves the call, or none of them answers.
func (c *conn) send(ctx context.Context, try attempt) error {
	giveUp := time.Now().Add(patience)
	var silent []string // why each route in a row gave no answer
	for {
		index := c.current.Load()
		r := c.routes[index]
		// Without a leader a member should say so, rather than keep the call waiting.
		callCtx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), callTimeout)
		err := try(callCtx, r.client)
		cancel()
		if errors.Is(ctx.Err(), context.Canceled) && err != nil {
			return ctx.Err()
		}
		if !memberFailed(err) {
			return rpctypes.Error(err)
		}
		c.current.CompareAndSwap(index, (index+1)%int64(len(c.routes)))

		why := r.address + ": " + status.Convert(err).Message()
		if _, answered := errors.AsType[rpctypes.EtcdError](rpctypes.Error(err)); !answered {
			if silent = append(silent, why); len(silent) >= len(c.routes) || ctx.Err() != nil {
				return unreachable(silent)
			}
			continue
		}
		silent = nil
		if time.Now().After(giveUp) || sleep(ctx, retryPause) != nil {
			return unreachable([]string{why})
		}
	}
}

// memberFailed reports whether another member, or this one a moment later, may do better.
func memberFailed(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled:
		return true
	default:
		return errors.Is(err, rpctypes.ErrGRPCNotSupportedForLearner) || errors.Is(err, rpctypes.ErrGRPCRequestTooManyRequests)
	}
}

func unreachable(reasons []string) error {
	why := strings.Join(slices.Compact(reasons), "; ")
	// gRPC keeps only the text of a TLS alert.
	if _, alert, _ := strings.Cut(why, "remote error: tls: "); strings.Contains(alert, "certificate") {
		return fmt.Errorf("%w: %s", errRefused, why)
	}
	if strings.Contains(why, "does not look like a TLS handshake") || strings.Contains(why, "handshake failed: EOF") {
		why += " (if the server has no TLS, set tls.mode: disable)"
	} else if strings.Contains(why, "x509:") {
		why += " (check tls.caFile and tls.serverName)"
	}
	return fault.New(fault.Unreachable, fmt.Errorf("cannot reach etcd: %s", why))
}

// caller sends one request and fills in its reply. It lets etcd's generated clients run over a
// conn, with whatever must happen around each call.
type caller func(ctx context.Context, method string, request, reply any) error

// Invoke implements grpc.ClientConnInterface.
func (c caller) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	return c(ctx, method, request, reply)
}

// NewStream implements grpc.ClientConnInterface.
func (caller) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, errors.ErrUnsupported
}

func newKV(c caller) clientv3.KV { return clientv3.NewKVFromKVClient(pb.NewKVClient(c), nil) }

func newAuth(c caller) clientv3.Auth { return clientv3.NewAuthFromAuthClient(pb.NewAuthClient(c), nil) }
