package testenv

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// nobody is the user and group that PostgreSQL runs as when the tests run as root, which it refuses.
const nobody = 65534

type postgres struct{ *Server }

func (s postgres) prepare(ctx context.Context) error {
	err := s.initData(ctx, func(dir string) error {
		initdb, err := s.Version.FindTool("initdb")
		if err != nil {
			return err
		}
		if err := s.handOver(); err != nil {
			return err
		}
		return run(s.unprivileged(initdb, "-D", dir, "-U", s.Superuser, "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"))
	})
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.path("data/pg_hba.conf"), []byte(s.hba()), 0o600); err != nil {
		return err
	}
	return s.handOver()
}

func (s postgres) hba() string {
	lines := append(slices.Clone(s.options.HBA), "local all postgres trust", "local all all scram-sha-256")
	if s.options.ClientCerts {
		lines = append(lines, "hostssl all "+Admin+" 127.0.0.1/32 cert")
	}
	host := "host"
	if s.options.TLS {
		host = "hostssl"
	}
	lines = append(lines, host+" all all 127.0.0.1/32 scram-sha-256", host+" replication all 127.0.0.1/32 scram-sha-256")
	return strings.Join(lines, "\n") + "\n"
}

// handOver gives the server's files to the user that it runs as.
func (s postgres) handOver() error {
	if os.Getuid() != 0 {
		return nil
	}
	return filepath.WalkDir(s.Dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	})
}

func (s postgres) unprivileged(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = s.Dir
	if os.Getuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (s postgres) command(int) *exec.Cmd {
	args := []string{"-D", s.path("data"), "-h", "127.0.0.1", "-p", s.port(), "-k", s.Dir}
	if !s.options.Durable {
		args = append(args, "--fsync=off", "--full_page_writes=off", "--autovacuum=off", "--max_connections=300")
	}
	if s.options.TLS {
		args = append(args, "--ssl=on", "--ssl_cert_file="+s.pair.CertFile, "--ssl_key_file="+s.pair.KeyFile)
	}
	if s.options.ClientCerts {
		args = append(args, "--ssl_ca_file="+s.CA.CertFile)
	}
	if s.options.LogStatements {
		args = append(args, "--log_statement=all")
	}
	return s.unprivileged(s.program, append(args, s.options.Flags...)...)
}

// signals avoids SIGKILL, after which PostgreSQL's shared memory would stay behind.
func (postgres) signals() (stop, crash syscall.Signal) { return syscall.SIGINT, syscall.SIGQUIT }

func (s postgres) ping(ctx context.Context, _ int) error { return s.exec(ctx, "", "SELECT 1") }

func (s postgres) addLogins(ctx context.Context) error {
	return s.exec(ctx, "",
		fmt.Sprintf("ALTER ROLE postgres PASSWORD '%s'", s.Password),
		fmt.Sprintf("CREATE ROLE %s LOGIN CREATEROLE CREATEDB PASSWORD '%s'", Admin, s.Password))
}

func (s postgres) superuserURL(database string) string {
	query := url.Values{"host": {s.Dir}, "port": {s.port()}, "sslmode": {"disable"}}
	return (&url.URL{Scheme: "postgres", User: url.User(s.Superuser), Path: "/" + database, RawQuery: query.Encode()}).String()
}
