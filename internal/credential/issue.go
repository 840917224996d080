package credential

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
)

// clockSkew is how far a store's clock may be behind grantd's, and still accept a new certificate.
const clockSkew = time.Hour

// Issue makes a key and a client certificate whose common name is the login. With a zero expires,
// the certificate lasts as long as the CA. The CA's files are read at each call.
func Issue(ca config.ClientCA, login string, now, expires time.Time) (secret.Key, error) {
	signer, err := LoadCA(ca, now)
	if err != nil {
		return secret.Key{}, fmt.Errorf("client CA %s: %w", ca.CertFile, err)
	}
	if expires.IsZero() {
		expires = signer.Leaf.NotAfter
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return secret.Key{}, fmt.Errorf("make a key: %w", err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return secret.Key{}, fmt.Errorf("encode a key: %w", err)
	}
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject:               pkix.Name{CommonName: login},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              expires,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return secret.Key{}, fmt.Errorf("sign a certificate for %q: %w", login, err)
	}
	chain := encodePEM("CERTIFICATE", leaf)
	// A store that trusts only the root needs the intermediate CAs from the client.
	if !bytes.Equal(signer.Leaf.RawSubject, signer.Leaf.RawIssuer) {
		for _, der := range signer.Certificate {
			chain = append(chain, encodePEM("CERTIFICATE", der)...)
		}
	}
	return secret.Key{Certificate: string(chain), PrivateKey: secret.Text(encodePEM("PRIVATE KEY", private))}, nil
}

func encodePEM(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

// LoadCA reads a CA, and refuses one whose certificates no store would accept.
func LoadCA(ca config.ClientCA, now time.Time) (tls.Certificate, error) {
	if ca.CertFile == "" || ca.KeyFile == "" {
		return tls.Certificate{}, errors.New("set the store's clientCA.certFile and clientCA.keyFile")
	}
	pair, err := config.KeyPair(ca.CertFile, ca.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	cert := pair.Leaf
	switch {
	case !cert.IsCA || cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0:
		err = errors.New("it may not sign certificates; name a certificate with CA:TRUE and keyCertSign")
	case len(cert.ExtKeyUsage) > 0 && !slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageClientAuth) &&
		!slices.Contains(cert.ExtKeyUsage, x509.ExtKeyUsageAny):
		err = errors.New("it may not vouch for clients; name a CA whose extended key usage has clientAuth")
	case now.After(cert.NotAfter):
		err = fmt.Errorf("it expired at %s; renew it", cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		err = fmt.Errorf("it is not valid until %s; check this machine's clock", cert.NotBefore.Format(time.RFC3339))
	}
	return pair, err
}
