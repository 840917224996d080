package metrics_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/fact"
	"github.com/grantd/grantd/internal/fault"
	"github.com/grantd/grantd/internal/metrics"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/internal/testenv"
	"github.com/grantd/grantd/state"
)

type daemon struct {
	*testing.T
	mux            *http.ServeMux
	journal        *state.Journal
	counters       metrics.Counters
	stuck, unready error
}

func at(seconds int64) time.Time { return time.Unix(seconds, 0) }

func newDaemon(t *testing.T) *daemon {
	t.Helper()
	journal, _, err := state.Create(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = journal.Close() })
	d := &daemon{T: t, mux: http.NewServeMux(), journal: journal}
	metrics.Register(d.mux, metrics.Daemon{
		Version: "1.2.3", Journal: journal, Counters: &d.counters, Log: slog.New(slog.DiscardHandler),
		Config:  &config.Config{Name: "prod", Stores: map[string]config.Store{"pg": {}, "my": {}}},
		Healthy: func() error { return d.stuck }, Ready: func() error { return d.unready },
	})
	d.commit(state.Update{
		Source: &state.Source{Revision: "abc", FetchedAt: at(1000)},
		Stores: []state.StoreStatus{{Name: "pg", SweptAt: at(900)}, {Name: "my", Reason: fault.Unreachable}},
		Statuses: []tenant.Status{
			{Name: "a", Store: "pg", State: tenant.StateReady, Users: []tenant.UserStatus{
				{RenewsAt: at(1)}, {RenewsAt: at(3000), ExpiresAt: at(5000)}, {Retired: true, RenewsAt: at(2), ExpiresAt: at(3)},
			}},
			{Name: "b", Store: "pg", State: tenant.StateHeld, Held: tenant.Removal{Tenant: true}, Users: []tenant.UserStatus{{RenewsAt: at(2000), ExpiresAt: at(6000)}}},
			{Name: "c", Store: "typo", State: tenant.StateBlocked},
		},
	})
	return d
}

func (d *daemon) commit(u state.Update) {
	d.Helper()
	if err := d.journal.Commit(d.Context(), u); err != nil {
		d.Fatal(err)
	}
}

func (d *daemon) get(path string, wantStatus int) string {
	d.Helper()
	response := httptest.NewRecorder()
	d.mux.ServeHTTP(response, httptest.NewRequestWithContext(d.Context(), http.MethodGet, path, http.NoBody))
	if response.Code != wantStatus {
		d.Fatalf("%s: got %d, want %d: %s", path, response.Code, wantStatus, response.Body)
	}
	return response.Body.String()
}

func (d *daemon) exposes(samples ...string) {
	d.Helper()
	body := d.get("/metrics", http.StatusOK)
	for _, sample := range samples {
		if !strings.Contains(body, "\ngrantd_"+sample+"\n") {
			d.Errorf("there is no grantd_%s", sample)
		}
	}
}

func TestMetricsSayWhereThingsStand(t *testing.T) {
	d := newDaemon(t)
	changes := make([]fact.Change, 3)
	d.counters.Observe(state.Event{Store: "pg", Outcome: state.Applied, Cause: tenant.CauseDeclared, Changes: changes})
	d.counters.Observe(state.Event{Store: "pg", Outcome: state.Applied, Cause: tenant.CauseDrift, Changes: changes})
	d.counters.Observe(state.Event{Store: "pg", Outcome: state.Failed, Cause: tenant.CauseDrift, Changes: changes})
	d.counters.Observe(state.Event{Store: "pg", Outcome: state.Interrupted, Cause: tenant.CauseDrift, Changes: changes})
	d.exposes(
		`build_info{name="prod",version="1.2.3"} 1`, `source_up 1`, `source_last_success_timestamp_seconds 1000`,
		`store_up{store="pg"} 1`, `store_up{store="my"} 0`,
		`store_last_sweep_timestamp_seconds{store="pg"} 900`, `store_last_sweep_timestamp_seconds{store="my"} 0`,
		`tenants{state="ready",store="pg"} 1`, `tenants{state="failed",store="pg"} 0`, `tenants{state="blocked",store=""} 1`,
		`held_removals{store="pg"} 1`,
		`credential_soonest_expiry_timestamp_seconds{store="pg"} 5000`, `credential_soonest_renewal_timestamp_seconds{store="pg"} 2000`,
		`changes_total{store="pg"} 6`, `drift_repairs_total{store="pg"} 1`, `apply_failures_total{store="pg"} 1`, `drift_repairs_total{store="my"} 0`,
	)
}

func TestSeriesDoNotGrowWithTenants(t *testing.T) {
	d := newDaemon(t)
	series := func() int { return strings.Count(d.get("/metrics", http.StatusOK), "\ngrantd_") }
	before := series()
	var more state.Update
	for i := range 100 {
		name := fmt.Sprint("t", i)
		more.Statuses = append(more.Statuses, tenant.Status{Name: name, Store: name, State: tenant.States()[i%7]})
		d.counters.Observe(state.Event{Tenant: name, Store: name, Outcome: state.Applied})
	}
	if d.commit(more); series() != before {
		t.Errorf("%d series became %d", before, series())
	}
}

func TestOnlyAStuckLoopIsUnhealthy(t *testing.T) {
	d := newDaemon(t) // one of its stores is down
	d.get("/readyz", http.StatusOK)
	d.unready = errors.New("no revision")
	d.get("/readyz", http.StatusServiceUnavailable)
	d.get("/healthz", http.StatusOK)
	d.exposes("loop_healthy 1")

	d.stuck = errors.New("a poll has not ended")
	if body := d.get("/healthz", http.StatusServiceUnavailable); !strings.Contains(body, "a poll") {
		t.Errorf("got %q", body)
	}
	d.exposes("loop_healthy 0")
}

func TestUnreadableJournalIsAMetricAndNotAFailedScrape(t *testing.T) {
	d := newDaemon(t)
	d.exposes("journal_up 1")
	_ = d.journal.Close()
	d.exposes("journal_up 0", "loop_healthy 1")
}

func TestMetricsPassPromtoolsLint(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "promtool"), "check", "metrics")
	own := regexp.MustCompile(`(?m)^(# \w+ )?grantd_.*\n`).FindAllString(newDaemon(t).get("/metrics", http.StatusOK), -1)
	cmd.Stdin = strings.NewReader(strings.Join(own, ""))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAlertsDashboardAndManualNameOnlyMetricsThatExist(t *testing.T) {
	exposed := newDaemon(t).get("/metrics", http.StatusOK)
	for _, file := range []string{"deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json", "docs/operating.md"} {
		content, err := os.ReadFile("../../" + file)
		names := regexp.MustCompile(`grantd_[a-z_]+`).FindAllString(string(content), -1)
		if len(names) == 0 {
			t.Fatalf("%s names no metric: %v", file, err)
		}
		for _, name := range names {
			if !strings.Contains(exposed, "# TYPE "+name+" ") {
				t.Errorf("%s names %s", file, name)
			}
		}
	}
}
