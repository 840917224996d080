package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grantd/grantd/internal/config"
)

const dialTimeout = 3 * time.Second

// route is one way to reach one member.
type route struct {
	address string
	secure  bool
	client  *grpc.ClientConn
}

// tlsChoices lists the TLS settings to try at an address, with nil for none.
func tlsChoices(setting config.TLS, address string, who identity) ([]*tls.Config, error) {
	secure, err := setting.Config(address)
	if err != nil {
		return nil, err
	}
	if secure == nil {
		return []*tls.Config{nil}, nil
	}
	if config.IsSocket(secure.ServerName) {
		secure.ServerName = "localhost"
	}
	if who.key.Certificate != "" {
		pair, err := tls.X509KeyPair([]byte(who.key.Certificate), []byte(who.key.PrivateKey.Reveal()))
		if err != nil {
			return nil, fmt.Errorf("read the certificate of %q: %w", who.name, err)
		}
		secure.Certificates = []tls.Certificate{pair}
	} else if setting.ModeFor(address) == config.TLSOptional {
		// Plain goes first: a TLS listener hangs up on it at once, before any request is sent,
		// whereas a plain listener may wait for more of a TLS greeting.
		return []*tls.Config{nil, secure}, nil
	}
	return []*tls.Config{secure}, nil
}

func (c *conn) addRoute(address string, secure *tls.Config) error {
	transport, network, authority := insecure.NewCredentials(), "tcp", address
	if secure != nil {
		transport = alertingTLS{credentials.NewTLS(secure)}
	}
	if config.IsSocket(address) {
		network, authority = "unix", "localhost"
	}
	client, err := grpc.NewClient("passthrough:///"+authority,
		grpc.WithTransportCredentials(transport),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, address)
		}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: dialTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	)
	if err != nil {
		return fmt.Errorf("connect to %s: %w", address, err)
	}
	c.routes = append(c.routes, route{address: address, secure: secure != nil, client: client})
	return nil
}

// alertingTLS keeps the reason for a refused certificate. Under TLS 1.3 the server sends it after
// the client's handshake has ended and then hangs up, so the first write may see only a broken pipe.
type alertingTLS struct {
	credentials.TransportCredentials
}

func (a alertingTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	secured, info, err := a.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		return nil, nil, err
	}
	return alertingConn{secured}, info, nil
}

type alertingConn struct{ net.Conn }

func (c alertingConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	if err == nil || c.SetReadDeadline(time.Now().Add(retryPause)) != nil {
		return n, err
	}
	_, readErr := c.Read(make([]byte, 1))
	if alert, ok := errors.AsType[*net.OpError](readErr); ok && alert.Op == "remote error" {
		return n, alert
	}
	return n, err
}
