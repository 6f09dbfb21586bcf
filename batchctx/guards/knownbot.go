package guards

import (
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// KnownBot refuses a write that reaches an account with a bot verdict in the
// ledger, or one that labels itself a bot and has no verdict.
// [batchctx.Item.AllowBot] excuses one item.
type KnownBot struct{ _ struct{} }

// Name returns "known bot".
func (KnownBot) Name() string { return "known bot" }

// Check implements [batchctx.Guard].
func (KnownBot) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		targets, err := facts.Targets(w)
		if w.AllowBot != "" && (err != nil || len(targets) > 0) {
			r.Abstain(w)
			r.Note += fmt.Sprintf("%s allowed: %q. ", w, w.AllowBot)
			continue
		}
		refused := false
		for _, did := range targets {
			v, lookupErr := facts.Bot(did)
			if lookupErr != nil {
				err = lookupErr
			} else if v.Bot {
				r.Refuse(fmt.Sprintf("%s reaches %s, which %s; drop it, or give AllowBot a reason", w, did, why(v)), w)
				refused = true
			}
		}
		switch {
		case refused:
		case err != nil:
			r.Fail(w, err)
		case len(targets) > 0:
			r.Pass(w)
		}
	}
	return r
}

func why(v batchctx.Verdict) string {
	if v.Count == 0 {
		return "labels itself a bot"
	}
	return fmt.Sprintf("has %s in the ledger (latest: %q)", plain.Count(v.Count, "bot verdict"), v.Reason)
}
