package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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

// IsWithdrawn reports whether item i is rejected because its agent took back it, or an
// item that it follows.
func (b *Batch) IsWithdrawn(i int, now time.Time) bool {
	it := &b.Items[i]
	if b.State(i, now) != Rejected {
		return false
	}
	if it.Decision.Type == TypeReject {
		return it.Decision.By == ByAgent
	}
	return b.IsWithdrawn(*it.Follows, now)
}

// EditRejection returns the reason with which the edit in a batch rejects what it replaces.
// The owner's own reason may be "".
func EditRejection(batchID, reason string) string {
	return strings.TrimSuffix("edited, and replaced by batch "+batchID+": "+strings.TrimSpace(reason), ": ")
}

// EditReason returns the owner's own part of an [EditRejection].
func (d Decision) EditReason() string {
	_, reason, _ := strings.Cut(d.Reason, ": ")
	return reason
}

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

// After reports whether b's seal is later in the ledger than other's.
func (b *Batch) After(other *Batch) bool { return b.seq > other.seq }

// All returns the index of every item.
func (b *Batch) All() []int {
	items := make([]int, len(b.Items))
	for i := range items {
		items[i] = i
	}
	return items
}

func (it *Item) isApproved() bool { return it.Decision.Type == TypeApprove }

// ownerRejected reports whether the owner rejected or edited the item itself.
func (it *Item) ownerRejected() bool {
	return it.Decision.Type == TypeReject && it.Decision.By != ByAgent
}

// MayBeStored reports whether the item is sent or unknown: its request went out
// and the server did not turn it down.
func (it *Item) MayBeStored() bool { return it.outcome == Sent || it.outcome == Unknown }

// HasFailed reports whether the item's latest attempt stored nothing, and nobody has
// refused or rejected it since.
func (it *Item) HasFailed() bool {
	return it.outcome == Failed && !it.refused && it.Decision.Type != TypeReject
}

// WasRestored reports whether the item was unsent when the ledger was copied.
func (it *Item) WasRestored() bool { return it.restored }

// HasShown reports whether the item has been held for a finding of the same guard or
// rule, about the same accounts and posts. Its wording may differ, as a count does.
func (it *Item) HasShown(finding batchctx.Ruling) bool {
	subjects := func(r batchctx.Ruling) (names []string) {
		for _, phrase := range r.Owner {
			if name := phrase.Account.String() + phrase.Post.String(); name != "" {
				names = append(names, name)
			}
		}
		return names
	}
	return slices.ContainsFunc(it.Findings, func(shown batchctx.Ruling) bool {
		return shown.Guard == finding.Guard && slices.Equal(subjects(shown), subjects(finding))
	})
}

// ItemAt returns the last item of b that creates the record at uri, or -1.
func (b *Batch) ItemAt(uri syntax.ATURI) int {
	for i := range slices.Backward(b.Items) {
		if b.Items[i].createdURI(b.Account) == uri {
			return i
		}
	}
	return -1
}

// CIDsAt returns, latest first, the CIDs of b's drafts that create the record at uri,
// other than those that were erased.
func (b *Batch) CIDsAt(uri syntax.ATURI) (cids []string) {
	for _, it := range slices.Backward(b.Items) {
		if it.createdURI(b.Account) == uri && !it.Erased {
			cid, _ := it.CID() // It was checked when it was sealed.
			cids = append(cids, cid)
		}
	}
	return cids
}

// IsGate reports whether item i only limits the replies or quotes of the item that it
// follows. It is decided with that post, and leaves in the same request.
func (b *Batch) IsGate(i int) bool {
	it := &b.Items[i]
	if it.Follows == nil || it.Action != operation.Create {
		return false
	}
	post := it.RestrictedPost(b.Account)
	return post != "" && post == b.Items[*it.Follows].URI(b.Account)
}

// Counted returns the items that reports and totals count. A gate is a part of its post.
func (b *Batch) Counted() []int { return slices.DeleteFunc(b.All(), b.IsGate) }

// Operation returns item i's draft under the rkey that it has, or will keep.
func (b *Batch) Operation(i int) operation.Op {
	it := &b.Items[i]
	op := it.Op
	switch {
	case it.MayBeStored() && it.Result.URI != "":
		op.RKey = it.Result.URI[strings.LastIndex(it.Result.URI, "/")+1:]
	case op.OnePerSubject():
		// It needs a new rkey for each claim. Under one that is older than an
		// identical record's, the PDS would keep neither.
	default:
		op.RKey = cmp.Or(it.rkey, op.RKey)
	}
	return op
}

// Moves returns where the batch's posts that have left really are.
func (b *Batch) Moves() operation.Moves {
	moves := operation.Moves{}
	for i := range b.Items {
		if it := &b.Items[i]; it.MayBeStored() && it.Collection == operation.Posts && it.Result.CID != "" {
			moves[it.URI(b.Account)] = batchctx.Ref{URI: syntax.ATURI(it.Result.URI), CID: it.Result.CID}
		}
	}
	return moves
}

// View returns what guards see of item i when op carries it.
func (b *Batch) View(i int, op operation.Op) batchctx.Write {
	it := &b.Items[i]
	w := op.Read(b.Account)
	w.Index, w.Whole, w.AllowBot, w.SendAt, w.Sent = i, it.Whole, it.AllowBot, it.SendAt, it.MayBeStored()
	return w
}

// Views returns what guards see of items as they were sealed.
func (b *Batch) Views(items []int) []batchctx.Write {
	moves, writes := b.Moves(), make([]batchctx.Write, len(items))
	for n, i := range items {
		writes[n] = b.View(i, b.Operation(i).Relinked(moves))
	}
	return writes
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

// Asks returns the findings in checks that hold item i for the owner.
func Asks(checks []batchctx.Result, i int) (findings []batchctx.Ruling) {
	for _, r := range checks {
		for _, ruling := range r.Rulings {
			if ruling.Then == batchctx.ThenAsk && Names(ruling.Violation, i) {
				findings = append(findings, ruling)
			}
		}
	}
	return findings
}

// Names reports whether v is about item i.
func Names(v batchctx.Violation, i int) bool {
	return len(v.Items) == 0 || slices.Contains(v.Items, i)
}
