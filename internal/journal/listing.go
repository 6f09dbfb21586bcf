package journal

import (
	"context"
	"iter"
	"slices"
	"time"
)

// A listing is read in pages, so that other calls get their turns in between.
const (
	batchesPerPage = 64
	idsPerPage     = 4096
)

// EachOpen visits copies of the batches that [Tx.Open] returns. The ledger is
// not locked during a visit.
func (j *Journal) EachOpen(ctx context.Context, state State, visit func(b *Batch, now time.Time) error) error {
	return j.list(ctx, openBatches, under(name(string(state))), false, batchesPerPage, func(b *Batch, now time.Time) (bool, error) {
		if len(b.In(now, state)) == 0 {
			return true, nil
		}
		return true, visit(b, now)
	})
}

// Latest returns copies of the newest batches, at most limit, that were sealed
// at or after since and have an item in state, or in any if that is "". They are
// oldest first. total counts all such batches, and is -1 if there are more than
// limit and only reading every batch would tell how many.
func (j *Journal) Latest(ctx context.Context, since time.Time, state State, limit int) (batches []*Batch, total int, err error) {
	sealed := under("").from(moment(since))
	switch {
	case slices.Contains(openStates[:], state):
		err = j.list(ctx, openBatches, under(name(string(state))), true, batchesPerPage, func(b *Batch, now time.Time) (bool, error) {
			if !b.Sealed.Before(since) && len(b.In(now, state)) > 0 {
				if total++; total <= limit {
					batches = append(batches, b)
				}
			}
			return true, nil
		})
	default:
		err = j.list(ctx, batchesByTime, sealed, true, min(limit, batchesPerPage-1)+1, func(b *Batch, now time.Time) (bool, error) {
			if state != "" && len(b.In(now, state)) == 0 {
				return true, nil
			}
			if total++; total > limit {
				total = -1
				return false, nil
			}
			batches = append(batches, b)
			return true, nil
		})
	}
	if err == nil && total < 0 && state == "" {
		total, err = j.count(ctx, since, sealed)
	}
	slices.Reverse(batches)
	return batches, total, err
}

// count returns how many batches were sealed in a span that starts at since.
func (j *Journal) count(ctx context.Context, since time.Time, s span) (total int, err error) {
	if since.IsZero() {
		err = j.View(ctx, func(tx *Tx) error { total, _ = batchCount.get(tx.index, ""); return nil })
		return total, err
	}
	for s.low < s.high && err == nil {
		err = j.View(ctx, func(tx *Tx) error {
			for range page(tx.index, batchesByTime, &s, false, idsPerPage) {
				total++
			}
			return nil
		})
	}
	return total, err
}

// list visits copies of the batches whose IDs t holds in s, while visit wants more.
func (j *Journal) list(ctx context.Context, t table[string], s span, backward bool, size int, visit func(*Batch, time.Time) (more bool, _ error)) error {
	for s.low < s.high {
		var batches []*Batch
		var now time.Time
		err := j.View(ctx, func(tx *Tx) error {
			now = tx.Now
			for id := range page(tx.index, t, &s, backward, size) {
				b, err := tx.Batch(id)
				if err != nil {
					return err
				}
				batches = append(batches, b.Clone())
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, b := range batches {
			if more, err := visit(b, now); err != nil || !more {
				return err
			}
		}
	}
	return nil
}

// page yields up to size values from one end of s, and leaves the rest in s.
func page(x *index, t table[string], s *span, backward bool, size int) iter.Seq[string] {
	return func(yield func(string) bool) {
		walk := t.ascend
		if backward {
			walk = t.descend
		}
		for k, value := range walk(x, *s) {
			if backward {
				s.high = k
			} else {
				s.low = k + "\x00"
			}
			if size--; !yield(value) || size == 0 {
				return
			}
		}
		s.low = s.high
	}
}
