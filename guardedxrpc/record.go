package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

// send makes one attempt under a claim and records what came of it. It returns
// the server's response if that is the caller's answer, and neither a response
// nor an error if p was stored and the answer must be put together.
func (w *write) send(ctx context.Context, p parcel, c *journal.Claim) (*response, error) {
	x := w.forward(ctx, c)
	var s sighting
	if x.answer == journal.Unclear || x.answer == journal.Declined && c.Attempts > 1 {
		s = look(ctx, w.finder(), c)
	}
	outcome := w.recordOutcome(ctx, c, x, s)
	for position, n := range p.slots {
		if w.slots[n].state = outcome.State; outcome.State == journal.Sent {
			w.slots[n].result = outcome.Results[position]
		}
	}

	switch {
	case x.answer == journal.Accepted && len(p.slots) == len(w.slots) && slices.IsSorted(p.slots):
		return x.resp, nil
	case outcome.State == journal.Sent:
		return nil, nil
	case x.answer == journal.Declined && x.resp != nil:
		return x.resp, nil // The caller may want to refresh its token.
	case outcome.State == journal.Failed:
		return nil, retryable{unavailable(x.err)}
	case s.doubt == nil:
		return nil, outcomeUnknown(w.batchID, x.err)
	}
	err := outcomeUnknown(w.batchID, fmt.Errorf("%w; %w", x.err, s.doubt))
	if d, ok := errors.AsType[*lookup.Denial](x.err); s.absent && (!ok || d.Status >= http.StatusInternalServerError) {
		return nil, retryable{err}
	}
	return nil, err
}

// recordOutcome records an attempt's outcome even if ctx has ended. If the
// ledger fails, the claim stays unknown there, and the caller is still told the
// truth: a write that the server accepted must not look unsent.
func (w *write) recordOutcome(ctx context.Context, c *journal.Claim, x exchange, s sighting) journal.Outcome {
	o := journal.Outcome{State: journal.Unknown, Answer: x.answer}
	switch {
	case x.answer == journal.Accepted:
		o.State, o.Results = journal.Sent, x.results
	case s.stored:
		o.State, o.Results, o.Reason = journal.Sent, c.Expected(), foundReason
	case x.answer == journal.Declined:
		o.State, o.Reason = journal.Failed, x.err.Error()
	default:
		o.Reason = fmt.Sprintf("%v; %v", x.err, s.doubt)
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultTimeout)
	defer cancel()
	err := w.ledger.Update(ctx, func(tx *journal.Tx) error {
		if results := s.results(tx, c); results != nil {
			o.State, o.Results, o.Reason = journal.Sent, results, foundReason
		}
		state := tx.Settle(c, o)
		if state == journal.Sent && o.State != journal.Sent { // Another sender saw it through.
			b, err := tx.Batch(c.Batch)
			if err != nil {
				return err
			}
			for _, write := range c.Writes {
				o.Results = append(o.Results, b.Items[write.Item].Result)
			}
		}
		if o.State != journal.Sent {
			o.State = state
		}
		return nil
	})
	if err != nil {
		w.guard.log.ErrorContext(ctx, "outcome not recorded", "batch", w.batchID, "state", o.State, "err", err)
		if o.State == journal.Failed && c.Attempts > 1 {
			o.State = journal.Unknown
		}
	}
	return o
}
