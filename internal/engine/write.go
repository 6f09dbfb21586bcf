package engine

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Call is one request to write, from whichever way in.
type Call struct {
	Request operation.Request
	// Batch is the sealed batch that must hold the request's operations. If it
	// is "", the request is sealed as a batch of its own.
	Batch string
	// Part says which items are meant, if Resume made the request.
	Part Part
	// OneAttempt is set if the caller's credentials are good for one request.
	OneAttempt bool
	// Deliver sends body as a request to the procedure, once.
	Deliver func(ctx context.Context, body []byte) Delivery
	// Upload stores a blob as the request's caller.
	Upload Uploader
}

// A Response is the answer for a write's caller, as a server gave it or would
// have.
type Response struct {
	Status int
	Header map[string][]string // nil if the engine made the response
	Body   []byte
}

// Write sends a request's operations, each at most once, if its batch holds them
// and the guards pass them. A server's 4xx is a Response and not an error, so
// that the caller's own handling of it goes on working.
func (e *Engine) Write(ctx context.Context, call Call) (resp *Response, err error) {
	// An http.Client that times out replaces the error, and the caller must
	// learn whether the write may have gone out.
	ctx, cancel := endEarly(ctx)
	defer cancel()
	w := &write{Call: call, attended: e.Ledger.Attended, attending: map[string]func(){}, remote: remoteOf(ctx)}
	defer func() {
		for _, done := range w.attending {
			done()
		}
	}()
	if err = e.begin(ctx, w); err == nil {
		resp, err = e.run(ctx, w)
	}

	denial, denied := errors.AsType[*lookup.Denial](err)
	switch {
	case denied && denial.WantsRefresh() && e.Platform.Token != "":
		// A lookup found the token expired. The write would have too, and a
		// client refreshes its token only when it sees that answer.
		return Relay(denial), nil
	case err != nil && w.matches.any(journal.Unknown) && !errors.Is(err, ErrOutcomeUnknown):
		return nil, outcomeUnknown(w.Batch, err)
	}
	return resp, err
}

// run is the loop that does a write's I/O. Each turn decides one step with the
// ledger locked, takes it with the lock released, and notes what was learnt.
func (e *Engine) run(ctx context.Context, w *write) (*Response, error) {
	for {
		var next step
		err := e.locked(ctx, func(tx *journal.Tx) (err error) {
			next, err = w.decide(tx, e.Settings, e.Ledger.NewID)
			w.attend(e.Ledger, next)
			return err
		})
		if err != nil {
			return nil, err
		}

		switch next.action {
		case answer:
			return w.answer()
		case waitForSender:
			sleep(ctx, senderPoll)
			w.learnt.waited[next.claim.ID] += senderPoll
		case search:
			w.learnt.searches[next.claim.ID], err = e.searchAndSettle(ctx, next.claim)
		case checkTwin:
			w.learnt.twins[next.twin], err = e.twinExists(ctx, next.twin)
		case upload:
			err = e.uploadAttempt(ctx, w, next.attempt)
		case gather:
			if w.learnt.facts, err = e.gather(ctx, w, next.attempt); err == nil {
				w.learnt.latest, err = e.latestMessages(ctx, next.attempt)
			}
		case deliver:
			end := e.attempt(ctx, w, next.attempt, next.claim)
			if wait, ok := w.retryAfter(end, e.Settings, timeLeft(ctx)); ok && sleep(ctx, wait) {
				w.retries++
				clear(w.learnt.searches)
			} else if end.response != nil || end.err != nil {
				return end.response, end.err
			} else if w.matches.all(journal.Sent) {
				return w.answer() // It does not ask the ledger again, which may be failing.
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// answer gives the caller the recorded results, as the server would have.
func (w *write) answer() (*Response, error) {
	results := make([]operation.Result, len(w.matches))
	for n, m := range w.matches {
		results[n] = m.result
	}
	body, err := w.Request.Response(w.account, results)
	if err != nil {
		return nil, outcomeUnknown(w.Batch, err)
	}
	return &Response{Status: 200, Body: body}, nil
}

// Relay returns a denial as the server gave it, with any hint that it gained.
func Relay(d *lookup.Denial) *Response {
	body, _ := json.Marshal(map[string]string{"error": d.Name, "message": d.Message}, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return &Response{d.Status, d.Header, body}
}
