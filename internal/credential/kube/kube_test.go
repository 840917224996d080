package kube_test

import (
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/kube"
	"github.com/grantd/grantd/internal/fault"
	testkube "github.com/grantd/grantd/internal/testenv/kube"
)

func TestOutsideAClusterTheErrorNamesKubeconfig(t *testing.T) {
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	for _, path := range []string{"", t.TempDir() + "/missing"} {
		t.Setenv("KUBECONFIG", path)
		if _, err := kube.New("prod", config.Kubernetes{Namespaces: []string{"apps"}}); err == nil || !strings.Contains(err.Error(), "$KUBECONFIG") {
			t.Errorf("KUBECONFIG=%q: got %v", path, err)
		}
	}
}

func TestSecrets(t *testing.T) {
	cluster := testkube.Start(t, testkube.Options{})
	for name, test := range map[string]func(*fixture){
		"are delivered, rotated and removed through $KUBECONFIG": lifeOfASecret,
		"keep the labels and keys that others add":               additionsAreKept,
		"are mended after an edit or a deletion":                 editsAreMended,
		"of a stranger are never overwritten or deleted":         strangersAreLeftAlone,
		"that appear during a pass are not overwritten":          lateStrangersAreLeftAlone,
		"of another instance or tenant are left alone":           otherOwnersAreLeftAlone,
		"follow a tenant that another instance takes over":       takeOver,
		"survive the removal of the name's earlier holder":       earlierHolder,
		"go only into the listed namespaces":                     onlyListedNamespaces,
		"cost a few calls a pass, and one for each change":       fewCalls,
		"that cannot be read are not taken for missing":          unreadable,
		"are read again after a write whose answer was lost":     lostAnswer,
		"written across a refresh are not taken for missing":     writeAcrossRefresh,
		"need a namespace, which doctor checks":                  doctor,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, cluster: cluster, namespace: cluster.Namespace(t)}
			f.sink = f.newSink("prod", cluster.Token, f.namespace)
			test(f)
		})
	}
}

func lifeOfASecret(f *fixture) {
	f.Setenv("KUBECONFIG", f.cluster.Kubeconfig(f, f.cluster.Token))
	var err error
	if f.sink, err = kube.New("prod", config.Kubernetes{Namespaces: []string{f.namespace}}); err != nil {
		f.Fatal(err)
	}
	d := f.delivery("app", "one")
	f.write(d)
	f.holds(d, false)
	if secret := f.secret("acme-app"); string(secret.Data["DB_PASSWORD"]) != "one" || !maps.Equal(secret.Metadata.Labels, map[string]string{
		"app.kubernetes.io/managed-by": "grantd", "grantd.dev/instance": "prod",
		"grantd.dev/tenant": "acme", "grantd.dev/incarnation": "first", "grantd.dev/user": "app",
	}) {
		f.Errorf("got %+v", secret)
	}

	delete(d.Credential.Env, credential.PasswordKey)
	d.Credential.Files = map[string]string{credential.CertFile: "cert\n", credential.KeyFile: "key\n", credential.CAFile: "ca\n"}
	f.write(d)
	f.holds(d, false)
	if data := f.secret("acme-app").Data; len(data) != 4 || string(data["tls.key"]) != "key\n" {
		f.Errorf("got %s", data)
	}

	f.remove(d.Ref)
	f.remove(d.Ref)
	f.holds(credential.Delivery{Ref: d.Ref}, false)
}

func additionsAreKept(f *fixture) {
	d := f.delivery("app", "one")
	f.write(d)
	f.cluster.Do(f, http.MethodPatch, f.path("acme-app"), `{"metadata": {"labels": {"team": "a"}}, "stringData": {"EXTRA": "x"}}`)
	d = f.delivery("app", "two")
	f.write(d) // in the same pass, so over a version that the sink has not seen
	f.holds(d, false)
	if secret := f.secret("acme-app"); secret.Metadata.Labels["team"] != "a" || string(secret.Data["EXTRA"]) != "x" {
		f.Errorf("got %+v", secret)
	}
}

func editsAreMended(f *fixture) {
	d := f.delivery("app", "one")
	f.write(d)
	f.cluster.Do(f, http.MethodPatch, f.path("acme-app"), `{"metadata": {"labels": {"grantd.dev/tenant": null}}, "stringData": {"DB_PASSWORD": "edited"}}`)
	f.holds(f.delivery("app", "edited"), true)
	f.write(d)
	f.holds(d, false)

	f.cluster.Do(f, http.MethodDelete, f.path("acme-app"), "")
	f.write(d) // the sink still remembers the deleted one
	f.holds(d, false)
}

func strangersAreLeftAlone(f *fixture) {
	deliveries, refs := f.many(30)
	defer f.stranger("acme-u0")()
	for _, count := range []int{2, 30} { // by name, and by listing
		f.newPass()
		found := f.sink.Read(f.Context(), refs[:count])
		errs := f.sink.Write(f.Context(), deliveries[:count])
		if fault.ReasonOf(found[0].Err, "") != fault.Conflict || len(found[0].Env) > 0 || fault.ReasonOf(errs[0], "") != fault.Conflict {
			f.Errorf("read: %v; write: %v; want conflicts", found[0].Err, errs[0])
		}
		if err := errors.Join(append(errs[1:], found[1].Err)...); err != nil {
			f.Error(err)
		}
		f.remove(refs[0])
	}
}

func lateStrangersAreLeftAlone(f *fixture) {
	fresh, replaced, removed := f.delivery("fresh", "p"), f.delivery("replaced", "p"), f.delivery("removed", "p")
	f.read(fresh.Ref)
	f.write(replaced, removed)
	f.cluster.Do(f, http.MethodDelete, f.path(""), "")
	for _, name := range []string{"acme-fresh", "acme-replaced", "acme-removed"} {
		defer f.stranger(name)()
	}
	for _, d := range []credential.Delivery{fresh, replaced} {
		if err := f.tryWrite(d); fault.ReasonOf(err, "") != fault.Conflict {
			f.Errorf("%s: got %v, want a conflict", d.User, err)
		}
	}
	f.remove(removed.Ref)
}

func otherOwnersAreLeftAlone(f *fixture) {
	first := f.delivery("b-c", "one")
	f.write(first)
	own := f.sink

	clash := f.delivery("b-c", "two")
	clash.Tenant, clash.User, clash.ID = "acme-b", "c", "second"
	if err := f.tryWrite(clash); fault.ReasonOf(err, "") != fault.Conflict ||
		!strings.Contains(err.Error(), `tenant "acme"`) {
		f.Errorf("another tenant: got %v", err)
	}
	f.remove(clash.Ref)

	f.sink = f.newSink("staging", f.cluster.Token, f.namespace)
	clash.Tenant, clash.User = first.Tenant, first.User
	if err := f.tryWrite(clash); fault.ReasonOf(err, "") != fault.Conflict || !strings.Contains(err.Error(), `instance "prod"`) {
		f.Errorf("another instance: got %v", err)
	}
	f.remove(clash.Ref)

	f.sink = own
	f.holds(first, false)
}

func takeOver(f *fixture) {
	deliveries, refs := f.many(12)
	f.write(deliveries...)
	former := f.sink
	f.sink = f.newSink("eu", f.cluster.Token, f.namespace)
	for i, found := range f.sink.Read(f.Context(), refs) {
		if found.Err != nil || !found.Equal(deliveries[i].Credential) || !found.Untidy {
			f.Fatalf("found %v, untidy %t, error %v", found.Env, found.Untidy, found.Err)
		}
	}
	f.write(deliveries...)
	if err := errors.Join(former.Remove(f.Context(), refs)...); err != nil {
		f.Fatal(err)
	}
	f.holds(deliveries[0], false)
}

func earlierHolder(f *fixture) {
	now := f.delivery("app", "new")
	f.write(now)
	earlierTenant, earlierUser := now.Ref, now.Ref
	earlierTenant.ID, earlierUser.User = "older", "web"
	f.remove(earlierTenant)
	f.remove(earlierUser)
	f.holds(now, false)
}

func onlyListedNamespaces(f *fixture) {
	d := f.delivery("app", "one")
	d.Secret.Namespace = f.cluster.Namespace(f)
	if f.tryWrite(d) == nil || f.read(d.Ref).Err == nil {
		f.Error("an unlisted namespace was accepted")
	}
	f.remove(d.Ref)
	if requests := f.newPass(); len(requests) > 0 {
		f.Errorf("it called %s", requests[0].URL)
	}
}

func fewCalls(f *fixture) {
	deliveries, refs := f.many(120)
	for start := 0; start < len(refs); start += 40 {
		f.sink.Read(f.Context(), refs[start:start+40])
		f.write(deliveries[start : start+40]...)
	}
	if calls := len(f.newPass()); calls != 2+len(refs) {
		f.Errorf("the first pass made %d calls, want two lists and a write each", calls)
	}

	for i, found := range f.sink.Read(f.Context(), refs) {
		if found.Err != nil || found.Untidy || !found.Equal(deliveries[i].Credential) {
			f.Fatalf("found %v, untidy %t, error %v", found.Env, found.Untidy, found.Err)
		}
	}
	if calls := len(f.newPass()); calls != 1 {
		f.Errorf("a sweep made %d calls, want one list", calls)
	}

	for _, ref := range refs {
		f.read(ref)
	}
	if calls := len(f.newPass()); calls > 11 {
		f.Errorf("a sweep in small steps made %d calls", calls)
	}

	f.sink.Read(f.Context(), refs[:3])
	f.write(deliveries[:3]...)
	requests := f.newPass()
	for _, r := range requests {
		if r.Method == http.MethodGet && r.URL.Query().Get("fieldSelector") == "" {
			f.Errorf("a pass for three users listed the namespace: %s", r.URL)
		}
	}
	if len(requests) != 6 {
		f.Errorf("a pass for three users made %d calls", len(requests))
	}
}

func unreadable(f *fixture) {
	d := f.delivery("app", "one")
	f.write(d)
	own := f.sink
	f.cluster.Do(f, http.MethodPost, "/api/v1/namespaces/"+f.namespace+"/serviceaccounts", "{metadata: {name: bare}}")
	f.sink = f.newSink("prod", f.cluster.ServiceAccountToken(f, f.namespace, "bare"), f.namespace)
	if err := f.read(d.Ref).Err; err == nil || !strings.Contains(err.Error(), "forbidden") || fault.ReasonOf(err, "") == fault.Conflict {
		f.Errorf("got %v", err)
	}
	if f.tryWrite(f.delivery("app", "two")) == nil {
		f.Error("the write passed")
	}
	f.sink = own
	f.holds(d, false)
}

func lostAnswer(f *fixture) {
	deliveries, refs := f.many(40)
	f.sink.Read(f.Context(), refs)
	f.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if response, err := next.RoundTrip(r); err == nil {
			_ = response.Body.Close()
		}
		return nil, errors.New("the line went dead")
	}
	for _, err := range f.sink.Write(f.Context(), deliveries) {
		if err == nil {
			f.Fatal("a write with no answer passed")
		}
	}
	if calls := len(f.requests); calls > 2+8 {
		f.Errorf("%d calls went to a server that does not answer", calls)
	}
	f.intercept = nil
	landed := 0
	for i, found := range f.sink.Read(f.Context(), refs) {
		_, err := f.cluster.Secret(f, f.namespace, refs[i].Secret.Name)
		if found.Equal(deliveries[i].Credential) != (err == nil) {
			f.Errorf("%s: the sink found %v, the server says %v", refs[i].User, found.Env, err)
		}
		landed += len(found.Env)
	}
	if landed == 0 {
		f.Error("no write landed, so nothing was tested")
	}
}

func writeAcrossRefresh(f *fixture) {
	d := f.delivery("app", "one")
	_, others := f.many(20)
	f.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPatch {
			f.sink.Refresh()
			f.sink.Read(f.Context(), others)
		}
		return next.RoundTrip(r)
	}
	f.write(d)
	if found := f.read(d.Ref); !found.Equal(d.Credential) {
		f.Errorf("found %v, %v", found.Env, found.Err)
	}
}

func doctor(f *fixture) {
	findings := f.newSink("prod", f.cluster.Token, f.namespace, "absent").Doctor(f.Context())
	if len(findings) != 2 || findings[0].Result != check.Passed ||
		findings[1].Result != check.Failed || findings[1].Mend != "kubectl create namespace absent" {
		f.Errorf("got %+v", findings)
	}
	if list := f.cluster.Do(f, http.MethodGet, f.path(""), ""); strings.Contains(string(list), "grantd") {
		f.Errorf("doctor left a Secret: %s", list)
	}
}
