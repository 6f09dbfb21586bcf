package guards

import (
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Repost refuses a repost unless its subject, fetched again just before the
// write, is still the version named and is a direct reply to one of the
// account's own posts.
type Repost struct {
	// Rule, if set, replaces "is a direct reply to one of the account's own
	// posts". It returns nil to allow the repost, or the reason to refuse.
	// The subject is still fetched, and must exist with the same CID.
	Rule func(subject batchctx.Fetched, facts batchctx.Facts) error

	_ struct{}
}

// Name returns "repost".
func (Repost) Name() string { return "repost" }

// Check implements [batchctx.Guard].
func (g Repost) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	if g.Rule != nil {
		r.Note = "custom rule"
	}
	for _, w := range writes {
		if w.Kind != batchctx.KindRepost {
			continue
		}
		switch objection, err := g.judge(w.Subject, facts); {
		case err != nil:
			r.Fail(w, err)
		case objection != nil:
			r.Refuse(fmt.Sprintf("%s of %s: %v", w, w.Subject.URI, objection), w)
		default:
			r.Pass(w)
		}
	}
	return r
}

func (g Repost) judge(ref batchctx.Ref, facts batchctx.Facts) (objection, err error) {
	const remedy = "; repost only direct replies to the account's own posts"
	subject, err := facts.Post(ref.URI)
	switch {
	case err != nil:
		return nil, err
	case subject == nil:
		return errors.New("it was deleted or cannot be seen yet; a later batch may find it"), nil
	case subject.Ref.CID != ref.CID:
		return fmt.Errorf("its CID is now %s, not %s; read it again and seal a new batch", subject.Ref.CID, ref.CID), nil
	case g.Rule != nil:
		return g.Rule(*subject, facts), nil
	case subject.Parent.URI == "":
		return errors.New("it is not a reply" + remedy), nil
	case subject.Parent.URI.Authority().String() != facts.Account().String():
		return fmt.Errorf("it is a reply to someone else, %s%s", subject.Parent.URI.Authority(), remedy), nil
	}
	// A parent is only its author's claim, and anyone can invent one.
	parent, err := facts.Post(subject.Parent.URI)
	if err == nil && parent == nil {
		return fmt.Errorf("its parent %s does not exist%s", subject.Parent.URI, remedy), nil
	}
	return nil, err
}
