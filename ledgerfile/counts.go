package ledgerfile

import (
	"context"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// PointsSpent returns the write points that account has used in the last hour
// and in the last day: 3 for each attempt at a create, 2 for a put and 1 for a
// delete. Writes that did not go through this ledger are not counted.
func (l *Ledger) PointsSpent(ctx context.Context, account syntax.DID) (hour, day int, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		if hour, err = tx.PointsSpent(account, time.Hour); err != nil {
			return err
		}
		day, err = tx.PointsSpent(account, 24*time.Hour)
		return err
	})
	return hour, day, err
}

// Counts are totals over the whole ledger. Unlike a [Report], they are quick to
// get however long it is.
type Counts struct {
	// Days counts items by the day on which they were sealed, as midnight in UTC.
	Days map[time.Time]map[State]int
	// Refusals counts, by guard, the refusals that it has had a part in.
	Refusals map[string]int

	_ struct{}
}

// Items returns how many items are in state, over all days.
func (c Counts) Items(state State) (n int) {
	for _, day := range c.Days {
		n += day[state]
	}
	return n
}

// Counts returns the ledger's totals.
func (l *Ledger) Counts(ctx context.Context) (c Counts, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		days, err := tx.ItemCounts()
		if err != nil {
			return err
		}
		c.Days = map[time.Time]map[State]int{}
		for day, states := range days {
			c.Days[day] = map[State]int{}
			for state, n := range states {
				c.Days[day][State(state)] = n
			}
		}
		c.Refusals, err = tx.RefusalCounts()
		return err
	})
	return c, err
}
