package lookup

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// longestLag is how far behind the index is believed ever to be. It is well under
// a batch's default life, so that an item whose target never comes ends as
// refused, with a reason, and does not merely expire.
const longestLag = 15 * time.Minute

// A listing is the word of the PDS that hosts a repo, on one record in it.
type listing struct {
	record *record // nil if the repo has none
}

// askHost fails unless the account's own PDS hosts uri's repo. getRecord cannot
// tell that, since for any other repo it passes on the AppView's answer, which may
// be behind. listRecords never does.
func (f *Finder) askHost(ctx context.Context, uri syntax.ATURI) (listing, error) {
	return f.hosted.ask(uri, func() (listing, error) {
		rkey := uri.RecordKey()
		if rkey == "" {
			return listing{}, nil // It names an account or a collection.
		}
		// The list runs down from the cursor, and no rkey sorts between these two.
		page, err := get[struct {
			Records []record `json:"records"`
		}](ctx, f, Query{Method: "com.atproto.repo.listRecords", Params: url.Values{
			"repo": {uri.Authority().String()}, "collection": {uri.Collection().String()}, "limit": {"1"}, "cursor": {rkey.String() + "-"},
		}})
		switch {
		case err != nil:
			return listing{}, err
		case page.Records == nil:
			return listing{}, errors.New("listRecords: the answer holds no list")
		case len(page.Records) == 0 || page.Records[0].URI.RecordKey() < rkey:
			return listing{}, nil
		case page.Records[0].URI.RecordKey() == rkey:
			return listing{&page.Records[0]}, nil
		}
		return listing{}, errors.New("listRecords: the server has cursors of its own")
	})
}

func (f *Finder) hostLacks(uri syntax.ATURI) bool {
	l, err := f.hosted.get(uri)
	return err == nil && l.record == nil
}

func (f *Finder) hostHolds(uri syntax.ATURI) bool {
	l, err := f.hosted.get(uri)
	return err == nil && l.record != nil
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
