package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
)

const getRecord = "com.atproto.repo.getRecord"

type record struct {
	URI   syntax.ATURI   `json:"uri"`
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
	r, err := get[record](ctx, f, Query{
		Method: getRecord,
		Params: url.Values{"repo": {repo}, "collection": {collection}, "rkey": {rkey}},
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
	if inactive(err) || unknownRepo(err) {
		return nil, nil
	}
	return r, err
}

// inactive reports whether err says that an account is switched off.
func inactive(err error) bool { return Denied(err, "RepoDeactivated") || Denied(err, "RepoTakendown") }

// unknownRepo reports whether err says that the server knows of no such account.
// The AppView says so of one that it has yet to index, as well as one that is gone.
func unknownRepo(err error) bool {
	d, ok := errors.AsType[*Denial](err)
	return ok && d.Status == 400 && (d.Name == "RepoNotFound" || strings.HasPrefix(d.Message, "Could not find repo"))
}

// CID returns the CID that is stored at uri now, or "" if nothing is.
func (f *Finder) CID(ctx context.Context, uri syntax.ATURI) (string, error) {
	r, err := f.record(ctx, uri)
	if r == nil {
		return "", err
	}
	return r.CID, nil
}
