package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/kube"
	"github.com/grantd/grantd/internal/tenant"
	testkube "github.com/grantd/grantd/internal/testenv/kube"
)

// fixture is a sink with a namespace of its own, whose requests are recorded on their way.
type fixture struct {
	*testing.T
	cluster   *testkube.Cluster
	namespace string
	sink      credential.Sink

	mu       sync.Mutex
	requests []*http.Request
	// intercept, if set, stands between the sink and the API server.
	intercept func(r *http.Request, next http.RoundTripper) (*http.Response, error)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func (f *fixture) newSink(instance, token string, namespaces ...string) credential.Sink {
	f.Helper()
	cluster := &rest.Config{Host: f.cluster.URL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAFile: f.cluster.CAFile}}
	cluster.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			f.mu.Lock()
			f.requests = append(f.requests, r)
			f.mu.Unlock()
			if f.intercept != nil {
				return f.intercept(r, next)
			}
			return next.RoundTrip(r)
		})
	})
	sink, err := kube.ForCluster(cluster, instance, config.Kubernetes{Namespaces: namespaces})
	if err != nil {
		f.Fatal(err)
	}
	return sink
}

// newPass refreshes the sink, and returns the requests of the pass that ends.
func (f *fixture) newPass() []*http.Request {
	f.sink.Refresh()
	requests := f.requests
	f.requests = nil
	return requests
}

func (f *fixture) delivery(user, password string) credential.Delivery {
	return credential.Delivery{
		Ref:        credential.Ref{Tenant: "acme", User: user, ID: "first", Secret: tenant.SecretRef{Namespace: f.namespace, Name: "acme-" + user}},
		Credential: credential.Credential{Env: map[string]string{"DB_USER": "acme_" + user, credential.PasswordKey: password}},
	}
}

func (f *fixture) many(count int) (deliveries []credential.Delivery, refs []credential.Ref) {
	for i := range count {
		d := f.delivery(fmt.Sprint("u", i), fmt.Sprint("p", i))
		deliveries, refs = append(deliveries, d), append(refs, d.Ref)
	}
	return deliveries, refs
}

func (f *fixture) tryWrite(deliveries ...credential.Delivery) error {
	return errors.Join(f.sink.Write(f.Context(), deliveries)...)
}

func (f *fixture) write(deliveries ...credential.Delivery) {
	f.Helper()
	if err := f.tryWrite(deliveries...); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) remove(ref credential.Ref) {
	f.Helper()
	if err := f.sink.Remove(f.Context(), []credential.Ref{ref})[0]; err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) read(ref credential.Ref) credential.Found {
	return f.sink.Read(f.Context(), []credential.Ref{ref})[0]
}

// holds checks that a new pass finds exactly this delivery.
func (f *fixture) holds(d credential.Delivery, untidy bool) {
	f.Helper()
	f.newPass()
	if found := f.read(d.Ref); found.Err != nil || !found.Equal(d.Credential) || found.Untidy != untidy {
		f.Fatalf("found %v and %v, untidy %t, error %v; want %v and %v, untidy %t",
			found.Env, found.Files, found.Untidy, found.Err, d.Credential.Env, d.Credential.Files, untidy)
	}
}

func (f *fixture) path(name string) string {
	return "/api/v1/namespaces/" + f.namespace + "/secrets/" + name
}

func (f *fixture) secret(name string) testkube.Secret {
	f.Helper()
	secret, err := f.cluster.Secret(f, f.namespace, name)
	if err != nil {
		f.Fatal(err)
	}
	return secret
}

// stranger makes a Secret that is not grantd's, and returns a check that it is as it was.
func (f *fixture) stranger(name string) (untouched func()) {
	f.Helper()
	f.cluster.Do(f, http.MethodPost, f.path(""), fmt.Sprintf("{metadata: {name: %s}, stringData: {token: theirs}}", name))
	before := f.secret(name).Metadata.ResourceVersion
	return func() {
		f.Helper()
		if f.secret(name).Metadata.ResourceVersion != before {
			f.Errorf("the stranger's Secret %s was changed", name)
		}
	}
}
