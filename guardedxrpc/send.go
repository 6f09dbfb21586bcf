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
// Send does not refresh an xrpc.Client's token, and under [RequireApproval] it
// only seals. Either way, carry on with [Resume].
func Send(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.Receipt{}, err
	}
	batch, err := s.seal(ctx, items)
	if batch == nil {
		return ledgerfile.Receipt{}, err
	} else if err != nil {
		r, readErr := s.receipt(ctx, batch.ID())
		r.Batch = batch.ID()
		return r, errors.Join(err, readErr)
	}
	return s.resume(ctx, batch.ID())
}

// Resume sends what is left of a batch, in any process that has its ledger, and
// returns as [Send] does. An unknown item is looked for first, and only a create
// is ever sent again. Resuming a finished batch sends nothing.
func Resume(ctx context.Context, c lexutil.LexClient, batchID string) (ledgerfile.Receipt, error) {
	s, err := login(ctx, c)
	if err != nil {
		return ledgerfile.Receipt{}, err
	}
	return s.resume(ctx, batchID)
}
