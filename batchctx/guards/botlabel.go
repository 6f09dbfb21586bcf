package guards

import (
	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// BotLabel is a lint for an account that posts or messages, and whose profile lacks
// the self-label "bot" that Bluesky asks automated accounts to set. While it is only
// observed it judges one batch of each account, so the owner is told once.
type BotLabel struct{ _ struct{} }

// Name returns "bot label".
func (BotLabel) Name() string { return "bot label" }

// Check implements [batchctx.Guard].
func (BotLabel) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if !operation.HasText(w.Kind) {
			continue
		}
		switch labelled, err := facts.OwnLabel(); {
		case err != nil:
			r.Fail(w, err)
		case labelled:
			r.Pass(w)
		default:
			r.RefuseWith(*finding(`the account does not label itself a bot, as Bluesky asks; add the self-label "bot" to its profile`,
				"Your account is not marked as automated, as Bluesky asks. You can mark it in the Bluesky app's settings."), w)
			return r // Once is enough, and a refusal before the first write stops them all.
		}
	}
	return r
}
