package guardedxrpc

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// An exchange is one attempt under a claim, and what came back.
type exchange struct {
	answer  journal.Answer
	resp    *response          // nil unless Accepted or a 4xx
	results []operation.Result // if Accepted
	err     error              // why it was not Accepted
}

// forward sends the operations of a claim, which are the bytes that were
// checked, and never the caller's body.
func (w *write) forward(ctx context.Context, c *journal.Claim) exchange {
	request := w.request
	request.Ops = make([]operation.Op, len(c.Writes))
	for i, write := range c.Writes {
		request.Ops[i] = write.Op
	}
	body, err := request.Body()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		return exchange{answer: journal.Declined, err: err}
	}

	ctx, cancel := early(ctx) // The rest is for looking.
	defer cancel()
	var wire wiretap
	w.forwarded = true
	resp, err := w.guard.post(markChecked(wire.tap(ctx, cancel), body), w.caller, body)
	if err != nil {
		if wire.neverConnected() {
			return exchange{answer: journal.Declined, err: err}
		}
		return exchange{answer: journal.Unclear, err: err}
	}
	body, err = io.ReadAll(io.LimitReader(resp.Body, lookup.MaxResponse))
	_ = resp.Body.Close()

	x := exchange{answer: journal.Unclear}
	if resp.StatusCode/100 == 2 {
		if x.err = err; err == nil {
			x.results, x.err = request.Results(body, c.Expected())
		}
		if x.err == nil {
			x.answer, x.resp = journal.Accepted, &response{resp.StatusCode, resp.Header, body}
		}
		return x
	}
	switch denial := lookup.ReadDenial(resp, body, w.caller.Header); resp.StatusCode / 100 {
	case 3:
		x.err = fmt.Errorf("%w: a write is not redirected; set the client's host to the account's PDS", denial)
	case 4:
		x.answer, x.err, x.resp = journal.Declined, denial, &response{resp.StatusCode, resp.Header, body}
		if request.Route.IsChat() && denial.Name == "InvalidToken" {
			x.resp = relay(denial) // With its hint.
		}
	default:
		x.err = denial
	}
	return x
}

// post is the only place from which a guarded write leaves.
func (t *Transport) post(ctx context.Context, caller *http.Request, body []byte) (*http.Response, error) {
	// With no GetBody, net/http can neither replay it nor follow a redirect.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "", io.NopCloser(bytes.NewReader(body)))
	if err != nil {
		return nil, err
	}
	req.URL, req.Host, req.ContentLength = new(*caller.URL), caller.Host, int64(len(body))
	for name, values := range caller.Header {
		switch strings.TrimPrefix(strings.ToLower(name), "x-") {
		case "content-type", "content-length", "accept-encoding", "idempotency-key":
		default:
			req.Header[name] = values
		}
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := t.direct.RoundTrip(req)
	if err == nil && resp == nil {
		err = fmt.Errorf("%T returned neither a response nor an error", t.direct)
	} else if err == nil && resp.Body == nil {
		resp.Body = http.NoBody
	}
	return resp, err
}
