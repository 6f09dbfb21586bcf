package page

import (
	"context"
	"encoding/json"
	"errors"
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
func (s *site) unwritable(ctx context.Context) error {
	s.probe.mu.Lock()
	defer s.probe.mu.Unlock()
	if time.Since(s.probe.at) >= probeEvery {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), healthTimeout)
		defer cancel()
		s.probe.err = s.Ledger.Writable(ctx)
		s.probe.at = time.Now()
	}
	return s.probe.err
}

// health needs no password, so it says which check failed and not why.
func (s *site) health(w http.ResponseWriter, r *http.Request) {
	var logins error
	for _, a := range s.Accounts {
		logins = errors.Join(logins, a.Login.Health())
	}
	status, checks := http.StatusOK, map[string]string{}
	for name, err := range map[string]error{
		"ledger": s.unwritable(r.Context()),
		"login":  logins,
	} {
		if checks[name] = "ok"; err != nil {
			status, checks[name] = http.StatusServiceUnavailable, "failing"
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(checks) // The caller has gone.
}

func (p *page) metrics(w http.ResponseWriter, r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	right := p.signedIn()
	if !right && strings.EqualFold(scheme, "Bearer") {
		var err error
		if right, err = p.isPassword(r, token); err != nil {
			return err
		}
	}
	if right {
		p.Metrics.ServeHTTP(w, r)
		return nil
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	http.Error(w, "give the owner's password as a bearer token", http.StatusUnauthorized)
	return nil
}
