package files_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential"
	"github.com/grantd/grantd/internal/credential/files"
)

const (
	writerDir   = "GRANTD_TEST_WRITER_DIR"
	writerLimit = "GRANTD_TEST_WRITER_LIMIT"
	fileLimit   = 512
)

// TestMain lets the test binary be a writer that can be killed or starved of space.
func TestMain(m *testing.M) {
	dir := os.Getenv(writerDir)
	if dir == "" {
		os.Exit(m.Run())
	}
	sink := files.New(config.Credentials{Dir: dir})
	if os.Getenv(writerLimit) != "" {
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: fileLimit, Max: fileLimit}); err != nil {
			panic(err)
		}
		big := withFiles("app", "new")
		big.Credential.Files[credential.KeyFile] = strings.Repeat("k", 2*fileLimit)
		fmt.Print(sink.Write(context.Background(), []credential.Delivery{big, withPassword("acme", "web", strings.Repeat("p", 2*fileLimit))}))
		return
	}
	for round := 0; ; round++ {
		if err := errors.Join(sink.Write(context.Background(), []credential.Delivery{withFiles("app", fmt.Sprint("round", round))})...); err != nil {
			panic(err)
		}
		fmt.Println()
	}
}

func writer(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), env...)
	return cmd
}

func TestKillLeavesAWholeCredentialAndTheNextWriteClearsTheRest(t *testing.T) {
	sink, dir := newSink(t)
	ref, sawLeftovers := credential.Ref{Tenant: "acme", User: "app"}, false
	for kills := 0; kills < 15 || !sawLeftovers && kills < 200; kills++ {
		cmd := writer(t, writerDir+"="+dir)
		out, err := cmd.StdoutPipe()
		must(t, errors.Join(err, cmd.Start()))
		_, err = bufio.NewReader(out).ReadString('\n')
		must(t, err)
		time.Sleep(rand.N(5 * time.Millisecond)) // the instant of the kill
		must(t, cmd.Process.Kill())
		_ = cmd.Wait()

		found := read(t, sink, ref)
		key := found.Files[credential.KeyFile]
		if found.Err != nil || len(found.Env) != 2 || key == "" || found.Files[credential.CertFile] != key || found.Files[credential.CAFile] != key {
			t.Fatalf("found %q and %q, error %v", found.Env, found.Files, found.Err)
		}
		const whole = 7 // the tenant's folder, the .env file, the link, and a folder of three files
		if leftovers := len(tree(t, dir)) != whole; leftovers != found.Untidy {
			t.Fatalf("untidy is %t with %v", found.Untidy, tree(t, dir))
		}
		sawLeftovers = sawLeftovers || found.Untidy
		write(t, sink, credential.Delivery{Ref: ref, Credential: found.Credential})
		if left := tree(t, dir); len(left) != whole {
			t.Fatalf("left %v", left)
		}
	}
	if !sawLeftovers {
		t.Error("no kill landed inside a write")
	}
}

// A limit on file size fails a write part-way, as a full disk does, and needs no mount.
func TestWriteThatRunsOutOfSpaceLosesNothing(t *testing.T) {
	sink, dir := newSink(t)
	app, web := withFiles("app", "old"), withPassword("acme", "web", "old")
	write(t, sink, app, web)
	out, _ := writer(t, writerDir+"="+dir, writerLimit+"=1").CombinedOutput()
	if strings.Count(string(out), "file too large") != 2 {
		t.Fatalf("got %s", out)
	}
	holds(t, sink, app, false)
	holds(t, sink, web, false)
}
