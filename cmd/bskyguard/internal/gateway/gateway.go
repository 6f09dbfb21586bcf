// Package gateway is the server that an agent takes for its PDS. It holds the
// account's login, gives the agent tokens of its own, and passes on the requests
// that it lists. docs/gateway.md is its manual.
//
// It judges no write. Every request leaves through a guarded client, whose
// transport seals and checks it as it would for a Go agent.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/felixge/httpsnoop"
	"golang.org/x/sync/semaphore"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// MCPPath is where the gateway serves the MCP tools.
const MCPPath = "/mcp"

// A Config is what a Gateway is made of.
type Config struct {
	Login *session.Keeper
	// Client is signed by Login, and guarded with AutoSeal.
	Client *atclient.APIClient
	// Ledger is Client's.
	Ledger *ledgerfile.Ledger
	// Identifier is a name that the agent may log in with, besides the
	// account's handle and DID.
	Identifier string
	Agent      password.Agent
	// Dir is where to remember the agent's sessions that have been ended.
	Dir string
	// Services are what Atproto-Proxy may name, besides the AppView and chat.
	Services func() []string
	MCP      func() http.Handler
	Log      *slog.Logger
	// Observe, if set, is told of each request once it has been answered.
	Observe func(kind Kind, status int, took time.Duration)
}

// A Kind is one of a few classes of request, fit to label a metric.
type Kind string

// The kinds of request.
const (
	KindSession Kind = "session"
	KindRead    Kind = "read"
	KindWrite   Kind = "write" // of a record or a message
	KindUpload  Kind = "upload"
	KindSetting Kind = "setting" // a procedure that reaches nobody else
	KindMCP     Kind = "mcp"
	KindOther   Kind = "other" // nothing that the gateway offers
)

// A Gateway is an [http.Handler] for one account.
type Gateway struct {
	Config
	password *password.Checker
	tokens   *tokens
	uploads  *semaphore.Weighted
}

// New returns the gateway that c describes.
func New(c Config) (*Gateway, error) {
	did, _ := c.Login.Account()
	tokens, err := newTokens(did, c.Agent, c.Dir)
	return &Gateway{Config: c, password: password.NewChecker(c.Agent), tokens: tokens, uploads: semaphore.NewWeighted(maxUploads)}, err
}

// ServeHTTP implements [http.Handler].
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m := findMethod(r)
	var failure *apiError
	answer := httpsnoop.CaptureMetricsFn(w, func(w http.ResponseWriter) {
		if failure = g.serve(w, r, m); failure != nil {
			failure.write(w)
		}
	})
	if g.Observe != nil {
		g.Observe(m.kind, answer.Code, answer.Duration)
	}
	g.log(r.Context(), m, answer, failure)
}

// serve answers r, or returns the error to answer with.
func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, m method) *apiError {
	if m.refusal != nil {
		return m.refusal
	}
	if m.needsToken(r) {
		if _, failure := g.tokens.verify(bearer(r), accessScope); failure != nil {
			return failure
		}
	}
	if failure := g.checkProxy(r); failure != nil {
		return failure
	}
	return m.serve(g, w, call{r, m.nsid})
}

// A call is a request for a method that the gateway offers.
type call struct {
	*http.Request
	nsid string // as the PDS is to get it
}

func (g *Gateway) serveMCP(w http.ResponseWriter, c call) *apiError {
	if origin := c.Header.Get("Origin"); origin != "" && !isOwnOrigin(origin, c.Host) {
		return &apiError{status: http.StatusForbidden, Name: "Forbidden", Message: "a web page may not call the tools; send no Origin header"}
	}
	// A client may try without a token first, and that is no guess.
	if token := bearer(c.Request); token == "" || !g.password.Check(token) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return unauthorized("AuthenticationRequired", "send the agent's password as a bearer token")
	}
	g.MCP().ServeHTTP(w, c.Request)
	return nil
}

// isOwnOrigin reports whether origin is the gateway at host. Without TLS a domain
// name proves nothing, since any site can point its own at this machine.
func isOwnOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	if err != nil || !strings.EqualFold(u.Host, host) {
		return false
	}
	return u.Scheme == "https" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()) != nil
}

// log records a request with none of its parameters, headers or body. Reads that
// went well are too many to be worth it.
func (g *Gateway) log(ctx context.Context, m method, answer httpsnoop.Metrics, failure *apiError) {
	level := slog.LevelInfo
	if answer.Code >= http.StatusInternalServerError {
		level = slog.LevelWarn
	} else if failure == nil && (m.kind == KindRead || m.kind == KindMCP) {
		return
	}
	attrs := []slog.Attr{slog.String("method", cmp.Or(m.nsid, string(m.kind))), slog.Int("status", answer.Code), slog.Duration("took", answer.Duration)}
	if failure != nil {
		for _, a := range []slog.Attr{slog.String("error", failure.Name), slog.String("batch", failure.Batch), slog.String("cause", failure.cause)} {
			if a.Value.String() != "" {
				attrs = append(attrs, a)
			}
		}
	}
	g.Log.LogAttrs(ctx, level, "request", attrs...)
}

// bearer returns r's bearer token, or "".
func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
