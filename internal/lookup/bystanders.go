package lookup

import (
	"context"
	"errors"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// notifiedAncestors is how many of the posts above a reply have their authors told of it.
const notifiedAncestors = 4

// Bystanders returns whom w involves without speaking to them: the authors of its
// thread and of the posts above its parent, the account through which it likes,
// reposts or follows, and one that it puts on a list. batch is all of w's batch.
// With an error it still returns those that it knows.
func (f Findings) Bystanders(w batchctx.Write, batch []batchctx.Write) ([]syntax.DID, error) {
	named := []string{w.Root.URI.Authority().String(), w.Via.URI.Authority().String(), listed(w)}
	above, err := f.ancestors(w, batch)
	for _, uri := range above {
		named = append(named, uri.Authority().String())
	}
	return f.others(named), f.about("the posts above "+w.Parent.URI.String(), err)
}

// listed returns the account that w adds to a list or verifies, or "".
func listed(w batchctx.Write) string {
	if w.Collection != "app.bsky.graph.listitem" && w.Collection != "app.bsky.graph.verification" {
		return ""
	}
	var record struct {
		Subject string `json:"subject"`
	}
	_ = json.Unmarshal(w.Record, &record) // A delete has no record, and the server rejects one of another shape.
	return record.Subject
}

// ancestors returns the posts above w, nearest first, as far as a reply notifies or
// the platform shows them. With an error, the last is the one that could not be read.
func (f Findings) ancestors(w batchctx.Write, batch []batchctx.Write) (above []syntax.ATURI, err error) {
	for uri := w.Parent.URI; uri != ""; {
		above = append(above, uri)
		if uri == w.Root.URI || len(above) == notifiedAncestors {
			break
		}
		if i := slices.IndexFunc(batch, func(own batchctx.Write) bool { return own.URI == uri && operation.HasText(own.Kind) }); i >= 0 {
			uri = batch[i].Parent.URI
			continue
		}
		s, err := f.finder.posts.get(Target{URI: uri})
		if s.record == nil {
			return above, err
		}
		uri = s.record.Parent.URI
	}
	return above, nil
}

// fetchAncestors reads one more post above each reply in every round. It does not
// wait for the index, since those are older than a post that has been seen.
func (f *Finder) fetchAncestors(ctx context.Context, found Findings, due, batch []batchctx.Write) {
	for range notifiedAncestors - 1 {
		var next []Target
		for _, w := range due {
			if above, err := found.ancestors(w, batch); errors.Is(err, errUnasked) {
				next = append(next, Target{URI: above[len(above)-1]})
			}
		}
		f.fetchPosts(ctx, distinct(next, f.posts.lacks))
	}
}
