package ledgerfile

import (
	"context"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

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
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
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
				d.Undoing[day][State(b.State(i, tx.Now))]++
			}
		}
		return err
	})
	return d, err
}

// MarkDeleted sets Deleted in each item of r whose record is known to be gone, whether
// it was deleted through the ledger or outside it. Such an item has no link.
func (l *Ledger) MarkDeleted(ctx context.Context, r Receipt) error {
	return l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		for i := range r.Items {
			if r.Items[i].Deleted, err = isDeleted(tx, r.Items[i]); err != nil {
				return err
			}
		}
		return nil
	})
}

func isDeleted(tx *ledger.Tx, it ReceiptItem) (bool, error) {
	if it.URI == "" || it.Kind == batchctx.KindDelete {
		return false, nil
	}
	c, err := tx.ClaimByID(it.Attempt.ID)
	if err != nil {
		return false, err
	}
	if c == nil { // Another batch made the record.
		return tx.IsGone(it.URI)
	}
	return tx.IsDeleted(c, it.URI)
}
