package ledgerfile

import (
	"context"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// PointsSpent returns the write points that account has used in the last hour
// and in the last day: 3 for each attempt at a create, 2 for a put and 1 for a
// delete. Writes that did not go through this ledger are not counted.
func (l *Ledger) PointsSpent(ctx context.Context, account syntax.DID) (hour, day int, err error) {
	err = l.journal().View(ctx, func(tx *journal.Tx) error {
		hour, day = tx.Spent(account, time.Hour), tx.Spent(account, 24*time.Hour)
		return nil
	})
	return hour, day, err
}
