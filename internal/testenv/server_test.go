package testenv_test

import (
	"context"
	"crypto/tls"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// admin is the store's admin, logged in from nothing but the store's settings.
type admin struct {
	add func(ctx context.Context, role string) error
}

func logIn(t *testing.T, store config.Store) admin {
	t.Helper()
	password, err := store.Password.Read()
	check(t, err)
	var secure *tls.Config
	if store.TLS.CAFile != "" {
		secure, err = store.TLS.Config(store.Addresses[0])
		check(t, err)
	}
	var db *sql.DB
	switch store.Kind {
	case tenant.Etcd:
		c := clientv3.Config{Endpoints: store.Addresses, TLS: secure, DialTimeout: time.Minute, Logger: zap.NewNop()}
		if password != "" {
			c.Username, c.Password = store.Admin, password.Reveal()
		}
		client, err := clientv3.New(c)
		check(t, err)
		t.Cleanup(func() { _ = client.Close() })
		return admin{func(ctx context.Context, role string) error {
			_, err := client.RoleAdd(ctx, role)
			return err
		}}
	case tenant.Postgres:
		c, err := pgx.ParseConfig("postgres://" + store.Addresses[0] + "/postgres?sslmode=disable")
		check(t, err)
		c.User, c.Password, c.TLSConfig = store.Admin, password.Reveal(), secure
		// A ping would be a round trip that no test asked for.
		db = stdlib.OpenDB(*c, stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return false }))
	case tenant.MySQL:
		c := mysql.NewConfig()
		c.Addr, c.User, c.Passwd, c.TLS, c.Logger = store.Addresses[0], store.Admin, password.Reveal(), secure, &mysql.NopLogger{}
		connector, err := mysql.NewConnector(c)
		check(t, err)
		db = sql.OpenDB(connector)
	}
	t.Cleanup(func() { _ = db.Close() })
	return admin{func(ctx context.Context, role string) error {
		_, err := db.ExecContext(ctx, "CREATE ROLE "+role)
		return err
	}}
}

func eachVersion(t *testing.T, test func(t *testing.T, v testenv.Version)) {
	t.Helper()
	for _, v := range testenv.Versions() {
		t.Run(string(v), func(t *testing.T) {
			t.Parallel()
			test(t, v)
		})
	}
}

func TestAdminIsNoSuperuser(t *testing.T) {
	query := map[tenant.Kind]string{
		tenant.Postgres: "SELECT rolname FROM pg_roles WHERE rolsuper",
		tenant.MySQL:    "SELECT user FROM mysql.user WHERE super_priv = 'Y' AND user NOT LIKE 'mysql.%' GROUP BY user",
	}
	for kind, query := range query {
		testenv.Each(t, kind, func(t *testing.T, s *testenv.Server) {
			check(t, logIn(t, s.Store("s")).add(t.Context(), testenv.Name("r")))
			if got := s.Strings(t, "", query); len(got) != 1 || got[0] != s.Superuser {
				t.Errorf("superusers: %q", got)
			}
		})
	}
}

func TestPrivateServerTakesCertificatesAndKeepsDataOverARestart(t *testing.T) {
	eachVersion(t, func(t *testing.T, v testenv.Version) {
		s := testenv.Private(t, v, testenv.Options{ClientCerts: true, LogStatements: true, JWT: true})
		check(t, logIn(t, s.Store("s")).add(t.Context(), "kept"))
		s.Restart(t)
		again := logIn(t, s.Store("s"))
		check(t, again.add(t.Context(), "another"))
		if again.add(t.Context(), "kept") == nil {
			t.Error("the role was made twice")
		}
		log := s.Log(t)
		if v.Kind() != tenant.Etcd && !strings.Contains(log, "CREATE ROLE kept") || strings.Contains(log, s.Password) {
			t.Errorf("the log lacks the statement or shows the password:\n%s", log)
		}
	})
}

func TestClusterOutlivesItsLeader(t *testing.T) {
	s := testenv.Private(t, testenv.Etcd37, testenv.Options{Members: 3})
	first := s.Leader(t)
	s.KillMember(first)
	if s.Leader(t) == first {
		t.Error("the dead member still leads")
	}
}
