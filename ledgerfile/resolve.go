package ledgerfile

import (
	"context"
	"errors"
	"fmt"

	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// Unsettled returns the batches with an item that is [Unknown], oldest first.
func (l *Ledger) Unsettled(ctx context.Context) ([]Receipt, error) {
	return l.receipts(ctx, ledger.Unknown)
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
	return l.ledger().Update(ctx, func(tx *ledger.Tx) error {
		b, err := tx.Batch(batchID)
		if err != nil {
			return err
		}
		if items, err = pick(b, tx.Now, items, ledger.Unknown); err != nil {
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
			case c == nil || c.State != ledger.Unknown: // A repair set rows of the claim aside.
				e := ledger.Entry{Type: ledger.TypeOutcome, Batch: b.ID, Claim: it.Claim, Items: []int{i}, State: ledger.State(state), By: by, Reason: reason}
				if state == Sent {
					e.Results = []operation.Result{it.Result}
				}
				tx.Append(e)
			case !settled[c.ID]:
				settled[c.ID] = true
				outcome := ledger.Outcome{State: ledger.State(state), Results: c.Expected(), By: by, Reason: reason, Unreported: true}
				if _, err := tx.RecordOutcome(c, outcome); err != nil {
					return err
				}
			}
		}
		return nil
	})
}
