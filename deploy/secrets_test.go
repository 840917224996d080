package deploy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	sink "github.com/grantd/grantd/internal/credential/kube"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/testenv"
)

func (in *installation) secretPath(user string) string {
	return "/api/v1/namespaces/" + in.apps + "/secrets/" + in.name + "-" + user
}

// succeeds runs grantd, and returns the URL that then works.
func (in *installation) succeeds(t *testing.T, args ...string) string {
	t.Helper()
	url, err := in.login(t, args...)
	must(t, err)
	return url
}

func (in *installation) fails(t *testing.T, args []string, wants ...string) {
	t.Helper()
	out, err := in.grantd(t, args...)
	for _, want := range wants {
		if err == nil || !strings.Contains(out, want) {
			t.Fatalf("grantd %v should fail with %q:\n%s", args, want, out)
		}
	}
}

func deletedSecret(t *testing.T, in *installation) {
	old := in.succeeds(t, "apply")
	in.cluster.Do(t, http.MethodDelete, in.secretPath("app"), "")
	if in.succeeds(t, "apply") == old {
		t.Error("the password came back, so grantd keeps a copy")
	}
	logIn(t, old)
}

func unreadableSecrets(t *testing.T, in *installation) {
	old := in.succeeds(t, "apply")
	in.allow(t, "create", "patch", "delete")
	in.fails(t, []string{"apply"}, "forbidden")
	logIn(t, old)
	in.allow(t, sink.Verbs()...)
	if in.succeeds(t, "plan", "--detailed-exitcode") != old {
		t.Error("the Secret was replaced")
	}
}

func othersSecretsAndLabels(t *testing.T, in *installation) {
	in.declare(t, "app")
	in.succeeds(t, "apply")
	in.cluster.Do(t, http.MethodPatch, in.secretPath("app"), `{"metadata": {"labels": {"team": "billing"}}}`)
	before := in.secret(t, "app").Metadata.Labels
	in.succeeds(t, "rotate", in.name)
	if after := in.secret(t, "app").Metadata.Labels; !maps.Equal(before, after) || after["grantd.dev/incarnation"] == "" {
		t.Errorf("the labels %v became %v", before, after)
	}

	in.cluster.Do(t, http.MethodPost, filepath.Dir(in.secretPath("web")), fmt.Sprintf("{metadata: {name: %s-web}, stringData: {token: theirs}}", in.name))
	theirs := in.secret(t, "web").Metadata.ResourceVersion
	in.declare(t, "app", "web")
	in.fails(t, []string{"apply"}, "blocked", in.name+"-web", "not grantd's")
	in.declare(t, "app")
	testenv.Eventually(t, func() error { // one pass retires the user, and a later one removes it
		in.succeeds(t, "apply")
		out, err := in.grantd(t, "status", "--output=json")
		must(t, err)
		var status report.Status
		if must(t, json.Unmarshal([]byte(out), &status)); len(status.Tenants[0].Users) != 1 {
			return fmt.Errorf("the user is not gone: %s", out)
		}
		return nil
	})
	if in.secret(t, "web").Metadata.ResourceVersion != theirs {
		t.Error("the stranger's Secret was changed")
	}
}

func clashingSecrets(t *testing.T, in *installation) {
	in.declare(t, "app", "b-c")
	in.succeeds(t, "apply")
	before := in.secret(t, "b-c").Metadata.ResourceVersion
	// With a login of its own, only the Secret's name is the same.
	writeFile(t, in.tenants, "other.yaml", declaration(in.name+"-b")+"    - {name: c, access: readonly, login: "+in.name+"_other}\n")
	in.fails(t, []string{"apply"}, in.name+"-b-c", "other.yaml", "tenant.yaml")
	if in.secret(t, "b-c").Metadata.ResourceVersion != before {
		t.Error("the first tenant's Secret was changed")
	}
}

func renamedSecret(t *testing.T, in *installation) {
	in.succeeds(t, "apply")
	old := string(in.secret(t, "web").Data["DATABASE_URL"])
	writeFile(t, in.tenants, "tenant.yaml", declaration(in.name, "app")+"    - {name: web, access: readwrite, secret: {name: "+in.name+"-new}}\n")
	in.succeeds(t, "apply")
	logIn(t, string(in.secret(t, "new").Data["DATABASE_URL"]))
	if logIn(t, old); string(in.secret(t, "web").Data["DATABASE_URL"]) != old {
		t.Error("the old Secret changed within the overlap")
	}
	in.succeeds(t, "rotate", "--revoke", in.name+"/web")
	if _, err := in.cluster.Secret(t, in.apps, in.name+"-web"); err == nil {
		t.Error("the old Secret outlived its password")
	}
}

func callsPerPass(t *testing.T, in *installation, audit auditLog) {
	users := []string{"app"}
	for i := range 29 {
		users = append(users, fmt.Sprint("u", i))
	}
	in.declare(t, users...)
	for _, step := range []struct {
		args []string
		want map[string]int // in all
	}{
		{[]string{"apply"}, map[string]int{"list": 2, "patch": 30}},
		{[]string{"apply"}, map[string]int{"list": 3, "patch": 30}},
		{[]string{"rotate", in.name + "/app"}, map[string]int{"list": 4, "patch": 31}},
	} {
		in.succeeds(t, step.args...)
		if got := audit.calls(t, in.account); !maps.Equal(got, step.want) {
			t.Fatalf("after grantd %v the calls are %v, not %v", step.args, got, step.want)
		}
	}
}

// auditLog is the API server's own record of the requests for Secrets.
type auditLog struct {
	file  string
	flags []string
}

func newAuditLog(t *testing.T) auditLog {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "audit.log")
	policy := writeFile(t, dir, "policy.yaml", `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules: [{level: Metadata, resources: [{group: "", resources: [secrets]}]}]
`)
	return auditLog{file, []string{"--audit-policy-file=" + policy, "--audit-log-path=" + file, "--audit-log-mode=blocking"}}
}

// calls counts an account's requests by verb.
func (a auditLog) calls(t *testing.T, account string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for line := range strings.Lines(string(readFile(t, a.file))) {
		var event struct {
			Verb string
			User struct{ Username string }
		}
		if must(t, json.Unmarshal([]byte(line), &event)); event.User.Username == account {
			counts[event.Verb]++
		}
	}
	return counts
}
