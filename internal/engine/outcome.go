package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// attemptTimeout is how long an attempt waits for its answer if the caller
	// set no deadline.
	attemptTimeout = 30 * time.Second
	// ledgerTimeout is how long the recording of an outcome waits for the
	// ledger, whether or not the caller's context has ended.
	ledgerTimeout = 30 * time.Second
	// maxRetryAfter is the longest that a call waits out a 429.
	maxRetryAfter = 30 * time.Second
)

// A Delivery is what came back from one request.
type Delivery struct {
	Response *Response // nil if none came
	// Err is why the write was not accepted. It is a [*lookup.Denial] if the
	// server answered with anything but success.
	Err error
	// NeverConnected is set if the request certainly did not leave.
	NeverConnected bool
}

// An ending is what a call returns after an attempt. With neither a response nor
// an error, the attempt was stored but does not answer the whole call.
type ending struct {
	response *Response
	err      error
	// canRetry is set if the attempt failed and has stored nothing so far.
	canRetry bool
}

// deliver sends the operations of a claim, and records what came of it. The body
// is made from what was checked, and is never the caller's own bytes.
func (e *Engine) deliver(ctx context.Context, w *write, a attempt, c *ledger.Claim) ending {
	request := w.Request
	request.Ops = a.ops
	body, err := request.Stored().Body()
	d := Delivery{Err: cmp.Or(err, ctx.Err()), NeverConnected: true}
	if d.Err == nil {
		sending, cancel := attemptContext(ctx)
		d = w.Deliver(sending, body)
		cancel()
		w.attempts++
	}
	var results []operation.Result
	if d.Err == nil {
		results, d.Err = request.Results(d.Response.Body, c.Expected())
	}

	// A later attempt can be turned down because an earlier one did arrive.
	var found evidence
	if answer := d.answer(); answer == ledger.Unclear || answer == ledger.Declined && c.Attempts > 1 {
		found = searchFor(ctx, e.Finder(), c)
	}
	o := outcomeOf(d, results, found, c)
	o.Unreported = w.Part.forAnother
	o = e.recordOutcome(ctx, c, o, found)
	for position, n := range a.matches {
		w.matches[n].state = o.State
		if o.State == ledger.Sent {
			w.matches[n].result = o.Results[position]
			w.since[lookup.Sent{Result: o.Results[position]}] = lookup.Since{}
		}
	}
	return endingOf(w.Batch, d, found, o.State, len(a.matches) == len(w.matches) && slices.IsSorted(a.matches))
}

// attemptContext returns the context of one request. What is left of ctx's time
// when that ends is for the search.
func attemptContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if _, ok := ctx.Deadline(); !ok {
		return context.WithTimeout(ctx, attemptTimeout)
	}
	return endEarly(ctx)
}

// answer says what the delivery alone proves.
func (d Delivery) answer() ledger.Answer {
	switch {
	case d.Err == nil:
		return ledger.Accepted
	case d.NeverConnected, d.status()/100 == 4:
		return ledger.Declined
	}
	return ledger.Unclear
}

// status returns 0 if no response came.
func (d Delivery) status() int {
	if d.Response == nil {
		return 0
	}
	return d.Response.Status
}

// outcomeOf returns what an attempt and the search after it make of a claim.
func outcomeOf(d Delivery, results []operation.Result, found evidence, c *ledger.Claim) ledger.Outcome {
	o := ledger.Outcome{State: ledger.Unknown, Answer: d.answer()}
	// The PDS checks credentials before it counts points.
	if denial, ok := errors.AsType[*lookup.Denial](d.Err); d.NeverConnected || ok && denial.WantsRefresh() {
		o.Uncharged = true
	}
	switch {
	case o.Answer == ledger.Accepted:
		o.State, o.Results = ledger.Sent, results
	case found.stored:
		o.State, o.Results, o.Reason = ledger.Sent, c.Expected(), foundReason
	case o.Answer == ledger.Declined:
		o.State, o.Reason = ledger.Failed, d.Err.Error()
	default:
		o.Reason = fmt.Sprintf("%v; %v", d.Err, found.reason)
	}
	return o
}

// recordOutcome records an attempt's outcome even if ctx has ended, and returns
// it as the ledger has it. If the ledger fails, the claim stays unknown there,
// and the caller is still told the truth: a write that the server accepted must
// not look unsent.
func (e *Engine) recordOutcome(ctx context.Context, c *ledger.Claim, o ledger.Outcome, found evidence) ledger.Outcome {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
	defer cancel()
	// If a power cut loses the outcome, the claim is unknown again, and is looked for.
	options := ledger.Options{NoSync: true, Ahead: func(tx *ledger.Tx) {
		_, _ = tx.ClaimByID(c.ID)
		_, _ = tx.Batch(c.Batch)
	}}
	err := e.Ledger.UpdateWith(ctx, options, func(tx *ledger.Tx) error { return appendOutcome(tx, c, &o, found) })
	if err != nil {
		e.Log.ErrorContext(ctx, "outcome not recorded", "batch", c.Batch, "state", o.State, "err", err)
		if o.State == ledger.Failed && c.Attempts > 1 {
			o.State = ledger.Unknown
		}
	}
	return o
}

// appendOutcome appends o, and changes it to what the ledger then has.
func appendOutcome(tx *ledger.Tx, c *ledger.Claim, o *ledger.Outcome, found evidence) error {
	results, err := found.results(tx, c)
	if err != nil {
		return err
	}
	if results != nil {
		o.State, o.Results, o.Reason = ledger.Sent, results, foundReason
	}
	state, err := tx.RecordOutcome(c, *o)
	if err != nil {
		return err
	}
	current, err := tx.ClaimByID(c.ID)
	if current == nil || current.State != ledger.Sent {
		if o.State != ledger.Sent {
			o.State = state
		}
		return err
	}

	// Another sender has seen it through, and this caller is told so.
	if results, err = tx.ResultsOf(current); err != nil {
		return err
	}
	o.State, o.Results = ledger.Sent, results
	for position, write := range c.Writes {
		if current.Unreported(position) && !o.Unreported {
			tx.Append(reportEntry(c.Batch, write.Item, c, position, results[position]))
		}
	}
	return nil
}

// endingOf returns what the caller is told after an attempt that left its claim
// in state. whole says that the attempt was the caller's request, in its order.
func endingOf(batch string, d Delivery, found evidence, state ledger.State, whole bool) ending {
	switch {
	case d.Err == nil && whole:
		return ending{response: d.Response}
	case state == ledger.Sent:
		return ending{}
	case d.status()/100 == 4:
		return ending{response: d.Response} // The caller may want to refresh its token.
	case state == ledger.Failed:
		return ending{err: Unavailable(d.Err), canRetry: true}
	case found.reason == nil:
		return ending{err: outcomeUnknown(batch, d.Err)}
	}
	// A redirect would only come again, and a silent server has had its time.
	isPointless := d.status()/100 == 3 || errors.Is(d.Err, context.DeadlineExceeded)
	return ending{err: outcomeUnknown(batch, fmt.Errorf("%w; %w", d.Err, found.reason)), canRetry: found.absent && !isPointless}
}

// retryAfter says whether a call that would end so is to try again, and after
// what wait. Only creates are repeated: their rkey makes a second copy impossible.
func (w *write) retryAfter(ctx context.Context, end ending, s *Settings) (time.Duration, bool) {
	switch {
	case w.retries >= s.Retries, w.OneAttempt,
		slices.ContainsFunc(w.Request.Ops, func(op operation.Op) bool { return op.Action != operation.Create }):
		return 0, false
	case end.response != nil && end.response.Status == 429:
		seconds, err := strconv.ParseUint(end.response.Header.Get("Retry-After"), 10, 16)
		wait := time.Duration(seconds) * time.Second
		deadline, hasDeadline := ctx.Deadline()
		return wait, err == nil && wait <= maxRetryAfter && (!hasDeadline || wait < time.Until(deadline))
	}
	return s.Backoff(w.retries), end.canRetry
}
