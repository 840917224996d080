package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/secret"
)

var (
	// errRefused says that the server does not take a password or certificate.
	errRefused = errors.New("etcd refused the login")

	errAuthOff = fault.New(fault.Unsupported, errors.New(
		"authentication is off on this etcd, so it would accept every grant and enforce none; turn it on with: "+enableAuth))
)

const enableAuth = "etcdctl user add root && etcdctl user grant-role root root && etcdctl auth enable"

// identity is who a conn logs in as: by password if it has one, else by its client certificate.
//
// A tenant with a password connects with the store's own client certificate, if there is one, since
// such a server lets nobody in without. Its token then decides who it is.
type identity struct {
	name     string
	password func() (secret.Text, error) // nil for a certificate
	key      secret.Key                  // a tenant's; empty for the admin
}

func tenantIdentity(login string, key secret.Key) identity {
	who := identity{name: login, key: key}
	if key.Certificate == "" {
		who.password = func() (secret.Text, error) { return key.Password, nil }
	}
	return who
}

// adminIdentity takes the name of an admin with no password from its certificate, as etcd does.
func adminIdentity(store config.Store) (identity, error) {
	if store.Password.IsSet() {
		return identity{name: store.Admin, password: store.Password.Read}, nil
	}
	if store.TLS.CertFile == "" {
		return identity{name: store.Admin}, nil
	}
	pair, err := config.KeyPair(store.TLS.CertFile, store.TLS.KeyFile)
	if err != nil {
		return identity{}, fmt.Errorf("read client certificate: %w", err)
	}
	return identity{name: pair.Leaf.Subject.CommonName}, nil
}

// prove checks that the server enforces logins and takes this one.
func (c *conn) prove(ctx context.Context) error {
	if c.who.password != nil {
		return c.logIn(ctx, c.token.Load())
	}
	// Anyone may read their own user. Only with auth off may they do so without being anyone.
	_, err := newAuth(c.call).UserGet(ctx, c.who.name)
	switch {
	case errors.Is(err, rpctypes.ErrUserEmpty) && c.route().secure:
		return fmt.Errorf("%w: it needs a password, or a client certificate and a server run with --client-cert-auth", errRefused)
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Errorf("%w: it needs a password, or TLS and a client certificate", errRefused)
	case errors.Is(err, rpctypes.ErrUserNotFound), errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Errorf("%w: the certificate's common name is not that of a user %q", errRefused, c.who.name)
	}
	return err
}

// logIn replaces a stale token, unless another call has done so meanwhile.
func (c *conn) logIn(ctx context.Context, stale *string) error {
	return holding(ctx, c.loggingIn, 1, func() error {
		if c.token.Load() != stale {
			return nil
		}
		password, err := c.who.password()
		if err != nil {
			return fault.New(fault.AdminRefused, err)
		}
		token, err := c.authenticate(ctx, c.who.name, password)
		if err == nil {
			c.token.Store(&token)
		}
		return err
	})
}

// authenticate checks anyone's password. It sends no token, because 3.4 would refuse a stale one
// even here.
func (c *conn) authenticate(ctx context.Context, name string, password secret.Text) (token string, err error) {
	err = c.send(ctx, func(ctx context.Context, member *grpc.ClientConn) error {
		reply, err := pb.NewAuthClient(member).Authenticate(ctx, &pb.AuthenticateRequest{Name: name, Password: password.Reveal()})
		token = reply.GetToken()
		return err
	})
	switch {
	case errors.Is(err, rpctypes.ErrAuthNotEnabled):
		return "", errAuthOff
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return "", fmt.Errorf("%w: wrong name or password", errRefused)
	case err != nil && strings.Contains(err.Error(), "no password user"): // it has no code of its own
		return "", fmt.Errorf("%w: the user was made without a password", errRefused)
	}
	return token, err
}

// call is a caller.
func (c *conn) call(ctx context.Context, method string, request, reply any) error {
	return c.do(ctx, func(ctx context.Context, member *grpc.ClientConn) error {
		return member.Invoke(ctx, method, request, reply)
	})
}

// do sends a call as the conn's identity. It logs in again when the token has expired or, as every
// auth write does to a JWT, been outdated.
func (c *conn) do(ctx context.Context, try attempt) error {
	giveUp := time.Now().Add(patience)
	for round := 0; ; round++ {
		token, callCtx := c.token.Load(), ctx
		if token != nil {
			callCtx = metadata.AppendToOutgoingContext(ctx, rpctypes.TokenFieldNameGRPC, *token)
		}
		err := c.send(callCtx, try)
		if !c.outdated(err) {
			return err
		}
		if time.Now().After(giveUp) {
			return fault.New(fault.Unreachable, fmt.Errorf("logging in again does not help: %w", err))
		}
		if round > 0 {
			if err := sleep(ctx, retryPause); err != nil {
				return err
			}
		}
		if c.who.password != nil {
			if err := c.logIn(ctx, token); err != nil {
				return err
			}
		}
	}
}

func (c *conn) outdated(err error) bool {
	if err == nil {
		return false
	}
	// 3.4 gives an old revision no code of its own.
	return strings.Contains(err.Error(), "revision in header is old") || errors.Is(err, rpctypes.ErrAuthOldRevision) ||
		c.who.password != nil && (errors.Is(err, rpctypes.ErrInvalidAuthToken) || errors.Is(err, rpctypes.ErrUserEmpty))
}
