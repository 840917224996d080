// Package cloudtest is a local stand-in for Entra ID and AWS STS. Its token sources run the real
// SDKs over a transport that can dial nothing else, and never build a default or managed-identity
// credential, which would call a metadata address.
package cloudtest

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/grantd/grantd/drivers"
	"github.com/grantd/grantd/internal/cloud"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/secret"
)

// The identity of a store that chooses none.
const (
	ClientID = "11111111-1111-4111-8111-111111111111"
	TenantID = "22222222-2222-4222-8222-222222222222"
	UserARN  = "arn:aws:iam::111122223333:user/grantd"
)

// Authority issues tokens until the test ends. Its methods may run at once.
type Authority struct {
	url         string
	certificate []byte
	client      *http.Client
	tokenFile   string
	assertion   string

	mu        sync.Mutex
	signature string // of every Entra token, until Expire
	deleted   map[string]bool
	keys      map[string]awsKey // by access key id
	issued    []secret.Text
}

// Start runs an authority on loopback.
func Start(t testing.TB) *Authority {
	t.Helper()
	for _, name := range []string{"AZURE_REGIONAL_AUTHORITY_NAME", "MSAL_FORCE_REGION"} {
		if os.Getenv(name) != "" {
			t.Fatalf("unset %s: with it the Azure SDK may call a metadata address", name)
		}
	}
	a := &Authority{
		tokenFile: filepath.Join(t.TempDir(), "federated-token"),
		assertion: rand.Text(),
		signature: rand.Text(),
		deleted:   map[string]bool{},
		keys:      map[string]awsKey{userKeyID: {secret: rand.Text(), arn: UserARN}},
	}
	if err := os.WriteFile(a.tokenFile, []byte(a.assertion), 0o600); err != nil {
		t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{tenant}/v2.0/.well-known/openid-configuration", a.serveDiscovery)
	mux.HandleFunc("POST /{tenant}/oauth2/v2.0/token", a.serveToken)
	mux.HandleFunc("POST /{$}", a.serveAssumeRole)
	server := httptest.NewTLSServer(mux)
	t.Cleanup(server.Close)
	a.url, a.client, a.certificate = server.URL, server.Client(), server.Certificate().Raw
	transport, ok := a.client.Transport.(*http.Transport)
	if !ok {
		t.Fatal("the test server's transport cannot be confined")
	}
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != server.Listener.Addr().String() {
			t.Errorf("a cloud SDK tried to reach %s", address)
			return nil, fmt.Errorf("%s is not the mock authority", address)
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	return a
}

func (a *Authority) azureVariables() map[string]string {
	return map[string]string{
		"AZURE_AUTHORITY_HOST":       a.url,
		"AZURE_FEDERATED_TOKEN_FILE": a.tokenFile,
		"AZURE_CLIENT_ID":            ClientID,
		"AZURE_TENANT_ID":            TenantID,
	}
}

// Environ is the environment of a grantd process that gets its tokens here. The process must have
// no other cloud settings. A request for any other host meets a proxy that fails the test.
func (a *Authority) Environ(t testing.TB) []string {
	t.Helper()
	tripwire := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a cloud SDK tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(tripwire.Close)
	caFile := filepath.Join(t.TempDir(), "authority.pem")
	if err := os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.certificate}), 0o600); err != nil {
		t.Fatal(err)
	}
	env := []string{
		"HTTP_PROXY=" + tripwire.URL, "HTTPS_PROXY=" + tripwire.URL, "SSL_CERT_FILE=" + caFile,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_ENDPOINT_URL=" + a.url, "AWS_ACCESS_KEY_ID=" + userKeyID, "AWS_SECRET_ACCESS_KEY=" + a.key(userKeyID).secret,
	}
	for name, value := range a.azureVariables() {
		env = append(env, name+"="+value)
	}
	return env
}

// Source is cloud.New against this authority, for drivers.Options.Token. An aws-iam store needs
// AWS.Region.
func (a *Authority) Source(store config.Store) drivers.TokenSource {
	variables := a.azureVariables()
	source := cloud.Environment{
		Getenv:      func(name string) string { return variables[name] },
		EntraClient: a.client,
		LoadAWS: func(_ context.Context, region string) (aws.Config, error) {
			return aws.Config{
				Region:       region,
				Credentials:  credentials.NewStaticCredentialsProvider(userKeyID, a.key(userKeyID).secret, ""),
				BaseEndpoint: &a.url,
				HTTPClient:   a.client,
			}, nil
		},
	}.New(store)
	if source == nil {
		return nil
	}
	return recorder{source, a}
}

// SetDeleted makes the authority refuse, or take again, an Entra client id or an AWS role's ARN.
func (a *Authority) SetDeleted(identity string, deleted bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deleted[identity] = deleted
}

func (a *Authority) isDeleted(identity string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.deleted[identity]
}

// Issued returns the token of every successful call to a Source's Token, in order.
func (a *Authority) Issued() []secret.Text {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.issued)
}

type recorder struct {
	drivers.TokenSource
	authority *Authority
}

func (r recorder) Token(ctx context.Context) (secret.Text, error) {
	token, err := r.TokenSource.Token(ctx)
	if err == nil {
		r.authority.mu.Lock()
		defer r.authority.mu.Unlock()
		r.authority.issued = append(r.authority.issued, token)
	}
	return token, err
}
