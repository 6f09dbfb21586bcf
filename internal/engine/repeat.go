package engine

import (
	"bytes"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A caller who was told "unknown" repeats its call, and must get the first call's
// write and no second copy. But an agent may also mean to say the same thing
// twice. This file tells the two apart: a call repeats an equal write only if
// that write's own call had ended without its result before this one began.

// A relation is what an earlier claim's write is to an equal one in a new call.
type relation int

const (
	separate  relation = iota
	same               // the call takes the earlier write for its own
	undecided          // its sender is in another process, and may yet get an answer
)

// noteRepeatable finds, at a call's first decision, the claims that it could be
// repeating. Any other was made, or was still being waited for, while it ran.
func (w *write) noteRepeatable(tx *journal.Tx) {
	w.learnt.repeatable = map[string]*journal.Claim{}
	for n, key := range w.keys {
		for _, c := range repeatable(tx, w.account, key, plainKey(w.Request.Ops[n], key, w.account)) {
			if !w.attendedByOthers(c.ID) {
				w.learnt.repeatable[c.ID] = new(*c)
			}
		}
	}
}

// relate says what c's write at position is to op, which has the same key.
func (w *write) relate(op operation.Op, c *journal.Claim, position int, now time.Time) relation {
	prior, first := c.Writes[position], w.learnt.repeatable[c.ID]
	switch {
	case c.State != journal.Unknown && !c.Unreported(position), now.Sub(c.Tried) >= journal.RepeatWindow:
		return separate
	case prior.Kind != batchctx.KindReply && w.choseOtherKey(op, prior.RKey):
		return separate
	case prior.Unique():
		return same
	case first == nil || w.attendedByOthers(c.ID):
		return separate
	case c.State != journal.Unknown || first.Attempts > 1 || !first.InFlight():
		return same
	// When this call began, the first attempt had no answer. If one comes, its
	// sender was alive and this call is not its restart.
	case !c.InFlight():
		return separate
	case w.learnt.waited[c.ID] < senderGrace: // The two clocks may differ, so neither counts.
		return undecided
	}
	return same
}

// choseOtherKey reports whether the caller wants op under an rkey other than
// rkey. The rkeys in Resume's requests are the library's choice.
func (w *write) choseOtherKey(op operation.Op, rkey string) bool {
	return op.Action == operation.Create && op.RKey != "" && op.RKey != rkey && !w.Part.resumes()
}

// stillWaiting reports whether c's latest attempt is worth waiting for. The
// ledger's clock may stand still, so the time already waited counts too.
func (w *write) stillWaiting(c *journal.Claim, now time.Time) bool {
	return c.InFlight() && max(now.Sub(c.Tried), w.learnt.waited[c.ID]) < senderGrace
}

// continues reports whether a request with no batch carries on in b, which
// AutoSeal made of an equal request: after a token refresh, a failure or an
// unclear answer, or because b is a draft for the owner.
func (w *write) continues(tx *journal.Tx, b *journal.Batch) (unfinished bool) {
	recent := func(t time.Time) bool { return tx.Now.Sub(t) < journal.RepeatWindow }
	for i, op := range w.Request.Ops {
		it, state := &b.Items[i], b.State(i, tx.Now)
		c := tx.Claim(it.Claim)
		switch {
		case state == journal.Failed && !b.Approval && c != nil && w.belongsToAnother(op, c, it.Position):
			return false
		case state == journal.AwaitingApproval, state == journal.Ready, state == journal.Failed:
		// An agent asks again and again while it waits for the owner, so for a
		// day it gets the same result however often it has had it.
		case b.Approval && state == journal.Rejected && recent(it.Decision.At):
		case b.Approval && state == journal.Sent && recent(it.Settled):
		case b.Approval && state == journal.Unknown && (c == nil || recent(c.Tried)):
		case state == journal.Sent && c != nil && w.remote != nil && recent(it.Settled) && w.isSameRecord(op, c.Writes[it.Position]):
		// Past its expiry a new batch joins the claim, and may send it again.
		case !it.MayBeStored() || tx.Now.After(b.Expires(i)):
			return false
		case state == journal.Unknown && c == nil:
		case c != nil && w.relate(op, c, it.Position, tx.Now) == same:
		case state == journal.Unknown:
			return false
		default:
			continue // It is sent, and its caller knows.
		}
		unfinished = true
	}
	return unfinished
}

// belongsToAnother reports whether c's failed write at position is another call's,
// which may be about to try it again. If op took its place, both callers would be
// told of one record.
func (w *write) belongsToAnother(op operation.Op, c *journal.Claim, position int) bool {
	prior := c.Writes[position]
	if prior.Unique() || w.remote != nil && w.isSameRecord(op, prior) {
		return false
	}
	return w.choseOtherKey(op, prior.RKey) || w.attendedByOthers(c.ID)
}

// isSameRecord reports whether op is the very record that prior created, down to
// the time in it.
func (w *write) isSameRecord(op operation.Op, prior journal.Write) bool {
	return op.Action == operation.Create && !op.CreatedAt().IsZero() && bytes.Equal(op.Record, prior.Record) && !w.choseOtherKey(op, prior.RKey)
}

// reportEntry says that an item's caller now has the result of c's write at
// position, so that an equal request after this is a new write.
func reportEntry(item int, c *journal.Claim, position int, result operation.Result) journal.Entry {
	return journal.Entry{
		Type: journal.TypeOutcome, Claim: c.ID, Items: []int{item}, Positions: []int{position},
		State: journal.Sent, Results: []operation.Result{result}, Reason: "it went out in batch " + c.Batch,
	}
}

// attend tells the other calls in this process which claims this one waits for,
// so that none of them takes one for its own. It runs with the ledger locked.
func (w *write) attend(ledger *journal.Journal, next step) {
	claims := []*journal.Claim{next.claim}
	if next.action != deliver {
		claims = nil
	}
	for _, m := range w.matches {
		claims = append(claims, m.claim)
	}
	for _, c := range claims {
		if c != nil && w.attending[c.ID] == nil && !w.Part.forAnother {
			w.attending[c.ID] = ledger.Attend(c.ID)
		}
	}
}

func (w *write) attendedByOthers(claim string) bool {
	return w.attending[claim] == nil && w.attended(claim)
}
