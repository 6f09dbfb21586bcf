package guardedxrpc

import (
	"cmp"
	"net/http"
	"sync/atomic"

	"github.com/bluesky-social/indigo/atproto/atclient"
	lru "github.com/hashicorp/golang-lru/v2"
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
