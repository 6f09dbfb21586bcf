package ledgerfile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// pollEvery is how often Wait reads the ledger.
const pollEvery = 100 * time.Millisecond

// Approve lets items of a batch be sent, exactly as they were sealed. Items
// count from 0, and none means all that are [AwaitingApproval]. It records by,
// which must not be blank. The items expire counting from now, and one that was
// approved and has [Expired] can be approved again.
//
// Approval excuses nothing: the guards run again before the write.
func (l *Ledger) Approve(ctx context.Context, batchID, by string, items ...int) error {
	if err := required("who approves", by); err != nil {
		return err
	}
	return l.decide(ctx, ledger.Entry{Type: ledger.TypeApprove, Batch: batchID, By: by, Items: items}, nil, ledger.AwaitingApproval)
}

// ApproveAt is [Ledger.Approve] for a time, in place of any that the items have. It
// also moves items that are [Scheduled] already. A time that has come means now, and
// the owner's choice holds within quiet hours too.
func (l *Ledger) ApproveAt(ctx context.Context, batchID, by string, at time.Time, items ...int) error {
	if err := required("who approves", by); err != nil {
		return err
	}
	if now := l.Now(); at.Before(now) {
		at = now
	}
	e := ledger.Entry{Type: ledger.TypeApprove, Batch: batchID, By: by, Items: items, Until: at.UTC()}
	return l.decide(ctx, e, nil, ledger.AwaitingApproval, ledger.Scheduled)
}

// Reject stops items of a batch for good, along with the posts that follow them
// in a thread. Items count from 0, and none means all that could still be
// sent, approved or not. It records by and reason, which must not be blank.
//
// What remains is checked again as a batch before it is sent. The agent may redraft.
func (l *Ledger) Reject(ctx context.Context, batchID, by, reason string, items ...int) error {
	return l.reject(ctx, batchID, by, reason, items, nil)
}

// RejectAndLeave is [Ledger.Reject], and [Ledger.Leave] for each post or conversation that
// the items answer. If they answer none, it records nothing and returns an error.
func (l *Ledger) RejectAndLeave(ctx context.Context, batchID, by, reason string, items ...int) error {
	return l.reject(ctx, batchID, by, reason, items, leaveTargets)
}

// A consequence records what else follows from a decision on items of b.
type consequence func(tx *ledger.Tx, b *ledger.Batch, decision ledger.Entry) error

func (l *Ledger) reject(ctx context.Context, batchID, by, reason string, items []int, also consequence) error {
	if err := errors.Join(required("who rejects", by), required("the reason for a rejection", reason)); err != nil {
		return err
	}
	e := ledger.Entry{Type: ledger.TypeReject, Batch: batchID, By: by, Reason: reason, Items: items}
	return l.decide(ctx, e, also, ledger.AwaitingApproval, ledger.Scheduled, ledger.Ready, ledger.Failed)
}

func (l *Ledger) decide(ctx context.Context, e ledger.Entry, also consequence, from ...ledger.State) error {
	return l.ledger().Update(ctx, func(tx *ledger.Tx) error {
		b, err := tx.Batch(e.Batch)
		if err != nil {
			return err
		}
		if e.Type == ledger.TypeApprove && b.Approval {
			from = append(from, ledger.Expired)
			if len(e.Items) == 0 {
				e.Items = slices.DeleteFunc(b.In(tx.Now, from...), func(i int) bool { return !b.WasHeld(i) })
			}
		}
		if e.Items, err = pick(b, tx.Now, e.Items, from...); err != nil {
			return fmt.Errorf("cannot %s: %w", e.Type, err)
		}
		if e.Items, err = withGates(b, tx.Now, e); err != nil {
			return err
		}
		tx.Append(e)
		if also != nil {
			return also(tx, b, e)
		}
		return nil
	})
}

// withGates returns the items of a decision, with the gates of the posts among them. A
// gate cannot be rejected alone, since its post would go out open.
func withGates(b *ledger.Batch, now time.Time, e ledger.Entry) ([]int, error) {
	items := slices.Clone(e.Items)
	for _, i := range b.In(now, ledger.AwaitingApproval, ledger.Scheduled, ledger.Ready, ledger.Failed, ledger.Expired) {
		if !b.IsGate(i) {
			continue
		}
		post := *b.Items[i].Follows
		switch hasGate, hasPost := slices.Contains(items, i), slices.Contains(items, post); {
		case hasPost && !hasGate:
			items = append(items, i)
		case hasGate && !hasPost && e.Type == ledger.TypeReject && !b.Items[post].MayBeStored():
			return nil, fmt.Errorf("item %d is the gate of item %d, and goes or stays with it; reject that post", i+1, post+1)
		}
	}
	slices.Sort(items)
	return items, nil
}

// Scheduled returns the batches with an item that is [Scheduled], oldest first.
func (l *Ledger) Scheduled(ctx context.Context) ([]Receipt, error) {
	return l.receipts(ctx, ledger.Scheduled)
}

// Draft returns the receipt and the item of the draft that has, or had, a record's
// address as its FutureURI. After an edit that is the owner's version. ok is false if
// no draft has had it.
func (l *Ledger) Draft(ctx context.Context, uri syntax.ATURI) (r Receipt, item int, ok bool, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		batches, err := tx.BatchesWithAddress(uri)
		if ok = len(batches) > 0; ok {
			r, item = newReceipt(batches[0], tx.Now), batches[0].ItemAt(uri)
		}
		return err
	})
	return r, item, ok, err
}

// pick returns items if each is in one of states. No items means all that are.
func pick(b *ledger.Batch, now time.Time, items []int, states ...ledger.State) ([]int, error) {
	if len(items) == 0 {
		if items = b.In(now, states...); len(items) == 0 {
			return nil, fmt.Errorf("batch %s has no item that is %s", b.ID, states[0])
		}
	}
	for _, i := range items {
		if i < 0 || i >= len(b.Items) {
			return nil, fmt.Errorf("batch %s has %s, so there is no item %d (index %d)", b.ID, plain.Count(len(b.Items), "item"), i+1, i)
		}
		if state := b.State(i, now); !slices.Contains(states, state) {
			return nil, fmt.Errorf("item %d of batch %s is %s, not %s", i+1, b.ID, state, states[0])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(items))), nil
}

// Pending returns the batches with an item that is [AwaitingApproval], oldest
// first.
func (l *Ledger) Pending(ctx context.Context) ([]Receipt, error) {
	return l.receipts(ctx, ledger.AwaitingApproval)
}

// Approved returns the account's batches with an item that the owner approved,
// that is not known to be sent and that can still go out, oldest first.
func (l *Ledger) Approved(ctx context.Context, account syntax.DID) ([]Receipt, error) {
	return l.receiptsOf(ctx, account, (*ledger.Tx).ApprovedBatches)
}

// ExpiredApprovals returns the account's batches with an item that the owner
// approved and that is [Expired], oldest first. Another approval lets it go out.
func (l *Ledger) ExpiredApprovals(ctx context.Context, account syntax.DID) ([]Receipt, error) {
	return l.receiptsOf(ctx, account, (*ledger.Tx).ExpiredApprovals)
}

func (l *Ledger) receiptsOf(ctx context.Context, account syntax.DID, query func(*ledger.Tx, syntax.DID) ([]*ledger.Batch, error)) (all []Receipt, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		batches, err := query(tx, account)
		if err != nil {
			return err
		}
		for _, b := range batches {
			r := newReceipt(b, tx.Now)
			if err := r.readAttempts(tx); err != nil {
				return err
			}
			all = append(all, r)
		}
		return nil
	})
	return all, err
}

// Wait returns a batch's receipt once none of its items is [AwaitingApproval],
// whichever process decides them. If ctx ends first, Wait returns its error
// with the latest receipt.
func (l *Ledger) Wait(ctx context.Context, batchID string) (r Receipt, err error) {
	tick := time.NewTicker(pollEvery)
	defer tick.Stop()
	for {
		latest, err := l.Receipt(ctx, batchID)
		if err != nil {
			return r, err
		}
		if r = latest; r.Count(AwaitingApproval) == 0 {
			return r, nil
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return r, fmt.Errorf("waiting for a decision on batch %s: %w", batchID, ctx.Err())
		}
	}
}
