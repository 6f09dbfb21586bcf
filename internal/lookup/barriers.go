package lookup

import (
	"context"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// An approach is a reply to a post, or a quote of one.
type approach struct {
	post  syntax.ATURI
	root  syntax.ATURI // of a reply's thread, as the write has it
	quote bool
}

func (a approach) target() Target     { return Target{URI: a.post} }
func (a approach) author() syntax.DID { return syntax.DID(a.post.Authority()) }

// gated returns the post whose gate governs a.
func (a approach) gated() syntax.ATURI {
	if a.quote {
		return a.post
	}
	return a.root
}

// gate returns the URI that such a gate must have.
func (a approach) gate() syntax.ATURI {
	collection, post := "/app.bsky.feed.threadgate/", a.gated()
	if a.quote {
		collection = "/app.bsky.feed.postgate/"
	}
	return syntax.ATURI("at://" + post.Authority().String() + collection + post.RecordKey().String())
}

// approaches returns those of w that someone else's gate or block could stop.
func (f Findings) approaches(w batchctx.Write) (all []approach) {
	if w.Collection != operation.Posts {
		return nil
	}
	for _, a := range []approach{{post: w.Parent.URI, root: w.Root.URI}, {post: w.Quote.URI, quote: true}} {
		if a.post != "" && a.target().hasView() && (!f.owns(a.post) || a.gated() != "" && !f.owns(a.gated())) {
			all = append(all, a)
		}
	}
	return all
}

func (f Findings) owns(uri syntax.ATURI) bool { return uri.Authority().String() == f.account.String() }

// fetchBarriers finds out why the AppView did not show the posts of approaches,
// which have been fetched. A view says all by itself.
func (f *Finder) fetchBarriers(ctx context.Context, found Findings, approaches []approach) {
	unshown := func(a approach) bool {
		s, err := f.posts.get(a.target())
		return err == nil && !s.indexed && !f.noViews.Load()
	}
	var authors []syntax.DID
	for _, a := range distinct(approaches, unshown) {
		if !found.owns(a.post) {
			authors = append(authors, a.author())
		}
	}
	f.eachProfile(ctx, distinct(authors, f.blocks.lacks), func(syntax.DID, *profileView, error) {})

	// A post that only its PDS has seen is no reason to wait, unless it has a gate:
	// then only the AppView can say whom that lets in.
	each(distinct(approaches, unshown), func(a approach) {
		s, _ := f.posts.get(a.target())
		if blocks, err := f.blocks.get(a.author()); s.record != nil && !found.owns(a.gated()) && blocks == (blockState{}) && (err == nil || found.owns(a.post)) {
			_, _ = f.gates.ask(a.gate(), func() (bool, error) { return f.shutsOut(ctx, a.gate()) })
		}
	})
	var gated []Target
	for _, a := range approaches {
		if shuts, _ := f.gates.get(a.gate()); shuts {
			gated = append(gated, a.target())
		}
	}
	awaitIndex(ctx, f, gated, func(t Target) bool { return unshown(approach{post: t.URI}) }, f.fetchPosts)
}

// shutsOut reports whether there is a gate at uri that may keep anyone out. One
// that only hides replies or detaches quotes does not.
func (f *Finder) shutsOut(ctx context.Context, uri syntax.ATURI) (bool, error) {
	r, err := f.visible(ctx, uri)
	if r == nil {
		return false, err
	}
	var gate struct {
		Allow          []jsontext.Value `json:"allow"` // empty lets nobody reply
		EmbeddingRules []jsontext.Value `json:"embeddingRules"`
	}
	err = json.Unmarshal(r.Value, &gate)
	return gate.Allow != nil || len(gate.EmbeddingRules) > 0, err
}

// Barriers implements [batchctx.Facts].
func (f Findings) Barriers(w batchctx.Write) (reply, quote batchctx.Barrier, err error) {
	for _, a := range f.approaches(w) {
		barrier, failure := f.barrier(a)
		if err = errors.Join(err, f.about(a.post.String(), failure)); a.quote {
			quote = barrier
		} else {
			reply = barrier
		}
	}
	return reply, quote, err
}

func (f Findings) barrier(a approach) (batchctx.Barrier, error) {
	s, err := f.finder.posts.get(a.target())
	switch {
	case errors.Is(err, errUnasked) && f.owns(a.post):
		return batchctx.BarrierNotApplicable, nil // It follows a post of its own batch, which is judged for both.
	case err != nil:
		return batchctx.BarrierUnknown, err
	case s.viewer != nil && (a.quote && s.viewer.EmbeddingDisabled || !a.quote && s.viewer.ReplyDisabled):
		return batchctx.BarrierGate, nil
	}
	blocks, err := f.finder.blocks.get(a.author())
	switch {
	case blocks.BlockedBy:
		return batchctx.BarrierBlockedBy, nil
	case blocks.Blocking != "":
		return batchctx.BarrierBlocking, nil
	case s.viewer != nil:
		return batchctx.BarrierNone, nil
	case s.indexed, f.finder.noViews.Load():
		return batchctx.BarrierUnknown, nil
	case err != nil && !f.owns(a.post):
		return batchctx.BarrierUnknown, err
	}
	switch shuts, err := f.finder.gates.get(a.gate()); {
	case shuts:
		return batchctx.BarrierUnknown, fmt.Errorf("it has a gate, and %w", batchctx.ErrNotYet)
	case err != nil && !errors.Is(err, errUnasked):
		return batchctx.BarrierUnknown, err
	}
	return batchctx.BarrierUnknown, nil
}
