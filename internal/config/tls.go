package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/grantd/grantd/internal/text"
)

// TLS is a store's tls setting.
type TLS struct {
	Mode       TLSMode `yaml:"mode"` // as typed; see ModeFor
	CAFile     string  `yaml:"caFile"`
	CertFile   string  `yaml:"certFile"` // the admin's client certificate
	KeyFile    string  `yaml:"keyFile"`
	ServerName string  `yaml:"serverName"`
}

// TLSMode says how much a connection asks of TLS.
type TLSMode string

// The modes. TLSOptional cannot be typed: it uses TLS unchecked if the server offers it.
const (
	TLSVerify   TLSMode = "verify"
	TLSRequire  TLSMode = "require"
	TLSDisable  TLSMode = "disable"
	TLSOptional TLSMode = "optional"
)

// IsSocket reports whether an address is the path of a Unix socket.
func IsSocket(address string) bool { return strings.HasPrefix(address, "/") }

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

// ModeFor returns the mode for one address: verify, unless another was typed or the store has no
// tls setting and the address is on this machine.
func (t TLS) ModeFor(address string) TLSMode {
	if t.Mode != "" {
		return t.Mode
	}
	host := hostOf(address)
	ip, err := netip.ParseAddr(host)
	local := IsSocket(address) || strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
	if local && t == (TLS{}) {
		return TLSOptional
	}
	return TLSVerify
}

// Config reads the files afresh and returns the admin's settings for one address, or nil for
// TLSDisable. To connect as a tenant, replace its Certificates.
func (t TLS) Config(address string) (*tls.Config, error) {
	mode := t.ModeFor(address)
	if mode == TLSDisable {
		return nil, nil //nolint:nilnil // nil is how every client library spells "no TLS"
	}
	config := &tls.Config{
		MinVersion:         tls.VersionTLS12,
		ServerName:         t.ServerName,
		InsecureSkipVerify: mode != TLSVerify, //nolint:gosec // only for loopback, or as the operator typed
	}
	if config.ServerName == "" {
		config.ServerName = hostOf(address)
	}
	var err error
	if config.RootCAs, err = certPool(t.CAFile); err != nil {
		return nil, err
	}
	if t.CertFile != "" {
		pair, err := KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("read client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// KeyPair reads a certificate and its private key.
func KeyPair(certFile, keyFile string) (tls.Certificate, error) {
	cert, certErr := text.ReadFile(certFile)
	key, keyErr := text.ReadFile(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(cert, key)
}

// certPool reads a file of CA certificates. With no file it returns nil, which means the system's.
func certPool(file string) (*x509.CertPool, error) {
	if file == "" {
		return nil, nil //nolint:nilnil // crypto/tls takes nil for the system's pool
	}
	data, err := text.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read CA: %w", err)
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("read CA: %s holds no PEM certificate", file)
	}
	return pool, nil
}
