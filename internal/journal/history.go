package journal

import (
	"cmp"
	"context"
	"slices"
)

// Rows visits the rows that the ledger has now, without holding its lock.
func (j *Journal) Rows(ctx context.Context, visit func(row []byte) error) error {
	return j.scan(ctx, func(row Row) error { return visit(row.Data) })
}

func (j *Journal) scan(ctx context.Context, visit func(Row) error) error {
	var n int64
	if err := j.View(ctx, func(tx *Tx) error { n = tx.index.mark.Rows; return nil }); err != nil {
		return err
	}
	var stop error // visit's own error, which the store would wrap
	err := j.store.Scan(ctx, n, func(row Row) error {
		if stop = ctx.Err(); stop == nil {
			stop = visit(row)
		}
		return stop
	})
	if stop != nil {
		return stop
	}
	return err
}

// Entries is Rows, decoded.
func (j *Journal) Entries(ctx context.Context, visit func(*Entry) error) error {
	var n int64
	return j.Rows(ctx, func(row []byte) error {
		n++
		e, err := Decode(row)
		if err != nil {
			return j.store.Unreadable(n, row, err)
		}
		if e == nil {
			return nil
		}
		return visit(e)
	})
}

// sweepAfter is the fewest batches that History holds before it hands any over.
const sweepAfter = 1024

// History visits every entry in order, and every batch once all its entries
// are in. Batches come about in the order that they finished, and only the
// unfinished are held in memory.
func (j *Journal) History(ctx context.Context, entry func(*Entry) error, batch func(*Batch) error) (err error) {
	emit := func(b *Batch) {
		if err == nil {
			err = batch(b)
		}
	}
	var held []*Batch
	byID, sweepAt := map[string]*Batch{}, sweepAfter
	scanErr := j.Entries(ctx, func(e *Entry) error {
		if b := byID[e.Batch]; b != nil {
			b.Apply(e)
		} else if e.Type == TypeSeal {
			b = NewBatch(e)
			held, byID[b.ID] = append(held, b), b
		}
		if len(held) >= sweepAt {
			held = slices.DeleteFunc(held, func(b *Batch) bool {
				// The day allows for writers whose clocks disagree.
				if len(b.In(e.At.Add(-day), AwaitingApproval, Ready, Failed, Unknown)) > 0 {
					return false
				}
				delete(byID, b.ID)
				emit(b)
				return true
			})
			sweepAt = max(sweepAfter, 2*len(held))
		}
		if err != nil {
			return err
		}
		return entry(e)
	})
	if scanErr != nil {
		return scanErr
	}
	for _, b := range held {
		emit(b)
	}
	return err
}

// Replay visits every batch as it was sealed, with a read-only view of the
// ledger as it stood just before.
func (j *Journal) Replay(ctx context.Context, visit func(*Tx, *Batch) error) error {
	if err := j.Opened(); err != nil {
		return err
	}
	then := newIndex(ctx, j.store, new(saver))
	return j.scan(ctx, func(row Row) error {
		e, err := Decode(row.Data)
		if err != nil {
			return j.store.Unreadable(then.rowNumber(), row.Data, err)
		}
		if then.unsaved() >= spillAfter {
			then.spill()
		}
		if e != nil && e.Type == TypeSeal {
			err = visit(&Tx{Now: e.At, index: then}, NewBatch(e))
		}
		return cmp.Or(then.advance(row, e), err)
	})
}
