package guardedxrpc

import (
	"context"
	"errors"

	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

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
	id, err := s.Seal(ctx, s.account, items)
	if id == "" {
		return ledgerfile.Receipt{}, err
	} else if err != nil {
		r, readErr := s.Receipt(ctx, id)
		r.Batch = id
		return r, errors.Join(err, readErr)
	}
	return s.Resume(ctx, s, s.account, id)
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
	return s.Resume(ctx, s, s.account, batchID)
}

// ResumeAll sends every item of the account that the owner has approved and that
// is not yet sent, and nothing else. It returns the receipt of each batch that
// had one, oldest first, and the errors of those that did not go through.
//
// Each batch is judged as under [WithSealedPolicy]. One whose seal names a guard
// in Go that c lacks is left as it is, with an error that says so.
func ResumeAll(ctx context.Context, c lexutil.LexClient) ([]ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	return s.ResumeAll(ctx, s, s.account)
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
	return s.Settle(ctx, s.account)
}
