package guardedxrpc

import (
	"cmp"
	"context"
	"errors"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

// Check returns what each guard and lint makes of items, with the error that
// [Seal] would return. It records nothing and authorises nothing, so it suits a
// draft that has yet to be paid for with a model call or a review.
func Check(ctx context.Context, c lexutil.LexClient, items ...batchctx.Item) (results []batchctx.Result, err error) {
	s, err := login(ctx, c)
	if err != nil {
		return nil, err
	}
	results, _, err = s.Check(ctx, s.account, items)
	return results, err
}

// CheckOffline is [Check] with no client and no network, under the guards and
// the ledger in opts. What a guard could not judge without the platform is in
// its Result's Undecided, and is no error.
//
// If account is "", the ledger's history of that account cannot count. A handle
// shows as "did:unresolved:" and the handle.
func CheckOffline(ctx context.Context, account syntax.DID, items []batchctx.Item, opts ...Option) (results []batchctx.Result, err error) {
	e, err := newConfig(opts).engine(lookup.Platform{})
	if err != nil {
		return nil, err
	}
	results, _, err = e.Check(ctx, cmp.Or(account, lookup.Unresolved+"self"), items)
	if results != nil && errors.Is(err, ErrUnavailable) {
		return results, nil
	}
	return results, err
}

// KnownBot says what the known-bot guard would make of an account, named by its
// DID or its handle: the ledger's latest verdict or, if there is none, whether
// it labels itself a bot.
func KnownBot(ctx context.Context, c lexutil.LexClient, account string) (v batchctx.Verdict, err error) {
	s, err := openSession(c)
	if err != nil {
		return v, err
	}
	return s.KnownBot(ctx, account)
}
