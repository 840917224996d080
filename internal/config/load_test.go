package config

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/yamlx/yamltest"
)

const least = "name: prod\nsource: {dir: tenants}\nstores:\n  pg: {url: \"postgres://grantd@db.example.com\"}\n"

func parse(t *testing.T, content string) *Config {
	t.Helper()
	c, err := Parse("/srv/grantd.yaml", []byte(content))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func refuse(t *testing.T, content string) tenant.Problems {
	t.Helper()
	_, err := Parse("c.yaml", []byte(content))
	problems, ok := errors.AsType[tenant.Problems](err)
	if !ok {
		t.Fatalf("%s\ngives %v", content, err)
	}
	return problems
}

func TestDefaultsAllowNothingAndListenNowhere(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "")
	address := []string{"db.example.com:5432"}
	want := &Config{
		Path: "/srv/grantd.yaml", Name: "prod", StateDir: "/srv/.grantd",
		Source:        Source{Dir: "/srv/tenants", Interval: tenant.Duration(30 * time.Second)},
		SweepInterval: tenant.Duration(5 * time.Minute), Removal: Removal{Grace: tenant.Duration(72 * time.Hour)},
		Credentials: Credentials{Dir: "/srv/.grantd/credentials", StateDir: "/srv/.grantd"},
		Stores: map[string]Store{"pg": {
			Name: "pg", URL: "postgres://grantd@db.example.com", Kind: tenant.Postgres, Admin: "grantd", Database: "postgres",
			Addresses: address, Advertise: address, Auth: tenant.Password,
		}},
	}
	forms := yamltest.AsSaved(t, least)
	forms["clean"], forms["blank keys"] = least, least+"removal:\n  grace:\nhttp:\npolicies:\n"
	for name, content := range forms {
		t.Run(name, func(t *testing.T) {
			if got := parse(t, content); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestStoresShareSettingsThroughAnchors(t *testing.T) {
	c := parse(t, least+"  no: &shared {url: \"mysql://a@one\", allowDelete: Yes, tls: {mode: REQUIRE}}\n  0123: {<<: *shared, url: \"mysql://a@two\"}\n")
	if s := c.Stores["0123"]; !s.AllowDelete || s.TLS.Mode != TLSRequire || s.Addresses[0] != "two:3306" || c.Stores["no"].Addresses[0] != "one:3306" {
		t.Errorf("got %+v", c.Stores)
	}
}

func TestPathsExpandAndStartAtTheConfig(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "/var/lib/grantd:/var/lib/other")
	t.Setenv("HOME", "/home/ops")
	t.Setenv("RULES", "../rules")
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	content := least + "  my:\n    url: mysql://a@b\n    passwordFile: ${CREDENTIALS_DIRECTORY}/my\npolicies: [~/a.yaml, \"${RULES}/b.yaml\"]\n"
	c := parse(t, content)
	if c.StateDir != "/var/lib/grantd" || !slices.Equal(c.Policies, []string{"/home/ops/a.yaml", "/rules/b.yaml"}) {
		t.Errorf("got %s and %v", c.StateDir, c.Policies)
	}
	if _, err := c.Stores["my"].Password.Read(); err == nil || !strings.Contains(err.Error(), "CREDENTIALS_DIRECTORY") {
		t.Errorf("an unset variable gives %v", err)
	}
	t.Setenv("STATE_DIRECTORY", "")
	if c, err := Parse(SystemFile, []byte(content)); err != nil || c.Stores["my"].Password.File != "/etc/credstore/my" || c.StateDir != "/var/lib/grantd" {
		t.Errorf("beside the unit: %+v, %v", c, err)
	}
}

func TestEveryFaultIsReportedInOneRunWithItsPlace(t *testing.T) {
	yamltest.Says(t, refuse(t, "name: my prod\nsorce: {dir: a}\nsweepInterval: 5\nstores:\n  pg:\n    url: pg://a@b\n    password: hunter2\n"),
		`c.yaml:1:7: name: "my prod" is not a name`,
		`c.yaml:2:1: unknown key "sorce"; did you mean "source"?`,
		`c.yaml:3:16: sweepInterval: "5" is not a duration`,
		"c.yaml:6:10: stores.pg.url: must start with postgres://",
		`c.yaml:7:5: stores.pg: unknown key "password"; did you mean "passwordFile"?`)
}

func TestAFaultyConfigNamesItsCause(t *testing.T) {
	t.Setenv("UNSET", "")
	t.Setenv("REPOSITORY", "https://git.example.com/a")
	source := func(s string) string { return strings.Replace(least, "dir: tenants", s, 1) }
	store := func(s string) string { return least + "  s: {url: \"etcd://root@kv\", " + s + "}\n" }
	for content, want := range map[string]string{
		"# nothing\n":                                                    "the config is empty",
		least + "---\n" + least:                                          "a config is one document",
		"apiVersion: grantd.dev/v1\n":                                    "this is a declaration",
		least + "name: other\n":                                          `the key "name" is already on line 1`,
		least + "http:\n\tlisten: a\n":                                   "indent with spaces, not tabs",
		least + "selector: env in prod\n":                                "selector: is not a label selector",
		least + "stateDir: ${UNSET}/a\n":                                 "UNSET is not set",
		least + "sweepInterval: 0s\n":                                    "must be more than zero",
		least + "removal: {grace: 1M}\n":                                 "could be months or minutes",
		least + "http: {listen: 9464}\n":                                 `is not an address such as ":9464"`,
		least + "http: {webhookSecretEnv: A}\n":                          "a webhook needs listen",
		least + "credentials: {kubernetes: }\n":                          "namespaces: is required",
		least + "credentials: {dir: a, kubernetes: {namespaces: [a]}}\n": "delivers Secrets instead of files",
		least + "credentials: {owners: [{match: a}]}\n":                  "needs a user or a group",

		least + "  s: {url: etcd://root@a:2379,b:2379}\n": "put that value in quotes",
		source(""):                                                                 "needs one of git, oci and dir",
		source("dir: a, git: {url: b}"):                                            "cannot be set with git",
		source("git: {url: a}, verify: "):                                          "names no key",
		source("dir: a, verify: {keyFiles: [k]}"):                                  "a folder carries no signature",
		source("dir: a, paths: [../b]"):                                            "is not a path inside the source",
		source("git: {url: a, branch: b, tag: c}"):                                 "cannot be set with branch",
		source(`git: {url: "${REPOSITORY}"}`):                                      "which only paths expand",
		source(`git: {url: "https://git.example.com/${TEAM}"}`):                    "which only paths expand",
		source("git: {url: a, commit: 1234567}"):                                   "is not a full commit hash",
		source("git: {url: a, semver: newest}"):                                    "is not a range",
		source(`oci: {url: "oci://r.example/t:v1"}`):                               "put a tag in tag",
		store("passwordFile: a, passwordEnv: B"):                                   "cannot be set with passwordFile",
		store("tls: {mode: require, caFile: a}"):                                   "require checks no certificate",
		store("tls: {certFile: a}"):                                                "certFile and keyFile go together",
		store("auth: certificate"):                                                 "certificate needs tls.certFile",
		store("auth: entra"):                                                       "etcd has no entra login",
		store("aws: {region: eu-west-1}"):                                          "has no use without auth: aws-iam",
		least + "  s: {url: \"mysql://a@b\", auth: entra, tls: {mode: require}}\n": "only over verified TLS",
	} {
		yamltest.Says(t, refuse(t, content), "c.yaml…"+want)
	}
}

func TestNoErrorShowsAPasswordFromAMalformedURL(t *testing.T) {
	var urls []string
	for _, odd := range []string{"", "@", "/", "#", "?", "%", " ", ",", ", ", ":", ": ", "[", "}", "\"", ",*", ",!", ",&"} {
		password := "hunter" + odd + "swordfish"
		urls = append(urls, "postgres://grantd:"+password+"@db:5432/postgres", "postgres://grantd:"+password, "postgres:/grantd:"+password+"@db",
			"grantd:"+password+"@tcp(db:3306)/", "mysql://grantd@db?password="+password, "host=db password="+password)
	}
	for _, url := range urls {
		for _, place := range []string{"  s:\n    url: URL\n", "  s:\n    url: 'URL'\n", "  s: {url: URL}\n", "  s: URL\n", "  s: {url:URL}\n"} {
			content := strings.Replace(place, "URL", url, 1)
			if said := refuse(t, least+content).Error(); strings.Contains(said, "hunter") || strings.Contains(said, "swordfish") {
				t.Errorf("%sgives %s", content, said)
			}
		}
	}
	for _, content := range []string{
		least + "  postgres://grantd:hunter2@db:\n",
		least + "  s: {url: \"mysql://a@b\", passwordEnv: hunter2!}\n",
		strings.Replace(least, "dir: tenants", `git: {url: "https://ci:hunter2@git.example.com/t.git"}`, 1),
		strings.Replace(least, "dir: tenants", `git: {url: a, proxy: "http://ci:hunter2@proxy"}`, 1),
		strings.Replace(least, "dir: tenants", `oci: {url: "oci://ci:hunter2@r.example.com/t"}`, 1),
	} {
		if said := refuse(t, content).Error(); strings.Contains(said, "hunter2") {
			t.Error(said)
		}
	}
}

func TestAStoresURLGivesItsAddresses(t *testing.T) {
	for url, want := range map[string]string{
		"postgresql://a@[::1]/app":                     "postgres a [::1]:5432",
		"postgres://ops@example.com@db:6432":           "postgres ops@example.com db:6432",
		"postgres://DB%20Admins@db":                    "postgres DB Admins db:5432",
		"postgres://a@/postgres?host=/run/postgresql":  "postgres a /run/postgresql/.s.PGSQL.5432",
		"MariaDB://a@localhost?socket=/run/mysql.sock": "mysql a /run/mysql.sock",
		"etcd://root@one,two:12379":                    "etcd root one:2379,two:12379",
		"postgres://db":                                errAdmin.Error(),
		"postgres://a@one,two":                         errHosts.Error(),
		"postgres://a@db:70000":                        errPort.Error(),
		"postgres://a@db?sslmode=disable":              errTLS.Error(),
		"postgres://a@${HOST}":                         errVariable.Error(),
		"etcd://root@kv/prefix":                        errPath.Error(),
	} {
		s := Store{URL: url}
		err := s.ParseURL()
		got := string(s.Kind) + " " + s.Admin + " " + strings.Join(s.Addresses, ",")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gives %q, not %q", url, got, want)
		}
	}
}

func TestTLSIsVerifiedExceptOnThisMachine(t *testing.T) {
	for address, want := range map[string]TLSMode{
		"db:5432": TLSVerify, "10.0.0.5:5432": TLSVerify, "localhost.example.com:5432": TLSVerify,
		"localhost:5432": TLSOptional, "127.0.0.2:5432": TLSOptional, "[::1]:5432": TLSOptional, "/run/mysql.sock": TLSOptional,
	} {
		settings, err := TLS{}.Config(address)
		if got := (TLS{}).ModeFor(address); err != nil || got != want || settings.InsecureSkipVerify != (want == TLSOptional) {
			t.Errorf("%s is %s: %v", address, got, err)
		}
		if got := (TLS{CAFile: "ca.pem"}).ModeFor(address); got != TLSVerify {
			t.Errorf("%s with a CA is %s", address, got)
		}
	}
}

func TestASecretFileIsReadAfreshWithoutItsLineEnding(t *testing.T) {
	s := Secret{File: filepath.Join(t.TempDir(), "password")}
	for saved, want := range map[string]string{"a b \n": "a b ", "a\n \t\n": "a", "\ufeff#@/\r\n": "#@/", "\xff\xfep\x00w\x00\r\x00\n\x00": "pw"} {
		if err := os.WriteFile(s.File, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := s.Read(); err != nil || string(got) != want {
			t.Errorf("%q reads as %q: %v", saved, string(got), err)
		}
	}
}

func TestASecretInAVariableLosesItsLineEndingToo(t *testing.T) {
	t.Setenv("PASSWORD", "a b \n")
	if got, err := (Secret{Env: "PASSWORD"}).Read(); err != nil || string(got) != "a b " {
		t.Errorf("it reads as %q: %v", string(got), err)
	}
}

func TestARefusedSecretThatIsEmptyOrHasAStraySpaceIsSaidToBe(t *testing.T) {
	for value, want := range map[string]string{
		"hunter 2\n": "denied", "\n": "denied; $PASSWORD is empty",
		"hunter2 \n": "denied; $PASSWORD starts or ends with a space, which counts as part of the password",
	} {
		t.Setenv("PASSWORD", value)
		if got := (Secret{Env: "PASSWORD"}).Explain(errors.New("denied")).Error(); got != want {
			t.Errorf("%q gives %q", value, got)
		}
	}
}

func TestCertificatesAndKeysAreReadHoweverTheyAreSaved(t *testing.T) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	both := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	both = append(both, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file, saved := filepath.Join(t.TempDir(), "both.pem"), yamltest.AsSaved(t, string(both))
	for _, form := range []string{"CRLF", "BOM", "UTF-16 from PowerShell"} {
		if err := os.WriteFile(file, []byte(saved[form]), 0o600); err != nil {
			t.Fatal(err)
		}
		settings, err := TLS{CAFile: file, CertFile: file, KeyFile: file}.Config("db:5432")
		if err == nil {
			_, err = settings.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: settings.RootCAs})
		}
		if err != nil {
			t.Errorf("%s: %v", form, err)
		}
	}
}

func TestPatternsMatchWholeNames(t *testing.T) {
	patterns := Patterns{"legacy_*", "a.b", "/old/*/", "v?"}
	for name, want := range map[string]bool{
		"legacy_crm": true, "a.b": true, "/old/x/y/": true, "v1": true, "xlegacy_crm": false, "axb": false, "a.bc": false, "v12": false, "": false,
	} {
		if patterns.Match(name) != want {
			t.Errorf("%q does not give %v", name, want)
		}
	}
}

func TestTheFlagComesBeforeTheVariableAndThatBeforeTheLocalFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile(LocalFile, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{{"flag", "variable", "flag"}, {"", "variable", "variable"}, {"", "", LocalFile}} {
		t.Setenv("GRANTD_CONFIG", c[1])
		if got, err := Find(c[0]); err != nil || got != c[2] {
			t.Errorf("%q gives %q: %v", c, got, err)
		}
	}
}
