package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// Process is a program in the background, which cannot outlive this one.
type Process struct {
	LogFile string // its standard output and error

	cmd   *exec.Cmd
	crash syscall.Signal
	ended chan struct{}
	err   error
}

// Spawn starts cmd, and kills it when the test ends. If the test failed, the log's end is shown.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := StartProcess(cmd, filepath.Join(t.TempDir(), "log"), syscall.SIGKILL)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s ended with:\n%s", filepath.Base(cmd.Path), p.logTail())
		}
	})
	return p
}

// StartProcess starts cmd with its output appended to logFile. The crash signal must end it at once.
func StartProcess(cmd *exec.Cmd, logFile string, crash syscall.Signal) (*Process, error) {
	log, err := os.OpenFile(logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	cancel, err := atExit(`kill -"$1" "$2"`, strconv.Itoa(int(crash)), strconv.Itoa(cmd.Process.Pid))
	if err != nil {
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	p := &Process{LogFile: logFile, cmd: cmd, crash: crash, ended: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		cancel()
		close(p.ended)
	}()
	return p, nil
}

// Await waits until ready returns nil. It fails at once, with the log's end, if the process ends.
func (p *Process) Await(ctx context.Context, ready func() error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.ended:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := Wait(ctx, ready); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, p.logTail())
	}
	return nil
}

// Stop sends a signal, waits for the end, and returns what exec.Cmd.Wait did.
func (p *Process) Stop(signal syscall.Signal) error {
	_ = p.cmd.Process.Signal(signal) // it fails only if the process has ended
	select {
	case <-p.ended:
	case <-time.After(patience):
		_ = p.cmd.Process.Kill()
		<-p.ended
	}
	return p.err
}

// Kill ends the process as a crash would, and waits for that.
func (p *Process) Kill() { _ = p.Stop(p.crash) }

// Ended is closed when the process has ended.
func (p *Process) Ended() <-chan struct{} { return p.ended }

func (p *Process) logTail() []byte {
	log, _ := os.ReadFile(p.LogFile) // a log that cannot be read shows as empty
	return log[max(0, len(log)-4000):]
}

// atExit runs a shell script when this program ends, even by SIGKILL or a test's timeout: a shell
// waits on a pipe whose other end only this program holds.
func atExit(script string, args ...string) (cancel func(), err error) {
	cmd := exec.CommandContext(context.Background(), "sh", append([]string{"-c", "read -r _ || { " + script + "; }", "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of Ctrl-C's reach
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go cmd.Wait() //nolint:errcheck // this reaps the shell, and keeps the pipe from the garbage collector
	return func() { _, _ = io.WriteString(pipe, "\n") }, nil
}
