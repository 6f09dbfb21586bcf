// Package metrics describes a running service to Prometheus. What it says of the ledger
// is read at each scrape, so it covers every process that shares the ledger and survives
// a restart.
package metrics

import (
	"context"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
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

var (
	items = prometheus.NewDesc("bskyguard_items", "Items in the ledger, by state.", []string{"state"}, nil)

	refusals = prometheus.NewDesc("bskyguard_refusals_total", "Recorded refusals that a guard had a part in.", []string{"guard"}, nil)
	oldest   = prometheus.NewDesc("bskyguard_oldest_waiting_seconds", "Age of the oldest draft that awaits approval, or 0.", nil, nil)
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
	http.Handler
	latency  *prometheus.HistogramVec
	requests *prometheus.CounterVec
}

// New returns the metrics of a service.
func New(c Config) *Metrics {
	// The default registry has the metrics of indigo's packages in it.
	registry := prometheus.NewRegistry()
	m := &Metrics{
		Handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		latency: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "bskyguard_request_duration_seconds", Help: "Time that the gateway took to answer the agent, the PDS's time included.",
		}, []string{"kind"}),
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "bskyguard_requests_total", Help: "The agent's requests, by the status of the gateway's answer.",
		}, []string{"kind", "status"}),
	}
	m.latency.WithLabelValues(string(gateway.KindWrite)) // A rate needs the series to start at zero.
	registry.MustRegister(m.latency, m.requests, collector(c))
	return m
}

// Observe counts one request to the gateway.
func (m *Metrics) Observe(kind gateway.Kind, status int, took time.Duration) {
	m.latency.WithLabelValues(string(kind)).Observe(took.Seconds())
	m.requests.WithLabelValues(string(kind), strconv.Itoa(status)).Inc()
}

type collector Config

// Describe describes nothing, since the labels depend on the accounts.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect fails the scrape if the ledger cannot be read. Zeros would look healthy.
func (c collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	all, err := c.read(ctx)
	if err != nil {
		all = []prometheus.Metric{prometheus.NewInvalidMetric(items, err)}
	}
	for _, m := range all {
		out <- m
	}
}

func (c collector) read(ctx context.Context) (all []prometheus.Metric, err error) {
	counts, err := c.Ledger.Counts(ctx)
	if err != nil {
		return nil, err
	}
	waiting, err := c.Ledger.Pending(ctx)
	if err != nil {
		return nil, err
	}
	for _, state := range ledgerfile.States() {
		all = append(all, prometheus.MustNewConstMetric(items, prometheus.GaugeValue, float64(counts.States[state]), string(state)))
	}
	for guard, n := range counts.Refusals {
		all = append(all, prometheus.MustNewConstMetric(refusals, prometheus.CounterValue, float64(n), guard))
	}
	var age time.Duration
	for _, r := range waiting {
		age = max(age, c.Ledger.Now().Sub(r.Sealed))
	}
	all = append(all, prometheus.MustNewConstMetric(oldest, prometheus.GaugeValue, age.Seconds()))
	for _, account := range c.Accounts {
		own, err := c.readAccount(ctx, account)
		if err != nil {
			return nil, err
		}
		all = append(all, own...)
	}
	return all, nil
}

func (c collector) readAccount(ctx context.Context, account Account) ([]prometheus.Metric, error) {
	did, _ := account.Login.Account()
	hour, day, err := c.Ledger.PointsSpent(ctx, did)
	if err != nil {
		return nil, err
	}
	shares, err := c.Ledger.Shares(ctx, did, c.Ledger.Now().Add(-shareWindow))
	if err != nil {
		return nil, err
	}
	pause, err := c.Ledger.PausedFor(ctx, did)
	gauge := func(name, help, window string, value float64) prometheus.Metric {
		labels := prometheus.Labels{"account": account.Label, "window": window}
		maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
		return prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
	}
	const spent, limit = "Write points that the account used in the last hour or day.", "Write points that the account may use in an hour or a day."
	all := []prometheus.Metric{
		gauge("bskyguard_points_spent", spent, "hour", float64(hour)),
		gauge("bskyguard_points_spent", spent, "day", float64(day)),
		gauge("bskyguard_points_limit", limit, "hour", float64(c.HourlyPoints)),
		gauge("bskyguard_points_limit", limit, "day", float64(c.DailyPoints)),
		gauge("bskyguard_paused", "1 while the owner has paused the account's writes.", "", oneIf(pause != nil)),
		gauge("bskyguard_login_up", "1 unless the login to the account has failed.", "", oneIf(account.Login.Health() == nil)),
		gauge("bskyguard_audit_up", "1 unless the latest look at the account's repo failed.", "", oneIf(account.Auditor.Err() == nil)),
	}
	for _, share := range shares { // There is none until the repo has been read.
		all = append(all,
			gauge("bskyguard_guarded_ratio", "Share of the last week's writes to the repo that passed the guard.", "", share.Ratio),
			gauge("bskyguard_outside_writes", "The last week's writes to the repo that did not pass the guard.", "", float64(share.Outside)))
	}
	return all, err
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
