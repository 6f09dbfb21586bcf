package guardedxrpc

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/lookup/httplookup"
)

// deliver makes one attempt at a write that the engine has claimed, to the URL
// and with the headers of the caller's request.
func (t *Transport) deliver(ctx context.Context, caller *http.Request, body []byte) engine.Delivery {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var trace attemptTrace
	resp, err := t.post(markChecked(trace.attach(ctx, cancel), body), caller, body)
	if err != nil {
		return engine.Delivery{Err: err, NeverConnected: trace.neverConnected()}
	}
	defer resp.Body.Close()
	body, err = io.ReadAll(io.LimitReader(resp.Body, httplookup.MaxResponse))
	d := engine.Delivery{Response: &engine.Response{Status: resp.StatusCode, Header: resp.Header, Body: body}, Err: err}
	if resp.StatusCode/100 == 2 {
		return d
	}
	denial := httplookup.ReadDenial(resp, body, caller.Header)
	if d.Err = denial; resp.StatusCode/100 == 3 {
		d.Err = fmt.Errorf("%w: a write is not redirected; set the client's host to the account's PDS", denial)
	} else if denial.Lasting || resp.StatusCode == http.StatusTooManyRequests {
		d.Response = engine.Relay(denial) // Its message has gained a hint.
	}
	return d
}

// post is the only place from which a guarded write leaves.
func (t *Transport) post(ctx context.Context, caller *http.Request, body []byte) (*http.Response, error) {
	// With no GetBody, net/http can neither replay it nor follow a redirect.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "", io.NopCloser(bytes.NewReader(body)))
	if err != nil {
		return nil, err
	}
	req.URL, req.Host, req.ContentLength = new(*caller.URL), caller.Host, int64(len(body))
	copyHeaders(req, caller)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(attemptHeader, "1")
	resp, err := t.direct.RoundTrip(req)
	if err == nil && resp == nil {
		err = fmt.Errorf("%T returned neither a response nor an error", t.direct)
	} else if err == nil && resp.Body == nil {
		resp.Body = http.NoBody
	}
	return resp, err
}

// copyHeaders gives req the caller's headers, less those that are about its own
// body, its answer's encoding or sending it twice.
func copyHeaders(req, caller *http.Request) {
	for name, values := range caller.Header {
		switch strings.TrimPrefix(strings.ToLower(name), "x-") {
		case "content-type", "content-length", "accept-encoding", "idempotency-key":
		default:
			req.Header[name] = values
		}
	}
}
