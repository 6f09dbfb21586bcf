package guards

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// KnownBot refuses a write that reaches an account with a bot verdict in the
// ledger, or one that labels itself a bot and has no verdict.
// [batchctx.Item.AllowBot] excuses one item.
type KnownBot struct {
	// Kinds limits the guard to those kinds of write. The zero value is all.
	Kinds KindSet

	_ struct{}
}

// Name returns "known bot".
func (KnownBot) Name() string { return "known bot" }

// Validate reports a kind of write that reaches nobody.
func (g KnownBot) Validate() error {
	reaching := []batchctx.Kind{
		batchctx.KindPost, batchctx.KindReply, batchctx.KindMessage, batchctx.KindLike, batchctx.KindRepost, batchctx.KindFollow,
	}
	for _, kind := range g.Kinds.List() {
		if !slices.Contains(reaching, kind) {
			return fmt.Errorf("%.40q is not a kind of write that reaches anyone; %s", kind, plain.Suggest(string(kind), reaching))
		}
	}
	return nil
}

// Check implements [batchctx.Guard].
func (g KnownBot) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if g.Kinds != (KindSet{}) && !slices.Contains(g.Kinds.List(), w.Kind) {
			continue
		}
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
				r.RefuseWith(botFinding(w, did, v), w)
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

func botFinding(w batchctx.Write, did syntax.DID, v batchctx.Verdict) batchctx.Violation {
	why, whyForOwner := "labels itself a bot", "says that it is a bot"
	if v.Count > 0 {
		why = fmt.Sprintf("has %s in the ledger (latest: %q)", plain.Count(v.Count, "bot verdict"), v.Reason)
		whyForOwner = "is on your list of bots"
	}
	return *finding(fmt.Sprintf("%s reaches %s, which %s; drop it, or give AllowBot a reason", w, did, why),
		"It would reach ", did, ", which ", whyForOwner, ". To let the agent write to it, allow that account.")
}
