package journal

import (
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Replacement returns the batch and the item that an edit put in the place of
// item i of b, or nil.
func (tx *Tx) Replacement(b *Batch, i int) (*Batch, int) {
	if id := b.Items[i].Decision.ReplacedBy; id != "" {
		// A replacement is sealed later, so following them always ends.
		if next := tx.index.batch(id); next != nil && next.row > b.row {
			if n := slices.Index(next.Replaced, i); 0 <= n && n < len(next.Items) {
				return next, n
			}
		}
	}
	return nil, 0
}

// LatestEdit follows the edits of item i to the last. With none it returns b and i.
func (tx *Tx) LatestEdit(b *Batch, i int) (*Batch, int) {
	for next, n := tx.Replacement(b, i); next != nil; next, n = tx.Replacement(b, i) {
		b, i = next, n
	}
	return b, i
}

// Replacements returns what guards see in the place of b's edited items. The rest
// of b is judged beside them, so that correcting a batch's one short reply does
// not get its long ones refused.
func (tx *Tx) Replacements(b *Batch) (writes []batchctx.Write) {
	for i := range b.Items {
		latest, n := tx.LatestEdit(b, i)
		if latest == b || !slices.Contains([]State{Ready, Failed, Sent, Unknown}, latest.State(n, tx.Now)) {
			continue
		}
		w := latest.View(n, latest.Operation(n))
		w.Index, w.Sent = i, true // It is not b's to send.
		writes = append(writes, w)
	}
	return writes
}

// replaces reports whether b is an edit of item i of old.
func (b *Batch) replaces(old *Batch, i int) bool {
	return b.Replaces == old.ID && slices.Contains(b.Replaced, i)
}
