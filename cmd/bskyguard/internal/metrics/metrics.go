// Package metrics describes a running service to Prometheus. What it says of the
// ledger is read at each scrape, so it covers every
// process that shares the ledger and survives a restart.
package metrics

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/gateway"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const readTimeout = 10 * time.Second

var (
	items = prometheus.NewDesc("bskyguard_items", "Items in the ledger, by state.", []string{"state"}, nil)

	refusals = prometheus.NewDesc("bskyguard_refusals_total", "Recorded refusals that a guard had a part in.", []string{"guard"}, nil)
	oldest   = prometheus.NewDesc("bskyguard_oldest_waiting_seconds", "Age of the oldest draft that awaits approval, or 0.", nil, nil)
	spent    = prometheus.NewDesc("bskyguard_points_spent", "Write points that the account used in the last hour or day.", []string{"window"}, nil)
	limit    = prometheus.NewDesc("bskyguard_points_limit", "Write points that the account may use in an hour or a day.", []string{"window"}, nil)
	paused   = prometheus.NewDesc("bskyguard_paused", "1 while the owner has paused every write.", nil, nil)
	loggedIn = prometheus.NewDesc("bskyguard_login_up", "1 unless the login to the account has failed.", nil, nil)
)

// Config is what the metrics are about.
type Config struct {
	Ledger                    *ledgerfile.Ledger
	Login                     *session.Keeper
	HourlyPoints, DailyPoints int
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

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{items, refusals, oldest, spent, limit, paused, loggedIn} {
		out <- d
	}
}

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
	account, _ := c.Login.Account()
	hour, day, err := c.Ledger.PointsSpent(ctx, account)
	if err != nil {
		return nil, err
	}
	pause, err := c.Ledger.Paused(ctx)
	if err != nil {
		return nil, err
	}

	gauge := func(d *prometheus.Desc, value int, labels ...string) {
		all = append(all, prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...))
	}
	for _, state := range ledgerfile.States() {
		gauge(items, counts.Items(state), string(state))
	}
	for guard, n := range counts.Refusals {
		all = append(all, prometheus.MustNewConstMetric(refusals, prometheus.CounterValue, float64(n), guard))
	}
	var age time.Duration
	for _, r := range waiting {
		age = max(age, c.Ledger.Now().Sub(r.Sealed))
	}
	all = append(all, prometheus.MustNewConstMetric(oldest, prometheus.GaugeValue, age.Seconds()))
	gauge(spent, hour, "hour")
	gauge(spent, day, "day")
	gauge(limit, c.HourlyPoints, "hour")
	gauge(limit, c.DailyPoints, "day")
	gauge(paused, oneIf(pause != nil))
	gauge(loggedIn, oneIf(c.Login.Health() == nil))
	return all, nil
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
