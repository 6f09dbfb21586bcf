package mockpds

import (
	"encoding/binary"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atdata"
	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"
)

// repoTree is a repo's Merkle search tree. Only getRepo brings it up to date, so
// a node counts as added by the commit at which getRepo first saw it.
type repoTree struct {
	mst.Tree
	changed map[string]bool // the URIs that have been written since
	added   map[*mst.Node]version
}

type version struct {
	cid cid.Cid
	rev syntax.TID
}

func (c *call) getLatestCommit() (any, error) {
	a, err := c.hosted("did", "RepoNotFound")
	if err != nil {
		return nil, err
	}
	return a.head, nil
}

// getRepo gives a CAR file of the blocks that were added after since and still stand.
// The commit's signature is a placeholder.
func (c *call) getRepo() (any, error) {
	a, err := c.hosted("did", "RepoNotFound")
	if err != nil {
		return nil, err
	}
	tree, since, prefix := &a.tree, syntax.TID(c.text("since")), "at://"+a.DID.String()+"/"
	for uri := range tree.changed {
		if key, r := []byte(strings.TrimPrefix(uri, prefix)), c.byURI[uri]; r != nil {
			must(tree.Insert(key, cid.MustParse(r.cid)))
		} else {
			must(tree.Remove(key))
		}
	}
	tree.changed = map[string]bool{}
	signed := must(atdata.MarshalCBOR(object{
		"did": a.DID.String(), "version": int64(3), "rev": a.head.Rev.String(), "data": *must(tree.RootCID()), "prev": nil, "sig": []byte("unsigned"),
	}))

	var file []byte
	section := func(data []byte) { file = append(binary.AppendUvarint(file, uint64(len(data))), data...) }
	block := func(data []byte, rev syntax.TID) {
		if rev > since {
			section(append(hash(cid.DagCBOR, data).Bytes(), data...))
		}
	}
	section(must(atdata.MarshalCBOR(object{"version": int64(1), "roots": []any{atdata.CIDLink(hash(cid.DagCBOR, signed))}})))
	block(signed, a.head.Rev)
	for todo := []*mst.Node{tree.Root}; len(todo) > 0; todo = todo[1:] {
		node := todo[0]
		if tree.added[node].cid != *node.CID {
			tree.added[node] = version{*node.CID, a.head.Rev}
		}
		if tree.added[node].rev <= since {
			continue // Nothing beneath it has changed either.
		}
		data, _, _ := new(node.NodeData()).Bytes() // RootCID has encoded it once.
		block(data, tree.added[node].rev)
		for _, e := range node.Entries {
			if e.Child != nil {
				todo = append(todo, e.Child)
			} else if r := c.byURI[prefix+string(e.Key)]; r == c.byTopic[topic{withCID, a, r.cid}][0] {
				block(r.cbor, r.rev) // Equal records share the block of the first.
			}
		}
	}
	return &blob{mimeType: "application/vnd.ipld.car", data: file}, nil
}
