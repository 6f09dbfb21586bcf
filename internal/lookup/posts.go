package lookup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Target is a record that a write points at.
type Target struct {
	URI syntax.ATURI
	// Fresh asks for getRecord's answer, which is the nearest to the repo
	// itself, and for each check to fetch its own.
	Fresh bool
}

// hasView reports whether getPosts can be asked. It fails on a URI with a handle.
func (t Target) hasView() bool {
	return !t.Fresh && t.URI.Collection() == operation.Posts && t.URI.RecordKey() != "" && t.URI.Authority().IsDID()
}

// A sighting is what the platform showed of a target.
type sighting struct {
	record  *batchctx.Fetched // nil if it showed nothing
	indexed bool              // getPosts showed it
	viewer  *postViewer       // nil unless getPosts showed it to the account
}

// Fetch looks up targets in as few requests as it can, and waits a moment for
// those that may be too new for the index. [Finder.Record] has the answers.
func (f *Finder) Fetch(ctx context.Context, targets []Target) {
	f.fetchPosts(ctx, distinct(targets, f.posts.lacks))
	awaitIndex(ctx, f, targets, func(t Target) bool {
		s, err := f.posts.get(t)
		return err == nil && s.record == nil && !f.hostLacks(t.URI)
	}, f.fetchPosts)
}

// Record returns a target's record, or nil if the platform shows none. It makes a
// request only if [Finder.Fetch] was not given the target.
func (f *Finder) Record(ctx context.Context, t Target) (*batchctx.Fetched, error) {
	if f.posts.lacks(t) {
		f.Fetch(ctx, []Target{t})
	}
	s, err := f.posts.get(t)
	return s.record, err
}

// fetchPosts asks about targets whether or not they have been asked about before.
func (f *Finder) fetchPosts(ctx context.Context, targets []Target) {
	var wg sync.WaitGroup
	var viewable []syntax.ATURI
	for _, t := range targets {
		if t.hasView() {
			viewable = append(viewable, t.URI)
		} else {
			wg.Go(func() { f.fetchRecord(ctx, t) })
		}
	}
	for uris := range slices.Chunk(viewable, perRequest) {
		wg.Go(func() { f.fetchViews(ctx, uris) })
	}
	wg.Wait()
}

func (f *Finder) fetchViews(ctx context.Context, uris []syntax.ATURI) {
	out, err := askAppView(ctx, f, "app.bsky.feed.getPosts", "uris", uris)
	var omitted []Target
	for _, uri := range uris {
		t := Target{URI: uri}
		i := slices.IndexFunc(out.Posts, func(v postView) bool { return v.URI == uri && v.CID != "" })
		switch {
		case err != nil && !errors.Is(err, errNoViews):
			f.posts.set(t, sighting{}, fmt.Errorf("fetching %s: %w", uri, err))
			// Asking the same server about the author would only fail again.
			_, _ = f.labels.ask(syntax.DID(uri.Authority()), func() (label, error) { return unseen, err })
		case i >= 0:
			f.notePost(out.Posts[i])
		// Once getRecord has had its say, only the index has news to give.
		case err != nil || f.posts.lacks(t):
			omitted = append(omitted, t)
		}
	}
	each(omitted, func(t Target) { f.fetchRecord(ctx, t) })
}

// notePost also notes the author, which spares a lookup. A repo is indexed in
// order, so the view has every label that is older than the post.
func (f *Finder) notePost(v postView) {
	record, err := operation.ReadFetched(batchctx.Ref{URI: v.URI, CID: v.CID}, v.Record)
	f.posts.set(Target{URI: v.URI}, sighting{record, true, v.Viewer}, err)
	f.labels.set(v.Author.DID, v.Author.label(), nil)
	f.blocks.set(v.Author.DID, v.Author.Viewer, nil)
}

func (f *Finder) fetchRecord(ctx context.Context, t Target) {
	var s sighting
	r, err := f.visible(ctx, t.URI)
	if r != nil {
		s.record, err = operation.ReadFetched(batchctx.Ref{URI: t.URI, CID: r.CID}, r.Value)
	} else if err == nil {
		_, _ = f.askHost(ctx, t.URI) // If it cannot say, the absence stays unexplained.
	}
	f.posts.set(t, s, err)
}
