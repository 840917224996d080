// Package etcd is the driver for etcd 3.4 to 3.7.
//
// A tenant is a key prefix. Each of its users has a role that holds its permissions, and a login
// (an etcd user) that is open while it is bound to that role. A rotation binds a second login, the
// twin, to the same role. The ledger and the locks are keys under a prefix that no tenant can have.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
)

type driver struct {
	drivers.Options
	// pacer outlives sessions, so that reconnecting does not cut a quiet spell short.
	pacer *pacer
}

// New returns the driver for one etcd cluster.
func New(options drivers.Options) drivers.Driver {
	return &driver{Options: options, pacer: newPacer()}
}

// Env implements drivers.Driver.
func (d *driver) Env(c drivers.Credential) map[string]string {
	endpoints := make([]string, len(d.Store.Advertise))
	for i, address := range d.Store.Advertise {
		endpoints[i] = d.scheme(address) + address
	}
	env := map[string]string{
		"DB_USER":      c.Login,
		"DB_ENDPOINTS": strings.Join(endpoints, ","),
		"DB_PREFIX":    c.Container.Prefix,
	}
	if c.Key.Password != "" {
		env[credential.PasswordKey] = c.Key.Password.Reveal()
	}
	return env
}

// scheme is empty where the config does not say whether the store uses TLS. etcd's clients then
// use it if they are given TLS settings.
func (d *driver) scheme(address string) string {
	mode := d.Store.TLS.ModeFor(d.Store.Addresses[0])
	secure := mode == config.TLSVerify || mode == config.TLSRequire
	switch {
	case config.IsSocket(address) && secure:
		return "unixs://"
	case config.IsSocket(address):
		return "unix://"
	case secure:
		return "https://"
	case mode == config.TLSDisable:
		return "http://"
	}
	return ""
}

// Probe implements drivers.Driver. A retired login passes: etcd lets it in, and refuses every key.
func (d *driver) Probe(ctx context.Context, c drivers.Credential) error {
	conn, err := d.logIn(ctx, tenantIdentity(c.Login, c.Key))
	if err != nil {
		return err
	}
	conn.close()
	return nil
}

// logIn connects as a tenant.
func (d *driver) logIn(ctx context.Context, who identity) (*conn, error) {
	conn, err := dial(d.Store, who)
	if err != nil {
		return nil, err
	}
	err = d.pacer.betweenWrites(ctx, func() error { return conn.prove(ctx) })
	if errors.Is(err, errRefused) {
		err = fmt.Errorf("%w: %w", drivers.ErrKeyRefused, err)
	}
	if err != nil {
		conn.close()
		return nil, fmt.Errorf("log in as %q: %w", who.name, err)
	}
	return conn, nil
}

// keys returns a client for keys whose calls do not cross this process's auth writes.
func (d *driver) keys(to caller) clientv3.KV {
	return newKV(func(ctx context.Context, method string, request, reply any) error {
		return d.pacer.betweenWrites(ctx, func() error { return to(ctx, method, request, reply) })
	})
}
