package journal

import (
	"context"
	"slices"
	"time"
)

// Older visits copies of batches, newest first, while visit wants more. It starts
// after the batch with the ID cursor, or at the newest if that is "". Its cost
// does not depend on how many batches it leaves out.
//
// A state other than "" keeps the batches with an item in it, and may not be Ready
// or Expired. Failed also keeps those whose item failed and has since expired.
func (j *Journal) Older(ctx context.Context, state State, cursor string, visit func(b *Batch, now time.Time) (more bool)) error {
	t, s := batchesByState, under(name(string(state)))
	if state == "" {
		t, s = batchesByTime, under("")
	} else if slices.Contains(openStates[:], state) {
		t = openBatches
	}
	if cursor != "" {
		b, err := j.Batch(ctx, cursor)
		if err != nil {
			return err
		}
		if s.high = b.keyIn(state); state == "" {
			s.high = moment(b.Sealed) + name(b.ID)
		}
	}
	return j.list(ctx, t, s, true, batchesPerPage/4, func(b *Batch, now time.Time) (bool, error) { return visit(b, now), nil })
}

// After reports whether b's seal is later in the ledger than other's.
func (b *Batch) After(other *Batch) bool { return b.row > other.row }
