package ledger

import (
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
)

// EditRejection returns the reason with which the edit in a batch rejects what it replaces.
// The owner's own reason may be "".
func EditRejection(batchID, reason string) string {
	return strings.TrimSuffix("edited, and replaced by batch "+batchID+": "+strings.TrimSpace(reason), ": ")
}

// EditReason returns the owner's own part of an [EditRejection].
func (d Decision) EditReason() string {
	_, reason, _ := strings.Cut(d.Reason, ": ")
	return reason
}

// EditOf returns the batch and the item that an edit put in the place of item i of
// b, or nil.
func (tx *Tx) EditOf(b *Batch, i int) (_ *Batch, item int, _ error) {
	edit, err := tx.FindBatch(b.Items[i].Decision.ReplacedBy)
	// An edit is sealed later, so following them always ends.
	if edit == nil || !edit.After(b) {
		return nil, 0, err
	}
	item = slices.Index(edit.Replaced, i)
	if item < 0 || item >= len(edit.Items) {
		return nil, 0, nil
	}
	return edit, item, nil
}

// LastEditOf follows the edits of item i to the last. With none it returns b and i.
func (tx *Tx) LastEditOf(b *Batch, i int) (_ *Batch, item int, _ error) {
	for {
		edit, item, err := tx.EditOf(b, i)
		if edit == nil {
			return b, i, err
		}
		b, i = edit, item
	}
}

// EditedWrites returns what guards see in the place of b's edited items. The rest
// of b is judged beside them, so that correcting a batch's one short reply does
// not get its long ones refused.
func (tx *Tx) EditedWrites(b *Batch) (writes []batchctx.Write, _ error) {
	for i := range b.Items {
		latest, n, err := tx.LastEditOf(b, i)
		if err != nil {
			return nil, err
		}
		if latest == b || !slices.Contains([]State{Ready, Failed, Sent, Unknown}, latest.State(n, tx.Now)) {
			continue
		}
		w := latest.View(n, latest.Operation(n))
		w.Index, w.Sent = i, true // It is not b's to send.
		writes = append(writes, w)
	}
	return writes, nil
}

// replaces reports whether b is an edit of item i of old.
func (b *Batch) replaces(old *Batch, i int) bool {
	return b.Replaces == old.ID && slices.Contains(b.Replaced, i)
}
