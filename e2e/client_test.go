package e2e

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// callDeadline only keeps a test from hanging.
const callDeadline = time.Minute

// login is a delivered credential, as an application reads it.
type login map[string]string

func (s *site) credentialFile(tenant, user string) string {
	return filepath.Join(s.stateDir(), "credentials", tenant, user+".env")
}

func readLogin(path string) (login, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	l := login{}
	for line := range strings.Lines(string(data)) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			l[key] = strings.Trim(value, "'")
		}
	}
	return l, nil
}

func (s *site) login(tenant, user string) login {
	s.t.Helper()
	l, err := readLogin(s.credentialFile(tenant, user))
	must(s.t, err)
	return l
}

// client is one connection of an application that keeps notes: rows of a table, or keys.
type client interface {
	// setUp makes the table, which only an owner may.
	setUp(ctx context.Context) error
	add(ctx context.Context) error
	count(ctx context.Context) (int, error)
	Close() error
}

func (l login) dial(ctx context.Context) (client, error) {
	if l["DB_PREFIX"] != "" {
		c, err := clientv3.New(clientv3.Config{
			Endpoints: strings.Split(l["DB_ENDPOINTS"], ","), Username: l["DB_USER"], Password: l["DB_PASSWORD"],
			DialTimeout: callDeadline, Logger: zap.NewNop(),
		})
		return etcdClient{c, l["DB_PREFIX"]}, err
	}
	driver, address := "pgx", l["DATABASE_URL"]
	if l["DB_DSN"] != "" {
		driver, address = "mysql", l["DB_DSN"]
	}
	db, err := sql.Open(driver, address)
	if err != nil {
		return nil, err
	}
	conn, err := db.Conn(ctx)
	if err != nil {
		_ = db.Close()
		return nil, err
	}
	return sqlClient{db, conn}, nil
}

// with does something on a new connection.
func (l login) with(do func(context.Context, client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), callDeadline)
	defer cancel()
	c, err := l.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return do(ctx, c)
}

// note adds a note as an owner.
func (l login) note() error {
	return l.with(func(ctx context.Context, c client) error {
		if err := c.setUp(ctx); err != nil {
			return err
		}
		return c.add(ctx)
	})
}

func (l login) notes() (n int, err error) {
	err = l.with(func(ctx context.Context, c client) (err error) {
		n, err = c.count(ctx)
		return err
	})
	return n, err
}

func (l login) expectNotes(t testing.TB, want int) {
	t.Helper()
	if n, err := l.notes(); err != nil || n != want {
		t.Fatalf("%s reads %d notes, not %d: %v", l["DB_USER"], n, want, err)
	}
}

func (l login) expectRefused(t testing.TB) {
	t.Helper()
	if _, err := l.notes(); err == nil {
		t.Fatalf("%s can still read", l["DB_USER"])
	}
}

type sqlClient struct {
	db   *sql.DB
	conn *sql.Conn
}

func (c sqlClient) setUp(ctx context.Context) error {
	_, err := c.conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS notes (n int)")
	return err
}

func (c sqlClient) add(ctx context.Context) error {
	_, err := c.conn.ExecContext(ctx, "INSERT INTO notes VALUES (1)")
	return err
}

func (c sqlClient) count(ctx context.Context) (n int, err error) {
	err = c.conn.QueryRowContext(ctx, "SELECT count(*) FROM notes").Scan(&n)
	return n, err
}

func (c sqlClient) Close() error {
	_ = c.conn.Close() // the server may have ended it
	return c.db.Close()
}

type etcdClient struct {
	*clientv3.Client
	prefix string
}

func (etcdClient) setUp(context.Context) error { return nil }

func (c etcdClient) add(ctx context.Context) error {
	_, err := c.Put(ctx, c.prefix+rand.Text(), "1")
	return err
}

func (c etcdClient) count(ctx context.Context) (int, error) {
	response, err := c.Get(ctx, c.prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())
	if err != nil {
		return 0, fmt.Errorf("count %s: %w", c.prefix, err)
	}
	return int(response.Count), nil
}

// noteEach has each tenant's owner add one note, and returns their logins.
func (s *site) noteEach(names ...string) (logins []login) {
	s.t.Helper()
	for _, name := range names {
		l := s.login(name, "app")
		must(s.t, l.note())
		logins = append(logins, l)
	}
	return logins
}

// expectIntact fails unless each login still reads its one note.
func expectIntact(t testing.TB, logins ...login) {
	t.Helper()
	for _, l := range logins {
		l.expectNotes(t, 1)
	}
}

func addNote(ctx context.Context, c client) error { return c.add(ctx) }
