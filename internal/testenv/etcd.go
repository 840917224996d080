package testenv

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// OpenEtcd returns a new client that is logged in as root, with all members as its endpoints.
func (s *Server) OpenEtcd() (*clientv3.Client, error) {
	config := s.etcdConfig(s.Addresses...)
	if !s.options.NoAuth {
		config.Username, config.Password = s.Superuser, s.Password
	}
	return clientv3.New(config)
}

// Etcd is OpenEtcd for a test, at whose end the client closes.
func (s *Server) Etcd(t testing.TB) *clientv3.Client {
	t.Helper()
	client, err := s.OpenEtcd()
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// Leader returns the index, in Addresses, of the member that leads an etcd cluster.
func (s *Server) Leader(t testing.TB) (leader int) {
	t.Helper()
	Eventually(t, func() error {
		client, err := s.OpenEtcd()
		if err != nil {
			return err
		}
		defer client.Close()
		for i, address := range s.Addresses {
			if s.members[i] == nil {
				continue
			}
			if status, err := client.Status(t.Context(), address); err == nil && status.Leader == status.Header.GetMemberId() {
				leader = i
				return nil
			}
		}
		return errors.New("no member leads")
	})
	return leader
}

func (s *Server) etcdConfig(endpoints ...string) clientv3.Config {
	config := clientv3.Config{Endpoints: endpoints, DialTimeout: patience, Logger: zap.NewNop()}
	if s.options.TLS {
		config.TLS = &tls.Config{RootCAs: s.CA.Pool(), MinVersion: tls.VersionTLS12}
	}
	if s.options.ClientCerts {
		config.TLS.Certificates = []tls.Certificate{s.adminPair.Certificate}
	}
	return config
}

type etcd struct {
	*Server
	peers  []string
	jwtKey string
}

func (s *etcd) prepare(context.Context) (err error) {
	if s.options.JWT {
		signer, err := newCA(s.Dir)
		if err != nil {
			return err
		}
		s.jwtKey = signer.KeyFile
	}
	s.peers, err = reserveAddresses(len(s.Addresses))
	return err
}

func (s *etcd) command(member int) *exec.Cmd {
	var cluster []string
	for i, peer := range s.peers {
		cluster = append(cluster, fmt.Sprintf("m%d=http://%s", i, peer))
	}
	name, client, peer := "m"+strconv.Itoa(member), "http://"+s.Addresses[member], "http://"+s.peers[member]
	var args []string
	if s.options.TLS {
		client = "https://" + s.Addresses[member]
		args = append(args, "--cert-file="+s.pair.CertFile, "--key-file="+s.pair.KeyFile)
	}
	args = append(args, "--name="+name, "--data-dir="+s.path("data/"+name), "--logger=zap", "--log-level=warn",
		"--listen-client-urls="+client, "--advertise-client-urls="+client, "--enable-grpc-gateway=false",
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster="+strings.Join(cluster, ","))
	if s.options.ClientCerts {
		args = append(args, "--client-cert-auth", "--trusted-ca-file="+s.CA.CertFile)
	}
	if s.options.JWT {
		args = append(args, "--auth-token=jwt,sign-method=ES256,priv-key="+s.jwtKey)
	}
	if !s.options.Durable {
		args = append(args, "--unsafe-no-fsync", "--bcrypt-cost=4")
		if len(s.peers) == 1 {
			args = append(args, "--heartbeat-interval=20", "--election-timeout=200")
		}
	}
	return exec.CommandContext(context.Background(), s.program, append(args, s.options.Flags...)...)
}

func (*etcd) signals() (stop, crash syscall.Signal) { return syscall.SIGTERM, syscall.SIGKILL }

func (s *etcd) ping(ctx context.Context, member int) error {
	// A client that finds the port closed would wait a second before it tried again.
	if err := Listening(ctx, s.Addresses[member]); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	client, err := clientv3.New(s.etcdConfig(s.Addresses[member]))
	if err != nil {
		return err
	}
	defer client.Close()
	// Logging in needs a leader, whether or not auth is on.
	if _, err := client.Authenticate(ctx, s.Superuser, s.Password); !errors.Is(err, rpctypes.ErrAuthNotEnabled) {
		return err
	}
	return nil
}

func (s *etcd) addLogins(ctx context.Context) error {
	client, err := clientv3.New(s.etcdConfig(s.Addresses...))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.RoleAdd(ctx, "root"); err != nil {
		return err
	}
	for _, user := range []string{s.Superuser, Admin} {
		if _, err := client.UserAdd(ctx, user, s.Password); err != nil {
			return err
		}
		if _, err := client.UserGrantRole(ctx, user, "root"); err != nil {
			return err
		}
	}
	if !s.options.NoAuth {
		_, err = client.AuthEnable(ctx)
	}
	return err
}
