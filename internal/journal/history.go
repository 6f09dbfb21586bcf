package journal

import (
	"context"
	"time"
)

// Rows visits the rows that the ledger has now, without holding its lock.
func (j *Journal) Rows(ctx context.Context, visit func(row []byte) error) error {
	var n int64
	if err := j.Update(ctx, func(tx *Tx) error { n = tx.index.rows; return nil }); err != nil {
		return err
	}
	var stop error // visit's own error, which the store would wrap
	err := j.store.Scan(ctx, n, func(row []byte) error {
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
	return j.Rows(ctx, func(row []byte) error {
		e, err := Decode(row)
		if e == nil {
			return err
		}
		return visit(e)
	})
}

// History visits every entry in order, and every batch once all its entries
// are in. Batches come about in the order that they finished, and only the
// unfinished are held in memory.
func (j *Journal) History(ctx context.Context, entry func(*Entry) error, batch func(*Batch) error) (err error) {
	emit := func(b *Batch) {
		if err == nil {
			err = batch(b)
		}
	}
	bs, sweepAt := newBatches(), sweepEvery
	scanErr := j.Entries(ctx, func(e *Entry) error {
		bs.apply(e)
		if len(bs.order) >= sweepAt {
			// The day allows for writers whose clocks disagree.
			bs.sweep(e.At.Add(-day), 0, emit)
			sweepAt = max(sweepEvery, 2*len(bs.order))
		}
		if err != nil {
			return err
		}
		return entry(e)
	})
	if scanErr != nil {
		return scanErr
	}
	for _, b := range bs.order {
		emit(b)
	}
	return err
}

// Replay visits every batch as it was sealed, with a read-only view of the
// ledger as it stood just before.
func (j *Journal) Replay(ctx context.Context, visit func(*Tx, *Batch) error) error {
	var now time.Time
	then := newIndex(func() time.Time { return now })
	then.answers = newAnswers()
	return j.Entries(ctx, func(e *Entry) error {
		now = e.At
		if e.Type == TypeSeal {
			if err := visit(&Tx{Now: now, ctx: ctx, store: j.store, index: then}, NewBatch(e)); err != nil {
				return err
			}
		}
		then.rows++
		then.apply(e)
		return nil
	})
}
