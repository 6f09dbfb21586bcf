package compose

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// threads holds what the next post of each thread answers.
type threads map[*draft.Thread]threadEnd

type threadEnd struct {
	length     int
	last, root batchctx.Ref
}

// link points a post of a thread at the one before it.
func (t threads) link(spec draft.Spec, r *references) error {
	end := t[spec.Thread]
	if spec.Thread != nil && spec.Position != end.length {
		return badInputf("it is post %d of a thread; seal a thread's posts once each, together and in order", spec.Position+1)
	}
	if spec.Position > 0 {
		r.target, r.root = end.last, end.root
	}
	return nil
}

func (t threads) extend(spec draft.Spec, op operation.Op, root batchctx.Ref, account syntax.DID) {
	if spec.Thread == nil {
		return
	}
	cid, _ := op.CID() // Provisional until the post has its createdAt.
	last := batchctx.Ref{URI: op.URI(account), CID: cid}
	if root.URI == "" {
		root = last
	}
	t[spec.Thread] = threadEnd{spec.Position + 1, last, root}
}
