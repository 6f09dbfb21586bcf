package ledgerfile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// pollEvery is how often Wait reads the ledger.
const pollEvery = 100 * time.Millisecond

// Pending returns the batches with an item that is [AwaitingApproval], oldest
// first.
func (l *Ledger) Pending(ctx context.Context) ([]Receipt, error) {
	return l.receiptsIn(ctx, AwaitingApproval)
}

// Scheduled returns the batches with an item that is [Scheduled], oldest first.
func (l *Ledger) Scheduled(ctx context.Context) ([]Receipt, error) {
	return l.receiptsIn(ctx, Scheduled)
}

// Approved returns the account's batches with an item that the owner approved,
// that is not known to be sent and that can still go out, in the order in which they became due.
func (l *Ledger) Approved(ctx context.Context, account syntax.DID) ([]Receipt, error) {
	return l.receipts(ctx, func(tx *ledger.Tx) ([]*ledger.Batch, error) { return tx.ApprovedBatches(account) })
}

// ExpiredApprovals returns the account's batches with an item that the owner
// approved and that is [Expired], oldest first. Another approval lets it go out.
func (l *Ledger) ExpiredApprovals(ctx context.Context, account syntax.DID) ([]Receipt, error) {
	return l.receipts(ctx, func(tx *ledger.Tx) ([]*ledger.Batch, error) { return tx.ExpiredApprovals(account) })
}

// Outbox returns every account's batches with an item that is [Draft.Outgoing], oldest first.
func (l *Ledger) Outbox(ctx context.Context) ([]Receipt, error) {
	all, err := l.receipts(ctx, (*ledger.Tx).SendableBatches)
	return slices.DeleteFunc(all, func(r Receipt) bool {
		return !slices.ContainsFunc(r.Items, func(it ReceiptItem) bool { return it.Draft.Outgoing })
	}), err
}

// Unsettled returns the batches with an item that is [Unknown], oldest first.
func (l *Ledger) Unsettled(ctx context.Context) ([]Receipt, error) {
	return l.receiptsIn(ctx, Unknown)
}

// BusyAccounts returns the accounts that may have something for [Ledger.Approved] or
// [Ledger.Unsettled]. It reads no batch, so one program can poll it for many accounts.
func (l *Ledger) BusyAccounts(ctx context.Context) ([]syntax.DID, error) {
	return ledger.Query(ctx, l.store(), (*ledger.Tx).BusyAccounts)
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

// Approve lets items of a batch be sent, exactly as they were sealed. Items
// count from 0, and none means all that are [AwaitingApproval]. It records by,
// which must not be blank. The items expire counting from now, and one that was
// approved and has [Expired] can be approved again.
//
// Approval excuses nothing: the guards run again before the write.
func (l *Ledger) Approve(ctx context.Context, batchID, by string, items ...int) error {
	return l.approve(ctx, ledger.Entry{Type: ledger.TypeApprove, Batch: batchID, By: by, Items: items}, AwaitingApproval)
}

// ApproveAt is [Ledger.Approve] for a time, in place of any that the items have. It
// also moves items that are [Scheduled] already. A time that has come means now, and
// the owner's choice holds within quiet hours too.
func (l *Ledger) ApproveAt(ctx context.Context, batchID, by string, at time.Time, items ...int) error {
	if now := l.Now(); at.Before(now) {
		at = now
	}
	e := ledger.Entry{Type: ledger.TypeApprove, Batch: batchID, By: by, Items: items, Until: at.UTC()}
	return l.approve(ctx, e, AwaitingApproval, Scheduled)
}

func (l *Ledger) approve(ctx context.Context, e ledger.Entry, from ...State) error {
	if err := required("who approves", e.By); err != nil {
		return err
	}
	return l.update(ctx, e.Batch, func(tx *ledger.Tx, b *ledger.Batch) error {
		if b.Approval {
			from = append(from, Expired)
			if len(e.Items) == 0 {
				e.Items = slices.DeleteFunc(b.In(tx.Now, from...), func(i int) bool { return !b.WasHeld(i) })
			}
		}
		return decide(tx, b, &e, from...)
	})
}

// Reject stops items of a batch for good, along with the posts that follow them
// in a thread. Items count from 0, and none means all that could still be
// sent, approved or not. It records by and reason, which must not be blank.
//
// What remains is checked again as a batch before it is sent. The agent may redraft.
func (l *Ledger) Reject(ctx context.Context, batchID, by, reason string, items ...int) error {
	return l.reject(ctx, batchID, by, reason, items, false)
}

// RejectAndLeave is [Ledger.Reject], and [Ledger.Leave] for each post or conversation that
// the items answer. If they answer none, it records nothing and returns an error.
func (l *Ledger) RejectAndLeave(ctx context.Context, batchID, by, reason string, items ...int) error {
	return l.reject(ctx, batchID, by, reason, items, true)
}

func (l *Ledger) reject(ctx context.Context, batchID, by, reason string, items []int, leave bool) error {
	if err := errors.Join(required("who rejects", by), required("the reason for a rejection", reason)); err != nil {
		return err
	}
	e := ledger.Entry{Type: ledger.TypeReject, Batch: batchID, By: by, Reason: reason, Items: items}
	return l.update(ctx, batchID, func(tx *ledger.Tx, b *ledger.Batch) error {
		if err := decide(tx, b, &e, AwaitingApproval, Scheduled, Ready, Failed); err != nil || !leave {
			return err
		}
		return leaveTargets(tx, b, e)
	})
}

// leaveTargets leaves what the items of a rejection answer.
func leaveTargets(tx *ledger.Tx, b *ledger.Batch, rejection ledger.Entry) error {
	left := map[string]bool{}
	for _, i := range rejection.Items {
		if target := b.Target(i); target != "" && !left[target] {
			left[target] = true
			tx.Append(ledger.Entry{Type: ledger.TypeLeave, Account: b.Account, Target: target, By: rejection.By, Reason: rejection.Reason})
		}
	}
	if len(left) == 0 {
		return errors.New("cannot leave it unanswered: no such item is a message, or a reply to someone else; only reject it")
	}
	return nil
}

// Stop rejects those of items that are [Draft.Outgoing] or [AwaitingApproval], and
// returns them. Items count from 0. It records by and reason, which must not be blank.
//
// Unlike [Ledger.Reject], it also takes an item that is [Unknown]. That is not sent
// again, but a request that has left is not called back, so it stays Unknown until it
// is settled.
func (l *Ledger) Stop(ctx context.Context, batchID, by, reason string, items ...int) (stopped []int, err error) {
	if err := errors.Join(required("who stops it", by), required("the reason for stopping it", reason)); err != nil {
		return nil, err
	}
	err = l.update(ctx, batchID, func(tx *ledger.Tx, b *ledger.Batch) (err error) {
		stopped = slices.DeleteFunc(b.All(), func(i int) bool {
			return !slices.Contains(items, i) || !isOutgoing(b, i, tx.Now) && b.State(i, tx.Now) != AwaitingApproval
		})
		e := ledger.Entry{Type: ledger.TypeReject, Batch: batchID, By: by, Reason: reason, Items: stopped}
		if e.Items, err = withGates(b, tx.Now, e); len(e.Items) > 0 {
			tx.Append(e)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("cannot stop it: %w", err)
	}
	return stopped, nil
}

// isOutgoing reports whether item i of b could go out with no further word from the owner.
func isOutgoing(b *ledger.Batch, i int, now time.Time) bool {
	switch b.State(i, now) {
	case Ready, Scheduled, Failed:
		return true
	case Unknown:
		standing := b.Standing(i, now)
		return standing == Ready || standing == Scheduled || standing == Failed
	case Refused:
		clears := now
		for _, v := range b.Refusal(i) {
			if v.Clears.After(clears) {
				clears = v.Clears
			}
		}
		return slices.Contains(b.Approved(clears), i)
	}
	return false
}

// Resolve takes a person's word for what became of [Unknown] items: state is
// [Sent], or [Failed], which frees them to be sent again. Items count from 0,
// and none means all that are Unknown. It records by and reason, which must not
// be blank.
//
// Items that left in one request share its fate, so resolving one resolves the
// others.
func (l *Ledger) Resolve(ctx context.Context, batchID, by, reason string, state State, items ...int) error {
	if state != Sent && state != Failed {
		return fmt.Errorf("an item is resolved as %s or %s, not as %q", Sent, Failed, state)
	}
	if err := errors.Join(required("who resolves", by), required("the reason for a resolution", reason)); err != nil {
		return err
	}
	return l.update(ctx, batchID, func(tx *ledger.Tx, b *ledger.Batch) (err error) {
		if items, err = pick(b, tx.Now, items, Unknown); err != nil {
			return fmt.Errorf("cannot resolve: %w", err)
		}
		settled := map[string]bool{}
		for _, i := range items {
			it := b.Items[i]
			c, err := tx.ClaimByID(it.Claim)
			if err != nil {
				return err
			}
			switch {
			case c == nil || c.State != Unknown: // A repair set rows of the claim aside.
				e := ledger.Entry{Type: ledger.TypeOutcome, Batch: b.ID, Claim: it.Claim, Items: []int{i}, State: state, By: by, Reason: reason}
				if state == Sent {
					e.Results = []operation.Result{it.Result}
				}
				tx.Append(e)
			case !settled[c.ID]:
				settled[c.ID] = true
				outcome := ledger.Outcome{State: state, Results: c.Expected(), By: by, Reason: reason, Unreported: true}
				if _, err := tx.RecordOutcome(c, outcome); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// update runs fn on a batch, with the ledger locked.
func (l *Ledger) update(ctx context.Context, batchID string, fn func(*ledger.Tx, *ledger.Batch) error) error {
	return l.store().Update(ctx, func(tx *ledger.Tx) error {
		b, err := tx.Batch(batchID)
		if err != nil {
			return err
		}
		return fn(tx, b)
	})
}

// decide records the decision e on items of b that are in one of the states from.
func decide(tx *ledger.Tx, b *ledger.Batch, e *ledger.Entry, from ...State) (err error) {
	if e.Items, err = pick(b, tx.Now, e.Items, from...); err != nil {
		return fmt.Errorf("cannot %s: %w", e.Type, err)
	}
	if e.Items, err = withGates(b, tx.Now, *e); err != nil {
		return err
	}
	tx.Append(*e)
	return nil
}

// pick returns items if each is in one of states. No items means all that are.
func pick(b *ledger.Batch, now time.Time, items []int, states ...State) ([]int, error) {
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

// withGates returns the items of a decision, with the gates of the posts among them. A
// gate cannot be rejected alone, since its post would go out open.
func withGates(b *ledger.Batch, now time.Time, e ledger.Entry) ([]int, error) {
	items := slices.Clone(e.Items)
	for _, i := range b.In(now, AwaitingApproval, Scheduled, Ready, Failed, Expired) {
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
