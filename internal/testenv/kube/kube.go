// Package kube gives tests a real kube-apiserver on loopback. There is no kubelet and no
// controller, so pods are admitted and stored but never run.
package kube

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

// Options vary a cluster. With the zero value it gets an etcd of its own.
type Options struct {
	Etcd  Etcd
	Flags []string // added last to the command line
}

// Etcd is a cluster's share of an etcd that the test provides.
type Etcd struct {
	Endpoints []string // host:port, or URLs
	Prefix    string
	CAFile    string // empty without TLS
	CertFile  string
	KeyFile   string
}

// Cluster is a running API server with RBAC.
type Cluster struct {
	URL     string
	CAFile  string
	Token   string // a cluster admin's
	Process *testenv.Process

	client *http.Client
	args   []string
}

// Start runs an API server until the test ends. It takes seconds, so let subtests share one.
func Start(t testing.TB, o Options) *Cluster {
	t.Helper()
	testenv.Tool(t, "kube-apiserver")
	if len(o.Etcd.Endpoints) == 0 {
		o.Etcd.Endpoints = testenv.Private(t, testenv.Etcd37, testenv.Options{NoAuth: true}).Addresses
	}
	ca, port := testenv.NewCA(t), strconv.Itoa(testenv.FreePort(t))
	pair := ca.Issue(t, "kube-apiserver")
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool(), MinVersion: tls.VersionTLS12}}
	t.Cleanup(transport.CloseIdleConnections)
	c := &Cluster{URL: "https://127.0.0.1:" + port, CAFile: ca.CertFile, Token: rand.Text(), client: &http.Client{Transport: transport}}
	c.args = append(append([]string{
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + port,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--tls-cert-file=" + pair.CertFile, "--tls-private-key-file=" + pair.KeyFile,
		"--authorization-mode=RBAC",
		"--token-auth-file=" + writeFile(t, c.Token+",admin,admin,system:masters\n"),
		"--service-account-issuer=" + c.URL,
		"--service-account-key-file=" + pair.CertFile, "--service-account-signing-key-file=" + pair.KeyFile,
	}, o.Etcd.flags()...), o.Flags...)
	c.Restart(t)
	return c
}

func (e Etcd) flags() []string {
	scheme := "http://"
	if e.CAFile != "" {
		scheme = "https://"
	}
	urls := make([]string, len(e.Endpoints))
	for i, endpoint := range e.Endpoints {
		if urls[i] = endpoint; !strings.Contains(endpoint, "://") {
			urls[i] = scheme + endpoint
		}
	}
	flags := []string{
		"--etcd-servers=" + strings.Join(urls, ","),
		"--etcd-cafile=" + e.CAFile, "--etcd-certfile=" + e.CertFile, "--etcd-keyfile=" + e.KeyFile,
		// Compaction writes a key outside the prefix.
		"--etcd-compaction-interval=0",
	}
	if e.Prefix != "" {
		flags = append(flags, "--etcd-prefix="+e.Prefix)
	}
	return flags
}

// Restart kills the API server if it runs, starts it at the same address, and waits until it is ready.
func (c *Cluster) Restart(t testing.TB) {
	t.Helper()
	if c.Process != nil {
		c.Process.Kill()
	}
	c.Process = testenv.Spawn(t, exec.Command(testenv.Tool(t, "kube-apiserver"), c.args...)) //nolint:noctx // Spawn ends it
	if err := c.Process.Await(t.Context(), func() error {
		_, err := c.Try(t, http.MethodGet, "/readyz", "")
		return err
	}); err != nil {
		t.Fatal(err)
	}
}

// Try makes a request as the admin, and returns the answer, with an error unless it is a success.
// A body is YAML or JSON; for PATCH it is a JSON merge patch.
func (c *Cluster) Try(t testing.TB, method, path, body string) ([]byte, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

// Do is Try for a request that must succeed.
func (c *Cluster) Do(t testing.TB, method, path, body string) []byte {
	t.Helper()
	answer, err := c.Try(t, method, path, body)
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

// Namespace makes a new namespace, and returns its name.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := testenv.Name("ns-")
	c.Do(t, http.MethodPost, "/api/v1/namespaces", fmt.Sprintf("{metadata: {name: %s}}", name))
	return name
}

// Secret is what the API server holds of a Secret.
type Secret struct {
	Metadata struct {
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels"`
	} `json:"metadata"`
	Data map[string][]byte `json:"data"`
}

// Secret reads a Secret as the admin.
func (c *Cluster) Secret(t testing.TB, namespace, name string) (secret Secret, err error) {
	t.Helper()
	answer, err := c.Try(t, http.MethodGet, "/api/v1/namespaces/"+namespace+"/secrets/"+name, "")
	if err == nil {
		err = json.Unmarshal(answer, &secret)
	}
	return secret, err
}

// ServiceAccountToken returns a token of an existing ServiceAccount, as its pod would hold.
func (c *Cluster) ServiceAccountToken(t testing.TB, namespace, name string) string {
	t.Helper()
	var request struct {
		Status struct {
			Token string `json:"token"`
		} `json:"status"`
	}
	answer := c.Do(t, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+name+"/token", "{spec: {}}")
	if err := json.Unmarshal(answer, &request); err != nil {
		t.Fatal(err)
	}
	return request.Status.Token
}

// Kubeconfig writes a file for $KUBECONFIG that holds only this token, and returns its path.
func (c *Cluster) Kubeconfig(t testing.TB, token string) string {
	t.Helper()
	return writeFile(t, fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, c.URL, c.CAFile, token))
}

// Kubectl runs kubectl as the admin, and returns its output with its warnings.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "kubectl"), args...)
	cmd.Env = []string{"KUBECONFIG=" + c.Kubeconfig(t, c.Token), "HOME=" + t.TempDir()}
	cmd.Stdin = strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, out)
	}
	return string(out), err
}

func writeFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
