package deploy_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/testenv"
)

// Numbers that need no entry in /etc/passwd.
const serviceUser, appGroup = 61003, 61004

func as(id uint32, groups []uint32, cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: id, Gid: id, Groups: groups}}
	return cmd
}

func TestRootsCommandsLeaveNoFileThatTheServiceCannotOpen(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
	server, name, dir := testenv.Shared(t, testenv.Postgres18), testenv.Name("sudo"), t.TempDir()
	program, state, tenants := filepath.Join(dir, "grantd"), filepath.Join(dir, "state"), filepath.Join(dir, "tenants")
	must(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o711), os.Chmod(dir, 0o711), os.Mkdir(tenants, 0o755),
		os.WriteFile(program, readFile(t, testenv.Grantd(t)), 0o755),
		os.Mkdir(state, 0o711), os.Chown(state, serviceUser, serviceUser))) // as the package does
	writeFile(t, tenants, "tenant.yaml", declaration(name, "app", "web"))
	env := []string{"PG_PASSWORD=" + server.Password, "GRANTD_CONFIG=" + writeFile(t, dir, "grantd.yaml", fmt.Sprintf(`
name: %s
stateDir: state
source: {dir: tenants}
stores: {pg: {url: "postgres://grantd@%s", passwordEnv: PG_PASSWORD}}
credentials: {owners: [{match: "*/app", group: "%d"}]}
`, name, server.Address(), appGroup))}

	try := func(args ...string) error {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Env = env
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("grantd %v: %w\n%s", args, err, out)
		}
		return nil
	}
	sudo := func(commands ...string) {
		t.Helper()
		for _, command := range commands {
			must(t, try(strings.Fields(command)...))
			must(t, filepath.Walk(state, func(path string, info fs.FileInfo, err error) error {
				if err != nil {
					return err
				}
				if stat, ok := info.Sys().(*syscall.Stat_t); !ok || stat.Uid != serviceUser {
					return fmt.Errorf("after grantd %s, %s is not the service's", command, path)
				}
				return nil
			}))
		}
	}
	sudo("doctor", "plan", "apply", "status", "rotate "+name)

	t.Log("Root's doctor finds a file that only root can read, and its mend lets the service start.")
	must(t, os.Chmod(filepath.Join(dir, "grantd.yaml"), 0o600))
	_, mend, found := strings.Cut(fmt.Sprint(try("doctor")), "mend: chgrp")
	if mend, _, _ = strings.Cut(mend, "\n"); !found {
		t.Fatal("doctor passes a config that the service cannot read")
	}
	must(t, exec.CommandContext(t.Context(), "sh", "-c", "chgrp"+mend).Run())
	sudo("doctor")

	service := as(serviceUser, []uint32{appGroup}, exec.Command(program, "run")) //nolint:noctx // Spawn ends it
	service.Env = env
	must(t, testenv.Spawn(t, service).Await(t.Context(), func() error { return try("sync") }))
	sudo("rotate --revoke "+name, "history", "sync")

	read := func(user string) ([]byte, error) {
		return as(appGroup, nil, exec.CommandContext(t.Context(), "sh", "-c", `. "$0" && printf %s "$DATABASE_URL"`,
			filepath.Join(state, "credentials", name, user+".env"))).Output()
	}
	url, err := read("app")
	must(t, err)
	logIn(t, string(url))
	if _, err := read("web"); err == nil {
		t.Error("the application can read another user's credential")
	}
}
