package deploy_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/grantd/grantd/internal/config"
)

const (
	chart         = "helm/grantd"
	exampleValues = "helm/examples/values.yaml"
	plainManifest = "kubernetes/grantd.yaml"
)

// release is what helm renders.
type release string

func render(t *testing.T, name, namespace string, args ...string) release {
	t.Helper()
	return release(tool(t, "helm", append([]string{"template", name, chart, "--namespace", namespace}, args...)...))
}

func (r release) objects(t *testing.T, kind string) (objects []*unstructured.Unstructured) {
	t.Helper()
	for document := range strings.SplitSeq(string(r), "\n---\n") {
		object := &unstructured.Unstructured{}
		if must(t, yaml.Unmarshal([]byte(document), &object.Object)); kind == "" || object.GetKind() == kind {
			objects = append(objects, object)
		}
	}
	return objects
}

func (r release) configFile(t *testing.T) string {
	t.Helper()
	file, _, err := unstructured.NestedString(r.objects(t, "ConfigMap")[0].Object, "data", "grantd.yaml")
	must(t, err)
	return file
}

func (r release) config(t *testing.T) *config.Config {
	t.Helper()
	c, err := config.Parse(config.SystemFile, []byte(r.configFile(t)))
	must(t, err)
	return c
}

// The schema's config is grantd's own, so that helm refuses a typo before any pod starts.
func TestValuesSchemaIsCurrent(t *testing.T) {
	const path = chart + "/values.schema.json"
	var schema jsonschema.Schema
	must(t, json.Unmarshal(readFile(t, path), &schema))
	own := config.Schema()
	own.Schema, own.Required = "", nil // the templates ask for these, so that the bare chart lints
	schema.Properties["config"] = own
	want, err := json.MarshalIndent(&schema, "", "  ")
	must(t, err)
	isCurrent(t, path, append(want, '\n'))
}

func TestPlainManifestIsCurrent(t *testing.T) {
	const header = "# Made by \"make manifests\" from the chart and helm/examples/values.yaml. Before applying a copy,\n" +
		"# edit the ConfigMap and the image, and give each namespace in the config its Role and RoleBinding.\n"
	// Versions of helm differ in their blank lines.
	body := regexp.MustCompile(`\n+`).ReplaceAllString(string(render(t, "grantd", "grantd", "-f", exampleValues)), "\n")
	isCurrent(t, plainManifest, []byte(header+body))
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	tool(t, "helm", "lint", "--strict", chart, "-f", exampleValues)
	if out, _ := tryTool(t, "helm", "template", chart); !strings.Contains(out, "config.name is required") {
		t.Errorf("with no values: %.300s", out)
	}
	for set, want := range map[string]string{
		"replicas=2":                      "replicas",
		"config.stores.pg.pasword=x":      "pasword",
		"config.name=":                    "config.name is required",
		"config.http.listen=127.0.0.1:80": "probes",
	} {
		if out, err := tryTool(t, "helm", "template", chart, "-f", exampleValues, "--set", set); err == nil || !strings.Contains(out, want) {
			t.Errorf("--set %s: want an error with %q, got %v: %.300s", set, want, err, out)
		}
	}
}

func TestShardsShareNothingButTheRepository(t *testing.T) {
	seen := map[string]bool{}
	for _, region := range []string{"eu", "us"} {
		shard := render(t, region, "grantd", "-f", exampleValues, "-f", "helm/examples/shard-"+region+".yaml")
		c := shard.config(t)
		selector, err := labels.Parse(c.Selector)
		must(t, err)
		if selector.Matches(labels.Set{"region": "eu"}) != (region == "eu") || c.Source.Git == nil {
			t.Errorf("%s selects %q from %+v", region, c.Selector, c.Source)
		}
		own := []string{c.Name, c.Stores["pg"].Addresses[0]}
		for _, object := range shard.objects(t, "") {
			own = append(own, object.GetKind()+" "+object.GetNamespace()+"/"+object.GetName())
		}
		for _, name := range own {
			if seen[name] {
				t.Errorf("both shards have %s", name)
			}
			seen[name] = true
		}
	}
}

func TestRolesFollowTheListedNamespacesAndNothingIsClusterWide(t *testing.T) {
	r := render(t, "grantd", "grantd", "-f", exampleValues, "--set", "config.credentials.kubernetes.namespaces={a,b}")
	var namespaces []string
	for _, object := range r.objects(t, "") {
		if object.GetNamespace() == "" {
			t.Errorf("%s %s has no namespace", object.GetKind(), object.GetName())
		}
		if object.GetKind() == "Role" {
			namespaces = append(namespaces, object.GetNamespace())
		}
	}
	if !slices.Equal(namespaces, []string{"a", "b"}) {
		t.Errorf("there are Roles in %v", namespaces)
	}
}

func TestOptionsReachTheirObjects(t *testing.T) {
	r := render(t, "grantd", "grantd", "-f", exampleValues, "-f", "testdata/options.yaml")
	annotations := r.objects(t, "ServiceAccount")[0].GetAnnotations()
	pod, _, _ := unstructured.NestedStringMap(r.objects(t, "Deployment")[0].Object, "spec", "template", "metadata", "labels")
	if annotations["azure.workload.identity/client-id"] == "" || annotations["eks.amazonaws.com/role-arn"] == "" || pod["azure.workload.identity/use"] != "true" {
		t.Errorf("got the annotations %v and the pod labels %v", annotations, pod)
	}
	monitor := r.objects(t, "ServiceMonitor")[0]
	selector, _, _ := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	if !labels.SelectorFromSet(selector).Matches(labels.Set(r.objects(t, "Service")[0].GetLabels())) || monitor.GetLabels()["release"] != "prometheus" {
		t.Errorf("got %v", monitor)
	}
	files, _, _ := unstructured.NestedStringMap(r.objects(t, "ConfigMap")[0].Object, "data")
	if files["ca.pem"] != "first\nsecond\n" || len(r.objects(t, "PersistentVolumeClaim")) > 0 {
		t.Errorf("got the files %q, or a claim that was not asked for", files)
	}
}
