package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/engine"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// Seal runs every guard over up to 200 items and records them as a batch. Under
// [batchctx.NewContext] of that batch, c may then send each item once. c is a
// guarded *Client, *xrpc.Client or *atclient.APIClient.
//
// A request matches an item if it is the same in account, kind, text and
// target. It may add createdAt, an rkey, langs, the reply root, and facets that
// only mark up what the text says. Seal anything more with [batchctx.Record].
//
// If the guards refuse, Seal returns the batch, for its receipt, and a
// [*RefusedError] with every violation. It also returns the batch with an
// [ErrUnavailable] that matches [batchctx.ErrNotYet], for [Resume]. After any other
// error, such as a malformed item, nothing is recorded and the batch is nil.
//
// If the very same items already wait for the owner, Seal returns their batch.
func Seal(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (*batchctx.Batch, error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	id, err := s.Seal(ctx, s.account, items)
	if id == "" {
		return nil, err
	}
	return (*batchctx.Batch)(draft.NewBatch(id)), err
}

// Send seals items and sends them. It fills in each record: strong refs, the
// reply root, createdAt, and facets for links, tags and mentions. The batch's
// posts go in one request, so they land all or none; the other items follow one
// by one. c is as for [Seal].
//
// The error is nil only if every item was sent, other than those the owner
// rejected. It joins the errors of the items, so errors.Is may hold for several
// of this package's errors, and the receipt says which item is in which state.
// The receipt is zero only if no batch was recorded.
//
// Send does not refresh an xrpc.Client's token, and it does not wait for the
// owner: an item that needs approval is only sealed. Either way, carry on with
// [Resume].
func Send(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.Receipt{}, err
	}
	id, err := s.SealToSend(ctx, s.account, items)
	if id == "" {
		return ledgerfile.Receipt{}, err
	}
	if err != nil {
		r, readErr := s.receipt(ctx, id)
		return r, errors.Join(err, readErr)
	}
	return s.resume(ctx, id)
}

// Resume sends what is left of a batch, in any process that has its ledger, and
// returns as [Send] does. An unknown item is looked for first, and only a create
// is ever sent again. Resuming a finished batch sends nothing. An item that was
// refused for a reason that has since cleared is checked again.
func Resume(ctx context.Context, c lexutil.LexClient, batchID string) (ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.Receipt{}, err
	}
	return s.resume(ctx, batchID)
}

// ResumeAll sends every item of the account that the owner has approved, or whose time
// has come, and that is not yet sent, and nothing else. It returns the receipt of each
// batch that had one, in the order in which they became due, and the errors of those that did not go through. If
// only names any batches, it leaves the others alone.
//
// Each batch is judged as under [WithSealedPolicy]. One whose seal names a guard
// in Go that c lacks is left as it is, with an error that says so.
func ResumeAll(ctx context.Context, c lexutil.LexClient, only ...string) ([]ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	batches := only
	if len(only) == 0 {
		approved, err := ledger.Query(ctx, s.Ledger, func(tx *ledger.Tx) ([]*ledger.Batch, error) { return tx.ApprovedBatches(s.account) })
		if err != nil {
			return nil, engine.Unavailable(err)
		}
		for _, b := range approved {
			batches = append(batches, b.ID)
		}
	}
	var receipts []ledgerfile.Receipt
	var errs []error
	for _, id := range batches {
		r, progress, err := s.sendRest(ctx, id, true)
		receipts = append(receipts, r)
		if err == nil {
			err = errors.Join(progress.Errs...)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("batch %s: %w", id, err))
		}
		if ctx.Err() != nil || s.TurnsAway(err) || errors.Is(err, ErrPaused) {
			break
		}
	}
	return receipts, errors.Join(errs...)
}

// Settle looks on the platform for each of the account's unknown items, and
// records those that it finds as sent. It sends nothing. It returns the receipt
// of every batch that had such an item, and the errors of lookups that failed.
//
// An item that is not found stays unknown, since it may yet arrive: [Resume]
// sends a create again safely, and [ledgerfile.Ledger.Resolve] takes a person's
// word for the rest.
func Settle(ctx context.Context, c lexutil.LexClient) ([]ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	batches, failed := s.Settle(ctx, s.account)
	var receipts []ledgerfile.Receipt
	for _, id := range batches {
		r, err := s.receipt(ctx, id)
		if err != nil {
			return receipts, err
		}
		receipts = append(receipts, r)
	}
	return receipts, failed
}

// resume sends what is left of a batch, and returns an error that agrees with the receipt.
func (s *session) resume(ctx context.Context, batchID string) (ledgerfile.Receipt, error) {
	r, progress, err := s.sendRest(ctx, batchID, false)
	if err != nil {
		return r, err
	}
	sent := r.Count(ledgerfile.Sent)
	if sent > 0 && sent+r.Count(ledgerfile.Rejected) == len(r.Items) {
		return r, nil
	}
	errs := progress.Errs
	if r.Count(ledgerfile.Unknown) > 0 && !errors.Is(errors.Join(errs...), ErrOutcomeUnknown) {
		errs = append(errs, fmt.Errorf("%w: %s", ErrOutcomeUnknown, r.Summary()))
	}
	errs = progress.WithUntried(errs, s.Ledger.Now())
	if len(errs) == 0 { // Another process changed the batch just now.
		return r, engine.Unavailable(errors.New(r.Summary()))
	}
	return r, errors.Join(errs...)
}

// sendRest has the engine resume a batch, and returns a receipt that is true even if
// the ledger failed meanwhile. Its error is one that kept it from starting.
func (s *session) sendRest(ctx context.Context, batchID string, onlyApproved bool) (ledgerfile.Receipt, *engine.Progress, error) {
	before, err := s.receipt(ctx, batchID)
	if err != nil {
		return before, nil, err
	}
	progress, err := s.Resume(ctx, s, s.account, batchID, onlyApproved)
	if err != nil {
		return before, nil, err
	}
	r, err := s.receipt(ctx, batchID)
	if err != nil {
		r = before
		for _, i := range progress.Unclear {
			r.Items[i].State, r.Items[i].Reason = ledgerfile.Unknown, "the ledger cannot be read"
		}
	}
	for i, result := range progress.Accepted {
		if it := &r.Items[i]; it.State != ledgerfile.Sent {
			it.State, it.Reason = ledgerfile.Sent, "the ledger has yet to record it"
			it.URI, it.CID, it.MessageID = syntax.ATURI(result.URI), result.CID, result.ID
		}
	}
	return r, progress, nil
}

// receipt reads a batch's receipt for up to a second after ctx has ended, since that
// is when a caller most needs it.
func (s *session) receipt(ctx context.Context, batchID string) (ledgerfile.Receipt, error) {
	late, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
	defer stop()
	r, err := (*ledgerfile.Ledger)(s.Ledger).Receipt(late, batchID)
	r.Batch = batchID
	return r, engine.LedgerError(batchID, err)
}
