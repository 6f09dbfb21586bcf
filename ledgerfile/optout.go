package ledgerfile

import (
	"context"
	"errors"
	"fmt"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
)

// OptOut records that did asked to be left alone. From then on the opt-out guard
// refuses writes that reach it, also those of batches already sealed or approved.
// The reason must not be blank.
func (l *Ledger) OptOut(ctx context.Context, did syntax.DID, reason string) error {
	return l.OptOutAll(ctx, batchctx.OptOut{DID: did, Reason: reason})
}

// OptOutAll records several opt-outs at once, as of now. If one is invalid it
// records none.
func (l *Ledger) OptOutAll(ctx context.Context, optOuts ...batchctx.OptOut) error {
	entries := make([]ledger.Entry, len(optOuts))
	for i, o := range optOuts {
		if err := errors.Join(checkOptOutDID(o.DID), required("the reason for an opt-out", o.Reason)); err != nil {
			return err
		}
		entries[i] = ledger.Entry{Type: ledger.TypeOptOut, DID: o.DID, Reason: o.Reason}
	}
	return l.ledger().Append(ctx, entries...)
}

// RemoveOptOut withdraws did's opt-out, and reports whether it had one. The
// reason may be blank.
func (l *Ledger) RemoveOptOut(ctx context.Context, did syntax.DID, reason string) (removed bool, err error) {
	if err := checkOptOutDID(did); err != nil {
		return false, err
	}
	err = l.ledger().Update(ctx, func(tx *ledger.Tx) (err error) {
		if _, removed, err = tx.OptOutOf(did); removed {
			tx.Append(ledger.Entry{Type: ledger.TypeOptIn, DID: did, Reason: reason})
		}
		return err
	})
	return removed && err == nil, err
}

// OptOuts returns the opt-outs that stand, ordered by DID.
func (l *Ledger) OptOuts(ctx context.Context) (all []batchctx.OptOut, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		all, err = tx.AllOptOuts()
		return err
	})
	return all, err
}

func checkOptOutDID(did syntax.DID) error {
	if _, err := syntax.ParseDID(did.String()); err != nil {
		return fmt.Errorf("an opt-out is keyed by DID, and %q is not one", did)
	}
	return nil
}
