// Package gateway is the server that an agent takes for its PDS. It holds the
// account's login, gives the agent tokens of its own, and passes on the requests
// that it lists. docs/gateway.md is its manual.
//
// It judges no write. Every request leaves through a guarded client, whose
// transport seals and checks it as it would for a Go agent.
package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/felixge/httpsnoop"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/semaphore"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/password"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/session"
	"github.com/bskyguard/bskyguard/internal/lookup"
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
	// Observe is told of each request once it has been answered.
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

// The limits of a request, by its kind.
const (
	maxLoginBytes  = 16 << 10
	maxWriteBytes  = 1_000_000   // the PDS's own limit
	maxUploadBytes = 300_000_000 // that of a video
	// maxUploads bounds memory, since an image is held there to be cleaned. A
	// further upload waits its turn.
	maxUploads = 4

	// writeTimeout covers a write's lookups, its attempts, and the search for
	// one whose answer was lost.
	writeTimeout = 30 * time.Second
	// streamTimeout is for a read or an upload, which can be a video.
	streamTimeout = 10 * time.Minute
)

// A Gateway is an [http.Handler] for one account.
type Gateway struct {
	Config
	did      syntax.DID
	password *password.Checker
	tokens   *tokens
	uploads  *semaphore.Weighted
}

// New returns the gateway that c describes.
func New(c Config) (*Gateway, error) {
	did, _ := c.Login.Account()
	tokens, err := newTokens(did, c.Agent, c.Dir)
	return &Gateway{Config: c, did: did, password: password.NewChecker(c.Agent), tokens: tokens, uploads: semaphore.NewWeighted(maxUploads)}, err
}

// ServeHTTP implements [http.Handler]. It logs a request with none of its parameters,
// headers or body. Reads that went well are too many to be worth it.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m, err := findMethod(r)
	var failure []slog.Attr
	answer := httpsnoop.CaptureMetricsFn(w, func(w http.ResponseWriter) {
		if err == nil {
			err = g.serve(w, r, m)
		}
		if err != nil {
			e := answerTo(err, m.kind)
			e.write(w)
			failure = []slog.Attr{slog.String("error", e.Name), slog.String("batch", e.Batch), slog.String("cause", e.cause)}
			failure = slices.DeleteFunc(failure, func(a slog.Attr) bool { return a.Value.String() == "" })
		}
	})
	g.Observe(m.kind, answer.Code, answer.Duration)

	level := slog.LevelInfo
	if answer.Code >= http.StatusInternalServerError {
		level = slog.LevelWarn
	} else if err == nil && (m.kind == KindRead || m.kind == KindMCP) {
		return
	}
	attrs := []slog.Attr{slog.String("method", cmp.Or(m.nsid, string(m.kind))), slog.Int("status", answer.Code), slog.Duration("took", answer.Duration)}
	g.Log.LogAttrs(r.Context(), level, "request", append(attrs, failure...)...)
}

// serve answers r, or returns the error to answer with.
func (g *Gateway) serve(w http.ResponseWriter, r *http.Request, m method) error {
	// Even a public method needs a token if it names a service: a PDS signs what it passes on to one.
	isAnonymous := r.Header.Get("Authorization") == "" && r.Header.Get(lookup.ProxyHeader) == ""
	if m.access == loggedIn || m.access == public && !isAnonymous {
		if _, err := g.tokens.verify(bearer(r), accessScope); err != nil {
			return err
		}
	}
	if err := g.checkProxy(r); err != nil {
		return err
	}
	timeout := writeTimeout
	switch m.kind {
	case KindMCP:
		timeout = drainTimeout
	case KindRead, KindUpload:
		timeout = streamTimeout
		// The server's deadlines suit a small request. Lifting them fails only where there are none.
		deadline, control := time.Now().Add(timeout), http.NewResponseController(w)
		_ = control.SetReadDeadline(deadline)
		_ = control.SetWriteDeadline(deadline)
	}
	// A write also ends if the agent hangs up. The guard then knows that its caller
	// never got the result, and takes an equal request for a repeat.
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	defer cancel()
	return m.serve(g, w, call{r.WithContext(ctx), m.nsid})
}

// A call is a request for a method that the gateway offers.
type call struct {
	*http.Request
	nsid string // as the PDS is to get it
}

// readBody returns the body of c, unless it has more than limit bytes.
func (c call) readBody(w http.ResponseWriter, limit int64) ([]byte, error) {
	if c.ContentLength > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, c.Body, limit))
	if err != nil && !errors.As(err, new(*http.MaxBytesError)) {
		return nil, fail(http.StatusBadRequest, "InvalidRequest", "the body did not arrive whole")
	}
	return body, err
}

func (g *Gateway) serveMCP(w http.ResponseWriter, c call) error {
	if origin := c.Header.Get("Origin"); origin != "" && !isOwnOrigin(origin, c.Host) {
		return fail(http.StatusForbidden, "Forbidden", "a web page may not call the tools; send no Origin header")
	}
	// A client may try without a token first, and that is no guess.
	if token := bearer(c.Request); token == "" || !g.password.Check(token) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return fail(http.StatusUnauthorized, "AuthenticationRequired", "send the agent's password as a bearer token")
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

// bearer returns r's bearer token, or "".
func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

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
	m, _ := findMethod(r) // Any gateway refuses what is no method.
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

const (
	// maxConnections also bounds how many passwords can be tried at once. A
	// further connection waits until one has closed.
	maxConnections = 512
	maxHeaderBytes = 64 << 10
	// drainTimeout is longer than any write or tool call may take.
	drainTimeout = time.Minute
)

// Serve serves h on l, with limits that suit an open port, until ctx ends. Then
// it lets the requests in flight finish, for up to a minute, and returns nil.
func Serve(ctx context.Context, l net.Listener, h http.Handler, log *slog.Logger) error {
	server := &http.Server{
		Handler:           h,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      90 * time.Second,
		IdleTimeout:       2 * time.Minute, // longer than clients keep a connection, so none is closed under a write
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(l, maxConnections)) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	if errors.Is(server.Shutdown(drain), context.DeadlineExceeded) {
		log.Warn("stopping with requests unfinished")
		_ = server.Close() // Its error would be the listener's, which is closed.
	}
	return err
}
