package guardedxrpc

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A parcel is what leaves in one HTTP request: either the operations that were
// never sent, or one earlier claim again.
type parcel struct {
	slots  []int
	writes []batchctx.Write // what guards see of ops
	ops    []operation.Op
	again  *journal.Claim
}

// next returns what is to be sent next. Nothing is in doubt by now.
func (w *write) next() (p parcel, err error) {
	if w.forwarded && signed(w.caller) {
		return p, unavailable(errors.New("the rest needs a new OAuth proof; make the call again"))
	}
	if n := slices.IndexFunc(w.slots, func(s slot) bool { return s.state == journal.Unknown }); n >= 0 {
		return w.repeat(w.slots[n].claim)
	}
	for n, s := range w.slots {
		if s.state != journal.Sent {
			op := withRKey(s.op, w.batch, s.item)
			if op.Action == operation.Create && op.RKey == "" {
				op.RKey = w.ledger.NewID()
			}
			p.add(w, n, op)
		}
	}
	return p, nil
}

// repeat returns a claim's own bytes, which only a request that asks for all of
// them may send again.
func (w *write) repeat(c *journal.Claim) (p parcel, err error) {
	if w.resumed && !slices.ContainsFunc(c.Writes, func(w journal.Write) bool { return w.Action == operation.Create }) {
		return p, outcomeUnknown(w.batchID, errors.New("the platform does not show the change, and Resume never repeats a put or a delete; a person can resolve it"))
	}
	for position, prior := range c.Writes {
		n := slices.IndexFunc(w.slots, func(s slot) bool {
			return s.claim != nil && s.claim.ID == c.ID && w.batch.Items[s.item].Position == position
		})
		if n < 0 {
			return p, outcomeUnknown(w.batchID, fmt.Errorf("it left in one request with other writes; resume batch %s to send them all", c.Batch))
		}
		p.add(w, n, prior.Op)
	}
	p.again = c
	return p, nil
}

func (p *parcel) add(w *write, slot int, op operation.Op) {
	p.slots, p.ops = append(p.slots, slot), append(p.ops, op)
	p.writes = append(p.writes, w.batch.View(w.slots[slot].item, op))
}

func (p parcel) items() []int {
	items := make([]int, len(p.writes))
	for n, w := range p.writes {
		items[n] = w.Index
	}
	return items
}

// live is the states of the items that guards judge together.
var live = []journal.State{journal.Ready, journal.Failed, journal.Sent, journal.Unknown}

// scope returns the batch's items in states, with p's as they are to be sent,
// and which of them the guards must pass now: p's and, before the batch's first
// write, every other that has yet to leave.
func (w *write) scope(p parcel, now time.Time, states ...journal.State) (writes []batchctx.Write, due []int) {
	b := w.batch
	writes, due = slices.Clone(p.writes), p.items()
	moves := b.Moves()
	for _, asked := range p.writes {
		if planned := b.Items[asked.Index].URI(b.Account); planned != "" && planned != asked.URI {
			moves[planned] = batchctx.Ref{URI: asked.URI}
		}
	}
	for _, i := range b.In(now, states...) {
		if slices.Contains(due[:len(p.writes)], i) {
			continue
		}
		if writes = append(writes, b.View(i, b.Placed(i).Relinked(moves))); !b.Started && !b.Items[i].Left() {
			due = append(due, i)
		}
	}
	slices.SortFunc(writes, func(a, b batchctx.Write) int { return a.Index - b.Index })
	slices.Sort(due)
	return writes, due
}
