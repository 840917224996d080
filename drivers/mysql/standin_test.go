package mysql_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os/user"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grantd/grantd/internal/cloud/cloudtest"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

// standIn adds to a real MySQL what Azure or RDS adds: a plugin that takes a token, and Azure's
// CREATE AADUSER. On the real server such an account has auth_socket, so the only way to it is
// through the stand-in, which checks the token first. All else is passed on.
type standIn struct {
	address   string
	ca        *testenv.CA
	authority *cloudtest.Authority
	plain     atomic.Bool  // offer no TLS, and ask for the token all the same
	answers   atomic.Int64 // how many tokens or passwords it was sent as cleartext

	auth       tenant.Auth
	socket     string
	root       *sql.DB
	tls        *tls.Config
	identified string // the clause that makes an account the stand-in's

	mu         sync.Mutex
	principals map[string]principal // by login name
}

// principal is an Entra ID identity. In the stand-in's directory a user's or group's name is its client ID.
type principal struct{ account, clientID string }

func startStandIn(t *testing.T, server *testenv.Server, auth tenant.Auth) *standIn {
	t.Helper()
	me, err := user.Current()
	must(t, err)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	c := &standIn{
		address: listener.Addr().String(), ca: testenv.NewCA(t), authority: cloudtest.Start(t),
		auth: auth, socket: server.Socket(), root: server.DB(t, ""),
		identified: "IDENTIFIED WITH auth_socket AS '" + me.Username + "'", principals: map[string]principal{},
	}
	c.tls = &tls.Config{Certificates: []tls.Certificate{c.ca.Issue(t, "localhost").Certificate}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { _ = c.serve(context.WithoutCancel(t.Context()), client) }() // the client sees any failure
		}
	}()
	return c
}

// enrol gives an account to an identity, in place of any that had it.
func (c *standIn) enrol(login string, p principal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.principals, func(_ string, former principal) bool { return former.account == p.account })
	c.principals[login] = p
}

func (c *standIn) lookUp(login string) principal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.principals[login]
}

type packet struct {
	sequence byte
	body     []byte
}

func readPacket(from io.Reader) (packet, error) {
	var header [4]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return packet{}, err
	}
	p := packet{header[3], make([]byte, binary.LittleEndian.Uint32(header[:])&0xffffff)}
	_, err := io.ReadFull(from, p.body)
	return p, err
}

func (p packet) send(to io.Writer) error {
	_, err := to.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(p.body))|uint32(p.sequence)<<24), p.body...))
	return err
}

const (
	tlsFlag     = 0x08 // in the second byte of the capabilities
	fixedFields = 32   // of a handshake response, before the login name
)

func (c *standIn) serve(ctx context.Context, client net.Conn) error {
	defer client.Close()
	server, err := new(net.Dialer).DialContext(ctx, "unix", c.socket)
	if err != nil {
		return err
	}
	defer server.Close()
	greeting, err := readPacket(server)
	if err != nil {
		return err
	}
	if c.plain.Load() {
		greeting.body[bytes.IndexByte(greeting.body, 0)+15] &^= tlsFlag
	}
	if err := greeting.send(client); err != nil {
		return err
	}
	response, err := readPacket(client)
	if err == nil && response.body[1]&tlsFlag != 0 {
		client = tls.Server(client, c.tls)
		response, err = readPacket(client)
	}
	if err != nil {
		return err
	}

	login, rest, _ := bytes.Cut(response.body[fixedFields:], []byte{0})
	account, sequence, err := c.admit(ctx, client, string(login), response.sequence)
	if err != nil {
		return err
	}
	response.body[1] &^= tlsFlag
	if err := (packet{1, slices.Concat(response.body[:fixedFields], []byte(account), []byte{0}, rest)}).send(server); err != nil {
		return err
	}
	// Until the login ends, the client has counted more packets than the server.
	ahead := sequence - 1
	go func() {
		_ = c.passReplies(client, server, ahead)
		_ = client.Close()
	}()
	return c.passRequests(server, client, ahead)
}

// admit returns the account that a login name leads to, having checked its token if it takes one.
func (c *standIn) admit(ctx context.Context, client net.Conn, login string, sequence byte) (string, byte, error) {
	who := c.lookUp(login)
	account := cmp.Or(who.account, login)
	var takesToken bool
	err := c.root.QueryRowContext(ctx, "SELECT COUNT(*) FROM mysql.user WHERE User = ? AND plugin = 'auth_socket'", account).Scan(&takesToken)
	if err != nil || !takesToken {
		return login, sequence, err
	}
	if err := (packet{sequence + 1, []byte("\xfemysql_clear_password\x00")}).send(client); err != nil {
		return "", 0, err
	}
	answer, err := readPacket(client)
	if err != nil {
		return "", 0, err
	}
	c.answers.Add(1)
	token := string(bytes.TrimSuffix(answer.body, []byte{0}))
	valid := who.clientID != "" && token == c.authority.EntraToken(config.Entra{ClientID: who.clientID}).Reveal()
	if c.auth == tenant.AWSIAM {
		proved, err := c.authority.CheckAWS(ctx, token)
		valid = err == nil && proved.Login == login && proved.Endpoint == c.address
	}
	if !valid {
		refusal := fmt.Sprintf("\xff\x15\x04#28000Access denied for user '%s'@'127.0.0.1' (using password: YES)", login) // 1045
		return "", 0, errors.Join(errors.New("refused"), packet{answer.sequence + 1, []byte(refusal)}.send(client))
	}
	return account, answer.sequence, nil
}

var (
	createAADUser = regexp.MustCompile(`CREATE AADUSER '([^']+)'(?: AS '([^']+)'| IDENTIFIED BY '([^']+)')?`)
	withAWSPlugin = regexp.MustCompile("IDENTIFIED WITH `AWSAuthenticationPlugin` AS (?:'RDS'|0x524453)")
)

// translate turns the vendor's statements into the real server's.
func (c *standIn) translate(query []byte) []byte {
	if c.auth == tenant.AWSIAM {
		return withAWSPlugin.ReplaceAllLiteral(query, []byte(c.identified))
	}
	return createAADUser.ReplaceAllFunc(query, func(statement []byte) []byte {
		found := createAADUser.FindStringSubmatch(string(statement))
		p := principal{account: cmp.Or(found[2], found[1]), clientID: cmp.Or(found[3], found[1])}
		c.enrol(found[1], p)
		return fmt.Appendf(nil, "CREATE USER '%s' %s", p.account, c.identified)
	})
}

func (c *standIn) passRequests(server, client net.Conn, ahead byte) error {
	for {
		p, err := readPacket(client)
		if err != nil {
			return err
		}
		if p.sequence == 0 {
			ahead = 0
		}
		if err := (packet{p.sequence - ahead, c.translate(p.body)}).send(server); err != nil {
			return err
		}
	}
}

func (c *standIn) passReplies(client, server net.Conn, ahead byte) error {
	column := func(value string) []byte { return append([]byte{byte(len(value))}, value...) }
	plugin := map[tenant.Auth]string{tenant.EntraID: "aad_auth", tenant.AWSIAM: "AWSAuthenticationPlugin"}[c.auth]
	for {
		p, err := readPacket(server)
		if err != nil {
			return err
		}
		if err := (packet{p.sequence + ahead, bytes.ReplaceAll(p.body, column("auth_socket"), column(plugin))}).send(client); err != nil {
			return err
		}
		if bytes.HasPrefix(p.body, []byte{0}) { // OK
			ahead = 0
		}
	}
}
