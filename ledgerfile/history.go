package ledgerfile

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// History calls visit with the receipt of each batch sealed at or after since,
// and stops at its first error. The zero time means all.
//
// Batches come oldest first, and earlier ones are not read. The ledger is not
// locked meanwhile.
func (l *Ledger) History(ctx context.Context, since time.Time, visit func(Receipt) error) error {
	return l.store().BatchesSince(ctx, since, func(b *ledger.Batch) error {
		r, err := l.receipt(ctx, b)
		if err != nil {
			return err
		}
		return visit(r)
	})
}

// A Filter chooses batches for [Ledger.Newest]. The zero Filter chooses all.
type Filter struct {
	// State keeps the batches with an item in it. [Failed] also keeps those with
	// an item that failed and then expired.
	State   State
	Since   time.Time  // leaves out batches sealed before it
	Before  string     // starts after the batch with this ID, as for a second page
	Account syntax.DID // keeps that account's batches
}

func (f Filter) keeps(b *ledger.Batch, now time.Time) bool {
	hasFailed := func(it ledger.Item) bool { return it.HasFailed() }
	return f.State == "" || len(b.In(now, f.State)) > 0 || f.State == Failed && slices.ContainsFunc(b.Items, hasFailed)
}

// Newest yields receipts, newest first, and ends after an error. It reads no
// further than the caller does, and the ledger is not locked meanwhile.
func (l *Ledger) Newest(ctx context.Context, f Filter) iter.Seq2[Receipt, error] {
	return func(yield func(Receipt, error) bool) {
		var start *ledger.Batch
		if f.Before != "" {
			var err error
			if start, err = l.store().Batch(ctx, f.Before); err != nil {
				yield(Receipt{}, err)
				return
			}
		}
		for b, err := range l.store().Newest(ctx, f.Account, f.State, start) {
			if err != nil {
				yield(Receipt{}, err)
				return
			}
			if b.Sealed.Before(f.Since) {
				return
			}
			if !f.keeps(b, l.Now()) {
				continue
			}
			if r, err := l.receipt(ctx, b); !yield(r, err) || err != nil {
				return
			}
		}
	}
}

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
}

const (
	maxQueryWords = 20
	maxQueryBytes = 1000
)

// ErrBadQuery is the error for a search with no words, or too many.
var ErrBadQuery = fmt.Errorf("a search takes from 1 to %d words, and at most %d bytes", maxQueryWords, maxQueryBytes)

// A Query is what [Ledger.Search] looks for.
type Query struct {
	// Words must all be in a write's text, card or alt texts, in any order. Each may be
	// part of a longer word. Letter case, width and accents do not matter.
	Words string
	// Person also finds what answers, quotes, mentions, likes, reposts, follows or was
	// sent to this account, whatever its words.
	Person  syntax.DID
	Account syntax.DID // whose writes; "" for all
	State   State      // leaves out outside writes, and items in another state
	Since   time.Time  // leaves out what is older
	Limit   int        // the most to return; 0 means 50
}

func (q Query) keeps(w Write) bool {
	return (q.Account == "" || w.Account == q.Account) && (q.State == "" || w.State == q.State) && !w.At.Before(q.Since)
}

// Search finds drafts in any state, and what was written outside, newest first.
func (l *Ledger) Search(ctx context.Context, q Query) (found []Write, err error) {
	words := strings.Fields(cmp.Or(q.Words, q.Person.String()))
	limit := cmp.Or(max(q.Limit, 0), 50)
	var last *ledger.Hit
	for more := true; more && err == nil && len(found) < limit; {
		err = l.store().View(ctx, func(tx *ledger.Tx) error {
			if len(words) == 0 || len(words) > maxQueryWords || len(q.Words) > maxQueryBytes {
				return ErrBadQuery
			}
			hits, err := tx.Search(words, q.Person, last, limit)
			more = len(hits) == limit
			for _, hit := range hits {
				if hit.Entry.At.Before(q.Since) {
					more = false
					break
				}
				w, err := writeOf(tx, hit)
				if err != nil {
					return err
				}
				if q.keeps(w) && len(found) < limit {
					found = append(found, w)
				}
				last = &hit
			}
			return err
		})
	}
	return found, err
}

func writeOf(tx *ledger.Tx, hit ledger.Hit) (Write, error) {
	if hit.Entry.Type == ledger.TypeOutside {
		return outsideWrite(tx, hit.Entry)
	}
	b, err := tx.Batch(hit.Entry.Batch)
	if err != nil {
		return Write{}, err
	}
	it := newReceipt(b, tx.Now).Items[hit.Item]
	it.Deleted, err = isDeleted(tx, it)
	return Write{
		ID: hit.Entry.Seq(), Account: b.Account, At: b.Sealed, Batch: b.ID, Index: it.Index, State: it.State,
		Kind: it.Kind, Text: it.Text, Target: it.Target, URI: it.URI, CID: it.CID, Deleted: it.Deleted, Link: it.Link(),
	}, err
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

func outsideWrite(tx *ledger.Tx, e *ledger.Entry) (Write, error) {
	sent := e.Writes[0]
	w := sent.Read(e.Account)
	isGone, err := tx.IsGone(w.URI)
	it := ReceiptItem{State: Sent, Kind: w.Kind, Target: cmp.Or(w.Parent.URI, w.Subject.URI).String(), URI: w.URI, Deleted: isGone && w.Kind != batchctx.KindDelete}
	return Write{
		ID: e.Seq(), Account: e.Account, At: e.Written, Outside: true, Changed: sent.Action == operation.Put, Alarm: Alarm(e.Alarm),
		Kind: w.Kind, Text: w.Text, Target: it.Target, URI: w.URI, CID: sent.CID, Deleted: it.Deleted, Link: it.Link(),
	}, err
}

// An OutsideFilter chooses writes for [Ledger.Outside].
type OutsideFilter struct {
	Account      syntax.DID // "" for all
	Since, Until time.Time  // zero is no bound
	Before       int64      // starts after the write with this ID, as for a second page
	Limit        int        // the most to return
}

// Outside returns, newest first, what was written outside the ledger, as far as
// package audit has looked.
func (l *Ledger) Outside(ctx context.Context, f OutsideFilter) (writes []Write, err error) {
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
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
	counts, last = map[Alarm]int{}, after
	err = l.store().View(ctx, func(tx *ledger.Tx) error {
		return tx.Alarms(account, after, func(alarm string, n int, seq int64) { counts[Alarm(alarm)], last = n, max(last, seq) })
	})
	return counts, last, err
}
