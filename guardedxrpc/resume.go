package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/xrpc"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A delivery is the course of one Resume.
type delivery struct {
	batch    *journal.Batch // as last read
	tried    map[int]bool
	accepted map[int]operation.Result
	doubtful []int // tried, with no promise that nothing was sent
	errs     []error
}

// resume makes a request for each step of a batch. The requests go through the
// client like any other, so the transport checks them all.
func (s *session) resume(ctx context.Context, batchID string) (ledgerfile.Receipt, error) {
	before, err := s.receipt(ctx, batchID)
	if err != nil {
		return ledgerfile.Receipt{Batch: batchID}, err
	}
	d := delivery{tried: map[int]bool{}, accepted: map[int]operation.Result{}}
	for setbacks := 0; setbacks < 2; {
		b, err := s.ledger.Batch(ctx, batchID)
		if err != nil {
			d.errs = append(d.errs, fmt.Errorf("what is left of the batch: %w", ledgerError(batchID, err)))
			break
		}
		if err := sameAccount(b, s.account); err != nil {
			return before, err
		}
		d.batch = b
		next := nextStep(b, s.ledger.Now(), d.tried)
		if next.items == nil {
			break
		}
		results, err := s.take(ctx, b, next)
		d.note(next.items, results, err)
		if blocksAll(err) || len(d.tried) == len(b.Items) {
			break
		}
		// One item's trouble stops no other, but two in a row are an outage.
		// An item that was unknown already is no sign of one.
		if !errors.Is(err, ErrUnavailable) && !errors.Is(err, ErrOutcomeUnknown) {
			setbacks = 0
		} else if !next.unknown {
			setbacks++
		}
	}

	r, err := s.receipt(ctx, batchID)
	if err != nil {
		r = before
		for _, i := range d.doubtful {
			r.Items[i].State, r.Items[i].Reason = ledgerfile.Unknown, "the ledger cannot be read"
		}
	}
	// What the server said outranks a ledger that failed to record it.
	for i, result := range d.accepted {
		if it := &r.Items[i]; it.State != ledgerfile.Sent {
			it.State, it.Reason = ledgerfile.Sent, "the ledger has yet to record it"
			it.URI, it.CID, it.MessageID = syntax.ATURI(result.URI), result.CID, result.ID
		}
	}
	return r, d.verdict(r, s.ledger.Now())
}

func (d *delivery) note(items []int, results []operation.Result, err error) {
	numbers := make([]int, len(items))
	for n, i := range items {
		if d.tried[i], numbers[n] = true, i+1; err == nil {
			d.accepted[i] = results[n]
		} else if !errors.Is(err, ErrRefused) && !errors.Is(err, ErrUnavailable) {
			d.doubtful = append(d.doubtful, i)
		}
	}
	switch {
	case err == nil:
	case len(items) == 1:
		d.errs = append(d.errs, fmt.Errorf("item %d: %w", numbers[0], err))
	default:
		d.errs = append(d.errs, fmt.Errorf("items %s: %w", plain.List(numbers), err))
	}
}

// blocksAll reports whether the next request would only meet err too.
func blocksAll(err error) bool {
	status, name := 0, ""
	if e, ok := errors.AsType[*xrpc.Error](err); ok {
		status = e.StatusCode
	}
	if e, ok := errors.AsType[*xrpc.XRPCError](err); ok {
		name = e.ErrStr
	}
	if e, ok := errors.AsType[*atclient.APIError](err); ok {
		status, name = e.StatusCode, e.Name
	}
	return status == http.StatusTooManyRequests || status == http.StatusUnauthorized || name == "ExpiredToken" ||
		errors.As(err, new(*HeldError)) || errors.Is(err, ErrAwaitingApproval)
}

// verdict returns an error that agrees with the receipt.
func (d *delivery) verdict(r ledgerfile.Receipt, now time.Time) error {
	sent := r.Count(ledgerfile.Sent)
	if sent > 0 && sent+r.Count(ledgerfile.Rejected) == len(r.Items) {
		return nil
	}
	errs := d.errs
	if r.Count(ledgerfile.Unknown) > 0 && !errors.Is(errors.Join(errs...), ErrOutcomeUnknown) {
		errs = append(errs, fmt.Errorf("%w: %s", ErrOutcomeUnknown, r.Summary()))
	}
	if b := d.batch; b != nil {
		for _, state := range []journal.State{journal.Refused, journal.AwaitingApproval, journal.Expired, journal.Rejected} {
			untried := slices.DeleteFunc(b.In(now, state), func(i int) bool { return d.tried[i] })
			explained := state == journal.Rejected && len(errs) > 0 || state == journal.Refused && errors.Is(errors.Join(errs...), ErrRefused)
			if len(untried) > 0 && !explained {
				errs = append(errs, refuseByState(b, untried[0], now))
			}
		}
	}
	if len(errs) == 0 { // Another process changed the batch just now.
		return unavailable(errors.New(r.Summary()))
	}
	return errors.Join(errs...)
}
