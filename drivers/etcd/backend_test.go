package etcd_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/drivers/drivertest"
	"github.com/grantd/grantd/drivers/etcd"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	drivertest.Run(t, tenant.Etcd, func(s *testenv.Server) drivertest.Backend { return backend{s} })
}

type backend struct{ server *testenv.Server }

func (b backend) Server() *testenv.Server               { return b.server }
func (backend) Driver(o drivers.Options) drivers.Driver { return etcd.New(o) }

func (backend) Traits() drivertest.Traits {
	return drivertest.Traits{ReadsWholeStore: true, TripsPerTenant: 6}
}

func (backend) Dial(ctx context.Context, c credential.Credential) (drivertest.Client, error) {
	client, err := dial(ctx, c)
	if err != nil {
		return nil, err
	}
	return client, nil
}

// client is etcd's own client, with one token that it never renews.
type client struct{ etcd *clientv3.Client }

func dial(ctx context.Context, c credential.Credential) (*client, error) {
	config := clientv3.Config{Endpoints: strings.Split(c.Env["DB_ENDPOINTS"], ","), Logger: zap.NewNop()}
	if ca := c.Files[credential.CAFile]; ca != "" {
		config.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		config.TLS.RootCAs.AppendCertsFromPEM([]byte(ca))
	}
	if certificate := c.Files[credential.CertFile]; certificate != "" {
		pair, err := tls.X509KeyPair([]byte(certificate), []byte(c.Files[credential.KeyFile]))
		if err != nil {
			return nil, err
		}
		config.TLS.Certificates = []tls.Certificate{pair}
	} else {
		anonymous, err := clientv3.New(config)
		if err != nil {
			return nil, err
		}
		defer anonymous.Close()
		err = attempt(ctx, func(ctx context.Context) error {
			reply, err := anonymous.Authenticate(ctx, c.Env["DB_USER"], c.Env[credential.PasswordKey])
			if err == nil {
				config.Token = reply.Token
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	cli, err := clientv3.New(config)
	return &client{cli}, err
}

// attempt repeats a call that merely crossed an auth write, as etcd's clients do, and marks refusals.
func attempt(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	err := call(ctx)
	for range 100 {
		if !errors.Is(err, rpctypes.ErrAuthOldRevision) {
			break
		}
		err = call(ctx)
	}
	for _, refusal := range []error{rpctypes.ErrPermissionDenied, rpctypes.ErrAuthFailed, rpctypes.ErrInvalidAuthToken} {
		if errors.Is(err, refusal) {
			return fmt.Errorf("%w: %w", drivertest.ErrRefused, err)
		}
	}
	return err
}

func (c *client) put(ctx context.Context, key string) error {
	return attempt(ctx, func(ctx context.Context) error {
		_, err := c.etcd.Put(ctx, key, "value")
		return err
	})
}

func (c *client) get(ctx context.Context, key string, options ...clientv3.OpOption) (count int, err error) {
	err = attempt(ctx, func(ctx context.Context) error {
		reply, err := c.etcd.Get(ctx, key, options...)
		if err == nil {
			count = int(reply.Count)
		}
		return err
	})
	return count, err
}

func objectPrefix(c tenant.Container, object string) string { return c.Prefix + object + "/" }

func (c *client) Write(ctx context.Context, in tenant.Container, object string) error {
	return c.put(ctx, objectPrefix(in, object)+rand.Text())
}

func (c *client) Read(ctx context.Context, in tenant.Container, object string) (int, error) {
	return c.get(ctx, objectPrefix(in, object), clientv3.WithPrefix())
}

func (*client) Create(context.Context, tenant.Container, string) error { return errors.ErrUnsupported }
func (*client) Alter(context.Context, tenant.Container, string) error  { return errors.ErrUnsupported }
func (*client) Hold(context.Context, tenant.Container, string) error   { return errors.ErrUnsupported }
func (c *client) Close()                                               { _ = c.etcd.Close() }
