package ledgerfile

import (
	"context"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// History calls visit with the receipt of each batch sealed at or after since,
// and stops at its first error. The zero time means all.
//
// It streams, so batches come roughly in the order that they finished; sort by
// [Receipt.Sealed] if order matters. The ledger is not locked meanwhile.
func (l *Ledger) History(ctx context.Context, since time.Time, visit func(Receipt) error) error {
	return l.history(ctx, since,
		func(*journal.Entry) error { return nil },
		func(b *journal.Batch, now time.Time) error { return visit(newReceipt(b, now)) })
}

func (l *Ledger) history(ctx context.Context, since time.Time, entry func(*journal.Entry) error, batch func(b *journal.Batch, now time.Time) error) error {
	var now time.Time
	if err := l.journal().View(ctx, func(tx *journal.Tx) error { now = tx.Now; return nil }); err != nil {
		return err
	}
	return l.journal().History(ctx,
		func(e *journal.Entry) error {
			if e.At.Before(since) {
				return nil
			}
			return entry(e)
		},
		func(b *journal.Batch) error {
			if b.Sealed.Before(since) {
				return nil
			}
			return batch(b, now)
		})
}
