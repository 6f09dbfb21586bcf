package page

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

const healthTimeout = 3 * time.Second

// health needs no password, so it says which check failed and not why.
func (p *page) health(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), healthTimeout)
	defer cancel()
	_, unreadable := p.Ledger.Version(ctx)
	status, checks := http.StatusOK, map[string]string{}
	for name, err := range map[string]error{
		"ledger": unreadable,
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
