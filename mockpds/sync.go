package mockpds

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
)

// A block is a record, a node of a repo's tree, or its commit.
type block struct {
	data []byte
	rev  syntax.TID // at which it was added
}

func (s *Server) repoOf(c *call) (*Account, error) {
	a := s.find(c.query.Get("did"))
	if a == nil || a.elsewhere {
		return nil, badRequest("RepoNotFound", "Could not find repo for DID: %s", c.query.Get("did"))
	}
	return a, nil
}

func (s *Server) getLatestCommit(c *call) (any, error) {
	a, err := s.repoOf(c)
	if err != nil {
		return nil, err
	}
	return a.head, nil
}

// getRepo gives a CAR file of the blocks that were added after since and still stand.
// The tree is built only when it is asked for, so a node counts as added by the
// commit at which it was first seen. The commit's signature is a placeholder.
func (s *Server) getRepo(c *call) (any, error) {
	a, err := s.repoOf(c)
	if err != nil {
		return nil, err
	}
	blocks := map[cid.Cid]block{}
	add := func(data []byte, rev syntax.TID) cid.Cid {
		id := cid.MustParse(hash(cid.DagCBOR, data))
		for _, earlier := range []block{a.blocks[id], blocks[id]} {
			if earlier.data != nil {
				rev = min(rev, earlier.rev)
			}
		}
		blocks[id] = block{data, rev}
		return id
	}
	keys := map[string]cid.Cid{}
	for _, r := range s.records {
		if r.author == a {
			keys[r.collection+"/"+r.rkey] = add(r.cbor, r.rev)
		}
	}
	tree := must(mst.LoadTreeFromMap(keys))
	root := must(tree.RootCID())
	for todo := []*mst.Node{tree.Root}; len(todo) > 0; todo = todo[1:] {
		data, _, _ := new(todo[0].NodeData()).Bytes() // RootCID has encoded it once.
		add(data, a.head.Rev)
		for _, e := range todo[0].Entries {
			if e.Child != nil {
				todo = append(todo, e.Child)
			}
		}
	}
	signed := add(must(atdata.MarshalCBOR(map[string]any{
		"did": a.DID.String(), "version": int64(3), "rev": a.head.Rev.String(), "data": atdata.CIDLink(*root), "prev": nil, "sig": atdata.Bytes("unsigned"),
	})), a.head.Rev)
	a.blocks = blocks

	var file []byte
	section := func(data []byte) { file = append(binary.AppendUvarint(file, uint64(len(data))), data...) }
	section(must(atdata.MarshalCBOR(map[string]any{"version": int64(1), "roots": []any{atdata.CIDLink(signed)}})))
	for _, id := range slices.SortedFunc(maps.Keys(blocks), func(x, y cid.Cid) int { return bytes.Compare(x.Bytes(), y.Bytes()) }) {
		if b := blocks[id]; b.rev.String() > c.query.Get("since") {
			section(append(id.Bytes(), b.data...))
		}
	}
	return &blob{mimeType: "application/vnd.ipld.car", data: file}, nil
}
