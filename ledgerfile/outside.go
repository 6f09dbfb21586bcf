package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Write is one line of history: an item of a batch, or something that package audit
// found to have been written outside the ledger. Marshal it with encoding/json.
type Write struct {
	// ID is higher for what was recorded later. The items of a batch share one.
	ID      int64      `json:"-"`
	Account syntax.DID `json:"account"`
	// At is when its batch was sealed. For an outside write it is an estimate.
	At time.Time `json:"at"`

	Batch string `json:"batch,omitempty"` // "" if it is Outside
	Index int    `json:"index,omitempty"`
	State State  `json:"state,omitempty"`

	Outside bool  `json:"outside,omitempty"`
	Changed bool  `json:"changed,omitempty"` // it took the place of another record
	Alarm   Alarm `json:"alarm,omitempty"`

	Kind    batchctx.Kind `json:"kind"`
	Text    string        `json:"text,omitempty"`
	Target  string        `json:"target,omitempty"` // as in a ReceiptItem
	URI     syntax.ATURI  `json:"uri,omitempty"`
	CID     string        `json:"cid,omitempty"`
	Deleted bool          `json:"deleted,omitempty"` // its record was stored, and is gone
	Link    string        `json:"link,omitempty"`    // "" if it is Deleted

	_ struct{}
}

// An Alarm says why an outside write does not look like the owner's use of the app.
type Alarm string

// The alarms.
const (
	AlarmRestored Alarm = "restored" // the ledger had it as unsent, so it may be an old snapshot
	AlarmPaused   Alarm = "paused"   // it came during a pause
	AlarmDraft    Alarm = "draft"    // it equals a draft that waits, or was refused or rejected
	AlarmBurst    Alarm = "burst"    // it is one of many within a few minutes
)

// Describe completes the sentence "It was written outside …".
func (a Alarm) Describe() string {
	return map[Alarm]string{
		AlarmRestored: "at the address of an unsent draft",
		AlarmPaused:   "during a pause",
		AlarmDraft:    "like a draft that was held back",
		AlarmBurst:    "in a burst",
	}[a]
}

// OutsideWrite is for package audit, and describes an outside entry.
func OutsideWrite(e *ledger.Entry) Write {
	sent := e.Writes[0]
	read := sent.Read(e.Account)
	w := Write{
		ID: e.Seq(), Account: e.Account, At: e.Written, Outside: true, Changed: sent.Action == operation.Put, Alarm: Alarm(e.Alarm),
		Kind: read.Kind, Text: read.Text, Target: cmp.Or(read.Parent.URI, read.Subject.URI).String(), URI: read.URI, CID: sent.CID,
	}
	w.Link = ReceiptItem{State: Sent, Kind: w.Kind, Target: w.Target, URI: w.URI}.Link()
	return w
}

// outsideWrite is OutsideWrite, and knows whether the record is still there.
func outsideWrite(tx *ledger.Tx, e *ledger.Entry) (Write, error) {
	w := OutsideWrite(e)
	deleted, err := tx.IsGone(w.URI)
	if deleted && w.Kind != batchctx.KindDelete {
		w.Deleted, w.Link = true, ""
	}
	return w, err
}

// An OutsideFilter chooses writes for [Ledger.Outside].
type OutsideFilter struct {
	Account      syntax.DID // "" for all
	Since, Until time.Time  // zero is no bound
	Before       int64      // starts after the write with this ID, as for a second page
	Limit        int        // the most to return

	_ struct{}
}

// Outside returns, newest first, what was written outside the ledger, as far as
// package audit has looked.
func (l *Ledger) Outside(ctx context.Context, f OutsideFilter) (writes []Write, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		entries, err := tx.OutsideBetween(f.Account, f.Since, f.Until, f.Before, f.Limit)
		for _, e := range entries {
			w, err := outsideWrite(tx, e)
			if err != nil {
				return err
			}
			writes = append(writes, w)
		}
		return err
	})
	return writes, err
}

// Alarms counts the outside writes of the account, or of all for "", that raised an alarm
// and have an ID above after. It also returns the after to give next time.
func (l *Ledger) Alarms(ctx context.Context, account syntax.DID, after int64) (counts map[Alarm]int, last int64, err error) {
	counts = map[Alarm]int{}
	err = l.ledger().View(ctx, func(tx *ledger.Tx) (err error) {
		var found map[string]int
		found, last, err = tx.Alarms(account, after)
		for alarm, n := range found {
			counts[Alarm(alarm)] = n
		}
		return err
	})
	return counts, last, err
}

// A Share counts the writes to an account's repo. Messages are in no repo, and are left out.
type Share struct {
	Account syntax.DID `json:"account"`
	Guarded int        `json:"guarded"`
	Outside int        `json:"outside"`
	Ratio   float64    `json:"ratio"` // of Guarded to both, or 1 if there are none

	_ struct{}
}

// Shares counts the writes at or after since, for each account whose repo has been
// audited, or unless only is "" for that one.
func (l *Ledger) Shares(ctx context.Context, only syntax.DID, since time.Time) (shares []Share, err error) {
	err = l.ledger().View(ctx, func(tx *ledger.Tx) error {
		positions, err := tx.Positions()
		for account := range positions {
			if only != "" && account != only {
				continue
			}
			s := Share{Account: account, Ratio: 1}
			if s.Guarded, s.Outside, err = tx.CountWrites(account, since); err != nil {
				return err
			}
			if s.Outside > 0 {
				s.Ratio = float64(s.Guarded) / float64(s.Guarded+s.Outside)
			}
			shares = append(shares, s)
		}
		return err
	})
	slices.SortFunc(shares, func(a, b Share) int { return cmp.Compare(a.Account, b.Account) })
	return shares, err
}

// String is like "97% guarded: 194 of 200 writes". It never rounds up to 100%.
func (s Share) String() string {
	return fmt.Sprintf("%d%% guarded: %d of %d writes", int(100*s.Ratio+1e-9), s.Guarded, s.Guarded+s.Outside)
}
