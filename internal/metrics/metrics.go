// Package metrics answers monitoring systems: Prometheus metrics, liveness and readiness. The number
// of series grows with the stores, and never with the tenants.
package metrics

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/grantd/grantd/internal/config"
	"github.com/grantd/grantd/internal/report"
	"github.com/grantd/grantd/internal/tenant"
	"github.com/grantd/grantd/state"
)

const (
	readTimeout   = 8 * time.Second // within Prometheus's default of 10 s for a scrape
	scrapesAtOnce = 4
)

// Daemon is what is monitored.
type Daemon struct {
	Version  string
	Config   *config.Config
	Journal  *state.Journal
	Counters *Counters
	Healthy  func() error
	Ready    func() error
	Log      *slog.Logger
}

// Register adds /metrics, /healthz and /readyz.
func Register(mux *http.ServeMux, d Daemon) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector(d.collect),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: scrapesAtOnce}))
	mux.Handle("GET /healthz", probe(d.Healthy))
	mux.Handle("GET /readyz", probe(d.Ready))
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}

// collector describes no metrics in advance, which would cost a read of the journal at each start.
type collector func(samples)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

// samples takes one scrape's values.
type samples chan<- prometheus.Metric

func (s samples) gauge(name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("grantd_"+name, help, nil, labels), prometheus.GaugeValue, value)
}

func (s samples) counter(name, help string, value int, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc("grantd_"+name, help, nil, labels), prometheus.CounterValue, float64(value))
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// timestamp gives 0 for never, so that a rule about age also fires for that.
func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

func (d Daemon) collect(out samples) {
	out.gauge("build_info", "Always 1.", 1, prometheus.Labels{"version": d.Version, "name": d.Config.Name})
	out.gauge("loop_healthy", "0 while the loop is stuck, as /healthz reports.", flag(d.Healthy() == nil), nil)
	out.gauge("source_interval_seconds", "How often the source is polled.", d.Config.Source.Interval.Std().Seconds(), nil)
	out.gauge("sweep_interval_seconds", "How often every tenant is checked.", d.Config.SweepInterval.Std().Seconds(), nil)
	for store := range d.Config.Stores {
		d.Counters.collect(out, store)
	}

	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	status, err := report.ReadStatus(ctx, d.Journal, "")
	out.gauge("journal_up", "0 if the journal cannot be read. The metrics of the source, stores and tenants are then absent.", flag(err == nil), nil)
	if err != nil {
		d.Log.Warn("metrics are incomplete", "error", err)
		return
	}
	out.gauge("source_up", "0 if the last fetch failed, or its revision was refused.", flag(status.Source.Error == "" && status.Revision != ""), nil)
	out.gauge("source_last_success_timestamp_seconds", "When the source was last fetched; 0 for never.", timestamp(status.Source.FetchedAt), nil)
	out.gauge("source_problems", "Faults of the revision that belong to no tenant.", float64(len(status.Source.Problems)), nil)

	tallies := map[string]*tally{}
	for _, store := range status.Stores {
		labels := prometheus.Labels{"store": store.Name}
		out.gauge("store_up", "0 while passes on the store fail.", flag(store.Reason == ""), labels)
		out.gauge("store_last_sweep_timestamp_seconds", "When the store's last whole sweep ended; 0 for never.", timestamp(store.SweptAt), labels)
		tallies[store.Name] = newTally()
	}
	// Anyone who can commit can invent stores' names, so those that the config lacks count as one.
	tallies[""] = newTally()
	for i := range status.Tenants {
		t := &status.Tenants[i]
		if known, ok := tallies[t.Store]; ok {
			known.add(t)
		} else {
			tallies[""].add(t)
		}
	}
	for store, t := range tallies {
		t.collect(out, store)
	}
}

// tally sums up one store's tenants.
type tally struct {
	states          map[tenant.State]int
	held            int
	expiry, renewal time.Time // the soonest, of the credentials that expire
}

func newTally() *tally { return &tally{states: map[tenant.State]int{}} }

func (t *tally) add(status *tenant.Status) {
	t.states[status.State]++
	if !status.Held.Empty() {
		t.held++
	}
	for _, user := range status.Users {
		if !user.Retired && status.State != tenant.StateRetired && !user.ExpiresAt.IsZero() {
			t.expiry, t.renewal = sooner(t.expiry, user.ExpiresAt), sooner(t.renewal, user.RenewsAt)
		}
	}
}

func sooner(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func (t *tally) collect(out samples, store string) {
	labels := prometheus.Labels{"store": store}
	for _, s := range tenant.States() {
		out.gauge("tenants", "Tenants by state. The store is empty if the config does not have it.",
			float64(t.states[s]), prometheus.Labels{"store": store, "state": string(s)})
	}
	out.gauge("held_removals", "Tenants with a removal that waits for grantd approve.", float64(t.held), labels)
	if !t.expiry.IsZero() {
		out.gauge("credential_soonest_expiry_timestamp_seconds", "When the first credential expires unless it is renewed.", timestamp(t.expiry), labels)
	}
	if !t.renewal.IsZero() {
		out.gauge("credential_soonest_renewal_timestamp_seconds", "When the first credential that expires is due to be renewed.", timestamp(t.renewal), labels)
	}
}
