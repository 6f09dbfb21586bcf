package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// settleAtOnce is how many claims Settle searches for together. The Finder bounds
// how many of their lookups are in flight.
const settleAtOnce = 64

// Settle searches for each of the account's unknown claims, and records those
// that it finds as sent. It returns every batch that had one.
func (e *Engine) Settle(ctx context.Context, account syntax.DID) (batches []string, err error) {
	var claims []string
	seen := map[string]bool{"": true}
	err = e.Ledger.EachOpen(ctx, ledger.Unknown, func(b *ledger.Batch, now time.Time) error {
		if b.Account == account {
			batches = append(batches, b.ID)
			for _, i := range b.In(now, ledger.Unknown) {
				if id := b.Items[i].Claim; !seen[id] {
					seen[id], claims = true, append(claims, id)
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, Unavailable(err)
	}
	var errs []error
	for some := range slices.Chunk(claims, settleAtOnce) {
		failedLookups, err := e.settleEach(ctx, some)
		if err != nil {
			return nil, err
		}
		errs = append(errs, failedLookups...)
	}
	return batches, errors.Join(errs...)
}

// settleEach searches for some claims together. It records them in their own
// order, so that of two equal messages the earlier claim gets the earlier one.
func (e *Engine) settleEach(ctx context.Context, ids []string) (failedLookups []error, err error) {
	var claims []*ledger.Claim
	err = e.Ledger.View(ctx, func(tx *ledger.Tx) error {
		for _, id := range ids {
			c, err := tx.ClaimByID(id)
			if err != nil {
				return err
			}
			if c != nil {
				claims = append(claims, c)
			}
		}
		return nil
	})
	if err != nil {
		return nil, Unavailable(err)
	}
	f, found := e.Finder(), make([]evidence, len(claims))
	var wg sync.WaitGroup
	for i, c := range claims {
		wg.Go(func() { found[i] = searchFor(ctx, f, c) })
	}
	wg.Wait()
	for i, c := range claims {
		if found[i].failed {
			failedLookups = append(failedLookups, Unavailable(fmt.Errorf("batch %s: %w", c.Batch, found[i].reason)))
		} else if err := e.settle(ctx, c, found[i]); err != nil {
			return nil, err
		}
	}
	return failedLookups, nil
}

// searchAndSettle searches for what c would have stored, and settles it.
func (e *Engine) searchAndSettle(ctx context.Context, c *ledger.Claim) (evidence, error) {
	found := searchFor(ctx, e.Finder(), c)
	found.attempts = c.Attempts
	return found, e.settle(ctx, c, found)
}

// settle records c as sent if the evidence proves it. Not finding a write proves
// nothing, since it may yet arrive.
func (e *Engine) settle(ctx context.Context, c *ledger.Claim, found evidence) error {
	if !found.stored && found.messages == nil {
		return nil
	}
	return e.locked(ctx, func(tx *ledger.Tx) error {
		results, err := found.results(tx, c)
		if results != nil {
			_, err = tx.RecordOutcome(c, ledger.Outcome{State: ledger.Sent, Results: results, Reason: foundReason, Unreported: true})
		}
		return err
	})
}
