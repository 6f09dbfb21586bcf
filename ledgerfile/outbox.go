package ledgerfile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// Outbox returns every account's batches with an item that is [Draft.Outgoing], oldest first.
func (l *Ledger) Outbox(ctx context.Context) (all []Receipt, err error) {
	var batches []*ledger.Batch
	err = l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		batches, err = tx.SendableBatches()
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, b := range batches {
		r, err := l.receipt(ctx, b, l.Now())
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(r.Items, func(it ReceiptItem) bool { return it.Draft.Outgoing }) {
			all = append(all, r)
		}
	}
	return all, nil
}

// isOutgoing reports whether item i of b could go out with no further word from the owner.
func isOutgoing(b *ledger.Batch, i int, now time.Time) bool {
	switch b.State(i, now) {
	case ledger.Ready, ledger.Scheduled, ledger.Failed:
		return true
	case ledger.Unknown:
		standing := b.Standing(i, now)
		return standing == ledger.Ready || standing == ledger.Scheduled || standing == ledger.Failed
	case ledger.Refused:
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
	err = l.ledger().Update(ctx, func(tx *ledger.Tx) error {
		b, err := tx.Batch(batchID)
		if err != nil {
			return err
		}
		stopped = slices.DeleteFunc(b.All(), func(i int) bool {
			return !slices.Contains(items, i) || !isOutgoing(b, i, tx.Now) && b.State(i, tx.Now) != ledger.AwaitingApproval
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

// Deleted reports whether the record that a [Sent] item made was later deleted
// through the ledger, as by an undo.
func (l *Ledger) Deleted(ctx context.Context, it ReceiptItem) (deleted bool, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		c, err := tx.ClaimByID(it.Attempt.ID)
		if c != nil {
			deleted, err = tx.IsDeleted(c, it.URI)
		}
		return err
	})
	return deleted, err
}
