package ledgerfile

import (
	"context"
	"errors"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// Pause stops every process that shares the ledger from starting a write, until
// [Ledger.Unpause]. Their writes fail with guardedxrpc.ErrPaused, and the items
// keep their states. A request that has already left is not called back. It
// records by and reason, which must not be blank.
//
// A program built with release 0.1 stops too, and cannot use the ledger again
// until it is upgraded.
func (l *Ledger) Pause(ctx context.Context, by, reason string) error {
	if err := errors.Join(required("who pauses", by), required("the reason for a pause", reason)); err != nil {
		return err
	}
	return l.journal().Append(ctx, journal.Entry{Type: journal.TypePause, By: by, Reason: reason})
}

// Unpause ends a pause, and does nothing if there is none. It sends nothing:
// what was tried during the pause goes out only if it is resumed or tried again.
// It records by, which must not be blank.
func (l *Ledger) Unpause(ctx context.Context, by string) error {
	if err := required("who unpauses", by); err != nil {
		return err
	}
	return l.journal().Update(ctx, func(tx *journal.Tx) error {
		if tx.Paused() != nil {
			tx.Append(journal.Entry{Type: journal.TypeUnpause, By: by})
		}
		return nil
	})
}
