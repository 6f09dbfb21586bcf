package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/repo"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
	"github.com/ipld/go-car"
)

// This file has the requests to the PDS.

const (
	askTimeout      = 20 * time.Second
	downloadTimeout = 10 * time.Minute
	maxDownload     = 1 << 30
	// maxKeptRecord is the size above which only a record's address and CID are recorded.
	maxKeptRecord = 32 << 10
)

// A download is what getRepo gave: a commit, and some or all of the blocks under it.
type download struct {
	rev    syntax.TID
	root   cid.Cid // of the tree
	blocks map[cid.Cid][]byte
}

func (a *Auditor) latestRev(ctx context.Context) (syntax.TID, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var head struct{ Rev string }
	if err := a.Client.Get(ctx, "com.atproto.sync.getLatestCommit", map[string]any{"did": a.Account}, &head); err != nil {
		return "", err
	}
	return syntax.ParseTID(head.Rev)
}

// download gets the blocks that were added after since and still stand. With since ""
// it gets them all, and of a record keeps only that it was there.
func (a *Auditor) download(ctx context.Context, since syntax.TID) (*download, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	req := atclient.NewAPIRequest(http.MethodGet, "com.atproto.sync.getRepo", nil)
	req.Headers.Set("Accept", "application/vnd.ipld.car")
	req.QueryParams.Set("did", a.Account.String())
	if since != "" {
		req.QueryParams.Set("since", since.String())
	}
	resp, err := a.Client.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		var body atclient.ErrorBody
		_ = json.NewDecoder(io.LimitReader(resp.Body, maxKeptRecord)).Decode(&body) // The status says enough.
		return nil, body.APIError(resp.StatusCode)
	}
	d, err := readCAR(http.MaxBytesReader(nil, resp.Body, maxDownload), a.Account, since != "")
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, fmt.Errorf("it is over the limit of %d bytes", maxDownload)
	}
	return d, err
}

// readCAR checks each block against its CID. It does not use repo.LoadRepoFromCAR,
// which holds every record in memory and fails if the tree's root is an old block.
func readCAR(r io.Reader, account syntax.DID, withRecords bool) (*download, error) {
	blocks, err := car.NewCarReader(r)
	if err != nil {
		return nil, fmt.Errorf("the answer is no CAR file: %w", err)
	}
	commitID, d := blocks.Header.Roots[0], &download{blocks: map[cid.Cid][]byte{}}
	for {
		block, err := blocks.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("the CAR file is damaged or cut short: %w", err)
		}
		data := block.RawData()
		if !withRecords && block.Cid() != commitID && !bytes.HasPrefix(data, []byte(nodePrefix)) {
			data = nil
		}
		d.blocks[block.Cid()] = data
	}
	var commit repo.Commit
	if err := errors.Join(commit.UnmarshalCBOR(bytes.NewReader(d.blocks[commitID])), commit.VerifyStructure()); err != nil || commit.DID != account.String() {
		return nil, errors.New("the CAR file has no commit of this account")
	}
	d.rev, d.root = syntax.TID(commit.Rev), commit.Data
	return d, nil
}

// recordJSON returns a record's block as JSON, or nil if it is too large or no record.
func recordJSON(block []byte) []byte {
	if len(block) > maxKeptRecord {
		return nil
	}
	record, err := atdata.UnmarshalCBOR(block)
	if err != nil {
		return nil
	}
	data, _ := json.Marshal(record) // What atdata reads, it can write.
	return data
}

// getRecord returns the JSON of the record at uri, or nil if that no longer has the CID id.
func (a *Auditor) getRecord(ctx context.Context, uri syntax.ATURI, id string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var got struct{ Value json.RawMessage }
	err := a.Client.Get(ctx, "com.atproto.repo.getRecord", map[string]any{"repo": a.Account, "collection": uri.Collection(), "rkey": uri.RecordKey(), "cid": id}, &got)
	if e, ok := errors.AsType[*atclient.APIError](err); ok && e.Name == "RecordNotFound" || len(got.Value) > maxKeptRecord {
		return nil, nil
	}
	return got.Value, err
}
