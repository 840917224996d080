package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/grantd/grantd/internal/testenv"
)

// In these scripts {t} is the tenant, and {password} the neighbour's password, already hashed.
const (
	postgresRoles = `CREATE ROLE {t}_migrator LOGIN PASSWORD '{password}';
CREATE ROLE {t}_app LOGIN PASSWORD '{password}';
CREATE ROLE {t}_reports LOGIN PASSWORD '{password}';
`
	postgresSchema = `CREATE SCHEMA {t} AUTHORIZATION {t}_migrator;
GRANT USAGE ON SCHEMA {t} TO {t}_app;
GRANT USAGE ON SCHEMA {t} TO {t}_reports;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {t} TO {t}_app;
GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA {t} TO {t}_app;
GRANT SELECT ON ALL TABLES IN SCHEMA {t} TO {t}_reports;
GRANT SELECT ON ALL SEQUENCES IN SCHEMA {t} TO {t}_reports;
`
	postgresDefaults = `ALTER DEFAULT PRIVILEGES FOR ROLE {t}_migrator GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO {t}_app;
ALTER DEFAULT PRIVILEGES FOR ROLE {t}_migrator GRANT USAGE, SELECT ON SEQUENCES TO {t}_app;
ALTER DEFAULT PRIVILEGES FOR ROLE {t}_migrator GRANT SELECT ON TABLES TO {t}_reports;
ALTER DEFAULT PRIVILEGES FOR ROLE {t}_migrator GRANT SELECT ON SEQUENCES TO {t}_reports;
`
	// A new database has no tables to grant on, and all who may connect can use its public schema.
	postgresDatabase = `CREATE DATABASE {t} OWNER {t}_migrator;
\connect {t}
BEGIN;
REVOKE ALL ON DATABASE {t} FROM PUBLIC;
GRANT CONNECT ON DATABASE {t} TO {t}_app, {t}_reports;
` + postgresDefaults + "COMMIT;\n"

	mysqlDatabase = `CREATE DATABASE {t};
CREATE USER {t}_migrator {password}, {t}_app {password}, {t}_reports {password};
GRANT ALL ON {t}.* TO {t}_migrator;
GRANT SELECT, INSERT, UPDATE, DELETE ON {t}.* TO {t}_app;
GRANT SELECT ON {t}.* TO {t}_reports;
`
)

// runScript makes n tenants without grantd, and checks their logins.
func (s *site) runScript(n int) sample {
	names := tenantNames(n)
	one := s.workload.script(s, names)()
	s.checkScripted(names)
	return one
}

func (s *site) checkScripted(names []string) {
	for _, name := range spread(names) {
		s.checkTenant(roster{}, func(user string) login {
			l := login{user: name + "_" + user, password: s.server.Password, database: name}
			switch {
			case s.workload.certificates:
				return login{certificates: []tls.Certificate{s.server.CA.Issue(s, l.user).Certificate}, prefix: prefixOf(name)}
			case s.workload.schemas:
				l.database, l.schema = sharedDatabase, name
			}
			return l
		})
	}
}

func forEach(names []string, template string) string {
	var script strings.Builder
	for _, name := range names {
		script.WriteString(strings.ReplaceAll(template, "{t}", name))
	}
	return script.String()
}

func inTransactions(names []string, template string) string {
	var script strings.Builder
	for chunk := range slices.Chunk(names, 100) {
		fmt.Fprintf(&script, "BEGIN;\n%sCOMMIT;\n", forEach(chunk, template))
	}
	return script.String()
}

func schemaScript(s *site, names []string) func() sample {
	s.server.Exec(s, "", "CREATE DATABASE "+sharedDatabase)
	return s.psql(sharedDatabase, inTransactions(names, postgresRoles+postgresSchema+postgresDefaults))
}

func databaseScript(s *site, names []string) func() sample {
	return s.psql("", inTransactions(names, postgresRoles)+forEach(names, postgresDatabase))
}

func (s *site) psql(database, script string) func() sample {
	verifier := s.server.Strings(s, "", "SELECT rolpassword FROM pg_authid WHERE rolname = $1", neighbourName)[0]
	file := s.write("script.sql", strings.ReplaceAll(script, "{password}", verifier))
	url := s.postgresURL(login{user: s.server.Superuser, password: s.server.Password, database: database})
	cmd := s.program(s.server.Tool(s, "psql"), nil, "-Xq", "-v", "ON_ERROR_STOP=1", "-f", file, url)
	return func() sample { return s.timeProgram(cmd) }
}

func mysqlScript(s *site, names []string) func() sample {
	tool, identified := "mysql", "CONCAT('IDENTIFIED WITH ', plugin, ' AS 0x', HEX(authentication_string))"
	if s.server.Version == testenv.MariaDB {
		tool, identified = "mariadb", "CONCAT('IDENTIFIED BY PASSWORD ', QUOTE(authentication_string))"
	}
	hashed := s.server.Strings(s, "", "SELECT "+identified+" FROM mysql.user WHERE user = ?", neighbourName)[0]
	file := got(os.Open(s.write("script.sql", strings.ReplaceAll(forEach(names, mysqlDatabase), "{password}", hashed))))
	s.Cleanup(func() { _ = file.Close() })
	host, port, err := net.SplitHostPort(s.server.Address())
	must(err)
	cmd := s.program(s.server.Tool(s, tool), []string{"MYSQL_PWD=" + s.server.Password}, "--no-defaults", "-h", host, "-P", port, "-u", s.server.Superuser)
	cmd.Stdin = file
	return func() sample { return s.timeProgram(cmd) }
}

// etcdLoop makes grantd's calls back to back, as the same admin. It signs no certificates.
func etcdLoop(s *site, names []string) func() sample {
	files := s.server.Store(storeName).TLS
	admin := got(s.openEtcd(login{certificates: []tls.Certificate{got(tls.LoadX509KeyPair(files.CertFile, files.KeyFile))}}))
	s.Cleanup(func() { _ = admin.Close() })
	return func() sample {
		syscall.Sync()
		start := time.Now()
		for _, name := range names {
			for _, user := range users {
				s.addEtcdUser(admin, login{user: name + "_" + user, prefix: prefixOf(name)}, user != reader)
			}
		}
		return sample{took: time.Since(start)}
	}
}

func (s *site) addEtcdUser(admin clientv3.Auth, l login, writes bool) {
	permission := clientv3.PermRead
	if writes {
		permission = clientv3.PermReadWrite
	}
	got(admin.RoleAdd(s.ctx, l.user))
	got(admin.RoleGrantPermission(s.ctx, l.user, l.prefix, clientv3.GetPrefixRangeEnd(l.prefix), clientv3.PermissionType(permission)))
	got(admin.UserAddWithOptions(s.ctx, l.user, l.password, &clientv3.UserAddOptions{NoPassword: l.password == ""}))
	got(admin.UserGrantRole(s.ctx, l.user, l.user))
}
