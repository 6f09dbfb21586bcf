package guards

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// OncePerParent refuses a second reply to someone else's post, in any words,
// unless the first was deleted through the same ledger. It is off by default.
type OncePerParent struct{ _ struct{} }

// Name returns "once per parent".
func (OncePerParent) Name() string { return "once per parent" }

// Check implements [batchctx.Guard].
func (OncePerParent) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	first := map[syntax.ATURI]batchctx.Write{}
	for _, w := range addressed(writes) {
		if w.Kind != batchctx.KindReply {
			continue
		}
		if other, ok := first[w.Parent.URI]; ok {
			r.Refuse(fmt.Sprintf("%s and %s both answer %s; keep one", other, w, w.Parent.URI), other, w)
			continue
		}
		first[w.Parent.URI] = w
		switch answered, err := facts.Answered(w); {
		case err != nil:
			r.Fail(w, err)
		case answered:
			r.Refuse(fmt.Sprintf("%s answers %s, which the account has already answered; drop it", w, w.Parent.URI), w)
		default:
			r.Pass(w)
		}
	}
	return r
}
