package cloudtest

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
)

// Front stands in for a managed PostgreSQL's check of tokens. It insists on TLS, asks for a
// cleartext password, and hands the connection to a real server. For the admin, only a token will do.
type Front struct {
	Address, CAFile string

	authority *Authority
	server    *testenv.Server
	tls       *tls.Config

	mu      sync.Mutex
	offered []string
}

// PostgresFront runs a front until the test ends. The admin is the default Entra identity, or any
// AWS identity whose token is signed for the front's address.
func (a *Authority) PostgresFront(t testing.TB, server *testenv.Server) *Front {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ca := testenv.NewCA(t)
	f := &Front{
		Address: listener.Addr().String(), CAFile: ca.CertFile, authority: a, server: server,
		tls: &tls.Config{Certificates: []tls.Certificate{ca.Issue(t, "front").Certificate}, MinVersion: tls.VersionTLS12},
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go f.serve(t.Context(), client)
		}
	}()
	return f
}

// Offered returns each password that a client has given for the admin, accepted or not.
func (f *Front) Offered() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.offered)
}

func (f *Front) serve(ctx context.Context, plain net.Conn) {
	defer plain.Close()
	defer context.AfterFunc(ctx, func() { _ = plain.Close() })()
	first, _ := pgproto3.NewBackend(plain, plain).ReceiveStartupMessage()
	if _, ok := first.(*pgproto3.SSLRequest); !ok {
		return
	}
	_, _ = plain.Write([]byte("S")) // the handshake fails if this does
	client := tls.Server(plain, f.tls)
	wire := pgproto3.NewBackend(client, client)
	server, err := f.logIn(ctx, wire)
	if err != nil {
		refusal := &pgproto3.ErrorResponse{Severity: "FATAL", Code: "28P01", Message: err.Error()}
		if own, ok := errors.AsType[*pgconn.PgError](err); ok {
			refusal.Code, refusal.Message, refusal.Routine = own.Code, own.Message, own.Routine
		}
		wire.Send(refusal)
		_ = wire.Flush()
		return
	}
	defer server.Conn.Close()
	wire.Send(&pgproto3.AuthenticationOk{})
	for name, value := range server.ParameterStatuses {
		wire.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	wire.Send(&pgproto3.BackendKeyData{ProcessID: server.PID, SecretKey: server.SecretKey})
	wire.Send(&pgproto3.ReadyForQuery{TxStatus: server.TxStatus})
	_ = wire.Flush() // the copies fail if this does
	go func() {
		_, _ = io.Copy(client, server.Conn)
		_ = client.Close()
	}()
	_, _ = io.Copy(server.Conn, client)
}

func (f *Front) logIn(ctx context.Context, wire *pgproto3.Backend) (*pgconn.HijackedConn, error) {
	message, _ := wire.ReceiveStartupMessage()
	startup, ok := message.(*pgproto3.StartupMessage)
	if !ok {
		return nil, errors.New("no startup message")
	}
	wire.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = wire.Flush() // the answer is missing if this fails
	message, _ = wire.Receive()
	answer, ok := message.(*pgproto3.PasswordMessage)
	if !ok {
		return nil, errors.New("no password")
	}
	c, err := pgconn.ParseConfig("postgres://" + f.server.Address() + "?sslmode=disable")
	if err != nil {
		return nil, err
	}
	c.User, c.Database, c.Password = startup.Parameters["user"], startup.Parameters["database"], answer.Password
	c.RuntimeParams = startup.Parameters
	if c.User == testenv.Admin {
		if !f.admits(ctx, answer.Password) {
			return nil, fmt.Errorf("password authentication failed for user %q", c.User)
		}
		c.Password = f.server.Password
	}
	conn, err := pgconn.ConnectConfig(ctx, c)
	if err != nil {
		return nil, err
	}
	// After a slow write pgconn reads in the background, and would swallow the server's next answer.
	if err := conn.SyncConn(ctx); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn.Hijack()
}

func (f *Front) admits(ctx context.Context, token string) bool {
	f.mu.Lock()
	f.offered = append(f.offered, token)
	f.mu.Unlock()
	login, err := f.authority.CheckAWS(ctx, token)
	return err == nil && login.Endpoint == f.Address && login.Login == testenv.Admin ||
		token == f.authority.EntraToken(config.Entra{}).Reveal()
}
