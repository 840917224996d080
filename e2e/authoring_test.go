package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/grantd/grantd/internal/testenv"
)

// in runs the binary in a folder of the work tree, as an author would: with no config but one that is there.
func (s *site) in(folder string, status int, args ...string) string {
	s.t.Helper()
	cmd := s.command(args...)
	cmd.Dir, cmd.Env = filepath.Join(s.repo, folder), []string{}
	out, err := cmd.CombinedOutput()
	if !errors.As(err, new(*exec.ExitError)) {
		must(s.t, err)
	}
	if got := cmd.ProcessState.ExitCode(); got != status {
		s.t.Fatalf("grantd %v exited with %d, not %d:\n%s", args, got, status, out)
	}
	return string(out)
}

func (s *site) text(path string) string {
	s.t.Helper()
	data, err := os.ReadFile(filepath.Join(s.repo, path))
	must(s.t, err)
	return string(data)
}

func TestInitWritesARepositoryThatValidatesAndMatchesItsSchemas(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"postgres://grantd@[::1]", "mysql://grantd@db.example.com", "etcd://root@a.example.com,b.example.com"} {
		s := newSite(t, nil)
		s.write(".gitignore", "*.log")
		s.in(".", 0, "init", "--store", url)
		contains(t, s.in(".", 0, "validate"), "Found no problems in 1 tenant.\n")
		contains(t, s.git("check-ignore", "a.log", ".grantd/credentials/a"), "a.log\n.grantd")
		for path, format := range map[string]string{"grantd.yaml": "config", "tenants/acme.yaml": "declarations"} {
			header, _, _ := strings.Cut(s.text(path), "\n")
			_, schema, _ := strings.Cut(header, "$schema=")
			if s.text(filepath.Join(filepath.Dir(path), schema)) != s.in(".", 0, "schema", format) {
				t.Errorf("%s points to another schema than that of %s", path, format)
			}
			must(t, matchesSchema(format, s.text(path)))
			if typo := strings.Replace(s.text(path), "store", "stor", 2); matchesSchema(format, typo) == nil {
				t.Errorf("the schema takes\n%s", typo)
			}
		}
		s.write("grantd.yaml", "mine")
		if contains(t, s.in(".", 1, "init"), "overwrites nothing"); s.text("grantd.yaml") != "mine" {
			t.Error("init overwrote the config")
		}
		if said := s.in(".", 1, "init", "new", "--store", strings.Replace(url, "@", ":hunter2@", 1)); strings.Contains(said, "hunter2") {
			t.Error(said)
		}
	}
}

func TestValidateReportsEveryFileAndPolicyInOneRun(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	s.in(".", 0, "init")
	s.write("grantd.yaml", s.text("grantd.yaml")+"policies: [rules.yaml]\n")
	s.write("rules.yaml", "rules:\n  - {name: keep, require: \"tenant.deletionPolicy == 'retain'\", message: keep the data}\n")
	s.write("tenants/acme.yaml", strings.Replace(s.text("tenants/acme.yaml"), "readwrite", "readwirte", 1))
	s.write("tenants/eu/B.YML", declaration("b", "", "store: pg, deletionPolicy: delete"))
	s.write("tenants/.hidden/c.yaml", declaration("c", "", ""))
	contains(t, s.in(".", 1, "validate"),
		`tenants/acme.yaml:10:27: users[1].access: "readwirte" is not one of owner, readwrite, readonly`,
		`tenants/eu/B.YML:1:1: denied by rule "keep" (`, "rules.yaml:2): keep the data", "Found 2 problems in 2 tenants.")
	contains(t, s.in(".", 1, "validate", "tenants/acme.yaml", "-o", "json"), `"line": 10`, `"tenants": 1`)
	contains(t, s.in("tenants/eu", 0, "validate"), "With no config, stores and policies were not checked.")
	contains(t, s.in(".", 1, "validate", "missing"), "missing")
}

func TestDiffComparesTheSamePartOfRefsAndFolders(t *testing.T) {
	t.Parallel()
	s := newSite(t, nil)
	s.write("README", "")
	s.commit()
	s.in(".", 0, "init")
	contains(t, s.in(".", 0, "diff", "HEAD", "tenants"), "\n1 tenant added.\n")
	s.commit()
	s.write("tenants/eu/b.yaml", declaration("b", "", "store: pg, "+owner))
	contains(t, s.in(".", 0, "diff", "HEAD", "tenants", "--path", "./eu/", "--path", "acme.yaml"), "b: added", "\n1 tenant added.\n")
	contains(t, s.in(".", 1, "diff", "HEAD", "tenants", "--path", "ue"), `"ue" does not exist`)
	s.write("staging/acme.yaml", declaration("acme", "", "store: elsewhere"))
	s.commit()
	s.git("tag", "--annotate", "--message=First", "v1")
	s.git("worktree", "add", "--quiet", filepath.Join(s.dir, "old"), "v1")
	s.write("tenants/eu/b.yaml", declaration("b", "", "store: pg, users: [{name: app, access: readonly}]"))
	check := func(folder string, args ...string) {
		t.Helper()
		contains(t, s.in(folder, 0, append([]string{"diff"}, args...)...), "- app loses write, schema changes on", "\n1 tenant changed.\n")
	}
	check(".", "HEAD", "tenants")
	check(".", "HEAD", "tenants/eu/b.yaml")
	check("tenants/eu", "HEAD", ".")
	check(".", "../old/tenants", "tenants")
	s.commit()
	check(".", "v1", "main")
	check("tenants", "HEAD~1", "HEAD", "--path", "tenants")
	contains(t, s.in(".", 0, "diff", "HEAD", "tenants"), "Nobody gains or loses anything.")
	contains(t, s.in(".", 0, "diff", "main", "v1", "-o", "json"), `"gained"`)
	contains(t, s.in(".", 1, "diff", "mian", "HEAD"), `"mian" is not a folder, and cannot be read as a Git ref`)
	s.write("tenants/eu/b.yaml", "")
	contains(t, s.in(".", 0, "diff", "HEAD", "tenants"), "b: removed", "the removal is held")
}

func TestThePullRequestWorkflowPostsTheDiffAndThenFailsOnAProblem(t *testing.T) {
	t.Parallel()
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Name, Run string } }
	}
	data, err := os.ReadFile("../examples/pull-request.yml")
	must(t, err)
	must(t, yaml.Unmarshal(data, &workflow))

	s := newSite(t, nil)
	s.in(".", 0, "init")
	s.commit()
	s.git("rm", "--quiet", "tenants/acme.yaml")
	s.write("tenants/b.yaml", declaration("b", "", "store: pg, database: postgres"))
	s.commit()
	// GitHub's client is a function that prints the file which its last argument names.
	script := []string{`gh() { echo "posting to $3"; cat "${@: -1}"; }`}
	for _, step := range workflow.Jobs["review"].Steps {
		if step.Name != "Install grantd" {
			script = append(script, step.Run)
		}
	}
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "bash"), "-eo", "pipefail", "-c", strings.Join(script, "\n"))
	cmd.Dir, cmd.Env = s.repo, []string{
		"PATH=" + filepath.Dir(testenv.Grantd(t)) + ":" + os.Getenv("PATH"),
		"RUNNER_TEMP=" + s.dir, "GITHUB_STEP_SUMMARY=" + filepath.Join(s.dir, "summary"), "NUMBER=7",
	}
	out, err := cmd.CombinedOutput()
	if contains(t, string(out), "posting to 7\n## Access changes", "@@ acme: removed", "! tenants/b.yaml:6:29: database", "Found 1 problem"); err == nil {
		t.Error("the job passed")
	}
}
