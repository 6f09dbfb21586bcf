package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

type onlyBatchKey struct{}

// OnlyBatch narrows ResumeAll to one batch, for a caller that gives each batch its
// own time to be tried.
func OnlyBatch(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, onlyBatchKey{}, id)
}

// ResumeAll sends the items that the owner approved, and no others. It returns
// the receipt of each batch that had one.
func (e *Engine) ResumeAll(ctx context.Context, c Client, account syntax.DID) (receipts []ledgerfile.Receipt, err error) {
	var batches []string
	if id, ok := ctx.Value(onlyBatchKey{}).(string); ok {
		batches = []string{id}
	} else {
		err = e.Ledger.View(ctx, func(tx *journal.Tx) error {
			for _, b := range tx.Approved(account) {
				batches = append(batches, b.ID)
			}
			return nil
		})
	}
	errs := []error{Unavailable(err)}
	for _, id := range batches {
		d := resumption{onlyApproved: true, tried: map[int]bool{}, accepted: map[int]operation.Result{}}
		r, err := e.resume(ctx, c, account, id, &d)
		receipts = append(receipts, r)
		if err = cmp.Or(err, errors.Join(d.errs...)); err != nil {
			errs = append(errs, fmt.Errorf("batch %s: %w", id, err))
		}
		if ctx.Err() != nil || c.TurnsAway(err) || errors.Is(err, ErrPaused) {
			break
		}
	}
	return receipts, errors.Join(errs...)
}
