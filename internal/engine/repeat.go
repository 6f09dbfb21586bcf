package engine

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// A caller who did not get its result asks again, and must get the first write and
// no second copy. But an agent may also mean to say the same thing twice. This file
// tells the two apart, in [earlier.verdict]. The rest of it collects the facts.

// repeatWindow is how long after an earlier write a request can be a repeat of it.
const repeatWindow = 24 * time.Hour

// A verdict says what a request is to an equal, earlier one.
type verdict int

const (
	isNew     verdict = iota // it is a write of its own, and faces the guards
	isRepeat                 // it gets the earlier write's result, whatever that is or becomes
	mustWait                 // that depends on whether the earlier caller is alive
	mustCheck                // that depends on what has happened on the platform since
)

// A caller is where the caller of an earlier write stands.
type caller int

const (
	hasResult    caller = iota
	lacksResult         // its call ended with an error, or it died
	isWaiting           // its call overlaps this one
	mayBeWaiting        // it is in another process, and has had no answer yet
)

// earlier is what is known about a write that equals one in the request.
type earlier struct {
	state  ledger.State
	age    time.Duration // since it was last tried or decided
	caller caller

	isMessage bool
	// isDraft is set if it had to wait. Its caller asks until it is decided, unless
	// wasAccepted says that it was told of success.
	isDraft, wasAccepted bool
	// isWithdrawn is set if the agent deleted it or wrote over it while it waited.
	isWithdrawn bool
	// awaitsChange is set if it was sent, and a put or delete of its record waits.
	awaitsChange bool
	// isUnique is set if nobody could want it twice, as with a reply to one post.
	isUnique bool
	// hasOtherKey is set if the request chose another rkey than it has.
	hasOtherKey bool
	// isSameRecord is set if the request has its very bytes, with the time in them.
	isSameRecord bool
	// mayBeResent is set if its answer may have been lost on the way to a remote agent.
	mayBeResent bool

	sent      lookup.Sent   // how to ask what has happened since
	since     *lookup.Since // the answer, or nil before it is asked
	laterPost bool          // it is a top-level post, and another has followed it
}

// verdict is the whole decision. The first case that applies is the answer.
func (e earlier) verdict() verdict {
	// Only the request's own caller could have any other reason to ask again.
	anyoneRepeats := e.isDraft || e.isUnique || e.mayBeResent

	switch {
	// Its caller was told of success, has said something else since, and now says it anew.
	case e.wasAccepted && e.laterPost && !e.isSameRecord:
		return isNew
	// It has yet to leave, and still can.
	case e.state == ledger.AwaitingApproval, e.state == ledger.Scheduled, e.state == ledger.Ready, e.state == ledger.Failed && e.isDraft:
		return isRepeat
	// It can never leave, or nobody is still asking about it.
	case e.state == ledger.Refused, e.state == ledger.Expired, e.isWithdrawn, e.age >= repeatWindow:
		return isNew
	// The agent has asked to change it since, and now wants it as it was.
	case e.awaitsChange:
		return isNew
	// The caller says that it is another record.
	case e.hasOtherKey && !e.isDraft:
		return isNew
	// Its caller has no need to ask again, so this is someone with the same words.
	case !anyoneRepeats && (e.caller == hasResult || e.caller == isWaiting):
		return isNew
	case !anyoneRepeats && e.caller == mayBeWaiting:
		return mustWait
	// Nothing is known to be on the platform, so nothing there can have overtaken it.
	case e.state == ledger.Failed, e.state != ledger.Sent && !e.isMessage:
		return isRepeat
	case e.since == nil:
		return mustCheck
	// It was deleted or written over, or the other person has spoken since.
	case e.since.Changed, e.since.Answered:
		return isNew
	// The caller was told that the outcome is unknown and to ask again, or has not
	// even changed the time.
	case e.caller == lacksResult && !e.isDraft, e.isSameRecord:
		return isRepeat
	// The account has said something else in between.
	case e.state == ledger.Sent && (e.laterPost || e.since.Followed):
		return isNew
	}
	return isRepeat
}

// repeats returns e's verdict as a yes or no, or else the step that will settle it.
// c is the claim of the earlier write, if it has one.
func (d *decision) repeats(e earlier, c *ledger.Claim) (bool, step, error) {
	if since, ok := d.since[e.sent]; ok {
		e.since = &since
	}
	switch v := e.verdict(); {
	case v == mustWait:
		return false, step{action: waitForSender, claim: new(*c)}, nil
	case v == mustCheck:
		return false, step{action: lookAfter, sent: []lookup.Sent{e.sent}}, nil
	case e.since != nil && e.since.Err != nil && e.state == ledger.Unknown:
		return true, step{}, nil // Its own search will say that the outcome is unknown.
	case e.since != nil && e.since.Err != nil:
		return false, step{}, Unavailable(fmt.Errorf("an equal write came earlier, and what has happened since cannot be seen: %w", e.since.Err))
	default:
		return v == isRepeat, step{}, nil
	}
}

// continueEarlier reports whether a request that came with no batch repeats an equal
// one, and if so makes the decision about that one's items, as the owner has left them.
func (d *decision) continueEarlier(named []namedDraft) (bool, step, error) {
	first, firstItems, err := d.equalRequest(named)
	if first == nil {
		return false, step{}, err
	}
	b, items, err := d.afterEdits(first, firstItems)
	if err != nil {
		return false, step{}, err
	}
	isUnfinished := slices.ContainsFunc(items, func(i int) bool {
		state := b.State(i, d.tx.Now)
		return state == ledger.Ready || state == ledger.Failed || state == ledger.Unknown
	})
	partlyStands := slices.ContainsFunc(items, func(i int) bool { return b.State(i, d.tx.Now) != ledger.Rejected })
	ops := slices.Clone(d.asked)
	for n, i := range items {
		it := &b.Items[i]
		c, err := d.tx.ClaimByID(it.Claim)
		if err != nil {
			return false, step{}, err
		}
		e, err := d.earlierItem(ops[n], b, i, c)
		if err != nil {
			return false, step{}, err
		}
		e.isSameRecord = e.isSameRecord || isSameRecord(ops[n], first.Items[firstItems[n]].Op)
		if partlyStands && it.Action != operation.Create { // One overtaken change must not draft the rest again.
			e.isWithdrawn = false
		}
		// A new batch can join the claim and send it again, which this one no longer may.
		if e.state == ledger.Unknown && !e.isDraft && d.tx.Now.After(b.Expires(i)) {
			return false, step{}, nil
		}
		if e.state == ledger.Sent && isUnfinished {
			e.caller = lacksResult // The call as a whole failed.
		}
		if repeats, first, err := d.repeats(e, c); !repeats {
			return false, first, err
		}
		if b != first || ops[n].Action != it.Action {
			ops[n] = it.Op
		}
	}
	d.useOps(ops)
	d.Batch, d.batch, d.Part.items = b.ID, b, items
	return true, step{}, nil
}

// equalRequest returns the latest batch that holds a request equal to this one, and its
// items there, or nil. That is a batch of its own, or one of a draft that it names.
func (d *decision) equalRequest(named []namedDraft) (*ledger.Batch, []int, error) {
	own, err := d.tx.BatchOfRequest(d.seal.Auto)
	if err != nil {
		return nil, nil, err
	}
	for _, n := range named {
		for _, b := range n.earlier {
			items := lastItemsWithKeys(b, d.keys)
			if items != nil && (own == nil || b.Items[items[0]].Added.After(own.Sealed)) {
				return b, items, nil
			}
		}
	}
	if own == nil {
		return nil, nil, nil
	}
	return own, own.All()[:len(d.keys)], nil
}

// lastItemsWithKeys returns the last run of b's items that have keys, or nil.
func lastItemsWithKeys(b *ledger.Batch, keys []string) []int {
	for first := len(b.Items) - len(keys); first >= 0; first-- {
		if slices.EqualFunc(b.Items[first:first+len(keys)], keys, func(it ledger.Item, key string) bool { return it.Key == key }) {
			return b.All()[first : first+len(keys)]
		}
	}
	return nil
}

// afterEdits returns where the owner's edits have moved items, if that is one batch.
// Otherwise it returns them as they are.
func (d *decision) afterEdits(b *ledger.Batch, items []int) (*ledger.Batch, []int, error) {
	var edited *ledger.Batch
	var moved []int
	for _, i := range items {
		last, n, err := d.tx.LastEditOf(b, i)
		if err != nil || last.ID == b.ID || edited != nil && last.ID != edited.ID {
			return b, items, err
		}
		edited, moved = last, append(moved, n)
	}
	return edited, moved, nil
}

// earlierItem describes item i of b, which equals op. c is its claim, or nil.
func (d *decision) earlierItem(op operation.Op, b *ledger.Batch, i int, c *ledger.Claim) (e earlier, err error) {
	it, state := &b.Items[i], b.State(i, d.tx.Now)
	if c != nil && (it.MayBeStored() || state == ledger.Failed) {
		if e, err = d.earlierClaim(op, c, it.Position, state); err != nil {
			return e, err
		}
	} else {
		e = d.earlierWrite(op, b.Operation(i), state)
		e.caller, e.sent = lacksResult, lookup.Sent{Convo: op.Convo, Result: it.Result}
	}
	e.isDraft = b.WasHeld(i)
	e.wasAccepted = e.isDraft && d.Policy.Waiting == policy.WaitingAccept
	e.isSameRecord = e.isSameRecord || isSameRecord(op, it.Op)
	switch state {
	case ledger.Rejected:
		e.age, e.isWithdrawn = d.tx.Now.Sub(it.Decision.At), b.IsWithdrawn(i, d.tx.Now)
		e.sent.Result = operation.Result{SentAt: it.Decision.At.Format(syntax.AtprotoDatetimeLayout)}
	case ledger.Sent:
		e.age = d.tx.Now.Sub(it.Settled)
	}
	if op.IsTopLevelPost() && (e.wasAccepted && state != ledger.Rejected || e.isDraft && state == ledger.Sent) {
		e.laterPost, err = d.hasPostedSince(b, i, e.wasAccepted)
	}
	return e, err
}

// hasPostedSince reports whether the agent has moved on from item i of b: it asked for
// another top-level post later, and that has gone out too, or was asked for only after
// the agent could know that this one had. An agent with several drafts that wait asks
// about each in turn, and has not moved on.
func (d *decision) hasPostedSince(b *ledger.Batch, i int, wasAccepted bool) (bool, error) {
	known := b.Items[i].Settled
	if wasAccepted {
		known = b.Items[i].Added
	}
	draft, err := d.tx.LatestPostDraft(d.account)
	if err != nil {
		return false, err
	}
	if draft != nil && draft.ID != b.ID && draft.Replaces == "" && draft.Sealed.After(known) {
		return true, nil
	}
	c, err := d.tx.LatestPostClaim(d.account)
	if c == nil {
		return false, err
	}
	latest, err := d.tx.FindBatch(c.Batch)
	return latest != nil && latest.After(b), err
}

// earlierClaim describes the write at position in c, which equals op.
func (d *decision) earlierClaim(op operation.Op, c *ledger.Claim, position int, state ledger.State) (e earlier, err error) {
	e = d.earlierWrite(op, c.Writes[position].Op, state)
	e.age, e.caller = d.tx.Now.Sub(c.Tried), d.callerOf(c, position)
	if state == ledger.Sent {
		changes, err := d.tx.WaitingChanges(c.Writes[position].URI(d.account))
		if err != nil {
			return e, err
		}
		e.awaitsChange = slices.ContainsFunc(changes, func(c ledger.Change) bool { return c.SendAt.IsZero() })
	}
	e.sent, err = policy.SentBy(d.tx, c, position)
	return e, err
}

// earlierWrite fills in what follows from the two operations alone.
func (d *decision) earlierWrite(op, prior operation.Op, state ledger.State) earlier {
	e := earlier{state: state, isMessage: op.Action == operation.Message, isSameRecord: isSameRecord(op, prior)}
	isReply := op.IsNewPost() && op.Read(d.account).Kind == batchctx.KindReply
	e.hasOtherKey = !isReply && d.choseOtherKey(op, prior.RKey)
	// A message has no time in it, so a new one cannot be told from one sent again.
	e.mayBeResent = d.Remote && !d.Part.resumes() && (e.isSameRecord || e.isMessage)
	switch {
	case isReply:
		e.isUnique = true
	case op.OnePerSubject():
		// A like with a new time is meant to replace one that was sent. One with the
		// same bytes would be lost along with it, if an attempt at the first came late.
		e.isUnique = state != ledger.Sent || bytes.Equal(op.Record, prior.Record)
	case op.Action == operation.Put, op.Action == operation.Delete:
		e.isUnique = state != ledger.Sent // One that went through is simply done again.
	}
	return e
}

// isSameRecord reports whether op creates the very record that prior does, down to
// the time in it.
func isSameRecord(op, prior operation.Op) bool {
	return op.Action == operation.Create && bytes.Equal(op.Record, prior.Record) && !op.CreatedAt().IsZero()
}

// choseOtherKey reports whether the caller wants op under an rkey other than
// rkey. The rkeys in Resume's requests are the library's choice.
func (w *write) choseOtherKey(op operation.Op, rkey string) bool {
	return op.Action == operation.Create && op.RKey != "" && op.RKey != rkey && !w.Part.resumes()
}

// callerOf says where the caller of the write at position in c stands.
func (d *decision) callerOf(c *ledger.Claim, position int) caller {
	atStart, wasUnfinished := d.unfinished[c.ID]
	switch {
	case c.State == ledger.Sent && !c.Unreported(position):
		return hasResult
	case d.isAwaitedByAnother(c.ID):
		return isWaiting
	case c.State == ledger.Failed:
		return lacksResult
	case !wasUnfinished:
		return isWaiting // It was made, or was being waited for, while this call ran.
	case c.State == ledger.Sent, atStart.Attempts > 1, !atStart.InFlight():
		return lacksResult
	case !c.InFlight():
		return isWaiting // It got an answer after this call began, so it was alive.
	case d.waited[c.ID] < senderGrace: // The two clocks may differ, so neither counts.
		return mayBeWaiting
	}
	return lacksResult
}

// noteUnfinished remembers, at a call's first decision, the equal claims that no
// call in this process is waiting for.
func (d *decision) noteUnfinished() error {
	d.unfinished = map[string]ledger.Claim{}
	for _, key := range d.keys {
		claims, err := d.equalClaims(key)
		if err != nil {
			return err
		}
		for _, c := range claims {
			if !d.isAwaitedByAnother(c.ID) {
				d.unfinished[c.ID] = *c
			}
		}
	}
	return nil
}

// equalClaims returns the recent claims that hold a write with key: those that
// are sent and then those that are unknown, each oldest first.
func (d *decision) equalClaims(key string) ([]*ledger.Claim, error) {
	if claims, ok := d.equal[key]; ok {
		return claims, nil
	}
	claims, err := d.tx.ClaimsByKey(d.account, key, d.tx.Now.Add(-repeatWindow))
	if err != nil {
		return nil, err
	}
	slices.Reverse(claims)
	// They are in no other state, and those two sort that way by name.
	slices.SortStableFunc(claims, func(a, b *ledger.Claim) int { return cmp.Compare(a.State, b.State) })
	d.equal[key] = claims
	return claims, nil
}
