package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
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
	States   map[State]int  // the items in each, less the gates that go with a post
	Refusals map[string]int // by guard, the refusals that it has had a part in
}

// Counts returns the ledger's totals.
func (l *Ledger) Counts(ctx context.Context) (Counts, error) {
	c := Counts{States: map[State]int{}}
	err := l.store().View(ctx, func(tx *ledger.Tx) error {
		days, err := tx.ItemCounts()
		if err != nil {
			return err
		}
		for _, states := range days {
			for state, n := range states {
				c.States[state] += n
			}
		}
		c.Refusals, err = tx.RefusalCounts()
		return err
	})
	return c, err
}

// Some items are counted under these, and not under their State. No item is in one.
const (
	AsWithdrawn State = "withdrawn" // it is [Rejected] because its agent took it back
	AsEdited    State = "edited"    // it is [Rejected] because the owner's edit took its place
	AsDeleted   State = "deleted"   // it was [Sent], and its record is gone; only in [Ledger.Days]
)

// countedAs returns the state of item i, unless that would pass for a rejection that
// the owner never made.
func countedAs(b *ledger.Batch, i int, now time.Time) State {
	state := b.State(i, now)
	switch {
	case b.IsWithdrawn(i, now):
		return AsWithdrawn
	case state == Rejected && b.Items[i].Decision.ReplacedBy != "":
		return AsEdited
	}
	return state
}

// isMoved reports whether item i went unchanged to the batch of an edit of another item, as
// the rest of a thread does. It is counted there.
func isMoved(tx *ledger.Tx, b *ledger.Batch, i int) (bool, error) {
	edit, n, err := tx.EditOf(b, i)
	return edit != nil && !b.Items[i].Erased && edit.Items[n].Read(b.Account).Text == b.Items[i].Read(b.Account).Text, err
}

// Days counts items as a [Report] does, by the day on which they were sealed, from the
// day since on. A day is its midnight in UTC. It reads few batches, however many it counts.
func (l *Ledger) Days(ctx context.Context, since time.Time) (map[time.Time]map[State]int, error) {
	return ledger.Query(ctx, l.store(), func(tx *ledger.Tx) (map[time.Time]map[State]int, error) {
		days, countErr := tx.ItemCounts()
		deleted, deletedErr := tx.DeletedItems(since)
		batches, batchesErr := tx.UndosAndRejections(since)
		maps.DeleteFunc(days, func(day time.Time, _ map[State]int) bool { return day.Before(since) })
		add := func(sealed time.Time, state State, n int) {
			if states := days[sealed.UTC().Truncate(24*time.Hour)]; states != nil {
				states[state] += n
			}
		}
		for _, sealed := range deleted {
			add(sealed, Sent, -1)
			add(sealed, AsDeleted, 1)
		}
		for _, b := range batches {
			for _, i := range b.Counted() {
				add(b.Sealed, b.State(i, tx.Now), -1)
				moved, err := isMoved(tx, b, i)
				if err != nil {
					return nil, err
				}
				if !b.Undo && !moved {
					add(b.Sealed, countedAs(b, i, tx.Now), 1)
				}
			}
		}
		return days, cmp.Or(countErr, deletedErr, batchesErr)
	})
}

// A Share counts the writes to an account's repo. Messages are in no repo, and are left out.
type Share struct {
	Account syntax.DID `json:"account"`
	Guarded int        `json:"guarded"`
	Outside int        `json:"outside"`
	Ratio   float64    `json:"ratio"` // of Guarded to both, or 1 if there are none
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
