package e2e

import (
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
)

var manyCommits = flag.Int("commits", 0, "follow this many commits, and check that the daemon does not grow")

// registry starts a docker-registry on the site's own storage.
func (s *site) registry(address string) *testenv.Process {
	s.t.Helper()
	settings := filepath.Join(s.dir, "registry.yaml")
	must(s.t, os.WriteFile(settings, fmt.Appendf(nil, "version: 0.1\nlog: {level: error}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n",
		filepath.Join(s.dir, "registry"), address), 0o600))
	process := testenv.Spawn(s.t, exec.Command(testenv.Tool(s.t, "docker-registry"), "serve", settings)) //nolint:noctx // Spawn ends it
	must(s.t, process.Await(s.t.Context(), func() error { return testenv.Listening(s.t.Context(), address) }))
	return process
}

// cosign runs beside the config. Its proxy is a closed port, so it reaches only loopback.
func (s *site) cosign(args ...string) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), testenv.Tool(s.t, "cosign"), args...)
	nowhere := "http://" + testenv.FreeAddress(s.t)
	cmd.Dir, cmd.Env = s.dir, []string{"HOME=" + s.dir, "COSIGN_PASSWORD=", "HTTP_PROXY=" + nowhere, "HTTPS_PROXY=" + nowhere}
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("cosign %v: %v\n%s", args, err, out)
	}
}

// follow writes the config with another source, which is polled only when something wakes the daemon.
func (s *site) follow(source string) {
	s.t.Helper()
	s.configure()
	config, err := os.ReadFile(s.configFile())
	must(s.t, err)
	replaced := strings.NewReplacer(fmt.Sprintf("git: {url: %q}", s.repo), source, "interval: 100ms", "interval: 1d").Replace(string(config))
	must(s.t, os.WriteFile(s.configFile(), []byte(replaced), 0o600))
}

// withWebhook gives the config a listener, and returns a function that calls its webhook.
func (s *site) withWebhook() func(secret string, want int) {
	address := testenv.FreeAddress(s.t)
	must(s.t, os.WriteFile(filepath.Join(s.dir, "hook"), []byte("sesame\n"), 0o600))
	s.settings += fmt.Sprintf("\nhttp: {listen: %q, webhookSecretFile: hook}", address)
	return func(secret string, want int) {
		s.t.Helper()
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+address+"/webhook", nil)
		must(s.t, err)
		request.Header.Set("Authorization", "Bearer "+secret)
		response, err := http.DefaultClient.Do(request)
		must(s.t, err)
		if must(s.t, response.Body.Close()); response.StatusCode != want {
			s.t.Fatalf("the webhook answered %s", response.Status)
		}
	}
}

// awaitSource waits until a revision is in force, and the last fetch failed with these words or else did not fail.
func (s *site) awaitSource(revision, failure string) {
	s.t.Helper()
	testenv.Eventually(s.t, func() error {
		status, err := decode[report.Status](s, "status")
		if got := status.Source.Error; err == nil && (status.Revision != revision || !strings.Contains(got, failure) || failure == "" && got != "") {
			err = fmt.Errorf("the source is at %s, with the error %q", status.Revision, got)
		}
		return err
	})
}

func TestSignedBundlesAreFollowedThroughRefusalsAnOutageAndARestart(t *testing.T) {
	t.Parallel()
	s, host := onPostgres(t), testenv.FreeAddress(t)
	registry, hook := s.registry(host), s.withWebhook()
	s.source = "verify: {keyFiles: [cosign.pub]}"
	s.follow(fmt.Sprintf(`oci: {url: "oci://%s/tenants", tag: stable}`, host))
	s.cosign("generate-key-pair")
	push := func() string { return strings.TrimSpace(s.run("push", s.repo, "oci://"+host+"/tenants:stable")) }
	sign := func(digest string) {
		s.cosign("sign", "--yes", "--key=cosign.key", "--tlog-upload=false", "--use-signing-config=false", "--allow-http-registry", host+"/tenants@"+digest)
	}

	kept := s.declare("kept", "pg", owner)
	leaving := s.declare("leaving", "pg", owner)
	s.commit()
	first := push()
	sign(first)
	d := s.daemon()
	s.awaitReady(kept, leaving)
	logins := s.noteEach(kept, leaving)
	if event := s.history(kept)[0]; event.Revision != first || event.Author != author {
		t.Errorf("the history names %s by %s", event.Revision, event.Author)
	}

	t.Log("An invalid folder is not pushed, and an unsigned bundle changes nothing.")
	s.undeclare(leaving)
	s.declare("added", "pg", "users: [{name: app, access: ownr}]")
	contains(t, s.exits(1, "push", s.repo, "oci://"+host+"/tenants:stable"), "added.yaml:6:")
	added := s.declare("added", "pg", owner)
	second := push()
	hook("guess", http.StatusUnauthorized)
	hook("sesame", http.StatusAccepted)
	s.awaitSource(first, "sign")
	expectIntact(t, logins...)

	t.Log("Its signature clears the refusal.")
	sign(second)
	hook("sesame", http.StatusAccepted)
	s.awaitSource(second, "")
	s.awaitReady(kept, added)
	testenv.Eventually(t, func() error {
		if _, err := logins[1].notes(); err == nil {
			return fmt.Errorf("%s can still log in", leaving)
		}
		return nil
	})

	t.Log("A daemon that starts while the registry is down mends drift from the last good revision.")
	registry.Kill()
	must(t, d.Stop(syscall.SIGTERM))
	s.stores["pg"].Exec(t, "", "ALTER ROLE "+logins[0]["DB_USER"]+" NOLOGIN")
	s.daemon()
	s.awaitSource(second, "refused")
	testenv.Eventually(t, func() error { _, err := logins[0].notes(); return err })
	if s.expect(tenant.StateReady, "", kept, added); s.status().Source.FetchedAt.IsZero() {
		t.Error("the status does not say how old the revision is")
	}
	s.registry(host)
	hook("sesame", http.StatusAccepted)
	s.awaitSource(second, "")
}

func TestARevisionPastALimitIsRefusedAndTheNextClearsIt(t *testing.T) {
	t.Parallel()
	s := onPostgres(t)
	s.follow("dir: repo")
	first := s.declare("first", "pg", owner)
	s.daemon()
	s.awaitReady(first)
	good, logins := s.status().Revision, s.noteEach(first)

	huge := filepath.Join(s.repo, "huge.yaml")
	s.write("huge.part", "")
	must(t, os.Truncate(filepath.Join(s.repo, "huge.part"), 64<<20+1))
	must(t, os.Rename(filepath.Join(s.repo, "huge.part"), huge))
	second := s.declare("second", "pg", owner)
	s.awaitSource(good, "huge.yaml is 67108865 bytes, past the limit of 64 MiB")
	expectIntact(t, logins...)
	must(t, os.Remove(huge))
	s.awaitReady(first, second)
	s.awaitSource(s.status().Revision, "")
}

func TestTheDaemonDoesNotGrowWithTheCommitsThatItFollows(t *testing.T) {
	if *manyCommits == 0 {
		t.Skip("run it with -commits 500")
	}
	s := onPostgres(t)
	s.declareMany("pg", 20)
	s.commit()
	s.follow(fmt.Sprintf("git: {url: %q}", s.repo))
	d := s.daemon()
	d.awaitLog("revision")
	// Each commit replaces a file of 100 KB, so keeping the old ones would show.
	measure := func(commits int) (memory, disk int64) {
		for range commits {
			name := testenv.Name("p")
			s.write("profile.yaml", fmt.Sprintf("apiVersion: grantd.dev/v1\nkind: Profile\nmetadata: {name: %s}\nspec: {users: [{name: a, login: %s}]}\n",
				name, strings.Repeat(name, 100_000/len(name))))
			revision := s.commit()
			if s.run("sync"); s.status().Revision != revision {
				t.Fatalf("the daemon did not take %s", revision)
			}
		}
		pages, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", d.cmd.Process.Pid))
		must(t, err)
		_, err = fmt.Sscan(string(pages), new(int64), &memory)
		must(t, err)
		must(t, fs.WalkDir(os.DirFS(s.stateDir()), ".", func(_ string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				disk += info.Size()
			}
			return err
		}))
		return memory * int64(os.Getpagesize()), disk
	}
	memory, disk := measure(60) // until the heap and the write-ahead log have their usual sizes
	laterMemory, laterDisk := measure(*manyCommits)
	t.Logf("memory went from %d to %d KiB, and the state directory from %d to %d KiB", memory>>10, laterMemory>>10, disk>>10, laterDisk>>10)
	if laterMemory > memory+8<<20 || laterDisk > disk+1<<20 {
		t.Error("it grew")
	}
}
