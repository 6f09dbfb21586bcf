package gateway

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/golang-jwt/jwt/v5"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
)

// A Mux serves the gateways of several accounts on one port. It must not be empty.
//
// It trusts nothing: it passes a request to the gateway that the request claims to be
// for, and that gateway checks the claim. One that is for none goes to the first, which
// refuses it unless it is a public read.
type Mux []*Gateway

// ServeHTTP implements [http.Handler].
func (m Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if len(m) == 1 {
		m[0].ServeHTTP(w, r)
		return
	}
	token, name := bearer(r), claimedAccount(r)
	i := slices.IndexFunc(m, func(g *Gateway) bool {
		return g.isAccount(name) || name == "" && password.Matches(g.Agent.Hash, token)
	})
	if i < 0 { // A public read should not fail for one account's dead server.
		i = slices.IndexFunc(m, func(g *Gateway) bool { return g.Login.Health() == nil })
	}
	m[max(i, 0)].ServeHTTP(w, r)
}

// claimedAccount returns the account that r logs in to, has a token of, or asks about.
// It returns "" for MCP, where the password alone says whose agent is calling.
func claimedAccount(r *http.Request) string {
	m := findMethod(r)
	if m.kind == KindMCP {
		return ""
	}
	if m.nsid == createSession {
		body, _ := io.ReadAll(io.LimitReader(r.Body, maxLoginBytes+1)) // The gateway refuses one that is cut short.
		r.Body = io.NopCloser(bytes.NewReader(body))
		var in struct{ Identifier string }
		_ = json.Unmarshal(body, &in)
		return in.Identifier
	}
	var claimed jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(bearer(r), &claimed); err == nil {
		return claimed.Subject
	}
	query := r.URL.Query()
	return cmp.Or(query.Get("repo"), query.Get("did"), query.Get("handle"), query.Get("identifier"))
}
