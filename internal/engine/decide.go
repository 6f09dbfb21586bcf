package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// senderGrace is how long another sender's attempt is left to get its
	// answer, before that sender is taken to have died.
	senderGrace = 3 * time.Second
	senderPoll  = 10 * time.Millisecond
)

// An action is one kind of I/O that a decision can ask for.
type action int

const (
	answer        action = iota + 1 // every operation is stored, so give the caller the results
	waitForSender                   // the claim's sender has no answer yet
	search                          // look on the platform for what the claim would have stored
	lookAfter                       // ask what has happened after some earlier writes
	upload                          // give the PDS the blobs that the attempt names
	gather                          // fetch the facts that the guards need for the attempt
	deliver                         // send the attempt under the claim
)

// A step is what to do next with a write. The zero step is none. To give up, a
// decision returns an error in its place.
type step struct {
	action  action
	claim   *ledger.Claim
	sent    []lookup.Sent
	attempt attempt
}

// A decision is one turn of a write with the ledger locked.
type decision struct {
	*Engine // whose own methods, which wait for I/O, are not for a decision
	*write
	tx *ledger.Tx

	// batch is the decision's own copy. Unlike the transaction, it shows at once
	// what the decision records.
	batch *ledger.Batch
	// pending is the entry that adds the request's drafts to batch, if it is not yet in
	// the ledger: a seal, or an attachment to an earlier batch.
	pending *ledger.Entry
	equal   map[string][]*ledger.Claim // by key, as far as they have been read
}

// decide appends what must be recorded, and returns the next step. It starts from
// the ledger each time, so it does not matter what other senders did while the lock
// was released.
func (d *decision) decide() (step, error) {
	found := d.gathered
	d.gathered = nil
	if d.unfinished == nil {
		if err := d.noteUnfinished(); err != nil {
			return step{}, err
		}
	}
	if first, err := d.chooseBatch(); err != nil || first.action != 0 {
		return first, err
	}
	if err := d.match(); err != nil {
		return step{}, err
	}
	next, err := d.next(d.tx.Now)
	if err != nil || next.action != gather {
		return next, err
	}

	a, err := d.planAttempt(next.claim)
	if err != nil {
		return step{}, err
	}
	if err := d.maySend(a); err != nil {
		return step{}, err
	}
	if a, err = d.checkNamedDrafts(a); err != nil {
		return step{}, err
	}
	if d.pending == nil && d.mustUpload(a, d.tx.Now) {
		return step{action: upload, attempt: a}, nil
	}
	if a.needs, err = d.Policy.Needs(d.tx, d.batch); err != nil {
		return step{}, err
	}
	if found = found.usableFor(a); found == nil {
		return step{action: gather, attempt: a}, nil
	}
	return d.admit(a, found)
}

// chooseBatch reads the write's batch. Until something is recorded for a request
// that came with none, each decision chooses afresh between a new batch and the
// one that was made of the same request before. It returns a step if it needs one
// to choose.
func (d *decision) chooseBatch() (step, error) {
	if d.seal == nil {
		b, err := d.tx.Batch(d.Batch)
		if err != nil {
			return step{}, LedgerError(d.Batch, err)
		}
		d.batch = b
		return step{}, CheckAccount(b, d.account)
	}
	d.useOps(d.asked)
	named, err := draftsNamedBy(d.tx, d.account, d.asked)
	if err != nil {
		return step{}, err
	}
	if repeats, first, err := d.continueEarlier(named); repeats || err != nil || first.action != 0 {
		return first, err
	}
	if withdrawn, err := d.withdraw(); withdrawn || err != nil {
		return step{action: answer}, err
	}
	d.pending, d.batch, err = entryFor(d.seal, named, d.tx.Now)
	if err != nil {
		return step{}, err
	}
	d.Batch, d.Part.items = d.batch.ID, nil
	ops := slices.Clone(d.asked)
	for n, draft := range d.pending.Drafts {
		ops[n].Action, ops[n].Record = draft.Action, draft.Record
		d.Part.items = append(d.Part.items, d.pending.ItemOf(n))
	}
	d.useOps(ops)
	return step{}, nil
}

// useOps makes ops the operations of the request.
func (d *decision) useOps(ops []operation.Op) {
	for n, op := range ops {
		if old := d.Request.Ops[n]; op.Action != old.Action || !bytes.Equal(op.Record, old.Record) {
			d.keys[n] = op.Key(d.account)
		}
	}
	d.Request.Ops = ops
}

// noteFutureResults prepares the answer for a caller that is told of success although
// err says that its write waits.
func (d *decision) noteFutureResults(err error) {
	refusal, ok := errors.AsType[*RefusedError](err)
	if !ok || !d.isAccepted(d.Policy, refusal) {
		return
	}
	d.matches = nil
	for _, i := range d.Part.items {
		m := match{item: i, state: d.batch.State(i, d.tx.Now), result: futureResult(d.batch, i)}
		if m.state == ledger.Sent {
			m.result = d.batch.Items[i].Result
		}
		d.matches = append(d.matches, m)
	}
}

// next chooses a step from where the items stand. First it finds out whether an
// earlier send has done what is asked. Only then does it turn to sending, where a
// claim that stored nothing goes again before anything new.
func (w *write) next(now time.Time) (step, error) {
	var again *ledger.Claim
	for _, m := range w.matches {
		if m.first.action != 0 {
			return m.first, nil
		}
		if m.state != ledger.Unknown {
			continue
		}
		if m.claim == nil {
			return step{}, outcomeUnknown(w.Batch, fmt.Errorf("a repair lost entries about item %d; a person must resolve it", m.item+1))
		}
		// A search says nothing of an attempt that was made after it.
		found := w.searches[m.claim.ID]
		isCurrent := found.attempts == m.claim.Attempts
		switch {
		case isCurrent && found.absent:
			again = cmp.Or(again, m.claim)
		case isCurrent:
			return step{}, outcomeUnknown(w.Batch, found.reason)
		// The ledger's clock may stand still, so the time already waited counts too.
		case m.claim.InFlight() && max(now.Sub(m.claim.Tried), w.waited[m.claim.ID]) < senderGrace:
			return step{action: waitForSender, claim: m.claim}, nil
		default:
			return step{action: search, claim: m.claim}, nil
		}
	}

	switch {
	case w.matches.all(ledger.Sent):
		return step{action: answer}, nil
	case w.OneAttempt && w.attempts > 0:
		return step{}, Unavailable(errors.New("the rest needs a new OAuth proof; make the call again"))
	case again != nil && w.Part.unknown && len(creates(again)) == 0:
		return step{}, outcomeUnknown(w.Batch, errors.New("the platform does not show the change, and Resume never repeats a put or a delete; a person can resolve it"))
	}
	return step{action: gather, claim: again}, nil
}

// record appends an entry about the batch.
func (d *decision) record(e ledger.Entry) {
	d.keepBatch()
	e.Batch, e.At = d.batch.ID, d.tx.Now
	d.tx.Append(e)
	d.batch.Apply(&e)
}

// keepBatch holds the write to this batch, and to the items that it has matched,
// from now on. It records the batch if need be.
func (d *decision) keepBatch() {
	if d.pending != nil {
		d.tx.Append(*d.pending)
	}
	d.pending, d.seal, d.Part.items = nil, nil, nil
	for _, m := range d.matches {
		d.Part.items = append(d.Part.items, m.item)
	}
}

// await tells the other calls in this process which claims this one waits for, so
// that none of them takes one for its own. Resume does not wait in the name of a
// caller that it only acts for.
func (d *decision) await(next step) {
	var claims []*ledger.Claim
	if next.action == deliver {
		claims = append(claims, next.claim)
	}
	for _, m := range d.matches {
		claims = append(claims, m.claim)
	}
	for _, c := range claims {
		if c != nil && d.awaited[c.ID] == nil && !d.Part.forAnother {
			d.awaited[c.ID] = d.Ledger.Await(c.ID)
		}
	}
}

// isAwaitedByAnother reports whether another call in this process waits for a claim.
func (d *decision) isAwaitedByAnother(claim string) bool {
	return d.awaited[claim] == nil && d.Ledger.IsAwaited(claim)
}
