package guardedxrpc

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	defaultTimeout = 30 * time.Second // indigo's
	maxBackoff     = 10 * time.Second
	maxRetryAfter  = 30 * time.Second
)

// retryable marks the error of an attempt that is known to have stored nothing
// so far.
type retryable struct{ error }

func (r retryable) Unwrap() error { return r.error }

// retry has go-retryablehttp repeat whole attempts, so that each looks at the
// platform and passes the guards afresh. Only creates are repeated: their rkey
// makes a second copy impossible.
func (w *write) retry(ctx context.Context) (resp *response, err error) {
	repeatable := !signed(w.caller) && !slices.ContainsFunc(w.request.Ops, func(op operation.Op) bool { return op.Action != operation.Create })
	client := w.guard.retrier(roundTripFunc(func(*http.Request) (*http.Response, error) {
		resp, err = w.try(ctx)
		return &http.Response{Body: http.NoBody}, nil
	}))
	// The client drains the responses that it retries and drops the last when
	// ctx ends, so it is handed none: the latest stays in resp and err.
	client.CheckRetry = func(context.Context, *http.Response, error) (bool, error) {
		_, failed := err.(retryable) //nolint:errorlint // Only send marks it, outermost.
		_, throttled := retryAfter(ctx, resp)
		return repeatable && (failed || throttled) && ctx.Err() == nil, nil
	}
	client.Backoff = func(minWait, maxWait time.Duration, attempt int, _ *http.Response) time.Duration {
		if wait, throttled := retryAfter(ctx, resp); throttled {
			return wait
		}
		return retryablehttp.DefaultBackoff(minWait, maxWait, attempt, nil)
	}
	req := &http.Request{Method: http.MethodPost, URL: w.caller.URL}
	if empty, _ := client.Do(&retryablehttp.Request{Request: req.WithContext(ctx)}); empty != nil {
		_ = empty.Body.Close()
	}
	return resp, err
}

// retryAfter returns the wait that a 429 asks for, if it is short enough.
func retryAfter(ctx context.Context, resp *response) (time.Duration, bool) {
	if resp == nil || resp.status != http.StatusTooManyRequests {
		return 0, false
	}
	seconds, err := strconv.ParseUint(resp.header.Get("Retry-After"), 10, 16)
	wait := time.Duration(seconds) * time.Second
	deadline, ok := ctx.Deadline()
	return wait, err == nil && wait <= maxRetryAfter && (!ok || wait < time.Until(deadline))
}

// retryingReads returns a transport that repeats a read after a 5xx or a lost
// connection. As in indigo, a 429 is the caller's to deal with.
func (t *Transport) retryingReads() http.RoundTripper {
	client := t.retrier(roundTripFunc(t.direct.RoundTrip))
	client.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if err == nil && resp.StatusCode == http.StatusTooManyRequests {
			return false, nil
		}
		again, _ := retryablehttp.DefaultRetryPolicy(ctx, resp, err)
		return again, nil
	}
	client.Backoff = func(minWait, maxWait time.Duration, attempt int, _ *http.Response) time.Duration {
		return retryablehttp.DefaultBackoff(minWait, maxWait, attempt, nil) // It would obey any Retry-After.
	}
	return &retryablehttp.RoundTripper{Client: client}
}

// retrier returns a client that logs nothing, follows no redirect and hands
// back the last response. Being a func, next has no idle connections for it to
// close when it gives up.
func (t *Transport) retrier(next roundTripFunc) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient:   &http.Client{Transport: next, CheckRedirect: stayPut},
		RetryMax:     t.retries,
		RetryWaitMin: t.retryWait,
		RetryWaitMax: max(t.retryWait, maxBackoff),
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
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
	inner.CheckRedirect = stayPut
	if inner.Transport != nil {
		inner.Transport = withoutRetries(inner.Transport)
	}
	return roundTripFunc(inner.Do)
}

func stayPut(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// defaultTransport is whatever http.DefaultTransport is at the time, as for an
// http.Client with no Transport. Tests replace it.
type defaultTransport struct{}

func (defaultTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return http.DefaultTransport.RoundTrip(req)
}

func (defaultTransport) CloseIdleConnections() { new(http.Client).CloseIdleConnections() }
