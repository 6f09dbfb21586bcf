package guardedxrpc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/operation"
)

const (
	// grace is how long an attempt by another sender is left to get its
	// answer, before that sender is taken for dead.
	grace     = 3 * time.Second
	gracePoll = 10 * time.Millisecond
)

// inDoubt reports whether an earlier send may already have done what s asks.
func (w *write) inDoubt(s slot) bool {
	if s.state == journal.Unknown {
		return s.claim == nil || w.absent[s.claim.ID] != s.claim.Attempts
	}
	return s.twin != nil
}

// recover asks the platform about a slot that is in doubt. It returns nil once
// the slot is worth matching again.
func (w *write) recover(ctx context.Context, s slot) error {
	switch {
	case s.twin != nil:
		return w.adoptTwin(ctx, s)
	case s.claim == nil:
		return outcomeUnknown(w.batchID, fmt.Errorf("a repair set aside rows about item %d; a person must resolve it", s.item+1))
	}
	if changed, err := w.await(ctx, s.claim); changed || err != nil {
		return err
	}
	sighting := look(ctx, w.finder(), s.claim)
	state, err := settle(ctx, w.ledger, s.claim, sighting)
	switch {
	case err != nil:
		return unavailable(err)
	case state != journal.Unknown:
		return nil
	case !sighting.absent:
		return outcomeUnknown(w.batchID, sighting.doubt)
	}
	w.absent[s.claim.ID] = s.claim.Attempts
	return nil
}

// await waits for the answer to an attempt that is in flight.
func (w *write) await(ctx context.Context, c *journal.Claim) (changed bool, err error) {
	if !c.InFlight() {
		return false, nil
	}
	// The ledger's clock may stand still, so the wait is by the real one.
	until := time.Now().Add(min(grace, grace-w.ledger.Now().Sub(c.Tried)))
	for !changed && err == nil && time.Now().Before(until) {
		time.Sleep(gracePoll)
		err = decide(ctx, w.ledger, func(tx *journal.Tx) error {
			current := tx.Claim(c.ID)
			changed = current == nil || !current.InFlight()
			return nil
		})
	}
	return changed, err
}

// adoptTwin makes an identical reply the item's result, unless it was deleted.
func (w *write) adoptTwin(ctx context.Context, s slot) error {
	cid, err := w.finder().CID(ctx, syntax.ATURI(s.twin.URI))
	if err != nil {
		return unavailable(errors.Join(errors.New("an identical reply was sent, and may still be there"), err))
	}
	if cid == "" {
		w.deleted[s.twin.URI] = true
		return nil
	}
	return decide(ctx, w.ledger, func(tx *journal.Tx) error {
		if err := w.load(tx); err != nil {
			return err
		}
		if state := w.batch.State(s.item, tx.Now); state == journal.Ready || state == journal.Failed {
			w.record(tx, journal.Entry{
				Type: journal.TypeOutcome, Items: []int{s.item}, State: journal.Sent,
				Results: []operation.Result{{URI: s.twin.URI, CID: s.twin.CID}},
				Reason:  "an identical reply went out in batch " + s.twin.Batch,
			})
		}
		return nil
	})
}
