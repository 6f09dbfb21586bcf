package engine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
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
	respond       action = iota + 1 // every operation is stored, so give the caller the results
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
	// afterPending is recorded if pending is, and has not been refused.
	afterPending []ledger.Entry
	equal        map[string][]*ledger.Claim // by key, as far as they have been read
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
		return step{action: respond}, err
	}
	replaced, err := d.replacedDraft()
	if err != nil {
		return step{}, err
	}
	d.pending, d.batch, err = entryFor(d.seal, named, d.tx.Now)
	if err == nil && replaced != nil {
		err = d.replace(replaced)
	}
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
		return step{action: respond}, nil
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
		for _, e := range d.afterPending {
			d.tx.Append(e)
		}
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

// An attempt is what leaves in one request: either the operations that were
// never sent, or one earlier claim again.
type attempt struct {
	batch   *ledger.Batch
	matches []int // the place of each operation in the caller's request
	ops     []operation.Op
	writes  []batchctx.Write // what guards see of ops
	again   *ledger.Claim
	// isAttached is set if the operations only join the batch of a draft that they name.
	isAttached bool
	needs      batchctx.Need // the facts to gather before it
}

func (a attempt) items() []int {
	items := make([]int, len(a.writes))
	for n, w := range a.writes {
		items[n] = w.Index
	}
	return items
}

// planAttempt returns the attempt that repeats a claim's own bytes or, if again
// is nil, the one that sends every operation not yet sent.
func (d *decision) planAttempt(again *ledger.Claim) (attempt, error) {
	b := d.batch
	a := attempt{batch: b, again: again, isAttached: d.pending != nil && d.pending.Type == ledger.TypeAttach}
	add := func(n int, op operation.Op) {
		a.matches = append(a.matches, n)
		a.ops = append(a.ops, op)
		a.writes = append(a.writes, b.View(d.matches[n].item, op))
	}
	if again == nil {
		for n, m := range d.matches {
			if m.state != ledger.Sent {
				add(n, d.completed(m))
			}
		}
		return a, nil
	}
	// A claim is one transaction, so only a request that asks for all of its
	// writes may send it again.
	for position, prior := range again.Writes {
		n := slices.IndexFunc(d.matches, func(m match) bool {
			return m.claim != nil && m.claim.ID == again.ID && b.Items[m.item].Position == position
		})
		uri := prior.URI(b.Account)
		isDeleted, err := d.tx.MayBeDeleted(again, uri)
		if err != nil {
			return a, err
		}
		switch {
		case n < 0:
			return a, outcomeUnknown(b.ID, fmt.Errorf("it left in one request with other writes; resume batch %s to send them all", again.Batch))
		case prior.Action == operation.Create && isDeleted:
			return a, outcomeUnknown(b.ID, fmt.Errorf("%s was deleted through this ledger, so it is not sent again; a person can resolve it", uri))
		case prior.Erased:
			return a, outcomeUnknown(b.ID, fmt.Errorf("its text was erased, so it is not sent again; a person can resolve batch %s", again.Batch))
		}
		add(n, prior.Op)
	}
	return a, nil
}

// completed returns the operation of m with its rkey and its date.
func (d *decision) completed(m match) operation.Op {
	op := withRKey(m.op, d.batch, m.item)
	if op.Action == operation.Create && op.RKey == "" {
		op.RKey = d.Ledger.NewID()
	}
	// A caller that sends several items may have linked them by their CIDs.
	if len(d.matches) > 1 || d.Part.resumes() || len(d.batch.Items) > 1 && d.asked == nil {
		return op
	}
	return dated(d.batch, m.item, op, d.tx.Now)
}

// maySend stops an attempt that the ledger rules out, before any lookup is made for it.
func (d *decision) maySend(a attempt) error {
	b, now := d.batch, d.tx.Now
	for _, i := range a.items() {
		if state := b.Standing(i, now); d.pending == nil && state != ledger.Ready && state != ledger.Failed {
			return refuseByState(b, i, now)
		}
	}
	if b.Undo { // The owner pauses first, and then takes back what went out.
		return d.missingGuard
	}
	return cmp.Or(paused(d.tx, b.Account), d.missingGuard)
}

// paused returns the error for a pause that holds for the account, or nil.
func paused(tx *ledger.Tx, account syntax.DID) error {
	p, err := tx.PauseInForce(account)
	if p == nil {
		return err
	}
	return fmt.Errorf("%w (%s)", ErrPaused, plain.Line(fmt.Sprintf("%s, at %s: %s", p.By, plain.Time(p.At), p.Reason)))
}

// The states of the items that guards judge together: those that are cleared to
// go or have gone, and also those that the owner may yet clear.
var (
	clearedStates  = []ledger.State{ledger.Scheduled, ledger.Ready, ledger.Failed, ledger.Sent, ledger.Unknown}
	possibleStates = append([]ledger.State{ledger.AwaitingApproval}, clearedStates...)
)

// scope returns the batch's items in states, with a's as they are to be sent,
// and which of them the guards must pass now: a's and, before the batch's first
// write, every other that is to leave with them.
func (a attempt) scope(now time.Time, states []ledger.State) (writes []batchctx.Write, due []int) {
	b, leaving := a.batch, a.items()
	writes, due = slices.Clone(a.writes), a.items()
	moves := b.Moves()
	for _, w := range a.writes {
		if planned := b.Items[w.Index].URI(b.Account); planned != "" && planned != w.URI {
			moves[planned] = batchctx.Ref{URI: w.URI}
		}
	}
	for _, i := range b.In(now, states...) {
		if slices.Contains(leaving, i) {
			continue
		}
		writes = append(writes, b.View(i, b.Operation(i).Relinked(moves)))
		it := &b.Items[i]
		leavesLater := it.IsAttached || it.Pin || b.State(i, now) == ledger.Scheduled
		if !b.Started && !a.isAttached && !it.MayBeStored() && !leavesLater {
			due = append(due, i)
		}
	}
	slices.SortFunc(writes, func(a, b batchctx.Write) int { return a.Index - b.Index })
	slices.Sort(due)
	return writes, due
}

// admit runs the guards over an attempt and, if they pass it and it fits the
// budget, records the claim under which it may leave. Both happen under one
// lock, so what the guards saw in the ledger still holds for the claim.
func (d *decision) admit(a attempt, found *gathered) (step, error) {
	check := policy.Check{Batch: d.batch, Leaving: a.items(), Sealing: d.pending != nil, Findings: found.Findings, Since: d.since}
	states := clearedStates
	if a.isAttached {
		states = possibleStates
	}
	check.Writes, check.Due = a.scope(d.tx.Now, states)
	results, unasked, err := d.Policy.Run(d.tx, check)
	if err != nil {
		return step{}, err
	}
	if unasked != nil {
		d.gathered = found
		return step{action: lookAfter, sent: unasked}, nil
	}
	if len(ledger.Violations(results)) > 0 {
		return step{}, d.recordRefusal(check, results)
	}
	if err := policy.Undecided(results); err != nil {
		return step{}, Unavailable(err)
	}
	if d.pending != nil {
		err = d.holdNew(check, results)
	} else {
		err = d.holdAgain(check, results)
	}
	if err != nil {
		return step{}, err
	}

	if a.again != nil {
		claim := *a.again
		claim.Attempts++
		d.keepBatch()
		d.tx.Append(ledger.Entry{Type: ledger.TypeRetry, Batch: claim.Batch, Claim: claim.ID})
		return step{action: deliver, attempt: a, claim: &claim}, nil
	}
	claim, err := d.claimEntry(a, found)
	if err != nil {
		return step{}, err
	}
	if d.pending == nil {
		claim.Checked, claim.Checks = check.Due, results
	}
	if err := d.fitBudget(check.Due); err != nil {
		return step{}, err
	}
	setsPin := d.isBuiltOnDraft || slices.ContainsFunc(a.ops, func(op operation.Op) bool { return onlyPins(op, check) })
	if err := overtake(d.tx, d.batch, neverHeldOrClaimed(d.batch, a.items()), ledger.ByAgent, setsPin); err != nil {
		return step{}, err
	}
	d.record(claim)
	return step{action: deliver, attempt: a, claim: ledger.NewClaim(&claim)}, nil
}

// claimEntry returns the entry that claims a new attempt, less its checks.
func (d *decision) claimEntry(a attempt, found *gathered) (ledger.Entry, error) {
	e := ledger.Entry{Type: ledger.TypeClaim, At: d.tx.Now, Batch: d.batch.ID, Claim: d.Ledger.NewID(), Account: d.account}
	if removed := d.Policy.At(d.tx.Now).Removed(); !maps.Equal(removed, d.batch.Removed) {
		e.Removed = removed
	}
	for n, op := range a.ops {
		cid, err := op.CID()
		if err != nil {
			return e, Refuse(d.batch.ID, RuleRequest, err.Error())
		}
		w := a.writes[n]
		to, _ := found.Recipients(w) // If that lookup failed, a guard that needed it has said so.
		e.Writes = append(e.Writes, ledger.Write{
			Item: w.Index, Op: op, Key: d.matches[a.matches[n]].key, CID: cid,
			Kind: w.Kind, Parent: w.Parent.URI.String(), Addressed: w.Addressed, To: to, After: found.latestMessages[op.Convo],
		})
	}
	return e, nil
}

// recordRefusal refuses the request. Items become Refused only if they would
// fail as they were sealed: a fault that the request added can be put right,
// and so can one that an approval still to come would cure.
func (d *decision) recordRefusal(check policy.Check, results []batchctx.Result) error {
	b := d.batch
	refusal := &RefusedError{Batch: b.ID, Violations: ledger.Violations(results)}
	if d.pending != nil {
		_, err := d.markHolds(d.tx, d.pending, check, results)
		if err == nil {
			refusal.Batch, err = recordRefused(d.tx, d.seal, d.pending)
		}
		return cmp.Or[error](err, refusal)
	}
	check.Writes = b.Views(b.In(d.tx.Now, possibleStates...))
	asSealed, _, err := d.Policy.Run(d.tx, check)
	if err != nil {
		return err
	}
	e := ledger.Entry{Type: ledger.TypeRefusal, At: d.tx.Now, Checked: check.Due, Checks: results}
	for _, i := range check.Due {
		// Before a batch's first write, one violation refuses all of it.
		refuses := func(v batchctx.Violation) bool { return !b.Started || ledger.Names(v, i) }
		if slices.ContainsFunc(ledger.Violations(asSealed), refuses) {
			e.Items = append(e.Items, i)
		}
	}
	if !b.Repeats(&e) {
		d.record(e)
	}
	return refusal
}
