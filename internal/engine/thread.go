package engine

import (
	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// Each post of a thread names the one before by its URI. A post can end up under
// another rkey than it was sealed with, and then those after it must follow.

// notePlace notes where the post that an operation asked for really is, or will
// be, so that the later posts of its thread can be pointed there.
func (m *matcher) notePlace(asked operation.Op, s match) {
	if asked.Collection != operation.Posts || asked.Action == operation.Delete {
		return
	}
	account := m.batch.Account
	at := batchctx.Ref{URI: syntax.ATURI(s.result.URI), CID: s.result.CID}
	earlier := at.URI != ""
	if !earlier {
		at.URI = withRKey(s.op, m.batch.Batch, s.item).URI(account)
	}
	m.rekeyFollowers(s.item, at.URI)
	// Until one post has moved, the request's own links stand as they are.
	if asked.RKey != "" && (earlier || len(m.moves) > 0) {
		if !earlier {
			at.CID, _ = s.op.CID() // It was checked when it was parsed.
		}
		m.moves[asked.URI(account)] = at
	}
}

// withRKey gives a create that brings no rkey the one that its item has.
func withRKey(op operation.Op, b *journal.Batch, item int) operation.Op {
	if op.RKey == "" {
		op.RKey = b.Operation(item).RKey
	}
	return op
}

// rekeyFollowers makes again the keys of the items that answer item parent, which
// is stored at a URI that may not be the sealed one. A reply's key names its parent.
func (m *matcher) rekeyFollowers(parent int, at syntax.ATURI) {
	b := m.batch
	planned := b.Items[parent].URI(b.Account)
	for i := parent + 1; i < len(b.Items) && at != planned; i++ {
		if it := &b.Items[i]; it.Follows != nil && *it.Follows == parent {
			op := it.Relinked(operation.Moves{planned: {URI: at}})
			m.keys[i], m.plain[i] = op.Key(b.Account), plainKey(op, op.Key(b.Account), b.Account)
		}
	}
}
