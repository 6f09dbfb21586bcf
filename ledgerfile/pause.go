package ledgerfile

import (
	"context"
	"errors"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/internal/ledger"
)

// A Pause is the owner's word that no write may start. It has the fields By, Reason and At,
// and Account, which is the one account that is paused, or "" if all are.
type Pause = ledger.Pause

// Paused returns the pause of the whole ledger, or nil.
func (l *Ledger) Paused(ctx context.Context) (*Pause, error) { return l.PausedFor(ctx, "") }

// PausedFor returns the pause that stops an account's writes: that of the whole
// ledger, or else the account's own, or nil.
func (l *Ledger) PausedFor(ctx context.Context, account syntax.DID) (*Pause, error) {
	return ledger.Query(ctx, l.store(), func(tx *ledger.Tx) (*Pause, error) { return tx.PauseInForce(account) })
}

// Pauses returns every pause that is in force, that of the whole ledger first.
func (l *Ledger) Pauses(ctx context.Context) ([]Pause, error) {
	return ledger.Query(ctx, l.store(), (*ledger.Tx).PausesInForce)
}

// Pause stops every process that shares the ledger from starting a write, until
// [Ledger.Unpause]. Their writes fail with guardedxrpc.ErrPaused, and the items
// keep their states. A request that has already left is not called back. It
// records by and reason, which must not be blank.
//
// On a full disk it returns an error that says whether the pause holds all the same.
func (l *Ledger) Pause(ctx context.Context, by, reason string) error {
	return l.PauseAccount(ctx, "", by, reason)
}

// PauseAccount is [Ledger.Pause] for the writes of one account, until [Ledger.UnpauseAccount].
func (l *Ledger) PauseAccount(ctx context.Context, account syntax.DID, by, reason string) error {
	if err := errors.Join(required("who pauses", by), required("the reason for a pause", reason)); err != nil {
		return err
	}
	return l.store().Pause(ctx, account, by, reason)
}

// Unpause ends the pause of the whole ledger, if there is one. It sends nothing:
// what was tried during the pause goes out only if it is resumed or tried again.
// It records by, which must not be blank.
func (l *Ledger) Unpause(ctx context.Context, by string) error { return l.UnpauseAccount(ctx, "", by) }

// UnpauseAccount is [Ledger.Unpause] for an account's own pause. Neither ends the
// other's pause.
func (l *Ledger) UnpauseAccount(ctx context.Context, account syntax.DID, by string) error {
	if err := required("who unpauses", by); err != nil {
		return err
	}
	return l.store().Update(ctx, func(tx *ledger.Tx) error {
		pauses, err := tx.PausesInForce()
		if slices.ContainsFunc(pauses, func(p Pause) bool { return p.Account == account }) {
			tx.Append(ledger.Entry{Type: ledger.TypeUnpause, Account: account, By: by})
		}
		return err
	})
}
