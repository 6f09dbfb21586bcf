package guards

import (
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// OptIn refuses a reply to, or a like or repost of, someone else's post that
// neither mentions the account nor answers it. That is what Bluesky asks of
// bots. It is off by default.
type OptIn struct{ _ struct{} }

// Name returns "opt-in".
func (OptIn) Name() string { return "opt-in" }

// Check implements [batchctx.Guard].
func (OptIn) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	account := facts.Account()
	for _, w := range writes {
		target := w.Subject
		if w.Kind == batchctx.KindReply {
			target = w.Parent
		}
		if target.URI.Collection() != operation.Posts || isBy(target, account) {
			continue
		}
		switch post, err := facts.Post(target.URI); {
		case err != nil:
			r.Fail(w, err)
		case post == nil:
			// A post that is too new to be seen may well hold the invitation.
			if gone, err := absent(fmt.Sprintf("%s: %s", w, target.URI), "is for", w, target.URI, facts); gone != nil {
				r.RefuseWith(*gone, w)
			} else {
				r.Fail(w, err)
			}
		case invites(post, account):
			r.Pass(w)
		default:
			r.RefuseWith(*finding(fmt.Sprintf("%s is uninvited: %s neither mentions the account nor answers it; drop it", w, target.URI),
				"It is for ", target.URI, " that neither mentions nor answers your account. Bluesky asks bots to wait until they are spoken to."), w)
		}
	}
	return r
}

func invites(post *batchctx.Fetched, account syntax.DID) bool {
	facets := operation.Op{Action: operation.Create, Collection: operation.Posts, Record: []byte(post.Record)}.Read(account).Facets
	return isBy(post.Parent, account) || slices.ContainsFunc(facets, func(f batchctx.Facet) bool { return f.Mention == account.String() })
}
