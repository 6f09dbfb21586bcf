package journal

import (
	"slices"
	"time"
)

// batches folds entries into the batches that it holds. It is only a cache: a
// batch that it has dropped can be folded again from the rows.
type batches struct {
	order  []*Batch
	byID   map[string]*Batch
	byAuto map[string]*Batch // the newest for each request
}

func newBatches() *batches {
	return &batches{byID: map[string]*Batch{}, byAuto: map[string]*Batch{}}
}

func (bs *batches) apply(e *Entry) {
	if b := bs.byID[e.Batch]; b != nil {
		b.Apply(e)
	} else if e.Type == TypeSeal {
		b = NewBatch(e)
		bs.add(b)
		if b.Auto != "" {
			bs.byAuto[b.Auto] = b
		}
	}
}

func (bs *batches) add(b *Batch) {
	bs.order, bs.byID[b.ID] = append(bs.order, b), b
}

// sweep drops the batches, other than the newest keep, to which nothing more
// can happen, and hands each to dropped.
func (bs *batches) sweep(now time.Time, keep int, dropped func(*Batch)) {
	old := len(bs.order) - keep
	bs.order = slices.DeleteFunc(bs.order, func(b *Batch) bool {
		if old--; old < 0 || !b.finished(now) {
			return false
		}
		delete(bs.byID, b.ID)
		if bs.byAuto[b.Auto] == b {
			delete(bs.byAuto, b.Auto)
		}
		dropped(b)
		return true
	})
}

func (b *Batch) finished(now time.Time) bool {
	for i := range b.Items {
		if s := b.State(i, now); s == AwaitingApproval || s == Ready || s == Failed || s == Unknown {
			return false
		}
	}
	return true
}
