package journal

import (
	"iter"
	"slices"
	"sort"

	"github.com/tidwall/btree"

	"github.com/bskyguard/bskyguard/internal/journal/tree"
)

// A change is the latest that a row after the checkpoint did to a key.
type change struct {
	tree.Change
	row int64
}

// stride is how many changes a walk takes from the overlay at a time.
const stride = 32

func (x *index) change(c tree.Change) { x.overlay.Set(c.Key, change{c, x.rowNumber()}) }

func (x *index) lookUp(k string) (value string, ok bool) {
	if c, ok := x.overlay.Get(k); ok {
		return c.Value, !c.Delete
	}
	if items := x.stored(tree.From, k); len(items) > 0 && items[0].Key == k {
		return items[0].Value, true
	}
	return "", false
}

// ascend yields the items from low up to high. Each step reads a stretch of keys
// from both layers afresh, so either may change while the caller has an item.
func (x *index) ascend(low, high string) iter.Seq[tree.Item] {
	return func(yield func(tree.Item) bool) {
		for low < high && x.err == nil {
			items, end := x.stored(tree.From, low), high
			if len(items) > 0 {
				end = min(end, items[len(items)-1].Key+"\x00")
			}
			var changes []tree.Change
			x.overlay.Ascend(low, func(k string, c change) bool {
				if k >= end || len(changes) == stride {
					end = min(end, k)
					return false
				}
				changes = append(changes, c.Change)
				return true
			})
			for _, it := range tree.Apply(items[:below(items, end)], changes) {
				if !yield(it) {
					return
				}
			}
			low = end
		}
	}
}

// descend is ascend, backwards.
func (x *index) descend(low, high string) iter.Seq[tree.Item] {
	return func(yield func(tree.Item) bool) {
		for low < high && x.err == nil {
			items, start := x.stored(tree.Before, high), low
			if len(items) > 0 {
				start = max(start, items[0].Key)
			}
			var changes []tree.Change
			x.overlay.Descend(high, func(k string, c change) bool {
				if start <= k && k < high {
					if changes = append(changes, c.Change); len(changes) == stride {
						start = k
					}
				}
				return k > start
			})
			slices.Reverse(changes)
			for _, it := range slices.Backward(tree.Apply(items[below(items, start):], changes)) {
				if !yield(it) {
					return
				}
			}
			high = start
		}
	}
}

// below returns how many of items, which are in order, come before the key k.
func below(items []tree.Item, k string) int {
	return sort.Search(len(items), func(i int) bool { return items[i].Key >= k })
}

// changes returns the overlay in order.
func (x *index) changes() []tree.Change {
	changes := make([]tree.Change, 0, x.overlay.Len())
	x.overlay.Scan(func(_ string, c change) bool {
		changes = append(changes, c.Change)
		return true
	})
	return changes
}

// rebase moves the overlay onto a checkpoint that is no older than the present
// one. The tables read the same afterwards, whichever process made it.
func (x *index) rebase(c checkpoint) {
	if c.Mark.Rows > x.mark.Rows {
		x.fail(errStale)
		return
	}
	var later btree.Map[string, change]
	x.overlay.Scan(func(k string, ch change) bool {
		if ch.row > c.Mark.Rows {
			later.Load(k, ch)
		}
		return true
	})
	x.base, x.overlay = c, later
}
