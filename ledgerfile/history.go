package ledgerfile

import (
	"context"
	"iter"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// History calls visit with the receipt of each batch sealed at or after since,
// and stops at its first error. The zero time means all.
//
// Batches come oldest first, and earlier ones are not read. The ledger is not
// locked meanwhile.
func (l *Ledger) History(ctx context.Context, since time.Time, visit func(Receipt) error) error {
	return l.ledger().BatchesBetween(ctx, since, time.Time{}, func(b *ledger.Batch) error {
		r, err := l.receipt(ctx, b, l.Now())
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
	State   State
	Since   time.Time  // leaves out batches sealed before it
	Before  string     // starts after the batch with this ID, as for a second page
	Account syntax.DID // keeps that account's batches

	_ struct{}
}

// Newest yields receipts, newest first, and ends after an error. It reads no
// further than the caller does, and the ledger is not locked meanwhile.
func (l *Ledger) Newest(ctx context.Context, f Filter) iter.Seq2[Receipt, error] {
	indexed := f.State
	if indexed == Expired { // No entry says so.
		indexed = ""
	}
	return func(yield func(Receipt, error) bool) {
		err := l.ledger().Older(ctx, f.Account, ledger.State(indexed), f.Before, func(b *ledger.Batch, now time.Time) bool {
			if b.Sealed.Before(f.Since) {
				return false
			}
			if f.State != "" && f.State != Failed && len(b.In(now, ledger.State(f.State))) == 0 {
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
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		replies, err := tx.RepliesTo(account, uri)
		answered = len(replies) > 0
		return err
	})
	return answered, err
}

// BusyAccounts returns the accounts that may have something for [Ledger.Approved] or
// [Ledger.Unsettled]. It reads no batch, so one program can poll it for many accounts.
func (l *Ledger) BusyAccounts(ctx context.Context) (accounts []syntax.DID, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		accounts, err = tx.BusyAccounts()
		return err
	})
	return accounts, err
}

// Version returns a number that changes whenever something is recorded. It is
// cheap enough to poll, and fails if the ledger cannot be read.
func (l *Ledger) Version(ctx context.Context) (version int64, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		version = tx.LastSeq()
		return nil
	})
	return version, err
}

// skipsAndMessages visits the skips and the checked messages from since on.
func (l *Ledger) skipsAndMessages(ctx context.Context, since time.Time, visit func(*ledger.Entry) error) error {
	return l.ledger().EntriesBetween(ctx, since, time.Time{}, visit, ledger.TypeSkip, ledger.TypeLint)
}
