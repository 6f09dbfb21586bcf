package journal

import (
	"cmp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// Left reports whether the item's request has left and was not turned down.
func (it *Item) Left() bool { return it.outcome == Sent || it.outcome == Unknown }

// Placed returns item i's draft under the rkey that it has, or will keep.
func (b *Batch) Placed(i int) operation.Op {
	it := &b.Items[i]
	op := it.Op
	if op.RKey = cmp.Or(it.rkey, op.RKey); it.Left() && it.Result.URI != "" {
		op.RKey = it.Result.URI[strings.LastIndex(it.Result.URI, "/")+1:]
	}
	return op
}

// Moves returns where the batch's posts that have left really are.
func (b *Batch) Moves() operation.Moves {
	moves := operation.Moves{}
	for i := range b.Items {
		if it := &b.Items[i]; it.Left() && it.Collection == operation.Posts && it.Result.CID != "" {
			moves[it.URI(b.Account)] = batchctx.Ref{URI: syntax.ATURI(it.Result.URI), CID: it.Result.CID}
		}
	}
	return moves
}

// View returns what guards see of item i when op carries it.
func (b *Batch) View(i int, op operation.Op) batchctx.Write {
	it := &b.Items[i]
	w := op.Read(b.Account)
	w.Index, w.Whole, w.AllowBot, w.Sent = i, it.Whole, it.AllowBot, it.Left()
	return w
}

// Views returns what guards see of items as they were sealed.
func (b *Batch) Views(items []int) []batchctx.Write {
	moves, writes := b.Moves(), make([]batchctx.Write, len(items))
	for n, i := range items {
		writes[n] = b.View(i, b.Placed(i).Relinked(moves))
	}
	return writes
}

// All returns the index of every item.
func (b *Batch) All() []int {
	items := make([]int, len(b.Items))
	for i := range items {
		items[i] = i
	}
	return items
}
