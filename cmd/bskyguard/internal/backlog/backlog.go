// Package backlog reads what in a ledger waits for its owner. The page, the
// notifications and the metrics all ask here, so that they agree.
package backlog

import (
	"context"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// settleTime is how long an outcome may be unknown before it is the owner's
// concern. Every write is unknown while it is in flight, and the sender finds
// most of those whose answer was lost.
const settleTime = 20 * time.Second

// A Backlog is a copy of the ledger's open business at one moment.
type Backlog struct {
	Now   time.Time
	Rows  int64          // of the ledger
	Pause *journal.Pause // nil unless it is paused

	Waiting []Entry // for approval, oldest first
	Unknown []Entry // for longer than a write takes, oldest first
}

// An Entry is some items of one batch.
type Entry struct {
	Batch *journal.Batch
	Items []int
}

// Count returns how many items entries have.
func Count(entries []Entry) (n int) {
	for _, e := range entries {
		n += len(e.Items)
	}
	return n
}

// Read reads only the open batches, however long the ledger is.
func Read(ctx context.Context, ledger *ledgerfile.Ledger) (l Backlog, err error) {
	err = (*journal.Journal)(ledger).View(ctx, func(tx *journal.Tx) error {
		l = Backlog{Now: tx.Now, Rows: tx.Rows(), Pause: tx.Paused()}
		for _, b := range tx.Open(journal.AwaitingApproval) {
			l.Waiting = append(l.Waiting, Entry{b.Clone(), b.In(tx.Now, journal.AwaitingApproval)})
		}
		for _, b := range tx.Open(journal.Unknown) {
			var items []int
			for _, i := range b.In(tx.Now, journal.Unknown) {
				if c := tx.Claim(b.Items[i].Claim); c == nil || tx.Now.Sub(c.At) >= settleTime {
					items = append(items, i)
				}
			}
			if items != nil {
				l.Unknown = append(l.Unknown, Entry{b.Clone(), items})
			}
		}
		return nil
	})
	return l, err
}
