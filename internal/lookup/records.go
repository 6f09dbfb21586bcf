package lookup

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/errgroup"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const recordsPerPage = 100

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
	d := denialOf(err)
	return d.Status == 400 && (d.Name == "RepoNotFound" || strings.HasPrefix(d.Message, "Could not find repo"))
}

// Profile returns the account's profile as it is stored now, or nil if it has none.
func (f *Finder) Profile(ctx context.Context, account syntax.DID) (*batchctx.Fetched, error) {
	return f.Record(ctx, Target{URI: profileOf(account), Fresh: true})
}

// CIDs returns the CID that is stored now at each of uris, and none for a record that
// is gone. With an error it still returns those that it found.
func (f *Finder) CIDs(ctx context.Context, uris ...syntax.ATURI) (map[syntax.ATURI]string, error) {
	var mu sync.Mutex
	var group errgroup.Group
	stored := map[syntax.ATURI]string{}
	for _, uri := range uris {
		group.Go(func() error {
			r, err := f.record(ctx, uri)
			if r != nil {
				mu.Lock()
				defer mu.Unlock()
				stored[uri] = r.CID
			}
			return err
		})
	}
	return stored, group.Wait()
}

// Stored is [Finder.CIDs] for any number of records in one collection of one repo.
// Asking for thousands one by one would pass the server's limit on requests, so it
// reads the collection, newest first, until it has met them all.
func (f *Finder) Stored(ctx context.Context, uris []syntax.ATURI) (map[syntax.ATURI]string, error) {
	if len(uris) <= recordsPerPage {
		return f.CIDs(ctx, uris...)
	}
	wanted, stored := map[syntax.ATURI]bool{}, map[syntax.ATURI]string{}
	for _, uri := range uris {
		wanted[uri] = true
	}
	for cursor := ""; len(stored) < len(wanted); {
		page, err := f.listRecords(ctx, uris[0], recordsPerPage, cursor)
		if err != nil {
			return nil, err
		}
		for _, r := range page.Records {
			if wanted[r.URI] {
				stored[r.URI] = r.CID
			}
		}
		if page.Cursor == "" || page.Cursor == cursor {
			break
		}
		cursor = page.Cursor
	}
	return stored, nil
}

type recordPage struct {
	Cursor  string   `json:"cursor"`
	Records []record `json:"records"`
}

// listRecords reads a page of the collection that uri is in.
func (f *Finder) listRecords(ctx context.Context, uri syntax.ATURI, limit int, cursor string) (recordPage, error) {
	params := url.Values{"repo": {uri.Authority().String()}, "collection": {uri.Collection().String()}, "limit": {strconv.Itoa(limit)}}
	if cursor != "" {
		params.Set("cursor", cursor)
	}
	return get[recordPage](ctx, f, query{method: "com.atproto.repo.listRecords", params: params})
}

// LacksBlob reports whether the account's PDS says that it has no blob with a CID. It
// says so until a stored record names the blob, and only from then on keeps it for good.
func (f *Finder) LacksBlob(ctx context.Context, account syntax.DID, cid string) (bool, error) {
	if f.platform.Host == "" {
		return false, nil
	}
	_, err := f.platform.get(ctx, query{method: "com.atproto.sync.getBlob", params: url.Values{"did": {account.String()}, "cid": {cid}}})
	if d := denialOf(err); d.Status == 400 || d.Status == 404 {
		return true, nil
	}
	return false, err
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
		uri := syntax.ATURI(sent.URI)
		stored, err := f.CIDs(ctx, uri)
		if err != nil {
			return Since{Err: err}
		}
		return Since{Changed: stored[uri] != sent.CID, Gone: stored[uri] == ""}
	}
	later, err := f.MessagesAfter(ctx, sent.Convo, sent.Result)
	since := Since{Err: err}
	for _, m := range later {
		since.Followed = since.Followed || m.Sender.DID == account
		// A notice from the service, such as that someone joined, has no sender.
		since.Answered = since.Answered || m.Sender.DID != account && m.Sender.DID != ""
	}
	return since
}
