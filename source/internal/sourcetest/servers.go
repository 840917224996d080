package sourcetest

import (
	"crypto/tls"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

// ServerTLS returns the settings of a loopback server whose certificate comes from ca.
func ServerTLS(t testing.TB, ca *testenv.CA) *tls.Config {
	t.Helper()
	return &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{ca.Issue(t, "server").Certificate}}
}
