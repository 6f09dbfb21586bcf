// Package metrics describes a running service to Prometheus. What it says of the ledger
// is read at each scrape, so it covers every process that shares the ledger and survives
// a restart.
package metrics

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const (
	readTimeout = 10 * time.Second
	shareWindow = 7 * 24 * time.Hour
)

// Config is what the metrics are about.
type Config struct {
	Ledger                    *ledgerfile.Ledger
	Accounts                  []Account
	HourlyPoints, DailyPoints int
}

// An Account has gauges of its own.
type Account struct {
	Label   string // "" if they are to have no account label
	Login   *session.Keeper
	Auditor *audit.Auditor
}

// Metrics is the handler of /metrics. It checks no password.
type Metrics struct {
	config   Config
	latency  *prometheus.HistogramVec
	requests *prometheus.CounterVec
}

// New returns the metrics of a service.
func New(c Config) *Metrics {
	m := &Metrics{
		config: c,
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "bskyguard_request_duration_seconds", Help: "Time that the gateway took to answer the agent, the PDS's time included.",
		}, []string{"kind"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bskyguard_requests_total", Help: "The agent's requests, by the status of the gateway's answer.",
		}, []string{"kind", "status"}),
	}
	m.latency.WithLabelValues(string(gateway.KindWrite)) // A rate needs the series to start at zero.
	return m
}

// Observe counts one request to the gateway.
func (m *Metrics) Observe(kind gateway.Kind, status int, took time.Duration) {
	m.latency.WithLabelValues(string(kind)).Observe(took.Seconds())
	m.requests.WithLabelValues(string(kind), strconv.Itoa(status)).Inc()
}

// ServeHTTP fails the scrape if the ledger cannot be read. Zeros would look healthy.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
	defer cancel()
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.latency, m.requests)
	if err := m.config.read(ctx, promauto.With(registry)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

func (c Config) read(ctx context.Context, out promauto.Factory) error {
	counts, err := c.Ledger.Counts(ctx)
	if err != nil {
		return err
	}
	items := out.NewGaugeVec(prometheus.GaugeOpts{Name: "bskyguard_items", Help: "Items in the ledger, by state. Rejected includes drafts that were withdrawn or edited."}, []string{"state"})
	for _, state := range ledgerfile.States() {
		items.WithLabelValues(string(state)).Set(float64(counts.States[state]))
	}
	refusals := out.NewCounterVec(prometheus.CounterOpts{Name: "bskyguard_refusals_total", Help: "Recorded refusals that a guard had a part in."}, []string{"guard"})
	for guard, n := range counts.Refusals {
		refusals.WithLabelValues(guard).Add(float64(n))
	}
	waiting, err := c.Ledger.Pending(ctx)
	oldest := out.NewGauge(prometheus.GaugeOpts{Name: "bskyguard_oldest_waiting_seconds", Help: "Age of the oldest draft that awaits approval, or 0."})
	if len(waiting) > 0 {
		oldest.Set(max(0, c.Ledger.Now().Sub(waiting[0].Sealed).Seconds()))
	}
	for _, account := range c.Accounts {
		err = cmp.Or(err, c.readAccount(ctx, out, account))
	}
	return err
}

func (c Config) readAccount(ctx context.Context, out promauto.Factory, account Account) error {
	gauge := func(name, help, window string, value float64) {
		labels := prometheus.Labels{"account": account.Label, "window": window}
		maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
		out.NewGauge(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}).Set(value)
	}
	did, _ := account.Login.Account()
	hour, day, pointsErr := c.Ledger.PointsSpent(ctx, did)
	pause, pauseErr := c.Ledger.PausedFor(ctx, did)
	shares, sharesErr := c.Ledger.Shares(ctx, did, c.Ledger.Now().Add(-shareWindow))
	const spent, limit = "Write points that the account used in the last hour or day.", "Write points that the account may use in an hour or a day."
	gauge("bskyguard_points_spent", spent, "hour", float64(hour))
	gauge("bskyguard_points_spent", spent, "day", float64(day))
	gauge("bskyguard_points_limit", limit, "hour", float64(c.HourlyPoints))
	gauge("bskyguard_points_limit", limit, "day", float64(c.DailyPoints))
	gauge("bskyguard_paused", "1 while the owner has paused the account's writes.", "", oneIf(pause != nil))
	gauge("bskyguard_login_up", "1 unless the login to the account has failed.", "", oneIf(account.Login.Health() == nil))
	gauge("bskyguard_audit_up", "1 unless the latest look at the account's repo failed.", "", oneIf(account.Auditor.Err() == nil))
	for _, share := range shares { // There is none until the repo has been read.
		gauge("bskyguard_guarded_ratio", "Share of the last week's writes to the repo that passed the guard.", "", share.Ratio)
		gauge("bskyguard_outside_writes", "The last week's writes to the repo that did not pass the guard.", "", float64(share.Outside))
	}
	return cmp.Or(pointsErr, pauseErr, sharesErr)
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
