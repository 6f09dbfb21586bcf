package page

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/richtext"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A draft is one item as a screen shows it, in whatever state.
type draft struct {
	preview.Draft
	Back     string // the address that its forms return to
	Mine     bool   // the page is logged in as the account that it is from
	From     string // names that account, unless it is the only one
	Standing standing

	// Part is its place among the Parts of its thread, counted from 1. Both are
	// zero if it is in none.
	Part, Parts int
	// Dependents counts the later parts that rejecting it would stop.
	Dependents int
	// MovesWith is the scheduled drafts that go when it does, itself first; see joinScheduled.
	MovesWith []*draft

	Reaches  []listed // whom it answers
	Beside   []int    // the lengths of the other drafts that wait
	Selected bool
	hidden   map[string]bool // its files that cannot be shown, by CID
	now      time.Time
	zone     *time.Location // the owner's
}

// ID names it in the screen's HTML.
func (d *draft) ID() string { return fmt.Sprintf("%s-%d", d.Batch, d.Index) }

// Waits reports whether the owner has yet to decide on it.
func (d *draft) Waits() bool { return isWaiting(d.ReceiptItem) }

// Outgoing reports whether it could go out with no further word from the owner.
func (d *draft) Outgoing() bool { return isOutgoing(d.ReceiptItem) }

// Approved reports whether the owner's latest decision on it is an approval.
func (d *draft) Approved() bool { return d.ReceiptItem.Draft.Approved }

// GoesUnasked reports whether it is for a sender to send, and not for its agent.
func (d *draft) GoesUnasked() bool { return d.ReceiptItem.Draft.GoesUnasked }

// Pins reports whether it only changes the profile's pinned post.
func (d *draft) Pins() bool { return d.ReceiptItem.Draft.Pin && d.Follows > 0 }

// Restored reports whether it waits again because the ledger is a copy. Its Reason says so.
func (d *draft) Restored() bool { return d.ReceiptItem.Draft.Restored }

// CanRenew reports whether it expired, and another approval would let it go.
func (d *draft) CanRenew() bool {
	return d.State == ledgerfile.Expired && d.ReceiptItem.Draft.NeedsApproval
}

// CanEdit reports whether the owner can replace its text.
func (d *draft) CanEdit() bool {
	unsent := d.Waits() || d.Scheduled() || d.CanRenew() || d.State == ledgerfile.Ready || d.State == ledgerfile.Failed
	return unsent && d.Mine && d.Editable()
}

// Undoable reports whether it made a record that an undo can delete.
func (d *draft) Undoable() bool {
	return d.Mine && d.Standing.State == ledgerfile.Sent && d.Overwrites == "" &&
		!slices.Contains([]batchctx.Kind{batchctx.KindMessage, batchctx.KindDelete, batchctx.KindRecord}, d.Kind)
}

// Limit returns the most graphemes that its text may have.
func (d *draft) Limit() int {
	if d.Kind == batchctx.KindMessage {
		return richtext.MessageGraphemes
	}
	return richtext.PostGraphemes
}

// Changed returns when it was sent, tried or decided, or else when it was drafted.
func (d *draft) Changed() time.Time {
	return slices.MaxFunc([]time.Time{d.Sealed, d.DecidedAt, d.Attempt.Answered}, time.Time.Compare)
}

// Addressee returns the one other person that it is aimed at, or nil.
func (d *draft) Addressee() *preview.Person {
	if d.Post != nil && d.Post.Author.DID != d.Account.DID {
		return &d.Post.Author
	}
	return d.Person
}

// answered returns the people that it answers.
func (d *draft) answered() []preview.Person {
	if who := d.Addressee(); who != nil {
		return []preview.Person{*who}
	}
	c := d.Conversation
	if c == nil {
		return nil
	}
	if m := c.Incoming(d.Account.DID); m != nil && len(c.Members) > 2 {
		return []preview.Person{m.Sender}
	}
	return slices.DeleteFunc(slices.Clone(c.Members), func(who preview.Person) bool { return who.DID == d.Account.DID })
}

// Overtaken reports whether it has yet to go out, and someone has written since it was made.
func (d *draft) Overtaken() bool {
	if d.Conversation == nil || !d.Waits() && !d.Outgoing() && !d.CanRenew() {
		return false
	}
	return slices.ContainsFunc(d.Conversation.Messages, func(m preview.Message) bool { return m.Unanswered })
}

// Pick is the value by which a form names it, and its pins.
func (d *draft) Pick() string {
	p := pick{batch: d.Batch, index: d.Index, seen: seenOf(d.ReceiptItem)}
	if d.Conversation != nil {
		if m := d.Conversation.Incoming(d.Account.DID); m != nil {
			p.message = m.ID
		}
	}
	picks := []string{p.String()}
	for _, pin := range d.Decided()[1:] {
		picks = append(picks, pick{batch: d.Batch, index: pin.Index, seen: seenOf(pin)}.String())
	}
	return strings.Join(picks, pickSeparator)
}

func (d *draft) compareLength(others []*draft) {
	for _, other := range others {
		if other != d && other.Waits() && other.Length > 0 && len(d.Beside) < listSize {
			d.Beside = append(d.Beside, other.Length)
		}
	}
}

// drafts returns items of a batch. It asks the platform nothing.
func (p *page) drafts(r *http.Request, receipt ledgerfile.Receipt, items []ledgerfile.ReceiptItem) ([]*draft, error) {
	pause, err := p.Ledger.PausedFor(r.Context(), receipt.Account)
	if err != nil {
		return nil, err
	}
	drafts, now, zone := make([]*draft, len(items)), p.Ledger.Now(), p.zoneOf(receipt)
	for n, it := range items {
		d := &draft{Draft: preview.Describe(receipt, it), Back: here(r), Mine: p.serves(receipt.Account), now: now, zone: zone}
		if len(p.Accounts) > 1 || !d.Mine {
			d.From = p.nameOf(receipt.Account)
		}
		d.Part, d.Parts = partOf(receipt, it.Index)
		d.Dependents = len(dependents(receipt, it.Index))
		d.Selected = r.URL.Query().Has("select")
		d.Standing = p.standingOf(receipt, it, pause != nil)
		drafts[n] = d
		if it.URI == "" {
			continue
		}
		gone, err := p.Ledger.Deleted(r.Context(), it)
		if err != nil {
			return nil, err
		}
		if gone {
			d.Standing = standing{State: deleted, Label: label(deleted), Note: "It was sent, and later deleted."}
		}
	}
	joinScheduled(receipt, drafts)
	return drafts, nil
}

// followers returns item i and the items that come after it in its thread.
func followers(r ledgerfile.Receipt, i int) []int {
	thread := []int{i}
	for _, it := range r.Items[i+1:] {
		if !preview.IsRider(r, it) && slices.Contains(thread, it.Draft.Follows-1) {
			thread = append(thread, it.Index)
		}
	}
	return thread
}

// partOf returns item i's place in its thread and the thread's length, or zeros.
func partOf(r ledgerfile.Receipt, i int) (part, parts int) {
	first := i
	for r.Items[first].Draft.Follows > 0 {
		first = r.Items[first].Draft.Follows - 1
	}
	thread := followers(r, first)
	if len(thread) == 1 || !slices.Contains(thread, i) {
		return 0, 0
	}
	return slices.Index(thread, i) + 1, len(thread)
}

// dependents returns the later parts of item i's thread that could still go out.
func dependents(r ledgerfile.Receipt, i int) []int {
	return slices.DeleteFunc(followers(r, i)[1:], func(later int) bool {
		return !isWaiting(r.Items[later]) && !isOutgoing(r.Items[later])
	})
}
