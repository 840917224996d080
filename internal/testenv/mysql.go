package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

const mysqlAdminPrivileges = `CREATE USER, PROCESS,
	SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, REFERENCES, INDEX, ALTER, CREATE TEMPORARY TABLES,
	LOCK TABLES, EXECUTE, CREATE VIEW, SHOW VIEW, CREATE ROUTINE, ALTER ROUTINE, EVENT, TRIGGER`

// mysqld is MySQL or MariaDB.
type mysqld struct{ *Server }

func (s mysqld) prepare(ctx context.Context) error {
	return s.initData(ctx, func(dir string) error {
		program, flags := s.program, []string{"--initialize-insecure"}
		if s.Version == MariaDB {
			var err error
			if program, err = s.Version.FindTool("mariadb-install-db"); err != nil {
				return err
			}
			flags = []string{"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve"}
		}
		return run(exec.CommandContext(ctx, program, slices.Concat(s.baseFlags(dir), s.quickFlags(), flags)...))
	})
}

// baseFlags gives each server its own folder for temporary tables, as one that starts deletes
// those that it finds.
func (s mysqld) baseFlags(dataDir string) []string {
	flags := []string{"--no-defaults", "--datadir=" + dataDir, "--tmpdir=" + s.Dir}
	if os.Getuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}

func (s mysqld) quickFlags() []string {
	flags := []string{"--innodb-flush-log-at-trx-commit=2", "--innodb-flush-method=nosync", "--innodb-doublewrite=0", "--max-connections=500"}
	if s.Version == MariaDB {
		return append(flags, "--innodb-log-file-size=8M", "--debug-no-sync")
	}
	return append(flags, "--innodb-redo-log-capacity=16M", "--innodb-log-writer-threads=OFF", "--skip-log-bin")
}

func (s mysqld) command(int) *exec.Cmd {
	args := append(s.baseFlags(s.path("data")), "--bind-address=127.0.0.1", "--port="+s.port(), "--socket="+s.Socket(),
		"--pid-file="+s.path("pid"), "--skip-name-resolve", "--character-set-server=utf8mb4", "--innodb-use-native-aio=0")
	if s.Version != MariaDB {
		args = append(args, "--mysqlx=OFF")
	}
	if !s.options.Durable {
		args = append(args, s.quickFlags()...)
	}
	if s.options.TLS {
		args = append(args, "--ssl-ca="+s.CA.CertFile, "--ssl-cert="+s.pair.CertFile, "--ssl-key="+s.pair.KeyFile, "--require-secure-transport=ON")
	}
	if s.options.LogStatements {
		args = append(args, "--general-log", "--general-log-file="+s.LogFile)
	}
	return exec.CommandContext(context.Background(), s.program, append(args, s.options.Flags...)...)
}

func (mysqld) signals() (stop, crash syscall.Signal) { return syscall.SIGTERM, syscall.SIGKILL }

func (s mysqld) ping(ctx context.Context, _ int) error { return s.exec(ctx, "", "SELECT 1") }

// addLogins leaves root@localhost, which only the socket reaches, without a password.
func (s mysqld) addLogins(ctx context.Context) error {
	password := fmt.Sprintf("IDENTIFIED BY '%s'", s.Password)
	proof, privileges := password, mysqlAdminPrivileges+", CONNECTION_ADMIN"
	if s.options.ClientCerts {
		proof = "REQUIRE SUBJECT '/CN=" + Admin + "'"
	}
	if s.Version == MariaDB {
		privileges = mysqlAdminPrivileges + ", CONNECTION ADMIN, DELETE HISTORY"
	}
	return s.exec(ctx, "",
		"DROP USER IF EXISTS root@'127.0.0.1', root@'::1'",
		"CREATE USER root@'%' "+password,
		"GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION",
		"CREATE USER "+Admin+" "+proof,
		"GRANT "+privileges+" ON *.* TO "+Admin+" WITH GRANT OPTION")
}
