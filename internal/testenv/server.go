package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
	"github.com/grantd/grantd/internal/tenant"
)

// Admin is the login that grantd uses. On the SQL servers it is no superuser, and has only the
// privileges that the manual asks for. On etcd it has the root role, as it must.
const Admin = "grantd"

// Options vary a server. The zero value is a quick one with passwords, that never syncs to disk.
type Options struct {
	// TLS makes the server insist on TLS, with a certificate from Server.CA.
	TLS bool
	// ClientCerts is TLS with an admin that has a certificate and no password. On etcd every
	// client then needs a certificate, and the store names Server.CA as its client CA.
	ClientCerts bool
	// LogStatements sends every SQL statement to Server.LogFile.
	LogStatements bool
	// Durable keeps the server's own defaults for syncing, logs, buffers and password hashing.
	Durable bool
	// Flags are added last to the server's command line.
	Flags []string

	HBA []string // PostgreSQL: lines of pg_hba.conf that come before the usual ones

	Members int  // etcd: the size of the cluster; default 1
	JWT     bool // etcd: JWTs instead of simple tokens
	NoAuth  bool // etcd: the users exist, but auth stays off
}

// Server is a running server, or an etcd cluster.
type Server struct {
	Version   Version
	Addresses []string // host:port of each member
	Dir       string   // its files; the data is in the folder "data"
	LogFile   string
	CA        *CA    // nil without TLS
	Superuser string // "postgres" or "root"
	Password  string // the superuser's, and the admin's unless that has a certificate

	options   Options
	product   product
	program   string
	pair      KeyPair // the server's own
	adminPair KeyPair
	members   []*Process
}

// product is what differs between the kinds of server.
type product interface {
	// prepare makes the server's files.
	prepare(ctx context.Context) error
	command(member int) *exec.Cmd
	// signals returns those that end the server in good order, and at once.
	signals() (stop, crash syscall.Signal)
	ping(ctx context.Context, member int) error
	// addLogins makes the admin, and gives the superuser its password.
	addLogins(ctx context.Context) error
}

// Start starts a new server and waits until it is ready. It fails with ErrMissing if the version
// is not installed. Tests use Shared or Private.
func Start(ctx context.Context, v Version, o Options) (*Server, error) {
	o.TLS = o.TLS || o.ClientCerts
	s := &Server{Version: v, Superuser: "root", Password: secret.NewPassword().Reveal(), options: o}
	switch v.Kind() {
	case tenant.Postgres:
		s.Superuser, s.product = "postgres", postgres{s}
	case tenant.MySQL:
		s.product = mysqld{s}
	case tenant.Etcd:
		s.product = &etcd{Server: s}
	}
	if err := s.create(ctx); err != nil {
		s.Close()
		return nil, fmt.Errorf("start %s: %w", v, err)
	}
	return s, nil
}

func (s *Server) create(ctx context.Context) (err error) {
	if s.program, err = s.Version.program(); err != nil {
		return err
	}
	place := inMemory
	if s.options.Durable {
		place = onDisk
	}
	if s.Dir, err = place.mkdir(string(s.Version)); err != nil {
		return err
	}
	s.LogFile = s.path("log")
	s.members = make([]*Process, max(1, s.options.Members))
	if s.Addresses, err = reserveAddresses(len(s.members)); err != nil {
		return err
	}
	if err := errors.Join(s.makeCertificates(), os.WriteFile(s.path("password"), []byte(s.Password+"\n"), 0o600)); err != nil {
		return err
	}
	if err := s.product.prepare(ctx); err != nil {
		return err
	}
	if err := s.resume(ctx); err != nil {
		return err
	}
	if err := s.product.addLogins(ctx); err != nil {
		return err
	}
	return os.Truncate(s.LogFile, 0) // it may hold the password that was just set
}

func reserveAddresses(n int) ([]string, error) {
	addresses := make([]string, n)
	for i := range addresses {
		port, err := ReservePort()
		if err != nil {
			return nil, err
		}
		addresses[i] = loopback(port)
	}
	return addresses, nil
}

func (s *Server) makeCertificates() (err error) {
	if !s.options.TLS {
		return nil
	}
	if s.CA, err = newCA(s.Dir); err != nil {
		return err
	}
	if s.pair, err = s.CA.issue("localhost"); err != nil || !s.options.ClientCerts {
		return err
	}
	s.adminPair, err = s.CA.issue(Admin)
	return err
}

// resume starts the members that are not running, and waits for all.
func (s *Server) resume(ctx context.Context) (err error) {
	_, crash := s.product.signals()
	for i, member := range s.members {
		if member == nil {
			if s.members[i], err = StartProcess(s.product.command(i), s.LogFile, crash); err != nil {
				return err
			}
		}
	}
	for i, member := range s.members {
		if err := member.Await(ctx, func() error { return s.product.ping(ctx, i) }); err != nil {
			return err
		}
	}
	return nil
}

// Stop shuts the server down in good order. Restart brings it back.
func (s *Server) Stop() {
	stop, _ := s.product.signals()
	for i, member := range s.members {
		if member != nil {
			_ = member.Stop(stop) // etcd reports the signal as its exit status
			s.members[i] = nil
		}
	}
}

// Kill ends the server as a crash would. Only a Durable one is sure to keep all that it committed.
func (s *Server) Kill() {
	for i := range s.members {
		s.KillMember(i)
	}
}

// KillMember is Kill for the one member at Addresses[i].
func (s *Server) KillMember(i int) {
	if s.members[i] != nil {
		s.members[i].Kill()
		s.members[i] = nil
	}
}

// Restart stops the server if it runs, starts it with the same data and addresses, and waits.
func (s *Server) Restart(t testing.TB) {
	t.Helper()
	s.Stop()
	must(t, s.resume(t.Context()))
}

// Close kills the server and removes its files.
func (s *Server) Close() {
	s.Kill()
	_ = os.RemoveAll(s.Dir) // what is left goes when the program ends
}

// Address returns the first member's host:port.
func (s *Server) Address() string { return s.Addresses[0] }

// Socket returns the path of an SQL server's Unix socket.
func (s *Server) Socket() string {
	if s.Version.Kind() == tenant.Postgres {
		return s.path(".s.PGSQL." + s.port())
	}
	return s.path("mysql.sock")
}

// Tool returns the path of a program of the server's own version, such as pg_dump or mysqldump.
func (s *Server) Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := s.Version.FindTool(name)
	need(t, err)
	return path
}

// Log returns what the server has logged since it was first ready.
func (s *Server) Log(t testing.TB) string {
	t.Helper()
	log, err := os.ReadFile(s.LogFile)
	must(t, err)
	return string(log)
}

// Store returns the server as the config loader would give it, with Admin as its admin. To work as
// the superuser instead, set the store's Admin to s.Superuser.
func (s *Server) Store(name string) config.Store {
	store := config.Store{
		Name: name, Kind: s.Version.Kind(), Admin: Admin, Auth: tenant.Password,
		Addresses: s.Addresses, Advertise: s.Addresses,
	}
	if store.Kind == tenant.Postgres {
		store.Database = "postgres"
	}
	if s.options.TLS {
		store.TLS = config.TLS{CAFile: s.CA.CertFile, CertFile: s.adminPair.CertFile, KeyFile: s.adminPair.KeyFile}
	}
	switch {
	case !s.options.ClientCerts:
		store.Password.File = s.path("password")
	case store.Kind == tenant.Etcd:
		store.ClientCA = config.ClientCA{CertFile: s.CA.CertFile, KeyFile: s.CA.KeyFile}
	}
	return store
}

func (s *Server) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *Server) port() string { return strings.TrimPrefix(s.Address(), "127.0.0.1:") }

// initData gives the server a new data folder. It is a copy of one in the cache, which is made,
// by initialize, once for each build of the server.
func (s *Server) initData(ctx context.Context, initialize func(dir string) error) error {
	program, err := os.Stat(s.program)
	if err != nil {
		return err
	}
	template := filepath.Join(CacheDir(), "data", fmt.Sprintf("%s-%d", s.Version, program.ModTime().Unix()))
	copyDir := func(from, to string) error { return run(exec.CommandContext(ctx, "cp", "-R", from, to)) }
	err = exclusively(template, func() error {
		if _, err := os.Stat(template); err == nil {
			return nil
		}
		fresh, partial := s.path("fresh"), template+".partial"
		if err := errors.Join(os.RemoveAll(partial), initialize(fresh)); err != nil {
			return err
		}
		if err := copyDir(fresh, partial); err != nil {
			return err
		}
		return errors.Join(os.Rename(partial, template), os.RemoveAll(fresh))
	})
	if err != nil {
		return err
	}
	return copyDir(template, s.path("data"))
}
