package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// KeyPair is a certificate and its private key, in memory and as PEM files.
type KeyPair struct {
	Certificate tls.Certificate
	CertFile    string
	KeyFile     string
}

// CA is a certificate authority for one test or server.
type CA struct{ KeyPair }

// NewCA makes a CA whose files go when the test ends.
func NewCA(t testing.TB) *CA {
	t.Helper()
	ca, err := newCA(t.TempDir())
	must(t, err)
	return ca
}

func newCA(dir string) (*CA, error) {
	pair, err := sign(dir, nil, &x509.Certificate{
		Subject:               pkix.Name{CommonName: Name("test CA ")},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	})
	return &CA{pair}, err
}

// Pool returns a pool that trusts this CA alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.Certificate.Leaf)
	return pool
}

// Issue signs a certificate that serves a client of that name, or a server on loopback.
func (ca *CA) Issue(t testing.TB, commonName string) KeyPair {
	t.Helper()
	pair, err := ca.issue(commonName)
	must(t, err)
	return pair
}

func (ca *CA) issue(commonName string) (KeyPair, error) {
	return sign(filepath.Dir(ca.CertFile), ca, &x509.Certificate{
		Subject:     pkix.Name{CommonName: commonName},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	})
}

// sign makes a key and its certificate, which is self-signed if there is no CA.
func sign(dir string, ca *CA, template *x509.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	// Ten years leave room for tests that step a clock.
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(10, 0, 0)
	signer := tls.Certificate{Leaf: template, PrivateKey: key}
	if ca != nil {
		signer = ca.Certificate
	}
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	base := filepath.Join(dir, Name("pair-"))
	pair := KeyPair{CertFile: base + ".crt", KeyFile: base + ".key"}
	err = errors.Join(certErr, keyErr, writePEM(pair.CertFile, "CERTIFICATE", certDER), writePEM(pair.KeyFile, "PRIVATE KEY", keyDER))
	if err != nil {
		return KeyPair{}, err
	}
	pair.Certificate, err = tls.LoadX509KeyPair(pair.CertFile, pair.KeyFile)
	return pair, err
}

func writePEM(path, label string, der []byte) error {
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}), 0o600)
}
