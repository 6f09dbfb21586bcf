package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// errOvertaken means that the ledger changed between a match and its claim.
var errOvertaken = errors.New("another sender got there first")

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

// lookUp asks the platform everything that the guards will want, so that the
// ledger is never locked across the network.
func (w *write) lookUp(ctx context.Context, p parcel) (lookup.Findings, error) {
	f := w.finder()
	for _, asked := range p.writes {
		if p.again == nil {
			if err := w.checkMentions(ctx, f, asked); err != nil {
				return lookup.Findings{}, err
			}
		}
	}
	// An item may be approved between here and the claim.
	writes, due := w.scope(p, w.ledger.Now(), append(live, journal.AwaitingApproval)...)
	return f.Gather(ctx, w.account, writes, due), nil
}

// checkAndClaim runs the guards and, in the same critical section, takes the
// right to send p. The claim is durable when it returns.
func (w *write) checkAndClaim(ctx context.Context, p parcel, found lookup.Findings) (claim *journal.Claim, err error) {
	err = decide(ctx, w.ledger, func(tx *journal.Tx) error {
		before := w.slots
		if err := w.match(tx); err != nil {
			return err
		}
		if !slices.EqualFunc(before, w.slots, func(a, b slot) bool { return a.state == b.state && !w.inDoubt(b) }) {
			return errOvertaken
		}
		for _, i := range p.items() {
			if state := w.batch.Standing(i, tx.Now); state != journal.Ready && state != journal.Failed {
				return refuseByState(w.batch, i, tx.Now)
			}
		}

		writes, due := w.scope(p, tx.Now, live...)
		checks := w.guard.policy.Run(tx, w.batch, writes, due, found)
		if len(journal.Violations(checks)) > 0 {
			return w.recordRefusal(tx, due, checks, found)
		}
		if err := policy.Undecided(checks); err != nil {
			return unavailable(err)
		}

		e := journal.Entry{Checked: due, Checks: checks}
		if w.seal != nil {
			w.seal.Checks, e = checks, journal.Entry{}
		}
		if p.again != nil {
			claim = new(*p.again)
			claim.Attempts++
			tx.Append(journal.Entry{Type: journal.TypeRetry, Batch: claim.Batch, Claim: claim.ID})
			return nil
		}
		if err := w.fitLimits(tx, due); err != nil {
			return err
		}
		claim, err = w.recordClaim(tx, e, p, found)
		return err
	})
	return claim, err
}

func (w *write) recordClaim(tx *journal.Tx, e journal.Entry, p parcel, found lookup.Findings) (*journal.Claim, error) {
	e.Type, e.At, e.Batch, e.Claim, e.Account = journal.TypeClaim, tx.Now, w.batchID, w.ledger.NewID(), w.account
	if removed := w.guard.policy.Removed(); !maps.Equal(removed, w.batch.Removed) {
		e.Removed = removed
	}
	for n, op := range p.ops {
		cid, err := op.CID()
		if err != nil {
			return nil, refuse(w.batchID, ruleRequest, err.Error())
		}
		view := p.writes[n]
		to, _ := found.Recipients(view) // A guard that needed them has said so.
		e.Writes = append(e.Writes, journal.Write{
			Item: view.Index, Op: op, Key: w.slots[p.slots[n]].key, CID: cid,
			Kind: view.Kind, Parent: view.Parent.URI.String(), Addressed: view.Addressed, To: to,
		})
	}
	w.record(tx, e)
	return journal.NewClaim(&e), nil
}

// recordRefusal refuses the request. Items become Refused only if they would
// fail as they were sealed: a fault that the request added can be put right,
// and so can one that an approval still to come would cure.
func (w *write) recordRefusal(tx *journal.Tx, due []int, checks []batchctx.Result, found lookup.Findings) error {
	refusal := &RefusedError{Batch: w.batchID, Violations: journal.Violations(checks)}
	if w.seal != nil {
		w.seal.Checks = checks
		w.recordSeal(tx)
		return refusal
	}
	sealed := w.batch.Views(w.batch.In(tx.Now, append(live, journal.AwaitingApproval)...))
	lasting := journal.Violations(w.guard.policy.Run(tx, w.batch, sealed, due, found))
	e := journal.Entry{Type: journal.TypeRefusal, Checked: due, Checks: checks}
	for _, i := range due {
		if slices.ContainsFunc(lasting, func(v batchctx.Violation) bool { return !w.batch.Started || journal.Names(v, i) }) {
			e.Items = append(e.Items, i)
		}
	}
	w.record(tx, e)
	return refusal
}
