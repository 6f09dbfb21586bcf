package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A Batch is a seal entry with every later entry about it folded in.
type Batch struct {
	ID       string
	Account  syntax.DID
	Sealed   time.Time
	TTL      time.Duration
	Approval bool
	Auto     string
	Removed  map[string]string
	Policy   jsontext.Value // as its seal recorded it
	Items    []Item

	Undo     bool   // the owner's undo made it
	By       string // the owner, if it is their own answer
	Replaces string // the batch of which it is an edit
	Replaced []int  // the item there that each of its own replaces

	Started bool      // a write has passed the transport's check of the whole batch
	Held    time.Time // when it will fit the write limits, if it was held

	began   time.Time // when it was started
	refusal *Entry    // the latest
	seq     int64     // of its seal, or 0 if that is not yet stored

	pauses []period  // since its seal, if it needs approval
	readAt time.Time // when those were read
}

// An Item is a draft and what has happened to it. Its state is [Batch.State].
type Item struct {
	Draft
	Checks []batchctx.Result // the latest run of the guards that covered it

	Added      time.Time         // when it was sealed or attached
	IsAttached bool              // it joined the batch after the seal
	Findings   []batchctx.Ruling // that have held it for the owner

	Decision Decision
	Claim    string           // its latest
	Position int              // among that claim's writes
	Result   operation.Result // expected, until it is sent
	Settled  time.Time        // when it got its latest outcome

	rkey     string // of its own latest claim
	due      time.Time
	refused  bool
	restored bool // it was unsent when the ledger was copied
	reopened time.Time
	outcome  State // Sent, Failed, Unknown or none
	reason   string
}

// A Decision is the owner's approval or rejection of an item.
type Decision struct {
	Type   Type
	At     time.Time
	By     string
	Reason string

	Until         time.Time // when an approved item is to go, if the owner chose that
	ReplacedBy    string    // the batch of the edit that rejected it
	IgnoresPauses bool      // as in an Entry
}

// ByAgent is who rejects a draft that its own agent withdraws.
const ByAgent = "the agent"

// NewBatch returns the batch that a seal entry begins.
func NewBatch(e *Entry) *Batch {
	b := &Batch{
		ID: e.Batch, Account: e.Account, Sealed: e.At, TTL: time.Duration(e.TTL) * time.Millisecond,
		Approval: e.Approval, Auto: e.Auto, Removed: e.Removed, Policy: e.Policy,
		Undo: e.Undo, By: e.By, Replaces: e.Replaces, Replaced: e.Items, seq: e.seq,
	}
	b.addDrafts(e)
	return b
}

func (b *Batch) addDrafts(e *Entry) {
	refused := len(Violations(e.Checks)) > 0
	for n, d := range e.Drafts {
		b.Items = append(b.Items, Item{
			Draft: d, Checks: e.Checks, Added: e.At, IsAttached: e.Type == TypeAttach,
			Findings: Asks(e.Checks, e.ItemOf(n)), due: d.NotBefore, refused: refused,
		})
	}
}

// attach adds the drafts of e. If an earlier attachment was lost to damage, they
// would take other numbers than the entries about them use, and are left out.
func (b *Batch) attach(e *Entry) {
	if e.ItemOf(0) != len(b.Items) {
		return
	}
	b.addDrafts(e)
	b.each(e.Items, func(_ int, it *Item) { it.Exempt = true })
	for n, d := range e.Drafts {
		if e.Approval && !d.Exempt {
			b.askOwner([]int{e.ItemOf(n)})
		}
	}
}

// Clone returns a copy that later entries do not change.
func (b *Batch) Clone() *Batch {
	c := *b
	c.Items = slices.Clone(b.Items)
	return &c
}

// Apply folds in an entry about the batch.
func (b *Batch) Apply(e *Entry) {
	switch e.Type {
	case TypeHold:
		b.Held = e.Until
	case TypeAttach:
		b.attach(e)
	case TypeAsk:
		b.ask(e)
	case TypeSchedule:
		b.each(e.Items, func(_ int, it *Item) {
			it.due, it.Rule = e.Until, cmp.Or(e.Rule, it.Rule)
			it.Redate = it.Redate || it.Action == operation.Create
		})
	case TypeReopen:
		b.each(e.Items, func(_ int, it *Item) { it.refused, it.reopened, it.Checks = false, e.At, e.Checks })
	case TypeApprove, TypeReject:
		b.each(e.Items, func(_ int, it *Item) {
			it.Decision = Decision{Type: e.Type, At: e.At, By: e.By, Reason: e.Reason, Until: e.Until, ReplacedBy: e.ReplacedBy, IgnoresPauses: e.IgnoresPauses}
			if !e.Until.IsZero() {
				it.due = e.Until
			}
		})
	case TypeRefusal:
		b.refusal = e
		b.each(e.Items, func(_ int, it *Item) { it.refused, it.Checks = true, e.Checks })
	case TypeClaim:
		if !b.Started {
			b.began = e.At
		}
		b.Started, b.Held = true, time.Time{}
		b.each(e.Checked, func(_ int, it *Item) { it.Checks = e.Checks })
		for position, w := range e.Writes {
			b.each([]int{w.Item}, func(_ int, it *Item) {
				it.rkey = w.RKey
				it.claim(e.Claim, position, w.expected(b.Account))
			})
		}
	case TypeJoin:
		b.each(e.Items, func(n int, it *Item) { it.claim(e.Claim, e.Positions[n], e.Results[n]) })
	case TypeOutcome:
		b.each(e.Items, func(n int, it *Item) { it.settle(e, n) })
	case TypeRestored:
		b.askOwner(e.Items)
		b.each(e.Items, func(_ int, it *Item) { it.restored = true })
	case TypeLost:
		// The lost entry may have been a claim, at any time before expiry.
		for _, i := range b.In(b.Sealed, AwaitingApproval, Scheduled, Ready, Failed) {
			it := &b.Items[i]
			it.outcome, it.Claim, it.reason = Unknown, "", "a row about this batch was lost to damage"
		}
	}
}

// ask folds in an ask entry. One that names no items is about them all.
func (b *Batch) ask(e *Entry) {
	if len(e.Items) == 0 {
		b.Approval = true
		b.each(b.All(), func(_ int, it *Item) { it.Exempt = false })
	}
	b.askOwner(e.Items)
	b.each(e.Items, func(n int, it *Item) {
		it.Checks = e.Checks
		it.Redate = it.Redate || it.Action == operation.Create
		for _, finding := range Asks(e.Checks, e.Items[n]) {
			if !it.HasShown(finding) {
				it.Findings = append(slices.Clip(it.Findings), finding)
				it.Rule = cmp.Or(finding.Rule, it.Rule)
			}
		}
	})
}

// askOwner makes items need a new approval, and leaves the others as they are.
func (b *Batch) askOwner(items []int) {
	if !b.Approval {
		b.each(b.All(), func(_ int, it *Item) { it.Exempt = true })
	}
	b.Approval = true
	b.each(items, func(_ int, it *Item) { it.Exempt, it.Decision = false, Decision{} })
}

// After reports whether b's seal is later in the ledger than other's.
func (b *Batch) After(other *Batch) bool { return b.seq > other.seq }

func (it *Item) isApproved() bool { return it.Decision.Type == TypeApprove }

func (b *Batch) each(items []int, fn func(n int, it *Item)) {
	for n, i := range items {
		if 0 <= i && i < len(b.Items) {
			fn(n, &b.Items[i])
		}
	}
}

func (it *Item) claim(id string, position int, expected operation.Result) {
	if it.outcome != Sent {
		it.outcome, it.Claim, it.Position, it.Result, it.reason = Unknown, id, position, expected, "no answer has been recorded"
	}
}

func (it *Item) settle(e *Entry, n int) {
	// Sent is final, and only Sent counts from a claim that was superseded.
	if it.outcome == Sent || e.State != Sent && it.Claim != "" && it.Claim != e.Claim {
		return
	}
	it.outcome, it.reason, it.Settled = e.State, e.Reason, e.At
	if e.By != "" {
		it.reason = fmt.Sprintf("resolved by %s: %s", e.By, e.Reason)
	}
	if e.State == Sent {
		it.Result = e.Results[n]
	}
}

// Violations returns the violations in checks that refuse.
func Violations(checks []batchctx.Result) []batchctx.Violation {
	var all []batchctx.Violation
	for _, r := range checks {
		if !r.Observed {
			all = append(all, r.Violations...)
		}
	}
	return all
}

// Names reports whether v is about item i.
func Names(v batchctx.Violation, i int) bool {
	return len(v.Items) == 0 || slices.Contains(v.Items, i)
}
