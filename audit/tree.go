package audit

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/ipfs/go-cid"
)

// A repo is a search tree from keys, COLLECTION/RKEY, to the CIDs of records. A node is
// named by its hash, so two versions of a repo differ only in the nodes that they do not share.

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
