package files_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/check"
	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/files"
)

// Numbers that need no entry in /etc/passwd.
const (
	appUser     = 61001
	webGroup    = 61002
	serviceUser = 61003
)

// openDir returns a folder that any user can reach, for a test that acts as other users.
func openDir(t *testing.T) string {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
	dir := t.TempDir()
	must(t, errors.Join(os.Chmod(dir, 0o711), os.Chmod(filepath.Dir(dir), 0o711)))
	return dir
}

// can reports whether a command succeeds for a user whose group has the same number.
func can(t *testing.T, id uint32, command ...string) bool {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id}}
	err := cmd.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); !ran {
		must(t, err)
	}
	return err == nil
}

func TestApplicationReadsItsOwnCredentialAndNoOther(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	dir := filepath.Join(openDir(t), "state", "credentials")
	deliveries := []credential.Delivery{withFiles("app", "a"), withFiles("web", "w"), withFiles("admin", "x")}
	sink := files.New(config.Credentials{Dir: dir, Owners: []config.FileOwner{
		{Match: "acme/app", User: "61001"}, {Match: "*/{app,web}", Group: "61002"},
	}})
	write(t, sink, deliveries...)
	write(t, sink, deliveries[2]) // a private credential must not close the shared folder
	for id, own := range map[uint32]string{appUser: "app", webGroup: "web"} {
		for _, d := range deliveries {
			holds(t, sink, d, false)
			for _, path := range []string{filepath.Join(dir, "acme", d.User+".env"), sink.Path(d.Ref, credential.KeyFile)} {
				if got := can(t, id, "cat", path); got != (d.User == own) {
					t.Errorf("%s's reader can read %s: %t", own, path, got)
				}
			}
		}
		if can(t, id, "ls", dir) || can(t, id, "ls", filepath.Join(dir, "acme")) || can(t, id, "touch", filepath.Join(dir, "acme", own, "x")) {
			t.Errorf("%s's reader can list or change a folder", own)
		}
	}

	sink = files.New(config.Credentials{Dir: dir})
	holds(t, sink, deliveries[0], true)
	write(t, sink, deliveries[0])
	if can(t, appUser, "cat", filepath.Join(dir, "acme", "app.env")) {
		t.Error("the reader keeps the file after its rule has gone")
	}
}

func TestOwnerAddedLaterReachesAnExistingCredential(t *testing.T) {
	dir, d := filepath.Join(openDir(t), "credentials"), withFiles("app", "a")
	write(t, files.New(config.Credentials{Dir: dir}), d)
	sink := files.New(config.Credentials{Dir: dir, Owners: []config.FileOwner{{Match: "**", User: "61001"}}})
	holds(t, sink, d, true)
	write(t, sink, d)
	if !can(t, appUser, "cat", filepath.Join(dir, "acme", "app.env"), sink.Path(d.Ref, credential.KeyFile)) {
		t.Error("the reader cannot read its credential")
	}
}

func TestRootLeavesNothingThatTheServiceCannotOpen(t *testing.T) {
	state, elsewhere := openDir(t), openDir(t)
	must(t, errors.Join(os.Chown(state, serviceUser, serviceUser), os.Chown(elsewhere, appUser, appUser)))
	for _, parent := range []string{state, elsewhere} {
		dir := filepath.Join(parent, "credentials")
		sink, d := files.New(config.Credentials{Dir: dir, StateDir: state}), withFiles("app", "a")
		sink.Doctor(t.Context())
		write(t, sink, d)
		holds(t, sink, d, false)
		env := filepath.Join(dir, "acme", "app.env")
		if can(t, appUser, "cat", env) {
			t.Errorf("the owner of a folder above %s can read it", env)
		}
		if !can(t, serviceUser, "cat", env, sink.Path(d.Ref, credential.KeyFile)) || !can(t, serviceUser, "rm", "-r", filepath.Dir(env)) {
			t.Errorf("the service cannot read or replace what root wrote in %s", dir)
		}
	}
}

func TestDoctorUnderSudoFindsAFolderThatOnlyRootCanWrite(t *testing.T) {
	state, dir := openDir(t), openDir(t)
	must(t, os.Chown(state, serviceUser, serviceUser))
	sink := files.New(config.Credentials{Dir: dir, StateDir: state})
	finding := sink.Doctor(t.Context())[0]
	if finding.Result != check.Failed || !can(t, 0, "sh", "-c", finding.Mend) || !can(t, serviceUser, "mkdir", filepath.Join(dir, "acme")) {
		t.Errorf("got %+v", finding)
	}
	if finding = sink.Doctor(t.Context())[0]; finding.Result != check.Passed {
		t.Errorf("after the mend: %+v", finding)
	}
}

func TestDoctorNamesTheClosedFolder(t *testing.T) {
	state := openDir(t)
	sink := files.New(config.Credentials{Dir: filepath.Join(state, "credentials"), Owners: []config.FileOwner{{Match: "**", Group: "61002"}}})
	if findings := sink.Doctor(t.Context()); len(findings) != 2 || findings[0].Result != check.Passed || findings[1].Result != check.Passed {
		t.Errorf("got %+v", findings)
	}
	must(t, os.Chmod(state, 0o700))
	if finding := sink.Doctor(t.Context())[1]; finding.Result != check.Failed || finding.Mend != "chmod go+x "+state {
		t.Errorf("got %+v", finding)
	}
	if left := tree(t, state); len(left) != 1 {
		t.Errorf("doctor left %v", left)
	}
}

func TestDoctorUnderSudoWarnsOfAGroupThatTheServiceIsNotIn(t *testing.T) {
	state := openDir(t)
	must(t, os.Chown(state, serviceUser, serviceUser))
	findings := files.New(config.Credentials{Dir: filepath.Join(state, "credentials"), StateDir: state, Owners: []config.FileOwner{
		{Match: "a/*", Group: "61003"}, {Match: "b/*", Group: "61002"},
	}}).Doctor(t.Context())
	if findings[1].Result != check.Passed || !strings.HasPrefix(findings[2].Mend, "usermod -aG 61002 61003") {
		t.Errorf("got %+v", findings)
	}
}

func TestUnknownOwnerFailsOnlyItsOwnCredentials(t *testing.T) {
	sink := files.New(config.Credentials{Dir: t.TempDir(), Owners: []config.FileOwner{{Match: "acme/*", User: "no-such-user"}}})
	errs := sink.Write(t.Context(), []credential.Delivery{withPassword("acme", "app", "a"), withPassword("globex", "app", "b")})
	if errs[0] == nil || !strings.Contains(errs[0].Error(), "no-such-user") || errs[1] != nil {
		t.Errorf("got %v", errs)
	}
	if finding := sink.Doctor(t.Context())[1]; finding.Mend != "useradd --system no-such-user" {
		t.Errorf("got %+v", finding)
	}
}

func TestDoctorReportsAFolderThatCannotBeWritten(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(file, nil, 0o600))
	if findings := files.New(config.Credentials{Dir: file}).Doctor(t.Context()); findings[0].Result != check.Failed {
		t.Errorf("got %+v", findings)
	}
}
