package audit

import (
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/repo/mst"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/ipfs/go-cid"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A look is one comparison of the repo with the ledger.
type look struct {
	*Auditor
	from ledger.Position // as the ledger had it; zero before the first look
	to   ledger.Position
	// after is a time before which nothing that it finds was written.
	after time.Time
	// known is what the ledger has recorded since the last look. A record that was sent
	// and deleted between two looks is in neither tree.
	known map[syntax.ATURI]ledger.Record

	blocks   map[cid.Cid][]byte // of the new nodes and records
	copies   map[cid.Cid][]byte // the JSON of old records that are at new addresses
	changes  map[string]change  // by key
	newNodes map[cid.Cid]bool
	oldNodes map[cid.Cid]bool // that are no longer in the tree
}

// A change is what the repo holds at a key, where that may be news to the ledger.
type change struct {
	cid     cid.Cid // undefined if there is nothing
	existed bool    // something else was there before
}

func (c change) cidText() string {
	if !c.cid.Defined() {
		return ""
	}
	return c.cid.String()
}

func (l *look) uri(key string) syntax.ATURI {
	return syntax.ATURI("at://" + l.Account.String() + "/" + key)
}

func (l *look) isNew(id cid.Cid) bool { return l.blocks[id] != nil }

func (l *look) block(id cid.Cid) ([]byte, error) { return l.blocks[id], nil }

// compareNew downloads what has changed, and compares it with the tree that the ledger
// keeps. It fails with errIncomplete if the two do not make a whole tree.
func (l *look) compareNew(ctx context.Context, head syntax.TID) error {
	oldRoot, err := cid.Decode(l.from.Root)
	if err != nil || head < l.from.Rev {
		return errIncomplete
	}
	d := &download{rev: head, root: oldRoot}
	if head != l.from.Rev {
		if d, err = l.download(ctx, l.from.Rev); err != nil {
			return err
		}
	}
	l.to.Rev, l.to.Root, l.blocks = d.rev, d.root.String(), d.blocks
	return l.store().View(ctx, func(tx *ledger.Tx) error {
		if err := l.checkPosition(tx); err != nil {
			return err
		}
		nodes := source(func(id cid.Cid) ([]byte, error) {
			if l.isNew(id) {
				return l.blocks[id], nil
			}
			return tx.Node(l.Account, id.String())
		})
		if head != l.from.Rev {
			if err := l.compareTrees(nodes, oldRoot, d.root); err != nil {
				return err
			}
		}
		read := map[cid.Cid]mst.Node{}
		return l.compareKnown(l.known, func(key string) (cid.Cid, error) { return nodes.find(d.root, key, read) })
	})
}

func (l *look) compareTrees(nodes source, oldRoot, newRoot cid.Cid) error {
	added, err := nodes.walk(newRoot, l.isNew)
	if err != nil {
		return err
	}
	removed, err := nodes.walk(oldRoot, func(id cid.Cid) bool { return !added.below[id] })
	if err != nil {
		return err
	}
	if !maps.Equal(added.below, removed.below) { // A node that was not sent is not an old one either.
		return errIncomplete
	}
	for key, id := range added.records {
		if old, existed := removed.records[key]; old != id {
			l.changes[key] = change{id, existed}
		}
	}
	for key := range removed.records {
		if _, stays := added.records[key]; !stays {
			l.changes[key] = change{existed: true}
		}
	}
	maps.DeleteFunc(removed.nodes, func(id cid.Cid, _ bool) bool { return added.nodes[id] })
	l.newNodes, l.oldNodes = added.nodes, removed.nodes
	return nil
}

// compareKnown adds the keys at which the repo does not hold what the ledger says.
func (l *look) compareKnown(known map[syntax.ATURI]ledger.Record, find func(key string) (cid.Cid, error)) error {
	for uri, r := range known {
		key := strings.TrimPrefix(uri.String(), l.uri("").String())
		id, err := find(key)
		if err != nil {
			return err
		}
		if c := (change{id, r.CID != ""}); ledger.SameRecord(c.cidText(), r.CID) {
			delete(l.changes, key)
		} else {
			l.changes[key] = c
		}
	}
	return nil
}

// compareAll does without the tree that the ledger keeps. It downloads the whole repo,
// to know what is there, and then what was added since the ledger began, to know what
// is new. The second also brings whatever was written during the first.
func (l *look) compareAll(ctx context.Context) error {
	all, err := l.download(ctx, "")
	if err != nil {
		return err
	}
	recent, err := l.downloadSince(ctx, l.to.Since, all)
	if err != nil {
		return err
	}
	maps.DeleteFunc(all.blocks, func(id cid.Cid, _ []byte) bool { return recent.blocks[id] != nil })
	all.blocks = maps.Collect(maps.All(all.blocks)) // A map keeps the room of what is deleted.
	l.to.Rev, l.to.Root, l.blocks, l.changes = recent.rev, recent.root.String(), recent.blocks, map[string]change{}
	tree, err := source(func(id cid.Cid) ([]byte, error) {
		if l.isNew(id) {
			return l.blocks[id], nil
		}
		return all.blocks[id], nil
	}).walk(recent.root, func(cid.Cid) bool { return true })
	if err != nil {
		return err
	}

	copies := map[cid.Cid]int{}
	for key, id := range tree.records {
		if l.isNew(id) {
			l.changes[key] = change{cid: id}
			continue
		}
		copies[id]++
		if _, sent := all.blocks[id]; !sent {
			return errIncomplete
		}
	}
	// An exact copy of an old record adds no block, so only its rkey can date it.
	for key, id := range tree.records {
		if copies[id] < 2 {
			continue
		}
		if rkey, err := syntax.ParseTID(l.uri(key).RecordKey().String()); err == nil && rkey.Time().After(l.to.Since) {
			l.changes[key] = change{cid: id}
		}
	}
	for id := range tree.nodes {
		if !l.isNew(id) {
			l.blocks[id] = all.blocks[id]
		}
	}
	l.newNodes, l.oldNodes = tree.nodes, nil
	return l.store().View(ctx, func(tx *ledger.Tx) error {
		known, err := tx.RecordsAfter(l.Account, 0)
		return errors.Join(err, l.compareKnown(known, func(key string) (cid.Cid, error) { return tree.records[key], nil }))
	})
}
