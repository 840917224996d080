package web_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/testenv"
)

// browser drives one tab of a headless Chromium, by the DevTools protocol over a pair of pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	pipe     *os.File
	answers  *bufio.Reader
	session  string
	id       int
	// complaints are the browser's own errors, such as a failed or forbidden load.
	complaints []string
}

func startBrowser(t *testing.T) *browser {
	t.Helper()
	program := testenv.Tool(t, "chromium")
	// Not t.TempDir, which fails the test if Chromium's helpers are still writing when it ends.
	profile, err := os.MkdirTemp("", "grantd-chromium-") //nolint:usetesting // see above
	must(t, err)
	t.Cleanup(func() { testenv.Eventually(t, func() error { return os.RemoveAll(profile) }) })
	cmd := exec.Command(program, //nolint:noctx // Spawn ends it
		"--headless", "--remote-debugging-pipe", "--user-data-dir="+profile, "--disable-gpu", "--hide-scrollbars", "--no-first-run",
		"--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	theirIn, commands, inErr := os.Pipe()
	answers, theirOut, outErr := os.Pipe()
	must(t, errors.Join(inErr, outErr))
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	cmd.Env = []string{
		"HOME=" + profile, "TMPDIR=" + profile, "PATH=" + os.Getenv("PATH"),
		"DBUS_SYSTEM_BUS_ADDRESS=disabled:", "DBUS_SESSION_BUS_ADDRESS=disabled:",
	}
	testenv.Spawn(t, cmd)
	must(t, errors.Join(theirIn.Close(), theirOut.Close()))
	t.Cleanup(func() { _ = errors.Join(commands.Close(), answers.Close()) })

	b := &browser{t: t, commands: commands, pipe: answers, answers: bufio.NewReader(answers)}
	target := b.call("Target.createTarget", `{"url": "about:blank"}`).TargetID
	b.session = b.call("Target.attachToTarget", fmt.Sprintf(`{"targetId": %q, "flatten": true}`, target)).SessionID
	b.call("Log.enable", "{}")
	b.call("Page.enable", "{}")
	return b
}

// result has the fields of every answer that the tests read.
type result struct {
	TargetID, SessionID string
	Data                []byte
	Result              struct{ Value string }
	ExceptionDetails    json.RawMessage
}

type message struct {
	ID     int
	Method string
	Params struct {
		Entry struct{ Text string }
		Frame struct{ URL string }
	}
	Result result
	Error  json.RawMessage
}

func (b *browser) send(method, params string) {
	b.t.Helper()
	b.id++
	_, err := fmt.Fprintf(b.commands, `{"id": %d, "sessionId": %q, "method": %q, "params": %s}`+"\x00", b.id, b.session, method, params)
	must(b.t, err)
}

func (b *browser) await(wanted func(message) bool) result {
	b.t.Helper()
	must(b.t, b.pipe.SetReadDeadline(time.Now().Add(90*time.Second)))
	for {
		raw, err := b.answers.ReadBytes(0)
		must(b.t, err)
		var m message
		must(b.t, json.Unmarshal(raw[:len(raw)-1], &m))
		switch {
		case m.Error != nil || m.Result.ExceptionDetails != nil:
			b.t.Fatalf("%s", raw)
		case m.Method == "Log.entryAdded":
			b.complaints = append(b.complaints, m.Params.Entry.Text)
		case wanted(m):
			return m.Result
		}
	}
}

func (b *browser) call(method, params string) result {
	b.t.Helper()
	b.send(method, params)
	return b.await(func(m message) bool { return m.ID == b.id })
}

func expression(script string) string {
	quoted, _ := json.Marshal("const $ = s => document.querySelector(s), $$ = s => [...document.querySelectorAll(s)]; " + script)
	return fmt.Sprintf(`{"expression": "{%s}"}`, quoted[1:len(quoted)-1])
}

// follow runs a script that leaves the page, and waits for the next page.
func (b *browser) follow(script string) {
	b.t.Helper()
	b.send("Runtime.evaluate", expression(script))
	b.await(func(m message) bool { return m.Method == "Page.frameNavigated" && m.Params.Frame.URL != "about:blank" })
	b.await(func(m message) bool { return m.Method == "Page.loadEventFired" })
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.follow(fmt.Sprintf("location.href = %q", url))
}

func (b *browser) eval(script string) string {
	b.t.Helper()
	return b.call("Runtime.evaluate", expression("String("+script+")")).Result.Value
}

func (b *browser) expect(script, want string) {
	b.t.Helper()
	if got := b.eval(script); got != want {
		b.t.Errorf("%s:\n got %q\nwant %q", script, got, want)
	}
}

func (b *browser) emulate(width int, scheme string) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", fmt.Sprintf(`{"width": %d, "height": 800, "deviceScaleFactor": 1.5, "mobile": false}`, width))
	b.call("Emulation.setEmulatedMedia", fmt.Sprintf(`{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme))
}

func (b *browser) screenshot(dir, name string) {
	b.t.Helper()
	must(b.t, os.WriteFile(filepath.Join(dir, name+".png"), b.call("Page.captureScreenshot", "{}").Data, 0o644))
}
