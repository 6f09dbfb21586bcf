package ledgerfile

import (
	"context"
	"iter"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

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
		func(b *journal.Batch, now time.Time) error {
			r, err := l.receipt(ctx, b, now)
			if err != nil {
				return err
			}
			return visit(r)
		})
}

// A Filter chooses batches for [Ledger.Newest]. The zero Filter chooses all.
type Filter struct {
	// State keeps the batches with an item in it. [Failed] also keeps those with
	// an item that failed and then expired.
	State  State
	Since  time.Time // leaves out batches sealed before it
	Before string    // starts after the batch with this ID, as for a second page

	_ struct{}
}

// Newest yields receipts, newest first, and ends after an error. It reads no
// further than the caller does, and the ledger is not locked meanwhile.
func (l *Ledger) Newest(ctx context.Context, f Filter) iter.Seq2[Receipt, error] {
	indexed := f.State
	if indexed == Ready || indexed == Expired { // These depend on the time.
		indexed = ""
	}
	return func(yield func(Receipt, error) bool) {
		err := l.journal().Older(ctx, journal.State(indexed), f.Before, func(b *journal.Batch, now time.Time) bool {
			if b.Sealed.Before(f.Since) {
				return false
			}
			if indexed != f.State && len(b.In(now, journal.State(f.State))) == 0 {
				return true
			}
			r, err := l.receipt(ctx, b, now)
			return yield(r, err) && err == nil
		})
		if err != nil {
			yield(Receipt{}, err)
		}
	}
}

// Answered reports whether the account has a reply to the post at uri that was
// sent and not deleted, or whose outcome is unknown.
func (l *Ledger) Answered(ctx context.Context, account syntax.DID, uri syntax.ATURI) (answered bool, err error) {
	err = l.journal().View(ctx, func(tx *journal.Tx) (err error) {
		answered, err = tx.Answered(account, uri.String(), nil)
		return err
	})
	return answered, err
}

// Version returns a number that changes whenever something is recorded. It is
// cheap enough to poll, and fails if the ledger cannot be read.
func (l *Ledger) Version(ctx context.Context) (version int64, err error) {
	err = l.journal().View(ctx, func(tx *journal.Tx) error {
		version = tx.Rows()
		return nil
	})
	return version, err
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
