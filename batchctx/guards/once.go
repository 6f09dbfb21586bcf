package guards

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// OncePerParent finds a second reply to someone else's post, in any words, while the
// first waits for the owner or is still there. By default it only observes.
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
			r.RefuseWith(batchctx.Violation{
				Message: fmt.Sprintf("%s and %s both answer %s; keep one", other, w, w.Parent.URI),
				Owner:   batchctx.Say("It answers the same post as another draft that came with it."),
			}, other, w)
			continue
		}
		first[w.Parent.URI] = w
		switch earlier, err := facts.Answered(w); {
		case err != nil:
			r.Fail(w, err)
		case earlier == nil:
			r.Pass(w)
		case earlier.Waiting:
			r.RefuseWith(batchctx.Violation{
				Message: fmt.Sprintf("%s answers %s, and so does a draft that is waiting in batch %s; drop it", w, w.Parent.URI, earlier.Batch),
				Owner:   batchctx.Say("Another answer to the same post is already waiting."),
			}, w)
		default:
			r.RefuseWith(batchctx.Violation{
				Message: fmt.Sprintf("%s answers %s, which the account has already answered; to say more, reply to the account's own reply, %s", w, w.Parent.URI, earlier.URI),
				Owner:   batchctx.Say("You have already answered this, in ", earlier.URI, "."),
			}, w)
		}
	}
	return r
}
