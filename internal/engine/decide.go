package engine

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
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
	claim   *journal.Claim
	sent    []lookup.Sent
	attempt attempt
}

// A decision is one turn of a write with the ledger locked.
type decision struct {
	*Settings
	*write
	ledger *journal.Journal
	tx     *journal.Tx

	// batch is the decision's own copy. Unlike the transaction, it shows at once
	// what the decision records.
	batch *journal.Batch
	// isUnrecorded is set if batch was made of the request, and is not in the ledger.
	isUnrecorded bool
	equal        map[string][]*journal.Claim // by key, as far as they have been read
}

// decide appends what must be recorded, and returns the next step. It starts from
// the ledger each time, so it does not matter what other senders did while the lock
// was released.
func (d *decision) decide() (step, error) {
	found := d.gathered
	d.gathered = nil
	if d.unfinished == nil {
		d.noteUnfinished()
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
	if d.mustUpload(a, d.tx.Now) {
		return step{action: upload, attempt: a}, nil
	}
	a.needs = d.Policy.Needs(d.tx, d.batch)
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
		d.batch = b.Clone()
		return step{}, CheckAccount(b, d.account)
	}
	if earlier := d.tx.LatestAuto(d.seal.Auto); earlier != nil {
		repeats, first, err := d.repeatsBatch(earlier)
		if err != nil || first.action != 0 {
			return first, err
		}
		if repeats {
			d.Batch, d.batch = earlier.ID, earlier.Clone()
			return step{}, nil
		}
	}
	d.seal.At = d.tx.Now
	d.Batch, d.batch, d.isUnrecorded = d.seal.Batch, journal.NewBatch(d.seal), true
	return step{}, nil
}

// next chooses a step from where the items stand. First it finds out whether an
// earlier send has done what is asked. Only then does it turn to sending, where a
// claim that stored nothing goes again before anything new.
func (w *write) next(now time.Time) (step, error) {
	var again *journal.Claim
	for _, m := range w.matches {
		if m.first.action != 0 {
			return m.first, nil
		}
		if m.state != journal.Unknown {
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
	case w.matches.all(journal.Sent):
		return step{action: answer}, nil
	case w.OneAttempt && w.attempts > 0:
		return step{}, Unavailable(errors.New("the rest needs a new OAuth proof; make the call again"))
	case again != nil && w.Part.unknown && len(creates(again)) == 0:
		return step{}, outcomeUnknown(w.Batch, errors.New("the platform does not show the change, and Resume never repeats a put or a delete; a person can resolve it"))
	}
	return step{action: gather, claim: again}, nil
}

// isNewDraft reports whether the request is to be kept for the owner once the
// guards have passed it, and not sent.
func (d *decision) isNewDraft() bool { return d.isUnrecorded && d.batch.Approval }

// record appends an entry about the batch.
func (d *decision) record(e journal.Entry) {
	d.keepBatch()
	e.Batch, e.At = d.batch.ID, d.tx.Now
	d.tx.Append(e)
	d.batch.Apply(&e)
}

// keepBatch holds the write to this batch, and to the items that it has matched,
// from now on. It records the batch if need be.
func (d *decision) keepBatch() {
	if d.isUnrecorded {
		d.tx.Append(*d.seal)
	}
	d.isUnrecorded, d.seal, d.Part.items = false, nil, nil
	for _, m := range d.matches {
		d.Part.items = append(d.Part.items, m.item)
	}
}

// await tells the other calls in this process which claims this one waits for, so
// that none of them takes one for its own. Resume does not wait in the name of a
// caller that it only acts for.
func (d *decision) await(next step) {
	var claims []*journal.Claim
	if next.action == deliver {
		claims = append(claims, next.claim)
	}
	for _, m := range d.matches {
		claims = append(claims, m.claim)
	}
	for _, c := range claims {
		if c != nil && d.awaited[c.ID] == nil && !d.Part.forAnother {
			d.awaited[c.ID] = d.ledger.Attend(c.ID)
		}
	}
}

// isAwaitedByAnother reports whether another call in this process waits for a claim.
func (d *decision) isAwaitedByAnother(claim string) bool {
	return d.awaited[claim] == nil && d.ledger.Attended(claim)
}
