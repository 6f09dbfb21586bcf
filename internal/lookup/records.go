package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/internal/operation"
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

const recordsPerPage = 100

// Stored returns the CID that is stored now at each of uris, which are all in one
// collection of one repo. A record that is gone has none.
func (f *Finder) Stored(ctx context.Context, uris []syntax.ATURI) (map[syntax.ATURI]string, error) {
	// Asking for thousands one by one would pass the server's limit on requests.
	if len(uris) > recordsPerPage {
		return f.listed(ctx, uris)
	}
	cids := make([]string, len(uris))
	var group errgroup.Group
	for i, uri := range uris {
		group.Go(func() (err error) { cids[i], err = f.CID(ctx, uri); return err })
	}
	err := group.Wait()
	stored := map[syntax.ATURI]string{}
	for i, uri := range uris {
		stored[uri] = cids[i]
	}
	return stored, err
}

// listed reads the collection, newest first, until it has met all of uris.
func (f *Finder) listed(ctx context.Context, uris []syntax.ATURI) (map[syntax.ATURI]string, error) {
	wanted, stored := map[syntax.ATURI]bool{}, map[syntax.ATURI]string{}
	for _, uri := range uris {
		wanted[uri] = true
	}
	params := url.Values{"repo": {uris[0].Authority().String()}, "collection": {uris[0].Collection().String()}, "limit": {strconv.Itoa(recordsPerPage)}}
	for len(stored) < len(wanted) {
		page, err := get[struct {
			Cursor  string `json:"cursor"`
			Records []struct {
				URI syntax.ATURI `json:"uri"`
				CID string       `json:"cid"`
			} `json:"records"`
		}](ctx, f, Query{Method: "com.atproto.repo.listRecords", Params: params})
		if err != nil {
			return nil, err
		}
		for _, r := range page.Records {
			if wanted[r.URI] {
				stored[r.URI] = r.CID
			}
		}
		if page.Cursor == "" || page.Cursor == params.Get("cursor") {
			break
		}
		params.Set("cursor", page.Cursor)
	}
	return stored, nil
}

// A Sent names a write that went out: a record by its URI and CID, a deletion by
// its URI alone, or a message by its conversation and its ID or time.
type Sent struct {
	Convo string
	operation.Result
}

// Since is what has happened on the platform after a write went out.
type Since struct {
	Changed  bool // its record is no longer as the write left it
	Gone     bool // there is no record at its URI
	Answered bool // someone else has written in its conversation
	Followed bool // the account has written again in its conversation

	Err error // the lookup failed, so nothing is known
}

// Since finds out what has happened after one of account's writes.
func (f *Finder) Since(ctx context.Context, account syntax.DID, sent Sent) Since {
	if sent.Convo == "" {
		cid, err := f.CID(ctx, syntax.ATURI(sent.URI))
		if err != nil {
			return Since{Err: err}
		}
		return Since{Changed: cid != sent.CID, Gone: cid == ""}
	}
	var since Since
	since.Err = f.eachMessageAfter(ctx, sent.Convo, sent.Result, func(sender syntax.DID, _ Message) {
		since.Followed = since.Followed || sender == account
		// A notice from the service, such as that someone joined, has no sender.
		since.Answered = since.Answered || sender != account && sender != ""
	})
	return since
}
