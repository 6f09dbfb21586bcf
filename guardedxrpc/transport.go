package guardedxrpc

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/go-json-experiment/json"
	"github.com/hashicorp/go-retryablehttp"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Transport is the guard, as an [http.RoundTripper]. It takes the host and
// the credentials from each request.
//
// GET and HEAD pass, as do requests outside /xrpc/ and the procedures for
// sessions and private settings, and a blob without its metadata. A write of a
// record or a message needs its sealed item. Any other procedure is refused; see
// [AllowProcedure].
//
// A Transport is safe for concurrent use. The zero value sends nothing.
type Transport struct {
	*config

	base       http.RoundTripper // as given
	direct     http.RoundTripper // base, less any layer that sends a request twice
	retryReads bool              // as indigo does for a client with no http.Client
	lookups    *http.Client
	signer     *atclient.APIClient          // signs the lookups of an OAuth session
	password   atomic.Pointer[string]       // of the latest login
	replaced   *lru.Cache[string, struct{}] // the CIDs that uploads had before they were cleaned
}

// NewTransport returns a guard over base, for code that speaks HTTP itself. A
// nil base means [http.DefaultTransport]. If base is a guard, it is replaced.
func NewTransport(base http.RoundTripper, opts ...Option) *Transport {
	t := &Transport{config: newConfig(opts), base: base}
	if old, ok := base.(*Transport); ok {
		old = cmp.Or(old, new(Transport))
		t.base, t.retryReads = old.base, old.retryReads
	}
	if t.base == nil {
		t.base = defaultTransport{}
	}
	t.replaced, _ = lru.New[string, struct{}](maxReplaced) // It fails only for a size below 1.
	t.direct = withoutRetries(t.base)
	t.lookups = &http.Client{Transport: t.retryingReads(), Timeout: defaultTimeout}
	return t
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if t == nil || t.base == nil {
		closeBody(req)
		return nil, ErrNotGuarded
	}
	if req.Method == http.MethodGet || req.Method == http.MethodHead || req.Method == "" {
		if t.retryReads {
			return t.lookups.Transport.RoundTrip(req)
		}
		return t.base.RoundTrip(req)
	}
	route, err := t.classify(req)
	if err == nil && route == "" {
		return t.pass(t.notePassword(req))
	}

	defer closeBody(req)
	var resp *http.Response
	if err == nil {
		resp, err = t.write(req, route)
	}
	if err != nil {
		t.settings.Log.WarnContext(req.Context(), "write did not go through", "path", req.URL.EscapedPath(), "err", err)
	}
	return resp, err
}

// CloseIdleConnections passes the call on to the base transport.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		_ = req.Body.Close()
	}
}

const xrpcPath = "/xrpc/"

// classify returns the route of a write that is to be guarded, "" for a request
// that passes, or a refusal. Like the PDS, it ignores letter case and one
// trailing slash.
func (t *Transport) classify(req *http.Request) (operation.Route, error) {
	_, nsid, ok := cutXRPC(req.URL.EscapedPath())
	if !ok || req.URL.Opaque != "" {
		if _, _, hidden := cutXRPC(req.URL.Opaque + req.URL.Path); hidden || strings.Contains(req.URL.Opaque, "%") {
			return "", badRequest("its URL is opaque or escapes /xrpc/, so a server could read it otherwise; write the path plainly")
		}
		return "", nil
	}
	nsid = strings.TrimSuffix(nsid, "/")

	switch route := guardedRoute(nsid); {
	case route != "" && req.Method != http.MethodPost:
		return "", badRequest("%s takes POST, not %q", route, req.Method)
	case route != "" && req.Response != nil:
		return "", badRequest("a redirect to %s is not followed", route)
	case route != "":
		return route, nil
	case t.allowed[strings.ToLower(nsid)], passedAbove(req), slices.ContainsFunc(operation.Harmless(), func(s string) bool { return strings.EqualFold(s, nsid) }):
		return "", nil
	}
	return "", badRequest("the guard cannot check the procedure %.320q; to let it pass unchecked, add guardedxrpc.AllowProcedure(%.320[1]q)", nsid)
}

// cutXRPC cuts a path around its first "/xrpc/", in any letter case.
func cutXRPC(path string) (before, after string, found bool) {
	for i := 0; i+len(xrpcPath) <= len(path); i++ {
		if end := i + len(xrpcPath); strings.EqualFold(path[i:end], xrpcPath) {
			return path[:i], path[end:], true
		}
	}
	return path, "", false
}

// calls reports whether a PDS would take req for a call of a method.
func calls(req *http.Request, method string) bool {
	_, nsid, _ := cutXRPC(req.URL.EscapedPath())
	return strings.EqualFold(strings.TrimSuffix(nsid, "/"), method)
}

func guardedRoute(nsid string) operation.Route {
	for _, route := range operation.Routes() {
		if strings.EqualFold(string(route), nsid) {
			return route
		}
	}
	return ""
}

// marks are what this package says about a request to a guard that will meet it
// further down. They travel in the context because indigo, or the caller's own
// middleware, lies in between. None of them lets anything out unchecked.
type marks struct {
	// part says which items a request of Resume is for.
	part engine.Part
	// isKept is set on an upload that comes from the ledger, and need not be kept again.
	isKept bool

	// A client can end up with two guards: wrapping again replaces the outermost one,
	// but cannot reach one beneath middleware. The inner guard would refuse what the
	// outer one has already claimed, so it lets by that very request and no other.
	checkedBody []byte // of a write
	passedPath  string // of any other procedure
}

type marksKey struct{}

func marksOf(ctx context.Context) marks {
	m, _ := ctx.Value(marksKey{}).(marks)
	return m
}

// on returns ctx with m, in place of any marks that it had.
func (m marks) on(ctx context.Context) context.Context { return context.WithValue(ctx, marksKey{}, m) }

func markPassed(req *http.Request) *http.Request {
	return req.WithContext(marks{passedPath: req.URL.EscapedPath()}.on(req.Context()))
}

func passedAbove(req *http.Request) bool {
	path := marksOf(req.Context()).passedPath
	return path != "" && path == req.URL.EscapedPath()
}

const (
	defaultTimeout = 30 * time.Second // indigo's
	maxBackoff     = 10 * time.Second
)

// backoff returns the wait before retry n of a write or a lookup.
func (c *config) backoff(n int) time.Duration {
	return retryablehttp.DefaultBackoff(c.retryWait, max(c.retryWait, maxBackoff), n, nil)
}

// retryingReads returns a transport that repeats a read after a 5xx or a lost
// connection. As in indigo, a 429 is the caller's to deal with. Writes never go
// through it: only the engine repeats those.
func (t *Transport) retryingReads() http.RoundTripper {
	return &retryablehttp.RoundTripper{Client: &retryablehttp.Client{
		// As a func, the transport has no idle connections for the client to
		// close when it gives up.
		HTTPClient:   &http.Client{Transport: roundTripFunc(t.direct.RoundTrip), CheckRedirect: noRedirects},
		RetryMax:     t.settings.Retries,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		// The default would obey any Retry-After, which can be hours.
		Backoff: func(_, _ time.Duration, n int, _ *http.Response) time.Duration { return t.backoff(n) },
		CheckRetry: func(ctx context.Context, resp *http.Response, err error) (bool, error) {
			if err == nil && resp.StatusCode == http.StatusTooManyRequests {
				return false, nil
			}
			again, _ := retryablehttp.DefaultRetryPolicy(ctx, resp, err)
			return again, nil
		},
	}}
}

// withoutRetries returns what is under base's go-retryablehttp layer, which
// would send a write again without looking.
func withoutRetries(base http.RoundTripper) http.RoundTripper {
	layer, ok := base.(*retryablehttp.RoundTripper)
	if !ok {
		return base
	}
	if layer.Client == nil || layer.Client.HTTPClient == nil {
		return defaultTransport{}
	}
	inner := *layer.Client.HTTPClient // with its timeout and cookies
	inner.CheckRedirect = noRedirects
	if inner.Transport != nil {
		inner.Transport = withoutRetries(inner.Transport)
	}
	return roundTripFunc(inner.Do)
}

func noRedirects(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// defaultTransport is whatever http.DefaultTransport is at the time, as for an
// http.Client with no Transport. Tests replace it.
type defaultTransport struct{}

func (defaultTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(req)
}

func (defaultTransport) CloseIdleConnections() { new(http.Client).CloseIdleConnections() }

// maxLogin is far more than the body of any login.
const maxLogin = 16 << 10

// notePassword keeps the password of a login that passes through the guard, so
// that the secret guard can find it in a later write. It returns the request to
// send in place of req, whose body it has read.
func (t *Transport) notePassword(req *http.Request) *http.Request {
	if req.Body == nil || !calls(req, "com.atproto.server.createSession") {
		return req
	}
	// After an error the rest of the body is still sent, and fails again there.
	start, _ := io.ReadAll(io.LimitReader(req.Body, maxLogin))
	var login struct {
		Password string `json:"password"`
	}
	if json.Unmarshal(start, &login) == nil {
		t.password.Store(&login.Password)
	}
	again := *req
	again.Body = readCloser{io.MultiReader(bytes.NewReader(start), req.Body), req.Body}
	return &again
}

// credentials returns the secrets that the guard knows of without a client in
// hand. It does not ask an atclient for its tokens, since a refresh holds their
// lock while it uses the transport.
func (t *Transport) credentials(ctx context.Context) []string {
	all := slices.Clone(t.secrets)
	if password := t.password.Load(); password != nil {
		all = append(all, *password)
	}
	if t.signer != nil {
		if auth, ok := t.signer.Auth.(interface {
			Secrets(context.Context) []string
		}); ok {
			all = append(all, auth.Secrets(ctx)...)
		}
	}
	return all
}
