package ledger

import (
	"cmp"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// MayBeStored reports whether the item is sent or unknown: its request went out
// and the server did not turn it down.
func (it *Item) MayBeStored() bool { return it.outcome == Sent || it.outcome == Unknown }

// Operation returns item i's draft under the rkey that it has, or will keep.
func (b *Batch) Operation(i int) operation.Op {
	it := &b.Items[i]
	op := it.Op
	switch {
	case it.MayBeStored() && it.Result.URI != "":
		op.RKey = it.Result.URI[strings.LastIndex(it.Result.URI, "/")+1:]
	case op.OnePerSubject():
		// It needs a new rkey for each claim. Under one that is older than an
		// identical record's, the PDS would keep neither.
	default:
		op.RKey = cmp.Or(it.rkey, op.RKey)
	}
	return op
}

// Moves returns where the batch's posts that have left really are.
func (b *Batch) Moves() operation.Moves {
	moves := operation.Moves{}
	for i := range b.Items {
		if it := &b.Items[i]; it.MayBeStored() && it.Collection == operation.Posts && it.Result.CID != "" {
			moves[it.URI(b.Account)] = batchctx.Ref{URI: syntax.ATURI(it.Result.URI), CID: it.Result.CID}
		}
	}
	return moves
}

// View returns what guards see of item i when op carries it.
func (b *Batch) View(i int, op operation.Op) batchctx.Write {
	it := &b.Items[i]
	w := op.Read(b.Account)
	w.Index, w.Whole, w.AllowBot, w.Sent = i, it.Whole, it.AllowBot, it.MayBeStored()
	return w
}

// Views returns what guards see of items as they were sealed.
func (b *Batch) Views(items []int) []batchctx.Write {
	moves, writes := b.Moves(), make([]batchctx.Write, len(items))
	for n, i := range items {
		writes[n] = b.View(i, b.Operation(i).Relinked(moves))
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

// HasFailed reports whether the item's latest attempt stored nothing, and nobody has
// refused or rejected it since.
func (it *Item) HasFailed() bool {
	return it.outcome == Failed && !it.refused && it.Decision.Type != TypeReject
}
