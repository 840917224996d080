package files_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSink(t *testing.T) (sink credential.Sink, dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "state", "credentials")
	return files.New(config.Credentials{Dir: dir}), dir
}

func withPassword(tenant, user, password string) credential.Delivery {
	return credential.Delivery{
		Ref:        credential.Ref{Tenant: tenant, User: user},
		Credential: credential.Credential{Env: map[string]string{"DB_USER": tenant + "_" + user, credential.PasswordKey: password}},
	}
}

// withFiles returns a credential of acme in which every part holds the content.
func withFiles(user, content string) credential.Delivery {
	d := withPassword("acme", user, content)
	d.Credential.Files = map[string]string{credential.CertFile: content, credential.KeyFile: content, credential.CAFile: content}
	return d
}

func write(t *testing.T, sink credential.Sink, deliveries ...credential.Delivery) {
	t.Helper()
	must(t, errors.Join(sink.Write(t.Context(), deliveries)...))
}

func read(t *testing.T, sink credential.Sink, ref credential.Ref) credential.Found {
	t.Helper()
	sink.Refresh()
	return sink.Read(t.Context(), []credential.Ref{ref})[0]
}

func holds(t *testing.T, sink credential.Sink, d credential.Delivery, untidy bool) {
	t.Helper()
	if found := read(t, sink, d.Ref); found.Err != nil || !found.Equal(d.Credential) || found.Untidy != untidy {
		t.Fatalf("found %q and %q, untidy %t, error %v; want %q and %q, untidy %t",
			found.Env, found.Files, found.Untidy, found.Err, d.Credential.Env, d.Credential.Files, untidy)
	}
}

// tree returns every path below dir.
func tree(t *testing.T, dir string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	}))
	return paths[1:]
}

func TestCredentialIsPrivateAndLeavesNothingWhenRemoved(t *testing.T) {
	sink, dir := newSink(t)
	app, web := withFiles("app", "one"), withPassword("acme", "web", "two")
	holds(t, sink, credential.Delivery{Ref: app.Ref}, false)
	write(t, sink, app, web)
	holds(t, sink, app, false)
	if key, err := os.ReadFile(sink.Path(app.Ref, credential.KeyFile)); string(key) != "one" {
		t.Errorf("got %q, %v", key, err)
	}
	for _, path := range tree(t, filepath.Dir(dir)) {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", path, info.Mode(), err)
		}
	}

	must(t, sink.Remove(t.Context(), []credential.Ref{app.Ref})[0])
	holds(t, sink, web, false)
	must(t, errors.Join(sink.Remove(t.Context(), []credential.Ref{app.Ref, web.Ref, {Tenant: "never", User: "was"}})...))
	if left := tree(t, dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestOldKeyGoesWithItsCredential(t *testing.T) {
	sink, dir := newSink(t)
	for _, d := range []credential.Delivery{withFiles("app", "one"), withFiles("app", "two"), withPassword("acme", "app", "three")} {
		write(t, sink, d)
		holds(t, sink, d, false)
	}
	if left := tree(t, filepath.Join(dir, "acme")); len(left) != 1 {
		t.Errorf("left %v", left)
	}
}

func TestLargeBatchAnswersInOrderAndOneFailureStaysOne(t *testing.T) {
	sink, dir := newSink(t)
	var deliveries []credential.Delivery
	for i := range 60 {
		deliveries = append(deliveries, withPassword(fmt.Sprint("t", i%20), fmt.Sprint("u", i), fmt.Sprint("p", i)))
	}
	deliveries[7].Tenant, deliveries[8].User, deliveries[9].Credential.Env["DB_USER"] = "..", "a/b", "nul\x00"
	for i, err := range sink.Write(t.Context(), deliveries) {
		if bad := i >= 7 && i <= 9; bad != (err != nil) {
			t.Errorf("delivery %d: %v", i, err)
		} else if !bad {
			holds(t, sink, deliveries[i], false)
		}
	}
	if written := tree(t, filepath.Dir(dir)); len(written) != 1+20+57 {
		t.Errorf("got %v", written)
	}
}

func TestShellAndSystemdReadEveryValueBack(t *testing.T) {
	sink, dir := newSink(t)
	d := withPassword("acme", "app", "g7_PLAIN")
	for i, value := range []string{
		"postgres://u:p@[::1]:5432/db?sslmode=verify-full", "a?b=1&c=2", "u:p@tcp(h:3306)/db", "it's 'quoted'", `"x" \n \`,
		"`id` ; | < > ~", "~", "#x", " edges ", "two\nlines", "naïve", "*",
	} {
		d.Credential.Env[fmt.Sprint("V", i)] = value
	}
	check := func(reader string, got []string) {
		t.Helper()
		for key, value := range d.Credential.Env {
			if !slices.Contains(got, key+"="+value) {
				t.Errorf("%s did not read %s=%q in %q", reader, key, value, got)
			}
		}
	}
	shell := func(script string, env ...string) []string {
		t.Helper()
		write(t, sink, d)
		holds(t, sink, d, false)
		cmd := exec.CommandContext(t.Context(), "sh", "-ac", script+" && env -0", "sh", filepath.Join(dir, "acme", "app.env"))
		cmd.Env = append([]string{"PATH=" + os.Getenv("PATH")}, env...)
		out, err := cmd.Output()
		must(t, err)
		return strings.Split(string(out), "\x00")
	}

	// This generator has the parser of EnvironmentFile=, and runs with no booted systemd. Unlike
	// EnvironmentFile= it then expands variables, and it prints a line break as an escape.
	const generator = "/usr/lib/systemd/user-environment-generators/30-systemd-environment-d-generator"
	if _, err := os.Stat(generator); err == nil || os.Getenv("CI") != "" {
		delete(d.Credential.Env, "V9")
		check("systemd", shell(`mkdir "$XDG_CONFIG_HOME/environment.d" && cp "$1" "$XDG_CONFIG_HOME/environment.d/app.conf" && eval "$(`+generator+`)"`,
			"XDG_CONFIG_HOME="+t.TempDir()))
	}
	d.Credential.Env["V9"], d.Credential.Env["DOLLAR"], d.Credential.Env["EMPTY"] = "two\r\nlines", "$HOME $(id)", ""
	check("sh", shell(`. "$1"`))

	content, err := os.ReadFile(filepath.Join(dir, "acme", "app.env"))
	if !strings.Contains(string(content), "DB_PASSWORD=g7_PLAIN\n") || !strings.Contains(string(content), "V0=postgres://") {
		t.Errorf("values are quoted without need: %s, %v", content, err)
	}
}

func TestResavedFileKeepsItsPasswordAndIsTidied(t *testing.T) {
	sink, dir := newSink(t)
	d, path := withPassword("acme", "app", "p w"), filepath.Join(dir, "acme", "app.env")
	write(t, sink, d)
	for _, saved := range []string{
		"DB_PASSWORD='p w'\r\nDB_USER=acme_app\r\n",
		"\ufeffDB_PASSWORD='p w'\nDB_USER=acme_app",
		"# mine\n\nexport DB_USER=acme_app # login\nDB_PASSWORD=\"p w\"\n",
	} {
		must(t, os.WriteFile(path, []byte(saved), 0o600))
		holds(t, sink, d, true)
		write(t, sink, d)
		holds(t, sink, d, false)
	}
	certified := withFiles("web", "a\nb\n")
	write(t, sink, certified)
	must(t, os.WriteFile(sink.Path(certified.Ref, credential.KeyFile), []byte("\ufeffa\r\nb\r\n"), 0o600))
	holds(t, sink, certified, true)

	for _, opened := range []string{path, filepath.Dir(path)} {
		must(t, os.Chmod(opened, 0o777))
		holds(t, sink, d, true)
		write(t, sink, d)
		holds(t, sink, d, false)
	}
}

func TestGarbledFileIsMissingAndUnreadableFolderIsAnError(t *testing.T) {
	sink, dir := newSink(t)
	d, path := withPassword("acme", "app", "p"), filepath.Join(dir, "acme", "app.env")
	write(t, sink, d)
	for _, garbled := range []string{"", "DB_PASSWORD='p", "\x00\x00\x00", "some words"} {
		must(t, os.WriteFile(path, []byte(garbled), 0o600))
		holds(t, sink, credential.Delivery{Ref: d.Ref}, false)
	}
	must(t, errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)))
	holds(t, sink, credential.Delivery{Ref: d.Ref}, false)

	must(t, errors.Join(os.RemoveAll(filepath.Dir(path)), os.WriteFile(filepath.Dir(path), nil, 0o600)))
	if read(t, sink, d.Ref).Err == nil {
		t.Error("a folder that cannot be listed was taken for an empty one")
	}
}

func TestBackupRestoredWithoutLinksIsReadAndReplaced(t *testing.T) {
	sink, dir := newSink(t)
	one, two := withFiles("app", "one"), withFiles("app", "two")
	write(t, sink, one)
	restored := filepath.Join(t.TempDir(), "restored")
	must(t, exec.CommandContext(t.Context(), "cp", "-RLp", dir, restored).Run())
	sink = files.New(config.Credentials{Dir: restored})
	holds(t, sink, one, false)
	write(t, sink, two)
	holds(t, sink, two, false)
}

func TestAFolderOfTheUsersNameThatHoldsOtherFilesIsNeverRemoved(t *testing.T) {
	sink, dir := newSink(t)
	theirs := filepath.Join(dir, "acme", "app", "notes.txt")
	must(t, errors.Join(os.MkdirAll(filepath.Dir(theirs), 0o700), os.WriteFile(theirs, []byte("theirs"), 0o600)))
	d := withPassword("acme", "app", "p")
	write(t, sink, d)
	holds(t, sink, d, false)
	if err := sink.Write(t.Context(), []credential.Delivery{withFiles("app", "a")})[0]; fault.ReasonOf(err, "") != fault.Conflict {
		t.Errorf("certificates that have no place: got %v", err)
	}
	holds(t, sink, d, false)
	must(t, sink.Remove(t.Context(), []credential.Ref{d.Ref})[0])
	if left := tree(t, filepath.Join(dir, "acme")); !slices.Equal(left, []string{filepath.Dir(theirs), theirs}) {
		t.Errorf("what is left is %v", left)
	}
}
