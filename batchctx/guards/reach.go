package guards

import (
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Reach refuses a reply that a threadgate shuts out, a quote that a postgate
// forbids, and either where the account or the post's author blocks the other.
// The PDS would store such a post, and the AppView would hide it.
//
// Reach abstains where the AppView cannot be asked as the account, as under a
// narrow OAuth scope.
type Reach struct{ _ struct{} }

// Name returns "reach".
func (Reach) Name() string { return "reach" }

// Check implements [batchctx.Guard].
func (Reach) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		reply, quote, err := facts.Barriers(w)
		before := len(r.Violations)
		if why := obstacle(reply, reason{"the thread's threadgate does not let the account reply", "the thread's author has limited who can reply"}); why.model != "" {
			r.RefuseWith(*finding(fmt.Sprintf("%s answers %s, and would be hidden: %s; drop it", w, w.Parent.URI, why.model),
				"It answers ", w.Parent.URI, ", and nobody would see it: ", why.owner, "."), w)
		}
		if why := obstacle(quote, reason{"its postgate forbids quotes", "its author does not allow quotes"}); why.model != "" {
			r.RefuseWith(*finding(fmt.Sprintf("%s quotes %s, which would be hidden: %s; drop the quote", w, w.Quote.URI, why.model),
				"It quotes ", w.Quote.URI, " that readers would not be shown: ", why.owner, "."), w)
		}
		switch {
		case len(r.Violations) > before:
		// The caller of a plain indigo call has no batch to resume.
		case err != nil && (!w.Whole || !errors.Is(err, batchctx.ErrNotYet)):
			r.Fail(w, err)
		case reply == batchctx.BarrierUnknown || quote == batchctx.BarrierUnknown:
			r.Abstain(w)
		case reply == batchctx.BarrierNone || quote == batchctx.BarrierNone:
			r.Pass(w)
		}
	}
	return r
}

// A reason is one clause, in the model's words and in the owner's.
type reason struct{ model, owner string }

// obstacle puts b into words, which are empty if it hides nothing.
func obstacle(b batchctx.Barrier, gate reason) reason {
	switch b {
	case batchctx.BarrierGate:
		return gate
	case batchctx.BarrierBlockedBy:
		return reason{"its author blocks the account", "its author has blocked your account"}
	case batchctx.BarrierBlocking:
		return reason{"the account blocks its author", "your account has blocked its author"}
	default:
		return reason{}
	}
}
