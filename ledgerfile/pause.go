package ledgerfile

import (
	"context"
	"errors"
	"time"

	"github.com/bskyguard/bskyguard/internal/journal"
)

// A Pause is the owner's word that no write may start.
type Pause struct {
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at,omitzero"`

	_ struct{}
}

// Paused returns the pause that is in force, or nil.
func (l *Ledger) Paused(ctx context.Context) (pause *Pause, err error) {
	err = l.journal().View(ctx, func(tx *journal.Tx) error {
		p, err := tx.PauseInForce()
		if p != nil {
			pause = &Pause{By: p.By, Reason: p.Reason, At: p.At}
		}
		return err
	})
	return pause, err
}

// Pause stops every process that shares the ledger from starting a write, until
// [Ledger.Unpause]. Their writes fail with guardedxrpc.ErrPaused, and the items
// keep their states. A request that has already left is not called back. It
// records by and reason, which must not be blank.
//
// On a full disk it returns an error that says whether the pause holds all the same.
func (l *Ledger) Pause(ctx context.Context, by, reason string) error {
	if err := errors.Join(required("who pauses", by), required("the reason for a pause", reason)); err != nil {
		return err
	}
	return l.journal().Pause(ctx, by, reason)
}

// Unpause ends a pause, and does nothing if there is none. It sends nothing:
// what was tried during the pause goes out only if it is resumed or tried again.
// It records by, which must not be blank.
func (l *Ledger) Unpause(ctx context.Context, by string) error {
	if err := required("who unpauses", by); err != nil {
		return err
	}
	return l.journal().Update(ctx, func(tx *journal.Tx) error {
		pause, err := tx.PauseInForce()
		if pause != nil {
			tx.Append(journal.Entry{Type: journal.TypeUnpause, By: by})
		}
		return err
	})
}
