package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// PointsSpent returns the write points that account has used in the last hour
// and in the last day: 3 for each attempt at a create, 2 for a put and 1 for a
// delete. Writes that did not go through this ledger are not counted.
func (l *Ledger) PointsSpent(ctx context.Context, account syntax.DID) (hour, day int, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) (err error) {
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
func (l *Ledger) Counts(ctx context.Context) (Counts, error) {
	return ledger.Query(ctx, l.store(), func(tx *ledger.Tx) (c Counts, err error) {
		if c.Days, err = tx.ItemCounts(); err != nil {
			return c, err
		}
		c.Refusals, err = tx.RefusalCounts()
		return c, err
	})
}

// Deletions say how much of [Counts] is about taking things back. Each map is by the
// day of sealing, as [Counts.Days] is.
type Deletions struct {
	// Deleted counts the [Sent] items whose records were later deleted, by anyone.
	Deleted map[time.Time]int
	// Undoing counts the items that are the deletes of the owner's undos.
	Undoing map[time.Time]map[State]int

	_ struct{}
}

// Deletions counts among the items that were sealed at or after since.
func (l *Ledger) Deletions(ctx context.Context, since time.Time) (d Deletions, err error) {
	dayOf := func(t time.Time) time.Time { return t.UTC().Truncate(24 * time.Hour) }
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
		d = Deletions{Deleted: map[time.Time]int{}, Undoing: map[time.Time]map[State]int{}}
		deleted, err := tx.DeletedItems(since)
		if err != nil {
			return err
		}
		for _, sealed := range deleted {
			d.Deleted[dayOf(sealed)]++
		}
		undos, err := tx.UndoBatches(since)
		for _, b := range undos {
			day := dayOf(b.Sealed)
			if d.Undoing[day] == nil {
				d.Undoing[day] = map[State]int{}
			}
			for i := range b.Items {
				d.Undoing[day][b.State(i, tx.Now)]++
			}
		}
		return err
	})
	return d, err
}

// A Share counts the writes to an account's repo. Messages are in no repo, and are left out.
type Share struct {
	Account syntax.DID `json:"account"`
	Guarded int        `json:"guarded"`
	Outside int        `json:"outside"`
	Ratio   float64    `json:"ratio"` // of Guarded to both, or 1 if there are none

	_ struct{}
}

// Shares counts the writes at or after since, for each account whose repo has been
// audited, or unless only is "" for that one.
func (l *Ledger) Shares(ctx context.Context, only syntax.DID, since time.Time) (shares []Share, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
		positions, err := tx.Positions()
		for account := range positions {
			if only != "" && account != only {
				continue
			}
			s := Share{Account: account, Ratio: 1}
			if s.Guarded, s.Outside, err = tx.CountWrites(account, since); err != nil {
				return err
			}
			if s.Outside > 0 {
				s.Ratio = float64(s.Guarded) / float64(s.Guarded+s.Outside)
			}
			shares = append(shares, s)
		}
		return err
	})
	slices.SortFunc(shares, func(a, b Share) int { return cmp.Compare(a.Account, b.Account) })
	return shares, err
}

// String is like "97% guarded: 194 of 200 writes". It never rounds up to 100%.
func (s Share) String() string {
	return fmt.Sprintf("%d%% guarded: %d of %d writes", int(100*s.Ratio+1e-9), s.Guarded, s.Guarded+s.Outside)
}
