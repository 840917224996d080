package main

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/grantd/grantd/internal/secret"
)

const root = "root"

// store is an etcd in this process, on a free loopback port, with authentication on.
type store struct {
	server   *embed.Etcd
	address  string
	password secret.Text // root's
}

func startStore(ctx context.Context, dir string) (*store, error) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	settings := embed.NewConfig()
	settings.Dir = filepath.Join(dir, "etcd")
	settings.ListenClientUrls, settings.AdvertiseClientUrls = anyPort, anyPort
	settings.ListenPeerUrls, settings.AdvertisePeerUrls = anyPort, anyPort
	settings.InitialCluster = settings.InitialClusterFromName(settings.Name)
	settings.EnableGRPCGateway = false
	settings.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	// A lone member need not wait long to elect itself, and random passwords need no stretching.
	settings.TickMs, settings.ElectionMs, settings.BcryptCost = 50, 500, 4

	server, err := embed.StartEtcd(settings)
	if err != nil {
		return nil, err
	}
	s := &store{server: server, address: server.Clients[0].Addr().String(), password: secret.NewPassword()}
	select {
	case <-server.Server.ReadyNotify():
		err = s.enableAuth(ctx)
	case <-server.Server.StopNotify():
		err = errors.New("it stopped before it was ready")
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *store) enableAuth(ctx context.Context) error {
	client, err := logIn(ctx, s.address, "", "")
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.UserAdd(ctx, root, s.password.Reveal()); err != nil {
		return err
	}
	if _, err := client.UserGrantRole(ctx, root, root); err != nil {
		return err
	}
	_, err = client.AuthEnable(ctx)
	return err
}

func (s *store) close() { s.server.Close() }

// logIn connects with etcd's own client, as any application would.
func logIn(ctx context.Context, endpoint, user, password string) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Context: ctx, Endpoints: []string{endpoint}, Username: user, Password: password, Logger: zap.NewNop(),
	})
}
