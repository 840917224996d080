package credential_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/testenv"
)

func files(pair testenv.KeyPair) config.ClientCA {
	return config.ClientCA{CertFile: pair.CertFile, KeyFile: pair.KeyFile}
}

// intermediate returns a CA below the root, saved as an editor on Windows would.
func intermediate(t *testing.T, root *testenv.CA, usage ...x509.ExtKeyUsage) config.ClientCA {
	t.Helper()
	pair := root.Issue(t, "unused")
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "intermediate"}, IsCA: true, BasicConstraintsValid: true, ExtKeyUsage: usage,
		NotBefore: root.Certificate.Leaf.NotBefore, NotAfter: root.Certificate.Leaf.NotAfter,
	}, root.Certificate.Leaf, pair.Certificate.Leaf.PublicKey, root.Certificate.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	saved := "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), "\n", "\r\n")
	if err := os.WriteFile(pair.CertFile, []byte(saved), 0o600); err != nil {
		t.Fatal(err)
	}
	return files(pair)
}

func TestCertificateProvesTheLoginUntilItExpires(t *testing.T) {
	root, now := testenv.NewCA(t), time.Now().Truncate(time.Second)
	for name, ca := range map[string]config.ClientCA{"root": files(root.KeyPair), "intermediate": intermediate(t, root)} {
		key, err := credential.Issue(ca, "acme_app", now, now.Add(time.Hour))
		if err != nil {
			t.Fatal(err)
		}
		pair, err := tls.X509KeyPair([]byte(key.Certificate), []byte(key.PrivateKey.Reveal()))
		if err != nil || pair.Leaf.Subject.CommonName != "acme_app" || pair.Leaf.IsCA {
			t.Fatalf("%s: got %+v, %v", name, pair.Leaf, err)
		}
		sent := x509.NewCertPool()
		sent.AppendCertsFromPEM([]byte(key.Certificate))
		accepted := func(after time.Duration, usage x509.ExtKeyUsage) bool {
			_, err := pair.Leaf.Verify(x509.VerifyOptions{
				Roots: root.Pool(), Intermediates: sent, CurrentTime: now.Add(after), KeyUsages: []x509.ExtKeyUsage{usage},
			})
			return err == nil
		}
		if !accepted(-10*time.Minute, x509.ExtKeyUsageClientAuth) || !accepted(time.Hour, x509.ExtKeyUsageClientAuth) {
			t.Errorf("%s: refused within its life, or by a slow clock", name)
		}
		if accepted(time.Hour+time.Second, x509.ExtKeyUsageClientAuth) || accepted(0, x509.ExtKeyUsageServerAuth) {
			t.Errorf("%s: accepted after its life, or as a server", name)
		}
	}
}

func TestUnfitCAIsRefusedWithTheCause(t *testing.T) {
	root, now := testenv.NewCA(t), time.Now()
	for want, c := range map[string]struct {
		ca  config.ClientCA
		now time.Time
	}{
		"clientCA.certFile": {config.ClientCA{}, now},
		"no such file":      {config.ClientCA{CertFile: root.CertFile, KeyFile: filepath.Join(t.TempDir(), "key")}, now},
		"does not match":    {config.ClientCA{CertFile: root.CertFile, KeyFile: testenv.NewCA(t).KeyFile}, now},
		"CA:TRUE":           {files(root.Issue(t, "leaf")), now},
		"clientAuth":        {intermediate(t, root, x509.ExtKeyUsageServerAuth), now},
		"expired":           {files(root.KeyPair), now.AddDate(11, 0, 0)},
		"not valid until":   {files(root.KeyPair), now.AddDate(0, 0, -1)},
	} {
		if _, err := credential.Issue(c.ca, "app", c.now, c.now.Add(time.Hour)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestTenantsGetEveryCertificateOfACAFileAndNeverItsKey(t *testing.T) {
	root := testenv.NewCA(t)
	certificate, certErr := os.ReadFile(root.CertFile)
	key, keyErr := os.ReadFile(root.KeyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	saved := "\ufeff" + strings.ReplaceAll(string(certificate)+string(key)+string(certificate), "\n", "\r\n")
	if got := credential.Certificates([]byte(saved)); got != strings.Repeat(string(certificate), 2) {
		t.Errorf("got %s", got)
	}
}
