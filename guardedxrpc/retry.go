package guardedxrpc

import (
	"context"
	"net/http"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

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
