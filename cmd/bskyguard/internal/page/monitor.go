package page

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	healthTimeout = 3 * time.Second
	// A probe writes to the ledger, and anyone may ask for the health check.
	probeEvery = 2 * time.Second
)

// A probe is the latest test of whether the ledger can be written.
type probe struct {
	mu  sync.Mutex
	at  time.Time
	err error
}

// unwritable returns why the ledger could not record a send, or nil.
func (p *page) unwritable(ctx context.Context) error {
	p.probe.mu.Lock()
	defer p.probe.mu.Unlock()
	if time.Since(p.probe.at) >= probeEvery {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
		defer cancel()
		p.probe.err = p.Ledger.Writable(ctx)
		p.probe.at = time.Now()
	}
	return p.probe.err
}

// health needs no password, so it says which check failed and not why.
func (p *page) health(w http.ResponseWriter, r *http.Request) {
	status, checks := http.StatusOK, map[string]string{}
	for name, err := range map[string]error{
		"ledger": p.unwritable(r.Context()),
		"login":  p.Login.Health(),
	} {
		if checks[name] = "ok"; err != nil {
			status, checks[name] = http.StatusServiceUnavailable, "failing"
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(checks) // The caller has gone.
}

func (p *page) metrics(w http.ResponseWriter, r *http.Request) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if p.signedIn(r) || strings.EqualFold(scheme, "Bearer") && p.password.Check(token) {
		p.Metrics.ServeHTTP(w, r)
		return
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, "give the owner's password as a bearer token", http.StatusUnauthorized)
}
