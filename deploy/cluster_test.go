package deploy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/internal/testenv/kube"
)

func TestChartOnARealAPIServer(t *testing.T) {
	t.Parallel()
	cluster := kube.Start(t, kube.Options{})
	home := cluster.Namespace(t)
	cluster.Do(t, http.MethodPatch, "/api/v1/namespaces/"+home, `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	shipped := install(t, cluster, home)

	t.Run("its pod meets the restricted level", func(t *testing.T) {
		admit := func(r release, edit func(pod map[string]any)) error {
			pod, _, _ := unstructured.NestedMap(r.objects(t, "Deployment")[0].Object, "spec", "template")
			must(t, unstructured.SetNestedField(pod, "pod", "metadata", "name"))
			edit(pod)
			body, err := json.Marshal(pod)
			must(t, err)
			_, err = cluster.Try(t, http.MethodPost, "/api/v1/namespaces/"+home+"/pods?dryRun=All&fieldValidation=Strict", string(body))
			return err
		}
		must(t, admit(shipped.release, func(map[string]any) {}))
		must(t, admit(render(t, shipped.name, home, "-f", exampleValues, "-f", "testdata/options.yaml"), func(map[string]any) {}))
		err := admit(shipped.release, func(pod map[string]any) { unstructured.RemoveNestedField(pod, "spec", "securityContext") })
		if err == nil || !strings.Contains(err.Error(), "violates PodSecurity") {
			t.Errorf("the namespace enforces nothing: %v", err)
		}
	})

	t.Run("its Role is enough", func(t *testing.T) {
		if out, err := shipped.grantd(t, "doctor"); err != nil {
			t.Errorf("doctor: %v\n%s", err, out)
		}
		must(t, shipped.deliverRotateAndRemove(t))
	})

	rules, _, _ := unstructured.NestedSlice(shipped.release.objects(t, "Role")[0].Object, "rules")
	rule, ok := rules[0].(map[string]any)
	verbs, _, _ := unstructured.NestedStringSlice(rule, "verbs")
	if !ok || len(rules) != 1 || len(verbs) == 0 {
		t.Fatalf("want one rule, got %v", rules)
	}
	for i, verb := range verbs {
		t.Run("its Role needs "+verb, func(t *testing.T) {
			lacking := install(t, cluster, home)
			rest, _ := json.Marshal(slices.Delete(slices.Clone(verbs), i, i+1))
			cluster.Do(t, http.MethodPatch,
				"/apis/rbac.authorization.k8s.io/v1/namespaces/"+lacking.apps+"/roles/"+lacking.release.objects(t, "Role")[0].GetName(),
				fmt.Sprintf(`{"rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": %s}]}`, rest))
			testenv.Eventually(t, func() error {
				if out, err := lacking.grantd(t, "doctor"); err == nil || strings.Count(out, "may not") != 1 || !strings.Contains(out, "may not "+verb) {
					return fmt.Errorf("doctor does not name just this verb: %s", out)
				}
				return nil
			})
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
	_, err := cluster.Kubectl(t, string(in.release), "create", "--validate=strict", "-f", "-")
	must(t, err)
	in.env = []string{
		"GRANTD_CONFIG=" + writeFile(t, dir, "grantd.yaml", in.release.configFile(t)),
		"KUBECONFIG=" + cluster.Kubeconfig(t, cluster.ServiceAccountToken(t, home, in.name)),
		"PG_PASSWORD=" + server.Password,
	}
	in.declare(t, "app", "web")
	return in
}

func (in *installation) declare(t *testing.T, users ...string) {
	t.Helper()
	writeFile(t, in.tenants, "tenant.yaml", declaration(in.name, users...))
}

func declaration(name string, users ...string) string {
	yaml := fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: Tenant\nmetadata: {name: %s}\nspec:\n  store: pg\n  users:\n", name)
	for _, user := range users {
		yaml += fmt.Sprintf("    - {name: %s, access: readwrite}\n", user)
	}
	return yaml
}

func (in *installation) grantd(t *testing.T, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Grantd(t), args...)
	cmd.Env = append(in.env, "PATH="+os.Getenv("PATH"))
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
	secret, err := in.cluster.Secret(t, in.apps, in.name+"-app")
	must(t, err)
	url = string(secret.Data["DATABASE_URL"])
	tool(t, "psql", url, "-c", "SELECT 1")
	return url, nil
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
