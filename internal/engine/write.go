package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/ledger"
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
	Header http.Header // nil if the engine made the response
	Body   []byte
}

// A write is a Call, with how far it has come.
type write struct {
	Call
	account syntax.DID
	keys    []string      // of the request's operations
	seal    *ledger.Entry // the batch made of a request that had none, until it is recorded
	// asked is the operations of a request that came with no batch, as it had them.
	// Request has those that they turn out to stand for, such as the owner's edit.
	asked   []operation.Op
	empty   []syntax.ATURI    // see emptyAddresses
	matches matches           // as of the latest decision
	waiting operation.Waiting // set if the caller is told of success although its write waits
	// isBuiltOnDraft is set if the request's swapRecord named a put that waits.
	isBuiltOnDraft bool
	// missingGuard is the error to give if the batch was sealed under a guard in Go
	// that this client does not have.
	missingGuard error

	// These are what the call has found out that is not in the ledger.
	unfinished map[string]ledger.Claim      // other calls' equal claims, as they stood when this one began
	waited     map[string]time.Duration     // for another sender's answer, by claim
	searches   map[string]evidence          // by claim
	since      map[lookup.Sent]lookup.Since // what has happened after earlier writes
	uploaded   map[int]bool                 // the items whose blobs the PDS has been given
	gathered   *gathered                    // for the next decision only

	// awaited holds the claims that this call is waiting for, each with the function
	// that tells the other calls in the process that it has stopped.
	awaited map[string]func()

	attempts int // made by this call
	retries  int // of those, how many repeated one that failed
}

// Write sends a request's operations, each at most once, if its batch holds them
// and the guards pass them. A server's 4xx is a Response and not an error, so
// that the caller's own handling of it goes on working.
func (e *Engine) Write(ctx context.Context, call Call) (*Response, error) {
	// An http.Client that times out replaces the error, and the caller must
	// learn whether the write may have gone out.
	ctx, cancel := endEarly(ctx)
	defer cancel()
	w := &write{
		Call:     call,
		waited:   map[string]time.Duration{},
		searches: map[string]evidence{},
		since:    map[lookup.Sent]lookup.Since{},
		awaited:  map[string]func(){},
	}
	defer func() {
		for _, done := range w.awaited {
			done()
		}
	}()

	resp, err := e.run(ctx, w)
	denial, denied := errors.AsType[*lookup.Denial](err)
	switch {
	case denied && denial.WantsRefresh() && e.Platform.Token() != "":
		// A lookup found the token expired. The write would have too, and a
		// client refreshes its token only when it sees that answer.
		return Relay(denial), nil
	case err != nil && w.matches.any(ledger.Unknown) && !errors.Is(err, ErrOutcomeUnknown):
		return nil, outcomeUnknown(w.Batch, err)
	}
	return resp, err
}

// run is the loop that does a write's I/O. Each turn decides one step with the
// ledger locked, takes it with the lock released, and notes what it found.
func (e *Engine) run(ctx context.Context, w *write) (*Response, error) {
	if err := e.begin(ctx, w); err != nil {
		return nil, err
	}
	options := ledger.Options{Ahead: func(tx *ledger.Tx) { e.askAhead(tx, w) }}
	for {
		var next step
		err := e.lockedWith(ctx, options, func(tx *ledger.Tx) (err error) {
			d := &decision{Engine: e, write: w, tx: tx, equal: map[string][]*ledger.Claim{}}
			if next, err = d.decide(); d.accept(err) {
				next, err = step{action: respond}, nil
			}
			d.await(next)
			return err
		})
		if err != nil {
			return nil, err
		}

		switch next.action {
		case respond:
			return w.response()
		case waitForSender:
			sleep(ctx, senderPoll)
			w.waited[next.claim.ID] += senderPoll
		case search:
			found := searchFor(ctx, e.Finder(), next.claim)
			found.attempts = next.claim.Attempts
			w.searches[next.claim.ID], err = found, e.settle(ctx, next.claim, found)
		case lookAfter:
			e.lookAfter(ctx, w.account, next.sent, w.since)
		case upload:
			err = e.uploadAttempt(ctx, w, next.attempt)
		case gather:
			w.gathered, err = e.gather(ctx, w, next.attempt)
		case deliver:
			end := e.deliver(ctx, w, next.attempt, next.claim)
			wait, again := w.retryAfter(ctx, end, &e.Settings)
			switch {
			case again && sleep(ctx, wait):
				w.retries++
				clear(w.searches)
			case end.response != nil || end.err != nil:
				return end.response, end.err
			case w.matches.all(ledger.Sent):
				return w.response() // It does not ask the ledger again, which may be failing.
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// begin finds out whose write this is, checks that its operations can be read,
// and gives it a batch if it has none.
func (e *Engine) begin(ctx context.Context, w *write) (err error) {
	if w.Part.resumes() && w.Part.batch.ID != w.Batch || len(w.Part.items) != len(w.Request.Ops) {
		w.Part = Part{} // It is about some other request.
	}
	if w.Batch != "" {
		b := w.Part.batch
		if b == nil {
			if b, err = e.Ledger.Batch(ctx, w.Batch); err != nil {
				return LedgerError(w.Batch, err)
			}
		}
		if e.Policy, w.missingGuard, err = e.policyFor(ctx, b, w.Part.sealedPolicy); err != nil {
			return err
		}
	}
	f, blanker := e.Finder(), e.blanker(ctx)
	if w.account, err = f.Account(ctx, w.Request.Repo); err != nil {
		return Unavailable(err)
	}
	for i, op := range w.Request.Ops {
		op.Record, op.RKey = blanker.BlankJSON(op.Record), blanker.Blank(op.RKey)
		op.Collection, op.Convo = blanker.Blank(op.Collection), blanker.Blank(op.Convo)
		if op, err = compose.Resolved(ctx, f, w.account, op); err != nil {
			return inputError(w.Batch, RuleRequest, fmt.Errorf("operation %d: %w", i+1, err))
		}
		w.Request.Ops[i] = op
		w.keys = append(w.keys, op.Key(w.account))
	}
	if w.Batch != "" {
		return nil
	}
	return e.autoSeal(ctx, w)
}

// autoSeal makes the request a batch of its own. That is recorded along with its
// claim, so that the two share one wait for the disk.
func (e *Engine) autoSeal(ctx context.Context, w *write) (err error) {
	fingerprint := sha256.New()
	for i, op := range w.Request.Ops {
		fingerprint.Write([]byte(w.keys[i]))
		// A post's rkey only tells its time, but another record's may be its name.
		if op.Action == operation.Create && op.Collection != operation.Posts {
			fingerprint.Write([]byte(op.RKey))
		}
	}
	// This comes after the fingerprint, which must be the same once the post is stored.
	if w.Request.Route == operation.PutRecord {
		if err := e.putAsCreate(ctx, w.account, &w.Request); err != nil {
			return Unavailable(err)
		}
		w.keys[0] = w.Request.Ops[0].Key(w.account)
	}
	ask, err := e.buildOnDraft(ctx, w)
	if err != nil {
		return Unavailable(err)
	}
	if w.empty, err = e.emptyAddresses(ctx, w.account, w.Request.Ops); err != nil {
		return Unavailable(err)
	}
	var drafts []ledger.Draft
	for i, op := range w.Request.Ops {
		drafts = append(drafts, ledger.Draft{Op: compose.WithPostKey(op, e.Ledger.NewID), Key: w.keys[i], Whole: true, Ask: ask, Swap: w.Request.SwapRecord})
	}
	w.seal, err = e.newSeal(ledger.Entry{Account: w.account, Drafts: drafts, Auto: fmt.Sprintf("%.16x", fingerprint.Sum(nil))})
	if err != nil {
		return err
	}
	w.Batch, w.asked = w.seal.Batch, w.Request.Ops
	return cmp.Or(e.keepRules(ctx), e.listUploads(ctx, w.seal))
}

// response gives the caller the recorded results, as the server would have.
func (w *write) response() (*Response, error) {
	results := make([]operation.Result, len(w.matches))
	for n, m := range w.matches {
		results[n] = m.result
	}
	body, err := w.Request.Response(w.account, results, w.waiting)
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

// askAhead asks what a decision about a plain write asks of the ledger, so that a
// remote one can answer it all in one round trip. A question that is missing here is
// still answered, in a round trip of its own.
func (e *Engine) askAhead(tx *ledger.Tx, w *write) {
	account := w.account
	if w.seal == nil {
		_, _ = tx.Batch(w.Batch)
	} else {
		_, _ = tx.BatchOfRequest(w.seal.Auto)
	}
	for _, key := range w.keys {
		_, _ = tx.ClaimsByKey(account, key, tx.Now.Add(-repeatWindow))
	}
	_, _ = tx.PauseInForce(account)
	_, _ = e.fitsAt(tx, account, 0)
	e.Policy.AskAhead(tx, account, w.Request.Ops)
}

// endEarly returns a context that ends a little before ctx does, which leaves
// time to find out and say what happened.
func endEarly(ctx context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := ctx.Deadline()
	if !ok {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/10, time.Second)))
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
