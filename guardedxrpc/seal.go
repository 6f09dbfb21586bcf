package guardedxrpc

import (
	"context"

	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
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
