package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/credential/files"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/metrics"
	"github.com/grantd/grantd/internal/supervisor"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/source"
	"github.com/grantd/grantd/state"
	"github.com/grantd/grantd/sync/apply"
	"github.com/grantd/grantd/sync/loop"
)

// awaitPage waits until an address answers with a status, and returns the body.
func awaitPage(t *testing.T, status int, url, host string) string {
	t.Helper()
	var body []byte
	testenv.Eventually(t, func() error {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+url, http.NoBody)
		must(t, err)
		request.Host, request.Close = host, true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(response.Body); err == nil && response.StatusCode != status {
			err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
		}
		return err
	})
	return string(body)
}

func TestProbesMetricsAndThePageWhileAStoreIsDown(t *testing.T) {
	t.Parallel()
	s, probes, page := onPostgres(t), testenv.FreeAddress(t), testenv.FreeAddress(t)
	s.stores["down"] = &store{Server: s.stores["pg"].Server, address: testenv.FreeAddress(t)}
	s.settings = fmt.Sprintf("http: {listen: %q, statusPage: %q}", probes, page)
	s.configure()
	d := s.daemon()
	contains(t, awaitPage(t, http.StatusServiceUnavailable, probes+"/readyz", ""), "no revision")
	awaitPage(t, http.StatusOK, probes+"/healthz", "")

	name, stranded := s.declare("a", "pg", owner), s.declare("b", "down", owner)
	s.commit()
	s.awaitReady(name)
	s.await(tenant.StateFailed, fault.Unreachable, stranded)
	app := s.login(name, "app")
	s.stores["pg"].Exec(t, "", "ALTER ROLE "+app["DB_USER"]+" NOLOGIN")
	s.exits(1, "sync")

	t.Log("A reload keeps the addresses and the counters.")
	must(t, d.cmd.Process.Signal(syscall.SIGHUP))
	testenv.Eventually(t, func() error {
		if strings.Count(d.log(), "msg=started") < 2 {
			return errors.New("the reload has not ended")
		}
		return nil
	})
	s.exits(1, "sync")
	awaitPage(t, http.StatusOK, probes+"/healthz", "")
	awaitPage(t, http.StatusOK, probes+"/readyz", "")
	scrape := awaitPage(t, http.StatusOK, probes+"/metrics", "")
	contains(t, scrape, "grantd_loop_healthy 1", `grantd_store_up{store="down"} 0`, `grantd_store_up{store="pg"} 1`,
		`grantd_tenants{state="failed",store="down"} 1`, `grantd_tenants{state="ready",store="pg"} 1`, `grantd_drift_repairs_total{store="pg"} 1`)
	if strings.Contains(scrape, name) {
		t.Error("the metrics name a tenant")
	}

	overview, detail := awaitPage(t, http.StatusOK, page+"/", ""), awaitPage(t, http.StatusOK, page+"/tenant?name="+name, "")
	contains(t, overview, "1 tenant needs attention", name, stranded)
	contains(t, detail, app["DB_USER"], "drift")
	for _, password := range []string{app["DB_PASSWORD"], s.stores["pg"].Password} {
		if strings.Contains(overview+detail+scrape, password) {
			t.Errorf("a page shows the password %s", password)
		}
	}
	awaitPage(t, http.StatusForbidden, page+"/", "elsewhere.example.com")
	awaitPage(t, http.StatusNotFound, probes+"/", "")
}

// silentSource ignores its deadline and hangs until it is closed. From then on it fails.
type silentSource chan struct{}

func (s silentSource) Fetch(context.Context, source.Known) (*source.Revision, error) {
	<-s
	return nil, errors.New("the host is down")
}

// The clock is synctest's, as a poll is given minutes. deploy/monitoring/alerts_test.yaml has the
// alert that follows from grantd_loop_healthy.
func TestPollingThatStopsWithoutAnErrorIsNoticed(t *testing.T) {
	address := "@" + testenv.Name("notify")
	socket, err := new(net.ListenConfig).ListenPacket(t.Context(), "unixgram", address)
	must(t, err)
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", address)
	t.Setenv("WATCHDOG_USEC", fmt.Sprint((2 * time.Minute).Microseconds()))
	raw, err := socket.(*net.UnixConn).SyscallConn() //nolint:forcetypeassert // the network says so
	must(t, err)
	// fed takes the notifications that have come. It cannot wait, as that would stop the clock.
	fed := func() (fed bool) {
		must(t, raw.Control(func(fd uintptr) {
			buffer := make([]byte, 64)
			for n, err := syscall.Read(int(fd), buffer); err == nil; n, err = syscall.Read(int(fd), buffer) {
				fed = fed || string(buffer[:n]) == "WATCHDOG=1"
			}
		}))
		return fed
	}

	synctest.Test(t, func(t *testing.T) {
		cfg, err := config.Parse(t.TempDir()+"/grantd.yaml", []byte("{name: prod, source: {dir: .}, stores: {pg: {url: 'postgres://unused@localhost'}}}"))
		must(t, err)
		cfg.Stores = nil
		must(t, os.Mkdir(cfg.StateDir, 0o700))
		journal, _, err := state.Create(t.Context(), cfg.StateDir)
		must(t, err)
		defer journal.Close()
		log, answers := slog.New(slog.DiscardHandler), make(chan struct{})
		l, err := loop.New(t.Context(), loop.Options{
			Source:  silentSource(answers),
			Options: apply.Options{Config: cfg, Journal: journal, Sink: files.New(cfg.Credentials), Log: log},
		})
		must(t, err)
		defer l.Close()
		mux := http.NewServeMux()
		metrics.Register(mux, metrics.Daemon{Config: cfg, Journal: journal, Counters: new(metrics.Counters), Healthy: l.Healthy, Ready: l.Ready, Log: log})
		var tasks sync.WaitGroup
		defer tasks.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		tasks.Go(func() { _ = l.Run(ctx) })
		tasks.Go(func() { supervisor.Watchdog(ctx, l.Healthy, log) })

		get := func(path string) *httptest.ResponseRecorder {
			response := httptest.NewRecorder()
			mux.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, path, http.NoBody))
			return response
		}
		aMinuteLater := func() string {
			fed()
			time.Sleep(time.Minute)
			synctest.Wait()
			return fmt.Sprintf("healthz %d, watchdog fed %t, alert %t",
				get("/healthz").Code, fed(), strings.Contains(get("/metrics").Body.String(), "\ngrantd_loop_healthy 0\n"))
		}
		const well, stuck = "healthz 200, watchdog fed true, alert false", "healthz 503, watchdog fed false, alert true"

		if got := aMinuteLater(); got != well {
			t.Errorf("with a slow source: %s", got)
		}
		time.Sleep(4 * time.Minute)
		if got := aMinuteLater(); got != stuck {
			t.Errorf("with a poll that never ends: %s", got)
		}
		close(answers)
		if got := aMinuteLater(); got != well {
			t.Errorf("with a source that is down: %s", got)
		}
	})
}
