package engine

import (
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A lockedBatch is a write's own copy of its batch, while the ledger is locked.
// Unlike the transaction, it shows at once what is recorded through it.
type lockedBatch struct {
	*journal.Batch
	tx    *journal.Tx
	write *write
	// unrecorded is set if the batch is AutoSeal's, and not yet in the ledger.
	unrecorded bool
}

// openBatch reads the write's batch. Until something is recorded for a request
// that came with none, each decision chooses afresh between a new batch and the
// one that AutoSeal made of the same request before.
func (w *write) openBatch(tx *journal.Tx) (*lockedBatch, error) {
	if w.seal != nil {
		earlier := tx.LatestAuto(w.seal.Auto)
		if earlier == nil || !w.continues(tx, earlier) {
			w.Batch, w.seal.At = w.seal.Batch, tx.Now
			return &lockedBatch{journal.NewBatch(w.seal), tx, w, true}, nil
		}
		w.Batch = earlier.ID
	}
	b, err := tx.Batch(w.Batch)
	if err != nil {
		return nil, ledgerError(w.Batch, err)
	}
	return &lockedBatch{b.Clone(), tx, w, false}, sameAccount(b, w.account)
}

// isNewDraft reports whether the request is to be kept for the owner once the
// guards have passed it, and not sent.
func (b *lockedBatch) isNewDraft() bool { return b.unrecorded && b.Approval }

// record appends an entry about the batch.
func (b *lockedBatch) record(e journal.Entry) {
	b.bind()
	e.Batch, e.At = b.ID, b.tx.Now
	b.tx.Append(e)
	b.Apply(&e)
}

// bind holds the write to this batch, and to the items that it has matched, from
// now on. It records the batch if need be.
func (b *lockedBatch) bind() {
	w := b.write
	if b.unrecorded {
		b.tx.Append(*w.seal)
	}
	b.unrecorded, w.seal, w.Part.items = false, nil, nil
	for _, m := range w.matches {
		w.Part.items = append(w.Part.items, m.item)
	}
}

func sameAccount(b *journal.Batch, account syntax.DID) error {
	if b.Account != account {
		return Refuse(b.ID, RuleSeal, fmt.Sprintf("the batch was sealed for %s, and this write is by %s", b.Account, account))
	}
	return nil
}
