package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

type record struct {
	CID   string         `json:"cid"`
	Value jsontext.Value `json:"value"`
}

// record returns nil only if the platform says RecordNotFound.
func (f *Finder) record(ctx context.Context, uri syntax.ATURI) (*record, error) {
	repo, path, _ := strings.Cut(strings.TrimPrefix(uri.String(), "at://"), "/")
	collection, rkey, _ := strings.Cut(path, "/")
	if rkey == "" {
		return nil, nil // It names an account or a collection.
	}
	r, err := get[record](ctx, f, query{
		method: "com.atproto.repo.getRecord",
		params: url.Values{"repo": {repo}, "collection": {collection}, "rkey": {rkey}},
	})
	switch {
	case Denied(err, "RecordNotFound"):
		return nil, nil
	case err == nil && (r.CID == "" || r.Value.Kind() != '{'):
		err = errors.New("getRecord: the answer holds no record")
	}
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", uri, err)
	}
	return &r, nil
}

// visible is record, for which a record is also absent if its account is.
func (f *Finder) visible(ctx context.Context, uri syntax.ATURI) (*record, error) {
	r, err := f.record(ctx, uri)
	if d, ok := errors.AsType[*Denial](err); ok && d.Status == http.StatusBadRequest {
		switch {
		case d.Name == "RepoNotFound", d.Name == "RepoDeactivated", d.Name == "RepoTakendown",
			strings.HasPrefix(d.Message, "Could not find repo"):
			return nil, nil
		}
	}
	return r, err
}

// CID returns the CID that is stored at uri now, or "" if nothing is.
func (f *Finder) CID(ctx context.Context, uri syntax.ATURI) (string, error) {
	r, err := f.record(ctx, uri)
	if r == nil {
		return "", err
	}
	return r.CID, nil
}

// Post returns a record as it was recently, or nil if there is none.
func (f *Finder) Post(ctx context.Context, uri syntax.ATURI) (*batchctx.Fetched, error) {
	return f.posts.ask(uri, func() (*batchctx.Fetched, error) {
		return f.cache.posts.reuse(f, uri.String(), func() (*batchctx.Fetched, bool, error) {
			post, err := f.Fresh(ctx, uri)
			return post, post != nil, err // One that is missing may be about to appear.
		})
	})
}

// Fresh returns a record as it is now, or nil if there is none.
func (f *Finder) Fresh(ctx context.Context, uri syntax.ATURI) (*batchctx.Fetched, error) {
	return f.fresh.ask(uri, func() (*batchctx.Fetched, error) {
		r, err := f.visible(ctx, uri)
		if r == nil {
			return nil, err
		}
		return operation.ReadFetched(batchctx.Ref{URI: uri, CID: r.CID}, r.Value)
	})
}

// LabelsItselfBot reads the self-labels of did's profile.
func (f *Finder) LabelsItselfBot(ctx context.Context, did syntax.DID) (bool, error) {
	return f.labels.ask(did, func() (bool, error) {
		return f.cache.labels.reuse(f, did.String(), func() (bot, keep bool, err error) {
			r, err := f.visible(ctx, syntax.ATURI("at://"+did+"/app.bsky.actor.profile/self"))
			if r == nil {
				return false, true, err
			}
			var profile struct {
				Labels struct {
					Values []struct {
						Val string `json:"val"`
					} `json:"values"`
				} `json:"labels"`
			}
			if err := json.Unmarshal(r.Value, &profile); err != nil {
				return false, false, fmt.Errorf("reading the profile of %s: %w", did, err)
			}
			for _, label := range profile.Labels.Values {
				bot = bot || label.Val == "bot"
			}
			return bot, true, nil
		})
	})
}
