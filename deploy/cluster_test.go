package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	sink "github.com/grantd/grantd/internal/credential/kube"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/internal/testenv/kube"
)

func TestChartOnARealAPIServer(t *testing.T) {
	t.Parallel()
	audit := newAuditLog(t)
	cluster := kube.Start(t, kube.Options{Flags: audit.flags})
	home := cluster.Namespace(t)
	cluster.Do(t, http.MethodPatch, "/api/v1/namespaces/"+home, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	shipped := install(t, cluster, home)

	t.Run("its pod meets the restricted level", func(t *testing.T) {
		admit := func(r release, edit func(pod map[string]any)) error {
			pod, _, _ := unstructured.NestedMap(r.objects(t, "Deployment")[0].Object, "spec", "template")
			must(t, unstructured.SetNestedField(pod, "pod", "metadata", "name"))
			edit(pod)
			_, err := cluster.Try(t, http.MethodPost, "/api/v1/namespaces/"+home+"/pods?dryRun=All&fieldValidation=Strict", asJSON(t, pod))
			return err
		}
		must(t, admit(shipped.release, func(map[string]any) {}))
		must(t, admit(render(t, shipped.name, home, "-f", exampleValues, "-f", "testdata/options.yaml"), func(map[string]any) {}))
		err := admit(shipped.release, func(pod map[string]any) { unstructured.RemoveNestedField(pod, "spec", "securityContext") })
		if err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			t.Errorf("the namespace enforces nothing: %v", err)
		}
	})

	t.Run("the plain manifest applies", func(t *testing.T) {
		for _, namespace := range []string{"grantd", "apps"} {
			cluster.Do(t, http.MethodPost, "/api/v1/namespaces", "{metadata: {name: "+namespace+", labels: {pod-security.kubernetes.io/warn: restricted}}}")
		}
		_, err := cluster.Kubectl(t, "", "apply", "--warnings-as-errors", "-f", plainManifest)
		must(t, err)
	})

	t.Run("its Role is enough", func(t *testing.T) {
		if out, err := shipped.grantd(t, "doctor"); err != nil {
			t.Errorf("doctor: %v\n%s", err, out)
		}
		must(t, shipped.deliverRotateAndRemove(t))
	})

	t.Run("a deleted Secret returns and the old password lives on", func(t *testing.T) { deletedSecret(t, install(t, cluster, home)) })
	t.Run("Secrets that cannot be read change nothing", func(t *testing.T) { unreadableSecrets(t, install(t, cluster, home)) })
	t.Run("what belongs to others is left alone", func(t *testing.T) { othersSecretsAndLabels(t, install(t, cluster, home)) })
	t.Run("users that derive one Secret are an error", func(t *testing.T) { clashingSecrets(t, install(t, cluster, home)) })
	t.Run("a renamed Secret goes with its password", func(t *testing.T) { renamedSecret(t, install(t, cluster, home)) })
	t.Run("a pass makes few calls", func(t *testing.T) { callsPerPass(t, install(t, cluster, home), audit) })

	rules, _, _ := unstructured.NestedSlice(shipped.release.objects(t, "Role")[0].Object, "rules")
	rule, ok := rules[0].(map[string]any)
	verbs, _, _ := unstructured.NestedStringSlice(rule, "verbs")
	if !ok || len(rules) != 1 || len(verbs) == 0 {
		t.Fatalf("want one rule, got %v", rules)
	}
	for i, verb := range verbs {
		t.Run("its Role needs "+verb, func(t *testing.T) {
			lacking := install(t, cluster, home)
			lacking.allow(t, slices.Delete(slices.Clone(verbs), i, i+1)...)
			if out, err := lacking.grantd(t, "doctor"); err == nil || strings.Count(out, "may not") != 1 || !strings.Contains(out, "may not "+verb) {
				t.Errorf("doctor does not name just this verb: %s", out)
			}
			if err := lacking.deliverRotateAndRemove(t); err == nil || !strings.Contains(err.Error(), "forbidden") {
				t.Errorf("want a refusal by the API server, got %v", err)
			}
		})
	}
}

// installation is a release on a cluster. With no kubelet to run its pod, grantd runs as a process
// that has the pod's config and its ServiceAccount's token.
type installation struct {
	cluster             *kube.Cluster
	release             release
	name, apps, tenants string
	account             string
	env                 []string
}

func install(t *testing.T, cluster *kube.Cluster, home string) *installation {
	t.Helper()
	server, dir := testenv.Shared(t, testenv.Postgres18), t.TempDir()
	in := &installation{cluster: cluster, name: testenv.Name("grantd"), apps: cluster.Namespace(t), tenants: t.TempDir()}
	in.release = render(t, in.name, home, "-f", writeFile(t, dir, "values.yaml", fmt.Sprintf(`
config:
  name: %s
  stateDir: %s
  source: {dir: %s}
  removal: {grace: 1ms}
  stores: {pg: {url: "postgres://grantd@%s", passwordEnv: PG_PASSWORD}}
  credentials: {kubernetes: {namespaces: [%s]}}
`, in.name, filepath.Join(dir, "state"), in.tenants, server.Address(), in.apps)))
	for _, object := range in.release.objects(t, "") {
		cluster.Do(t, http.MethodPost, collectionOf(object)+"?fieldValidation=Strict", asJSON(t, object))
	}
	in.account = "system:serviceaccount:" + home + ":" + in.name
	in.awaitVerbs(t, sink.Verbs())
	in.env = []string{
		"GRANTD_CONFIG=" + writeFile(t, dir, "grantd.yaml", in.release.configFile(t)),
		"KUBECONFIG=" + cluster.Kubeconfig(t, cluster.ServiceAccountToken(t, home, in.name)),
		"PG_PASSWORD=" + server.Password,
	}
	in.declare(t, "app", "web")
	return in
}

func collectionOf(object *unstructured.Unstructured) string {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	root := "/apis/"
	if resource.Group == "" {
		root = "/api/"
	}
	return root + object.GetAPIVersion() + "/namespaces/" + object.GetNamespace() + "/" + resource.Resource
}

func asJSON[T any](t *testing.T, value T) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	must(t, err)
	return string(encoded)
}

// allow sets the verbs of the release's Role, and waits until the API server holds to them.
func (in *installation) allow(t *testing.T, verbs ...string) {
	t.Helper()
	role := in.release.objects(t, "Role")[0].GetName()
	in.cluster.Do(t, http.MethodPatch, "/apis/rbac.authorization.k8s.io/v1/namespaces/"+in.apps+"/roles/"+role,
		fmt.Sprintf(`{"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": %s}]}`, asJSON(t, verbs)))
	in.awaitVerbs(t, verbs)
}

func (in *installation) awaitVerbs(t *testing.T, verbs []string) {
	t.Helper()
	for _, verb := range sink.Verbs() {
		testenv.Eventually(t, func() error {
			answer := in.cluster.Do(t, http.MethodPost, "/apis/authorization.k8s.io/v1/subjectaccessreviews",
				fmt.Sprintf("{spec: {user: %q, resourceAttributes: {namespace: %s, resource: secrets, verb: %s}}}", in.account, in.apps, verb))
			if strings.Contains(string(answer), `"allowed":true`) != slices.Contains(verbs, verb) {
				return fmt.Errorf("%s: %s", verb, answer)
			}
			return nil
		})
	}
}

func (in *installation) declare(t *testing.T, users ...string) {
	t.Helper()
	writeFile(t, in.tenants, "tenant.yaml", declaration(in.name, users...))
}

func declaration(name string, users ...string) string {
	yaml := fmt.Appendf(nil, "apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: {name: %s}\nspec:\n  store: pg\n  users:\n", name)
	for _, user := range users {
		yaml = fmt.Appendf(yaml, "    - {name: %s, access: readwrite}\n", user)
	}
	return string(yaml)
}

func (in *installation) grantd(t *testing.T, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Grantd(t), args...)
	cmd.Env = in.env
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("grantd %s: %w\n%s", args[0], err, out)
	}
	return string(out), err
}

// login runs grantd, and then logs in with what the user's Secret holds.
func (in *installation) login(t *testing.T, args ...string) (url string, err error) {
	t.Helper()
	if _, err := in.grantd(t, args...); err != nil {
		return "", err
	}
	url = string(in.secret(t, "app").Data["DATABASE_URL"])
	logIn(t, url)
	return url, nil
}

func (in *installation) secret(t *testing.T, user string) kube.Secret {
	t.Helper()
	secret, err := in.cluster.Secret(t, in.apps, in.name+"-"+user)
	must(t, err)
	return secret
}

func logIn(t *testing.T, url string) {
	t.Helper()
	tool(t, "psql", url, "-c", "SELECT 1")
}

// deliverRotateAndRemove returns grantd's own failure. Any other fault fails the test.
func (in *installation) deliverRotateAndRemove(t *testing.T) error {
	t.Helper()
	first, err := in.login(t, "apply")
	if err != nil {
		return err
	}
	second, err := in.login(t, "rotate", in.name+"/app")
	if err != nil {
		return err
	}
	if second == first {
		t.Error("the rotation left the Secret as it was")
	}
	in.declare(t, "app")
	testenv.Eventually(t, func() error { // one pass retires the user, and a later one removes it
		_, err = in.grantd(t, "apply")
		if _, missing := in.cluster.Secret(t, in.apps, in.name+"-web"); err == nil && missing == nil {
			return errors.New("the removed user's Secret is still there")
		}
		return nil
	})
	return err
}
