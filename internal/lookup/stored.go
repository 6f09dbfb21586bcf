package lookup

import (
	"context"
	"net/url"
	"strconv"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"golang.org/x/sync/errgroup"
)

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
