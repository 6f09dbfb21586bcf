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
	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
	"github.com/ipld/go-car"
)

// This file reads a repo from its PDS. A repo is a search tree from keys, COLLECTION/RKEY, to
// the CIDs of records. A node is named by its hash, so two versions of a repo differ only in
// the nodes that they do not share.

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

// downloadSince returns the blocks that were added after a time. A PDS would not even send
// the commit if there are none, so that case is told from head.
func (a *Auditor) downloadSince(ctx context.Context, t time.Time, head *download) (*download, error) {
	if !head.rev.Time().After(t) {
		return &download{head.rev, head.root, map[cid.Cid][]byte{}}, nil
	}
	return a.download(ctx, syntax.NewTID(max(t.UnixMicro(), 0), 0))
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

// fetchCopies reads the changes that are exact copies of older records, for which a PDS
// sends no block. It leaves out one that has changed again since.
func (l *look) fetchCopies(ctx context.Context) error {
	l.copies = map[cid.Cid][]byte{}
	for key, c := range l.changes {
		if !c.cid.Defined() || l.isNew(c.cid) || l.copies[c.cid] != nil {
			continue
		}
		var got struct{ Value json.RawMessage }
		uri := l.uri(key)
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		err := l.Client.Get(asking, "com.atproto.repo.getRecord", map[string]any{"repo": l.Account, "collection": uri.Collection(), "rkey": uri.RecordKey(), "cid": c.cidText()}, &got)
		cancel()
		if e, ok := errors.AsType[*atclient.APIError](err); ok && e.Name == "RecordNotFound" || len(got.Value) > maxKeptRecord {
			continue
		}
		if err != nil {
			return err
		}
		l.copies[c.cid] = got.Value
	}
	return nil
}

// nodePrefix begins the CBOR of every node: a map of two fields, of which the first is "e".
const nodePrefix = "\xa2\x61e"

// errIncomplete is the error for a tree that lacks a node, or a record.
var errIncomplete = errors.New("a part of it is missing")

// A source returns the block of a node, or nil.
type source func(cid.Cid) ([]byte, error)

func (s source) node(id cid.Cid) (mst.Node, error) {
	block, err := s(id)
	if err != nil {
		return mst.Node{}, err
	}
	if sum, _ := id.Prefix().Sum(block); block == nil || sum != id {
		return mst.Node{}, errIncomplete
	}
	data, err := mst.NodeDataFromCBOR(bytes.NewReader(block))
	if err != nil {
		return mst.Node{}, fmt.Errorf("node %s: %w", id, err)
	}
	length := int64(0)
	for _, e := range data.Entries {
		if e.PrefixLen < 0 || e.PrefixLen > length { // Node would panic.
			return mst.Node{}, fmt.Errorf("node %s has a key that cannot be read", id)
		}
		length = e.PrefixLen + int64(len(e.KeySuffix))
	}
	return data.Node(&id), nil
}

// A part is some of a tree.
type part struct {
	records map[string]cid.Cid // by key
	nodes   map[cid.Cid]bool
	below   map[cid.Cid]bool // the children of nodes that are not in it
}

// walk returns the part of the tree under root that is reached through nodes that enter picks.
func (s source) walk(root cid.Cid, enter func(cid.Cid) bool) (part, error) {
	p := part{map[string]cid.Cid{}, map[cid.Cid]bool{}, map[cid.Cid]bool{}}
	for todo := []cid.Cid{root}; len(todo) > 0; todo = todo[1:] {
		id := todo[0]
		if p.nodes[id] {
			return p, fmt.Errorf("node %s is in its tree twice", id)
		}
		if !enter(id) {
			p.below[id] = true
			continue
		}
		n, err := s.node(id)
		if err != nil {
			return p, err
		}
		p.nodes[id] = true
		for _, e := range n.Entries {
			if e.IsChild() {
				todo = append(todo, *e.ChildCID)
			} else if e.IsValue() {
				p.records[string(e.Key)] = *e.Value
			}
		}
	}
	return p, nil
}

// find returns the CID at key in the tree under root, or cid.Undef. It adds the nodes
// that it reads to read, and looks there first.
func (s source) find(root cid.Cid, key string, read map[cid.Cid]mst.Node) (_ cid.Cid, err error) {
	for next := &root; next != nil; {
		n, ok := read[*next]
		if !ok {
			if n, err = s.node(*next); err != nil {
				return cid.Undef, err
			}
			read[*next] = n
		}
		next = nil
		for _, e := range n.Entries {
			if e.IsValue() && string(e.Key) == key {
				return *e.Value, nil
			}
			if e.IsValue() && string(e.Key) > key {
				break
			}
			next = e.ChildCID // nil after a lesser key
		}
	}
	return cid.Undef, nil
}
