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
		if why := obstacle(reply, "the thread's threadgate does not let the account reply"); why != "" {
			r.Refuse(fmt.Sprintf("%s answers %s, and would be hidden: %s; drop it", w, w.Parent.URI, why), w)
		}
		if why := obstacle(quote, "its postgate forbids quotes"); why != "" {
			r.Refuse(fmt.Sprintf("%s quotes %s, which would be hidden: %s; drop the quote", w, w.Quote.URI, why), w)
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

// obstacle puts b into words, or returns "" if it hides nothing.
func obstacle(b batchctx.Barrier, gate string) string {
	switch b {
	case batchctx.BarrierGate:
		return gate
	case batchctx.BarrierBlockedBy:
		return "its author blocks the account"
	case batchctx.BarrierBlocking:
		return "the account blocks its author"
	default:
		return ""
	}
}
