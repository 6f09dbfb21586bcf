package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// An attempt is what leaves in one request: either the operations that were
// never sent, or one earlier claim again.
type attempt struct {
	batch   *journal.Batch
	matches []int // the place of each operation in the caller's request
	ops     []operation.Op
	writes  []batchctx.Write // what guards see of ops
	again   *journal.Claim
	needs   batchctx.Need // the facts to gather before it
}

// planAttempt returns the attempt that repeats a claim's own bytes or, if again
// is nil, the one that sends every operation not yet sent.
func (w *write) planAttempt(b *lockedBatch, again *journal.Claim, newID func() string) (attempt, error) {
	a := attempt{batch: b.Batch, again: again}
	add := func(n int, op operation.Op) {
		a.matches, a.ops, a.writes = append(a.matches, n), append(a.ops, op), append(a.writes, b.View(w.matches[n].item, op))
	}
	if again == nil {
		for n, m := range w.matches {
			if m.state != journal.Sent {
				op := withRKey(m.op, b.Batch, m.item)
				if op.Action == operation.Create && op.RKey == "" {
					op.RKey = newID()
				}
				// A caller that sends several items may have linked them by their CIDs.
				if len(b.Items) == 1 {
					op = dated(b.Batch, m.item, op, b.tx.Now)
				}
				add(n, op)
			}
		}
		return a, nil
	}
	// A claim is one transaction, so only a request that asks for all of its
	// writes may send it again.
	for position, prior := range again.Writes {
		n := slices.IndexFunc(w.matches, func(m match) bool {
			return m.claim != nil && m.claim.ID == again.ID && b.Items[m.item].Position == position
		})
		if n < 0 {
			return a, outcomeUnknown(b.ID, fmt.Errorf("it left in one request with other writes; resume batch %s to send them all", again.Batch))
		}
		if uri := prior.URI(b.Account); prior.Action == operation.Create && b.tx.Deleted(again, uri) {
			return a, outcomeUnknown(b.ID, fmt.Errorf("%s was deleted through this ledger, so it is not sent again; a person can resolve it", uri))
		}
		if prior.Erased {
			return a, outcomeUnknown(b.ID, fmt.Errorf("its text was erased, so it is not sent again; a person can resolve batch %s", again.Batch))
		}
		add(n, prior.Op)
	}
	return a, nil
}

func (a attempt) items() []int {
	items := make([]int, len(a.writes))
	for n, w := range a.writes {
		items[n] = w.Index
	}
	return items
}

// live is the states of the items that guards judge together.
var live = []journal.State{journal.Ready, journal.Failed, journal.Sent, journal.Unknown}

// scope returns the batch's items in states, with a's as they are to be sent,
// and which of them the guards must pass now: a's and, before the batch's first
// write, every other that has yet to leave.
func (a attempt) scope(now time.Time, states ...journal.State) (writes []batchctx.Write, due []int) {
	b := a.batch
	writes, due = slices.Clone(a.writes), a.items()
	moves := b.Moves()
	for _, asked := range a.writes {
		if planned := b.Items[asked.Index].URI(b.Account); planned != "" && planned != asked.URI {
			moves[planned] = batchctx.Ref{URI: asked.URI}
		}
	}
	for _, i := range b.In(now, states...) {
		if slices.Contains(due[:len(a.writes)], i) {
			continue
		}
		if writes = append(writes, b.View(i, b.Operation(i).Relinked(moves))); !b.Started && !b.Items[i].MayBeStored() {
			due = append(due, i)
		}
	}
	slices.SortFunc(writes, func(a, b batchctx.Write) int { return a.Index - b.Index })
	slices.Sort(due)
	return writes, due
}
