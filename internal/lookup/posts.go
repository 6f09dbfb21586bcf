package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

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

// shown is what the platform showed of a target.
type shown struct {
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
		i := slices.IndexFunc(out.Posts, func(v postView) bool { return v.URI == uri.String() && v.CID != "" })
		switch {
		case err != nil && !errors.Is(err, errNoViews):
			f.posts.set(t, shown{}, fmt.Errorf("fetching %s: %w", uri, err))
			// Asking the same server about the author would only fail again.
			_, _ = f.labels.ask(syntax.DID(uri.Authority()), func() (label, error) { return unseen, err })
		case i >= 0:
			f.notePost(uri, out.Posts[i])
		// Once getRecord has had its say, only the index has news to give.
		case err != nil || f.posts.lacks(t):
			omitted = append(omitted, t)
		}
	}
	each(omitted, func(t Target) { f.fetchRecord(ctx, t) })
}

// notePost also notes the author, which spares a lookup. A repo is indexed in
// order, so the view has every label that is older than the post.
func (f *Finder) notePost(uri syntax.ATURI, v postView) {
	record, err := operation.ReadFetched(batchctx.Ref{URI: uri, CID: v.CID}, v.Record)
	f.posts.set(Target{URI: uri}, shown{record, true, v.Viewer}, err)
	f.labels.set(v.Author.DID, v.Author.label(), nil)
	f.blocks.set(v.Author.DID, v.Author.Viewer, nil)
}

func (f *Finder) fetchRecord(ctx context.Context, t Target) {
	var s shown
	r, err := f.visible(ctx, t.URI)
	if r != nil {
		s.record, err = operation.ReadFetched(batchctx.Ref{URI: t.URI, CID: r.CID}, r.Value)
	} else if err == nil {
		f.askHost(ctx, t.URI) // If it cannot say, the absence stays unexplained.
	}
	f.posts.set(t, s, err)
}

// perRequest is the most that getPosts and getProfiles take.
const perRequest = 25

// errNoViews means that the AppView cannot be asked as the account, so records
// must be read one by one.
var errNoViews = errors.New("the AppView does not answer this client")

// A postView is a post as the AppView shows it to the account.
type postView struct {
	URI    string         `json:"uri"`
	CID    string         `json:"cid"`
	Record jsontext.Value `json:"record"`
	Author profileView    `json:"author"`
	Viewer *postViewer    `json:"viewer"`
}

// postViewer is what a post's gates leave the account free to do.
type postViewer struct {
	ReplyDisabled     bool `json:"replyDisabled"`
	EmbeddingDisabled bool `json:"embeddingDisabled"`
}

// A profileView is an account as the AppView or the chat service shows it.
type profileView struct {
	DID    syntax.DID  `json:"did"`
	Handle string      `json:"handle"`
	Labels []labelView `json:"labels"`
	Viewer blockState  `json:"viewer"`
}

type labelView struct {
	Source string `json:"src"`
	Value  string `json:"val"`
}

// blockState covers blocks by list too.
type blockState struct {
	BlockedBy bool   `json:"blockedBy"`
	Blocking  string `json:"blocking"`
}

// label goes only by what the account says of itself, and not by any labeler.
func (p profileView) label() label {
	if slices.Contains(p.Labels, labelView{p.DID.String(), botLabel}) {
		return bot
	}
	return notBot
}

type views struct {
	Posts    []postView    `json:"posts"`
	Profiles []profileView `json:"profiles"`
}

// askAppView asks method about up to perRequest names. The answer silently leaves
// out whatever is deleted or not indexed yet, and posts behind a block.
func askAppView[S ~string](ctx context.Context, f *Finder, method syntax.NSID, param string, names []S) (views, error) {
	if f.noViews.Load() {
		return views{}, errNoViews
	}
	params := url.Values{}
	for _, name := range names {
		params.Add(param, string(name))
	}
	out, err := get[views](ctx, f, query{method: method, params: params, private: &Service{Host: f.platform.Host}, appView: true})
	switch d := denialOf(err); {
	case d.challengesProof():
		return out, err // The write is answered with it, and comes again.
	case d.WantsRefresh(), d.Name == "InvalidToken":
		// getRecord needs no token, so a batch can still be sealed. It is the
		// write that tells the caller to refresh, and then this is asked again.
		f.tokenRejected.Store(true)
	case d.unserved(), d.Status == 403, errors.Is(err, ErrUnsigned):
	default:
		return out, err
	}
	f.noViews.Store(true)
	return views{}, errNoViews
}

// longestLag is how far behind the index is believed ever to be. It is well under
// a batch's default life, so that an item whose target never comes ends as
// refused, with a reason, and does not merely expire.
const longestLag = 15 * time.Minute

// askHost asks the account's own PDS about uri, and notes the answer in f.hosted. That is
// an error unless the PDS hosts uri's repo. getRecord cannot tell that, since for any other
// repo it passes on the AppView's answer, which may be behind. listRecords never does.
func (f *Finder) askHost(ctx context.Context, uri syntax.ATURI) {
	_, _ = f.hosted.ask(uri, func() (*record, error) {
		rkey := uri.RecordKey()
		if rkey == "" {
			return nil, nil // It names an account or a collection.
		}
		// The list runs down from the cursor, and no rkey sorts between these two.
		page, err := f.listRecords(ctx, uri, 1, rkey.String()+"-")
		switch {
		case err != nil:
			return nil, err
		case page.Records == nil:
			return nil, errors.New("listRecords: the answer holds no list")
		case len(page.Records) == 0 || page.Records[0].URI.RecordKey() < rkey:
			return nil, nil
		case page.Records[0].URI.RecordKey() == rkey:
			return &page.Records[0], nil
		}
		return nil, errors.New("listRecords: the server has cursors of its own")
	})
}

func (f *Finder) hostLacks(uri syntax.ATURI) bool {
	r, err := f.hosted.get(uri)
	return err == nil && r == nil
}

func (f *Finder) hostHolds(uri syntax.ATURI) bool {
	r, _ := f.hosted.get(uri)
	return r != nil
}

// Explain says why the platform showed nothing at uri. seen is whether it did at
// an earlier check, and sealed is when the batch first named it, if before now.
func (f Findings) Explain(uri syntax.ATURI, seen bool, sealed time.Time) batchctx.Absence {
	old := func(t time.Time) bool { return !t.IsZero() && f.finder.now.Sub(t) > longestLag }
	key, err := syntax.ParseTID(uri.RecordKey().String())
	switch {
	case f.finder.hostHolds(uri):
		return batchctx.AbsenceUnindexed
	case seen:
		return batchctx.AbsenceDeleted
	case f.finder.hostLacks(uri), old(sealed), err == nil && old(key.Time()):
		return batchctx.AbsenceMissing
	}
	return batchctx.AbsenceUnindexed
}
