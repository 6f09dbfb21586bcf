package guardedxrpc

import (
	"cmp"
	"context"
	"errors"

	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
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
	var verdict error
	err = s.guard.judge(ctx, s.ledger, s.finder(), s.account, items, func(_ *journal.Tx, seal *journal.Entry, missing error) {
		results, verdict = seal.Checks, verdictOn("", seal.Checks, missing)
	})
	return results, cmp.Or(err, verdict)
}

// CheckOffline is [Check] with no client and no network, under the guards and
// the ledger in opts. What a guard could not judge without the platform is in
// its Result's Undecided, and is no error.
//
// If account is "", the ledger's history of that account cannot count. A handle
// shows as "did:unresolved:" and the handle.
func CheckOffline(ctx context.Context, account syntax.DID, items []batchctx.Item, opts ...Option) (results []batchctx.Result, err error) {
	c := newConfig(opts)
	j, err := c.journal()
	if err != nil {
		return nil, err
	}
	err = c.judge(ctx, j, lookup.Offline(), cmp.Or(account, lookup.Unresolved+"self"), items, func(_ *journal.Tx, seal *journal.Entry, _ error) {
		results = seal.Checks
	})
	if violations := journal.Violations(results); len(violations) > 0 {
		return results, &RefusedError{Violations: violations}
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
	f := s.finder()
	did, err := parseAccount(ctx, f, account)
	if errors.As(err, new(badInput)) {
		return v, refuse("", ruleItem, err.Error())
	} else if err != nil {
		return v, unavailable(err)
	}
	recorded := false
	if err := decide(ctx, s.ledger, func(tx *journal.Tx) error { v, recorded = tx.Verdict(did); return nil }); err != nil || recorded {
		return v, err
	}
	v.Bot, err = f.LabelsItselfBot(ctx, did)
	return v, unavailable(err)
}
