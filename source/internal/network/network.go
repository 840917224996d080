// Package network makes the connections of the remote sources, none of which waits for ever.
package network

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/grantd/grantd/internal/text"
)

// Silence is how long a peer may neither send nor take anything.
const Silence = 20 * time.Second

// Dialer connects to peers, and gives up on one that goes silent. It is a proxy.ContextDialer.
type Dialer struct {
	Silence time.Duration
}

// Dial is DialContext without a context.
func (d Dialer) Dial(network, address string) (net.Conn, error) {
	return d.DialContext(context.Background(), network, address)
}

// DialContext opens a connection.
func (d Dialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: d.Silence}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &impatientConn{Conn: conn, silence: d.Silence}, nil
}

// impatientConn moves both deadlines at each call, so that a long upload keeps alive the read that
// waits for its answer.
type impatientConn struct {
	net.Conn
	silence time.Duration
}

func (c *impatientConn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence)) // the read reports a closed connection
	return c.Conn.Read(p)
}

func (c *impatientConn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(c.silence))
	return c.Conn.Write(p)
}

// Transport returns an HTTP transport for one fetch; close its idle connections afterwards. It trusts
// caFile beside the system's CAs, since private registries send their blobs from public storage.
// With no proxy it uses the environment's.
func (d Dialer) Transport(caFile string, proxy *url.URL) (*http.Transport, error) {
	transport := &http.Transport{
		Proxy:             http.ProxyFromEnvironment,
		DialContext:       d.DialContext,
		TLSClientConfig:   &tls.Config{MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true,
	}
	if proxy != nil {
		transport.Proxy = http.ProxyURL(proxy)
	}
	if caFile == "" {
		return transport, nil
	}
	data, err := text.ReadFile(caFile)
	if err != nil {
		return nil, fmt.Errorf("read CA: %w", err)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("read CA: %s holds no PEM certificate", caFile)
	}
	transport.TLSClientConfig.RootCAs = pool
	return transport, nil
}

// Explain adds the mend to the errors of a connection, and makes the peer's words safe to print.
func Explain(err error) error {
	var hint string
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		hint = ": if the server has a private CA, name it in caFile"
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		hint = ": the server went silent"
	}
	return &explained{err, hint}
}

type explained struct {
	err  error
	hint string
}

func (e *explained) Error() string { return text.Printable(e.err.Error()) + e.hint }

func (e *explained) Unwrap() error { return e.err }
