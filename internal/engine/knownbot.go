package engine

import (
	"context"
	"errors"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/compose"
	"github.com/bskyguard/bskyguard/internal/journal"
)

// KnownBot returns the ledger's latest verdict on an account, named by its DID or
// its handle. If there is none, it says whether the account labels itself a bot.
func (e *Engine) KnownBot(ctx context.Context, account string) (v batchctx.Verdict, err error) {
	f := e.Finder()
	did, err := compose.Account(ctx, f, account)
	if errors.As(err, new(compose.BadInput)) {
		return v, Refuse("", ruleItem, err.Error())
	} else if err != nil {
		return v, Unavailable(err)
	}
	recorded := false
	if err := e.Ledger.View(ctx, func(tx *journal.Tx) error { v, recorded = tx.Verdict(did); return nil }); err != nil || recorded {
		return v, Unavailable(err)
	}
	v.Bot, err = f.LabelsItselfBot(ctx, did)
	return v, Unavailable(err)
}
