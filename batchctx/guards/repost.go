package guards

import (
	"cmp"
	"fmt"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// Repost refuses a repost unless its subject, fetched again just before the
// write, is still the version named and is a post that the account may repost:
// by default, a direct reply to one of its own posts.
type Repost struct {
	// Allow says what may be reposted. "" means [RepliesToOwn].
	Allow Repostable
	// Rule, if set, decides in place of Allow. It returns nil to allow the
	// repost, or the reason to refuse. The subject is still fetched, and must
	// exist with the same CID.
	Rule func(subject batchctx.Fetched, facts batchctx.Facts) error

	_ struct{}
}

// Repostable says which posts [Repost] lets the account repost.
type Repostable string

// The choices, strictest first.
const (
	RepliesToOwn Repostable = "own-replies" // direct replies to the account's own posts
	OwnPosts     Repostable = "own-posts"   // those, and the account's own posts
	AnyPost      Repostable = "any"         // any post that exists
)

// Name returns "repost".
func (Repost) Name() string { return "repost" }

// Validate reports an unknown Allow.
func (g Repost) Validate() error {
	return plain.CheckChoice(cmp.Or(g.Allow, RepliesToOwn), RepliesToOwn, OwnPosts, AnyPost)
}

// Check implements [batchctx.Guard].
func (g Repost) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	if g.Rule != nil {
		r.Note = "custom rule"
	}
	for _, w := range writes {
		if w.Kind != batchctx.KindRepost {
			continue
		}
		objection, err := g.objectionTo(w, facts)
		if objection != nil {
			objection.Message = fmt.Sprintf("%s of %s: %s", w, w.Subject.URI, objection.Message)
		}
		judge(&r, w, err, objection)
	}
	return r
}

func (g Repost) objectionTo(w batchctx.Write, facts batchctx.Facts) (objection *batchctx.Violation, err error) {
	remedy := "; repost only direct replies to the account's own posts"
	if g.Allow == OwnPosts {
		remedy = "; repost only the account's own posts and direct replies to them"
	}
	ref := w.Subject
	notAllowed := func(why string) *batchctx.Violation {
		return finding(why+remedy, "It reposts ", ref.URI, " that does not answer one of yours. Your policy can allow more reposts.")
	}
	subject, err := facts.Post(ref.URI)
	switch {
	case err != nil:
		return nil, err
	case subject == nil:
		return absent("it", "reposts", w, ref.URI, facts)
	// A draft that was made before its subject could be seen gets the CID when it is sent.
	case subject.Ref.CID != ref.CID && (w.Whole || ref.CID != ""):
		return finding(fmt.Sprintf("its CID is now %s, not %s; read it again and seal a new batch", subject.Ref.CID, ref.CID),
			"It reposts ", ref.URI, " that has changed since the agent read it."), nil
	case g.Rule != nil:
		if why := g.Rule(*subject, facts); why != nil {
			return finding(why.Error(), "It reposts ", ref.URI, " that your program's rule does not allow: ", why.Error(), "."), nil
		}
		return nil, nil
	case g.Allow == AnyPost, g.Allow == OwnPosts && isBy(ref, facts.Account()):
		return nil, nil
	case subject.Parent.URI == "":
		return notAllowed("it is not a reply"), nil
	case !isBy(subject.Parent, facts.Account()):
		return notAllowed("it is a reply to someone else, " + subject.Parent.URI.Authority().String()), nil
	}
	// A parent is only its author's claim, and anyone can invent one.
	parent, err := facts.Post(subject.Parent.URI)
	if err == nil && parent == nil {
		return notAllowed(fmt.Sprintf("its parent %s does not exist", subject.Parent.URI)), nil
	}
	return nil, err
}
