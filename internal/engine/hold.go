package engine

import (
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// A write that the guards allow may still have to wait: for the owner, or for its
// time. That is decided at the seal, and again before the write. The second decision
// can hold what the first let go, and never the reverse.

const (
	// draftingSlack is how far a record's createdAt may be from its seal, and still
	// be taken for the time of drafting and not a date that the caller meant.
	draftingSlack = 5 * time.Minute
	// gateGrace is how soon after a post its first gate follows it without waiting.
	gateGrace = time.Minute
)

// A hold is what a group of items waits for.
type hold struct {
	policy.Hold
	sendAt time.Time
	// onlyGates is set while the group has nothing but gates that follow their posts.
	onlyGates bool
}

// holdsOf returns the hold of each of writes, which are items of b. Those that go out
// together wait together: the posts of a thread or, if oneRequest is set, all that came
// with the first.
func (s *Settings) holdsOf(tx *ledger.Tx, b *ledger.Batch, writes []batchctx.Write, results []batchctx.Result, oneRequest bool) (map[int]*hold, error) {
	holds := map[int]*hold{}
	for _, w := range writes {
		it := &b.Items[w.Index]
		switch {
		case oneRequest && len(holds) > 0 && it.Added.Equal(b.Items[writes[0].Index].Added):
			holds[w.Index] = holds[writes[0].Index]
		case it.Follows != nil && holds[*it.Follows] != nil && it.Added.Equal(b.Items[*it.Follows].Added):
			holds[w.Index] = holds[*it.Follows]
		default:
			holds[w.Index] = &hold{onlyGates: true}
		}
		h := holds[w.Index]
		follows, err := followsItsPost(tx, b, w.Index)
		if err != nil {
			return nil, err
		}
		if follows {
			continue
		}
		h.onlyGates = false
		h.Hold = h.Stricter(s.Policy.HoldFor(b.Account, w, results))
		// The owner's own code does not vouch for a remote agent's reason to reach a bot.
		h.Ask = h.Ask || it.Ask != "" || s.Remote && it.AllowBot != ""
		h.sendAt = latest(h.sendAt, it.SendAt)
	}
	return holds, nil
}

// followsItsPost reports whether item i is a gate that needs no decision of its own: it
// only restricts, and its post has yet to leave, or had just left and has no such gate.
func followsItsPost(tx *ledger.Tx, b *ledger.Batch, i int) (bool, error) {
	it := &b.Items[i]
	post := it.RestrictedPost(b.Account)
	if post == "" || b.IsGate(i) {
		return post != "", nil
	}
	posted, err := tx.LastClaimAt(b.Account, post)
	if posted == nil || it.Added.Sub(posted.At) > gateGrace {
		return false, err
	}
	isNew := slices.ContainsFunc(posted.Writes, func(w ledger.Write) bool { return w.IsNewPost() && w.URI(b.Account) == post })
	earlier, err := tx.LastClaimAt(b.Account, it.URI(b.Account))
	return isNew && (earlier == nil || earlier.Batch == b.ID), err
}

// markHolds says in an entry that is yet to be recorded which of its drafts wait, and
// until when. check is the run of the guards that gave results. It returns the batch
// as it is with that entry.
func (e *Engine) markHolds(tx *ledger.Tx, entry *ledger.Entry, check policy.Check, results []batchctx.Result) (*ledger.Batch, error) {
	b, first := check.Batch, entry.ItemOf(0)
	writes := slices.DeleteFunc(slices.Clone(check.Writes), func(w batchctx.Write) bool { return w.Index < first })
	holds, err := e.holdsOf(tx, b, writes, results, entry.Auto != "")
	if err != nil {
		return nil, err
	}
	entry.Checks, entry.Approval = results, false
	for _, h := range holds {
		entry.Approval = entry.Approval || h.Ask
	}
	for n, w := range writes {
		d, h := &entry.Drafts[n], holds[w.Index]
		d.Exempt, d.Rule, d.NotBefore = entry.Approval && !h.Ask, h.Rule, e.firstTime(*h, tx.Now)
		if !h.Ask && d.NotBefore.IsZero() && entry.Type != ledger.TypeAttach {
			continue
		}
		if err := checkFields(d.Record); err != nil {
			return nil, refuseItem(n, err)
		}
		e.prepareToWait(d, entry.At, check)
	}
	return batchWith(tx, entry)
}

// batchWith returns the batch as it is with a seal or an attachment that is yet to be recorded.
func batchWith(tx *ledger.Tx, entry *ledger.Entry) (*ledger.Batch, error) {
	if entry.Type == ledger.TypeSeal {
		return ledger.NewBatch(entry), nil
	}
	b, err := tx.Batch(entry.Batch)
	if err != nil {
		return nil, Unavailable(err)
	}
	b.Apply(entry)
	return b, nil
}

// firstTime returns when a new draft is to go under h, or the zero time for at once.
func (s *Settings) firstTime(h hold, now time.Time) time.Time {
	at := latest(h.sendAt, now)
	if !h.onlyGates && (!h.Ask || at.After(now)) {
		at = s.Policy.AfterQuietHours(latest(at, now.Add(h.Delay)))
	}
	if !at.After(now) {
		return time.Time{}
	}
	return at
}

// prepareToWait gives a draft what it needs to be sent by someone else, later.
func (e *Engine) prepareToWait(d *ledger.Draft, now time.Time, check policy.Check) {
	if d.Action == operation.Create {
		d.Redate = now.Sub(d.CreatedAt()).Abs() < draftingSlack
		if d.RKey == "" {
			d.RKey = e.Ledger.NewID()
		}
	}
	d.Pin = onlyPins(d.Op, check)
}

// onlyPins reports whether op puts the profile, and changes nothing there but the pinned post.
func onlyPins(op operation.Op, check policy.Check) bool {
	if !op.IsProfile() {
		return false
	}
	// If the profile was not looked up, the put is taken for what it says.
	stored, err := check.Post(op.URI(check.Batch.Account))
	var record []byte
	if stored != nil {
		record = stored.Record
	}
	return err == nil && op.OnlyPins(record)
}

// holdNew records the request's own drafts if they have to wait, and returns the error
// that says so.
func (d *decision) holdNew(check policy.Check, results []batchctx.Result) error {
	b, err := d.markHolds(d.tx, d.pending, check, results)
	if err != nil || !b.WasHeld(check.Leaving[0]) {
		return err
	}
	if err := d.checkRoom(d.tx, b, check.Leaving); err != nil {
		return err
	}
	if err := overtake(d.tx, b, check.Leaving, ledger.ByAgent, d.isBuiltOnDraft); err != nil {
		return err
	}
	d.batch = b
	d.keepBatch()
	return refuseByState(b, check.Leaving[0], d.tx.Now)
}

// holdAgain records the holds that the policy now puts on items which were free to go,
// and returns the error for the first that is leaving.
func (d *decision) holdAgain(check policy.Check, results []batchctx.Result) error {
	b, now := d.batch, d.tx.Now
	if b.Undo {
		return nil
	}
	writes := slices.DeleteFunc(slices.Clone(check.Writes), func(w batchctx.Write) bool { return !slices.Contains(check.Due, w.Index) })
	holds, err := d.holdsOf(d.tx, b, writes, results, b.Auto != "")
	if err != nil {
		return err
	}
	asks := map[*hold]bool{}
	for _, w := range writes {
		it, h := &b.Items[w.Index], holds[w.Index]
		isUnseen := slices.ContainsFunc(ledger.Asks(results, w.Index), func(f batchctx.Ruling) bool { return !it.HasShown(f) })
		if h.Ask && !b.IsGate(w.Index) && (isUnseen || it.Decision.Type != ledger.TypeApprove) {
			asks[h] = true
		}
	}
	ask, free := ledger.Entry{Type: ledger.TypeAsk, Checks: results}, neverHeldOrClaimed(b, check.Due)
	for _, w := range writes {
		it, h := &b.Items[w.Index], holds[w.Index]
		if asks[h] {
			if !b.IsGate(w.Index) {
				ask.Items = append(ask.Items, w.Index)
			}
			continue
		}
		if leaves := d.leavesAt(it, *h); leaves.After(now) {
			schedule := ledger.Entry{Type: ledger.TypeSchedule, Items: []int{w.Index}, Until: leaves}
			if !h.Ask && it.Decision.Type != ledger.TypeApprove {
				schedule.Rule = h.Rule
			}
			d.record(schedule)
		}
	}
	if ask.Items != nil {
		ask.Checked = ask.Items
		d.record(ask)
	}
	if err := overtake(d.tx, b, slices.DeleteFunc(free, func(i int) bool { return !b.WasHeld(i) }), ledger.ByAgent, false); err != nil {
		return err
	}
	for _, i := range check.Leaving {
		if state := b.Standing(i, now); state == ledger.AwaitingApproval || state == ledger.Scheduled {
			return refuseByState(b, i, now)
		}
	}
	return nil
}

// leavesAt returns when an item may go under h, which asks for nothing new.
func (d *decision) leavesAt(it *ledger.Item, h hold) time.Time {
	now := d.tx.Now
	if h.onlyGates {
		return now
	}
	leaves := now
	if it.Decision.Type != ledger.TypeApprove { // A delay is only the time to object in.
		leaves = latest(now, it.Added.Add(h.Delay))
	}
	afterQuiet := d.Policy.AfterQuietHours(leaves)
	// The owner may choose a time within the quiet hours.
	if chosen := it.Decision.Until; !chosen.IsZero() && d.Policy.AfterQuietHours(chosen).Equal(afterQuiet) {
		return leaves
	}
	return afterQuiet
}

// dated returns item i's operation with the time at which it is sent, if it has
// waited since its createdAt. Under the time of drafting it would appear far down
// its readers' feeds.
func dated(b *ledger.Batch, i int, op operation.Op, now time.Time) operation.Op {
	it := &b.Items[i]
	if it.Redate && now.Sub(it.Added) > time.Second && it.Added.Sub(op.CreatedAt()).Abs() < draftingSlack {
		return op.Redated(now)
	}
	return op
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
