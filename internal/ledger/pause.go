package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
)

// A Pause is the owner's word that no write may start.
type Pause struct {
	By      string     `json:"by,omitempty"`
	Reason  string     `json:"reason,omitempty"`
	At      time.Time  `json:"at,omitzero"`
	Account syntax.DID `json:"account,omitempty"` // "" for every account
}

// PausesInForce returns the pause of the whole ledger first, and then those of accounts.
func (tx *Tx) PausesInForce() ([]Pause, error) {
	if p := tx.store.waitingPause(); p != nil {
		return []Pause{*p}, nil
	}
	entries, err := tx.entries(`seq IN (SELECT seq FROM guard_pauses WHERE ended = 0)`)
	var pauses []Pause
	for _, e := range entries {
		pauses = append(pauses, Pause{e.By, e.Reason, e.At, e.Account})
	}
	slices.SortFunc(pauses, func(a, b Pause) int { return cmp.Compare(a.Account, b.Account) })
	return pauses, err
}

// PauseInForce returns the pause of the whole ledger, or else the account's own, or nil.
func (tx *Tx) PauseInForce(account syntax.DID) (*Pause, error) {
	pauses, err := tx.PausesInForce()
	for _, p := range pauses {
		if p.Account == "" || p.Account == account {
			return &p, nil
		}
	}
	return nil, err
}

// WasPaused reports whether the account was paused at any time in a span.
func (tx *Tx) WasPaused(account syntax.DID, from, to time.Time) (bool, error) {
	return tx.exists(`SELECT 1 FROM guard_pauses WHERE account IN ('', $1) AND began <= $3 AND (ended = 0 OR ended > $2)`, account, from, to)
}

// pauseSuffix names an empty file beside the ledger that stands for a pause which
// could not be recorded. A full disk has room for an empty file.
const pauseSuffix = ".paused"

// Pause records a pause of an account, or of all for "". If the ledger cannot be written
// it returns an error, but a pause of all holds, and is recorded before anything else is.
func (s *Store) Pause(ctx context.Context, account syntax.DID, by, reason string) error {
	err := s.Append(ctx, Entry{Type: TypePause, Account: account, By: by, Reason: reason})
	if err == nil || ctx.Err() != nil || s.Opened() != nil || s.closed.Load() {
		return err
	}
	s.unrecordedPause.Store(&Pause{At: s.Now(), By: by, Reason: reason})
	if path := s.db.Path(); path != "" && os.WriteFile(path+pauseSuffix, nil, 0o600) == nil {
		return fmt.Errorf("the pause holds, and will be recorded when that is possible, as one of every account: %w", err)
	}
	return fmt.Errorf("the pause holds only while this program runs, so pause again when the ledger can be written: %w", err)
}

// waitingPause returns the pause that has yet to be recorded, or nil.
func (s *Store) waitingPause() *Pause {
	if s.db.Path() == "" {
		return s.unrecordedPause.Load()
	}
	info, err := os.Stat(s.db.Path() + pauseSuffix)
	if p := s.unrecordedPause.Load(); p != nil || err != nil {
		return p
	}
	return &Pause{At: info.ModTime().UTC(), By: "the owner", Reason: "paused while the ledger could not be written"}
}

// forgetWaitingPause follows the recording of p, which may be nil.
func (s *Store) forgetWaitingPause(p *Pause) error {
	s.unrecordedPause.CompareAndSwap(p, nil)
	if p == nil || s.db.Path() == "" {
		return nil
	}
	if err := os.Remove(s.db.Path() + pauseSuffix); !errors.Is(err, fs.ErrNotExist) {
		return s.named(err)
	}
	return nil
}

// A period is the time that a pause lasted. ended is zero while it is in force.
type period struct{ began, ended time.Time }

// addPauses gives batches the pauses during which their approvals did not expire.
// An undo goes out during a pause, so its approval expires as usual.
func (tx *Tx) addPauses(batches []*Batch) error {
	batches = slices.DeleteFunc(slices.Clone(batches), func(b *Batch) bool { return b.Undo || !slices.ContainsFunc(b.All(), b.WasHeld) })
	if len(batches) == 0 {
		return nil
	}
	rows, err := tx.query(`SELECT account, began, ended FROM guard_pauses ORDER BY began`)
	for _, b := range batches {
		b.readAt = tx.Now
		for _, r := range rows {
			p := period{r.time(1), r.time(2)}
			applies := r.Text(0) == "" || r.Text(0) == b.Account.String()
			if applies && (p.ended.IsZero() || p.ended.After(b.Sealed)) {
				b.pauses = append(b.pauses, p)
			}
		}
	}
	return err
}

// afterRunning returns when ttl has passed since start, not counting pauses, which
// are in order and may overlap. One that is in force is taken to end now.
func afterRunning(start time.Time, ttl time.Duration, pauses []period, now time.Time) time.Time {
	for _, p := range pauses {
		if p.ended.IsZero() {
			p.ended = now
		}
		ran := max(0, p.began.Sub(start))
		if ran > ttl {
			break
		}
		if p.ended.After(start) && p.ended.After(p.began) {
			start, ttl = p.ended, ttl-ran
		}
	}
	return start.Add(ttl)
}
