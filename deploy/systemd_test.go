package deploy_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/testenv"
)

const unit = "systemd/grantd.service"

func setting(t *testing.T, key string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + key + `=(.*)$`).FindSubmatch(readFile(t, unit))
	if match == nil {
		t.Fatalf("the unit has no %s", key)
	}
	return string(match[1])
}

func TestUnitIsCleanAndSandboxed(t *testing.T) {
	// verify wants the program to exist, so the copy names one that does.
	content := strings.ReplaceAll(string(readFile(t, unit)), "/usr/bin/grantd", os.Args[0])
	if out := tool(t, "systemd-analyze", "verify", "--man=no", writeFile(t, t.TempDir(), "grantd.service", content)); out != "" {
		t.Error(out)
	}
	tool(t, "systemd-analyze", "security", "--offline=true", "--threshold=20", unit) // in tenths
}

func TestPackagedConfigMeansTheSameUnderSudoAsInTheUnit(t *testing.T) {
	t.Setenv("STATE_DIRECTORY", "")
	t.Setenv("CREDENTIALS_DIRECTORY", "")
	c, err := config.Parse(config.SystemFile, readFile(t, "package/grantd.yaml"))
	must(t, err)
	if want := "/var/lib/" + setting(t, "StateDirectory"); c.StateDir != want {
		t.Errorf("the state is in %s, want %s", c.StateDir, want)
	}
	if got, want := c.Stores["pg"].Password.File, "/etc/credstore/"+setting(t, "LoadCredential"); got != want {
		t.Errorf("the password is in %s, want %s", got, want)
	}
}

// manager plays systemd's part, with the unit's own commands.
type manager struct {
	*testing.T
	socket net.PacketConn
	pid    string
}

// await returns the next notification that holds this line.
func (m *manager) await(line string) string {
	m.Helper()
	must(m.T, m.socket.SetDeadline(time.Now().Add(time.Minute)))
	for buffer := make([]byte, 4096); ; {
		n, _, err := m.socket.ReadFrom(buffer)
		if err != nil {
			m.Fatalf("waiting for %s: %v", line, err)
		}
		if message := string(buffer[:n]); strings.Contains("\n"+message+"\n", "\n"+line+"\n") {
			return message
		}
	}
}

func (m *manager) reload() {
	m.Helper()
	cmd := exec.CommandContext(m.Context(), "sh", "-c", setting(m.T, "ExecReload"))
	cmd.Env = []string{"MAINPID=" + m.pid}
	must(m.T, cmd.Run())
	if message := m.await("RELOADING=1"); !regexp.MustCompile(`(?m)^MONOTONIC_USEC=[1-9]\d*$`).MatchString(message) {
		m.Errorf("got %q", message)
	}
	m.await("READY=1")
}

func TestServiceReportsReadinessReloadAndLifeWhileAStoreIsDown(t *testing.T) {
	t.Parallel()
	server, name := testenv.Shared(t, testenv.Postgres18), testenv.Name("unit")
	dir, state, credentials, tenants := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	writeFile(t, credentials, "grantd.postgres", server.Password+"\n")
	writeFile(t, tenants, "tenant.yaml", declaration(name, "app"))
	configure := func(address string) string {
		return writeFile(t, dir, "grantd.yaml", fmt.Sprintf(`
name: %s
source: {dir: %s}
stores:
  pg:
    url: postgres://grantd@%s
    passwordFile: ${CREDENTIALS_DIRECTORY}/grantd.postgres
`, name, tenants, address))
	}

	address := "@" + name
	socket, err := new(net.ListenConfig).ListenPacket(t.Context(), "unixgram", address)
	must(t, err)
	defer socket.Close()
	args := strings.Fields(strings.Replace(setting(t, "ExecStart"), config.SystemFile, configure(testenv.FreeAddress(t)), 1))
	cmd := exec.Command(testenv.Grantd(t), args[1:]...) //nolint:noctx // Spawn ends it
	cmd.Env = []string{"NOTIFY_SOCKET=" + address, "WATCHDOG_USEC=200000", "STATE_DIRECTORY=" + state, "CREDENTIALS_DIRECTORY=" + credentials}
	process := testenv.Spawn(t, cmd)
	m := &manager{T: t, socket: socket, pid: strconv.Itoa(cmd.Process.Pid)}
	m.await("READY=1")
	for range 3 {
		m.await("WATCHDOG=1")
	}

	writeFile(t, dir, "grantd.yaml", "name: [broken")
	m.reload()
	m.await("WATCHDOG=1")

	configure(server.Address())
	m.reload()
	testenv.Eventually(t, func() error {
		m.await("WATCHDOG=1")
		_, err := os.Stat(filepath.Join(state, "credentials", name, "app.env"))
		return err
	})

	must(t, cmd.Process.Signal(syscall.SIGTERM))
	m.await("STOPPING=1")
	must(t, process.Stop(syscall.Signal(0)))
}
