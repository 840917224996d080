package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/tenant"
)

// login is what an application needs to reach its tenant's data.
type login struct {
	user, password   string
	certificates     []tls.Certificate
	database, schema string
	prefix           string
}

func loginFrom(value func(key string) string) login {
	return login{user: value("DB_USER"), password: value(credential.PasswordKey), database: value("DB_NAME"), schema: value("DB_SCHEMA")}
}

func prefixOf(name string) string { return "/" + name + "/" }

// credentialFile is the file that a user's login is read from.
func (s *site) credentialFile(name, user string) string {
	if s.workload.certificates {
		return s.path(filepath.Join(".grantd/credentials", name, user, credential.CertFile))
	}
	return s.path(filepath.Join(".grantd/credentials", name, user+".env"))
}

func (s *site) deliveredFile(name, user string) (login, error) {
	file := s.credentialFile(name, user)
	if s.workload.certificates {
		pair, err := tls.LoadX509KeyPair(file, filepath.Join(filepath.Dir(file), credential.KeyFile))
		return login{certificates: []tls.Certificate{pair}, prefix: prefixOf(name)}, err
	}
	data, err := os.ReadFile(file)
	values := map[string]string{}
	for line := range strings.Lines(string(data)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = value
	}
	return loginFrom(func(key string) string { return values[key] }), err
}

// action is something that an application does with its notes: on etcd to a key, else this SQL.
type action string

const (
	create action = "CREATE TABLE IF NOT EXISTS %s (n int)"
	write  action = "INSERT INTO %s VALUES (1)"
	read   action = "SELECT count(*) FROM %s"
	drop   action = "DROP TABLE %s"
)

// client is an application's connection.
type client struct {
	do    func(context.Context, action) error
	close func() error
}

// patience ends a call that hangs.
const patience = time.Minute

func (s *site) openEtcd(l login) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints: s.server.Addresses, Username: l.user, Password: l.password, DialTimeout: patience, Logger: zap.NewNop(),
		TLS: &tls.Config{RootCAs: s.server.CA.Pool(), Certificates: l.certificates, MinVersion: tls.VersionTLS12},
	})
}

func (s *site) openSQL(l login) (*sql.DB, error) {
	if s.server.Version.Kind() == tenant.MySQL {
		return sql.Open("mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", l.user, l.password, s.server.Address(), l.database))
	}
	return sql.Open("pgx", s.postgresURL(l))
}

func (s *site) postgresURL(l login) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", l.user, l.password, s.server.Address(), cmp.Or(l.database, "postgres"))
}

func (s *site) open(l login) (client, error) {
	if s.server.Version.Kind() == tenant.Etcd {
		kv, err := s.openEtcd(l)
		return client{func(ctx context.Context, a action) error {
			op := clientv3.OpPut(l.prefix+"notes", "1")
			if a == read {
				op = clientv3.OpGet(l.prefix + "notes")
			}
			_, err := kv.Do(ctx, op)
			return err
		}, kv.Close}, err
	}
	db, err := s.openSQL(l)
	return client{func(ctx context.Context, a action) error {
		_, err := db.ExecContext(ctx, fmt.Sprintf(string(a), strings.TrimPrefix(l.schema+".notes", ".")))
		return err
	}, db.Close}, err
}

// as logs in, and does something.
func (s *site) as(l login, a action) error {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	c, err := s.open(l)
	if err == nil {
		err = errors.Join(c.do(ctx, a), c.close())
	}
	if err != nil {
		return fmt.Errorf("%s%s: %s: %w", l.user, l.prefix, fmt.Sprintf(string(a), "notes"), err)
	}
	return nil
}
