package page

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/richtext"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// described has this name so that a draft's field Draft is the ledger's.
type described = preview.Draft

// A draft is one item as a screen shows it, in whatever state.
type draft struct {
	described
	Back     string // the address that its forms return to
	Mine     bool   // the page is logged in as the account that it is from
	Selected bool
	Zone     *time.Location // the owner's

	Standing ledgerfile.State // see [standingOf]
	Obstacle string           // see [page.obstacle]
	Followed ledgerfile.State // of the item that it follows, if any

	// Part is its place among the Parts of its thread, counted from 1. Both are
	// zero if it is in none.
	Part, Parts int
	// Dependents counts the later parts that rejecting it would stop.
	Dependents int
	// MovesWith is set on the first scheduled part of a thread: it, and the parts that are
	// scheduled behind it. None of those can go before it, so they move together.
	MovesWith []*draft

	// [page.complete] sets these.
	Reaches []reached             // whom it answers
	Beside  []int                 // the lengths of the other drafts that wait
	hidden  map[preview.File]bool // its files that cannot be shown
}

type reached struct {
	preview.Person
	Bot, OptedOut bool
}

func isWaiting(it ledgerfile.ReceiptItem) bool   { return it.State == ledgerfile.AwaitingApproval }
func isScheduled(it ledgerfile.ReceiptItem) bool { return it.State == ledgerfile.Scheduled }
func isOutgoing(it ledgerfile.ReceiptItem) bool  { return it.Draft.Outgoing }

// isDue reports whether a sender takes an item up as soon as it can.
func isDue(it ledgerfile.ReceiptItem) bool {
	return it.Draft.Outgoing && it.Draft.GoesUnasked && !isScheduled(it)
}

// ID names it in the screen's HTML.
func (d *draft) ID() string { return fmt.Sprintf("%s-%d", d.Batch, d.Index) }

// Waits reports whether the owner has yet to decide on it.
func (d *draft) Waits() bool { return isWaiting(d.ReceiptItem) }

// Scheduled reports whether it goes out by itself when its time comes.
func (d *draft) Scheduled() bool { return isScheduled(d.ReceiptItem) }

// CanRenew reports whether it expired, and another approval would let it go.
func (d *draft) CanRenew() bool { return d.State == ledgerfile.Expired && d.Draft.NeedsApproval }

// CanEdit reports whether the owner can replace its text.
func (d *draft) CanEdit() bool {
	unsent := d.Waits() || d.Scheduled() || d.CanRenew() || d.State == ledgerfile.Ready || d.State == ledgerfile.Failed
	return unsent && d.Mine && d.Editable()
}

// Undoable reports whether it made a record that an undo can delete.
func (d *draft) Undoable() bool {
	return d.Mine && d.Standing == ledgerfile.Sent && d.Overwrites == "" &&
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

// Overtaken reports whether it has yet to go out, and someone has written since it was made.
func (d *draft) Overtaken() bool {
	if d.Conversation == nil || !d.Waits() && !d.Draft.Outgoing && !d.CanRenew() {
		return false
	}
	return d.Conversation.HasUnanswered()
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

// describe returns an item with only what does not depend on its state.
func (p *page) describe(r ledgerfile.Receipt, it ledgerfile.ReceiptItem) *draft {
	return &draft{described: preview.Describe(r, it), Back: p.here().String(), Mine: p.find(r.Account.String()) != nil}
}

// drafts returns some items of r. It asks the platform nothing.
func (p *page) drafts(r ledgerfile.Receipt, items []ledgerfile.ReceiptItem) (drafts []*draft, err error) {
	pause, err := p.Ledger.PausedFor(p.ctx, r.Account)
	if err != nil {
		return nil, err
	}
	if err := p.Ledger.MarkDeleted(p.ctx, ledgerfile.Receipt{Items: items}); err != nil {
		return nil, err
	}
	zone := p.zoneOf(r)
	for _, it := range items {
		d := p.describe(r, it)
		d.Zone, d.Selected = zone, p.r.URL.Query().Has("select")
		d.Standing, d.Obstacle = standingOf(it, p.Ledger.Now()), p.obstacle(r, it, pause != nil)
		if d.Follows > 0 {
			d.Followed = r.Items[d.Follows-1].State
		}
		d.Part, d.Parts = partOf(r, it.Index)
		for _, later := range followers(r, it.Index)[1:] {
			if isWaiting(r.Items[later]) || isOutgoing(r.Items[later]) {
				d.Dependents++
			}
		}
		drafts = append(drafts, d)
	}
	for _, d := range drafts {
		if d.Scheduled() && d.Followed != ledgerfile.Scheduled {
			thread := followers(r, d.Index)
			d.MovesWith = slices.DeleteFunc(slices.Clone(drafts), func(other *draft) bool {
				return !other.Scheduled() || !slices.Contains(thread, other.Index)
			})
		}
	}
	return drafts, nil
}

// zoneOf returns the owner's zone as the policy gives it, or else UTC.
func (p *page) zoneOf(r ledgerfile.Receipt) *time.Location {
	if live := p.accountOf(r.Account).Policy; live != nil && live.Current().Timezone != nil {
		return live.Current().Timezone
	}
	if recorded, _, err := policy.Restore(jsontext.Value(r.Policy), nil); err == nil && recorded.Timezone != nil {
		return recorded.Timezone
	}
	return time.UTC
}

// complete adds all that the owner needs in order to judge drafts.
func (p *page) complete(drafts ...*draft) error {
	ctx, cancel := context.WithTimeout(p.ctx, lookupTimeout)
	defer cancel()
	// Only its own account can read a conversation, and no account waits for another's server.
	byAccount := map[*Account][]*preview.Draft{}
	for _, d := range drafts {
		a := p.accountOf(d.Account.DID)
		byAccount[a] = append(byAccount[a], &d.described)
	}
	var filling sync.WaitGroup
	for a, own := range byAccount {
		fill := a.source.Fill
		if p.fromScript() && p.r.Method == http.MethodGet {
			fill = a.source.Refill
		}
		filling.Go(func() { fill(ctx, own...) })
	}
	filling.Wait()

	for _, d := range drafts {
		p.measureFiles(d)
		for _, other := range drafts {
			if other != d && other.Waits() && other.Length > 0 && len(d.Beside) < listSize {
				d.Beside = append(d.Beside, other.Length)
			}
		}
		for _, who := range d.answered() {
			known, err := p.Ledger.Person(p.ctx, d.Account.DID, who.DID)
			if err != nil {
				return err
			}
			d.Reaches = append(d.Reaches, reached{who, known.Bot(), known.OptOut != nil})
		}
	}
	return nil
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

// standingOf returns an item's state or, where that would mislead the owner, a word for
// where it stands.
func standingOf(it ledgerfile.ReceiptItem, now time.Time) ledgerfile.State {
	switch {
	case it.Deleted:
		return ledgerfile.AsDeleted
	case isWaiting(it):
		return "waiting"
	case it.State == ledgerfile.Unknown && it.Attempt.InFlight && !preview.NeedsResolving(it, now):
		return "sending"
	case it.State == ledgerfile.Ready:
		return "not_sent_yet"
	case it.State != ledgerfile.Unknown && isDue(it):
		return "trying_again"
	case it.ReplacedBy != "":
		return "edited"
	case it.Withdrawn:
		return "withdrawn"
	}
	return it.State
}

// obstacle says what keeps the sender from an outgoing item, apart from its time, or returns "".
func (p *page) obstacle(r ledgerfile.Receipt, it ledgerfile.ReceiptItem, paused bool) string {
	if !it.Draft.Outgoing {
		return ""
	}
	recorded, lacks, err := policy.Restore(jsontext.Value(r.Policy), nil)
	switch account, now := p.find(r.Account.String()), p.Ledger.Now(); {
	case !it.Draft.GoesUnasked:
		return "Its agent may still send it, until it expires " + within(it.Draft.Expires, now) + "."
	case err != nil:
		return "Its agent must send it, since only the agent has its policy."
	case len(recorded.Refusing(lacks)) > 0: // Those guards are Go code in the agent.
		return fmt.Sprintf("Its agent must send it, since only the agent has the guard %.80q.", recorded.Refusing(lacks)[0])
	case account == nil:
		return "It is another account's, so its own agent must send it."
	case isScheduled(it) && paused:
		return "A pause holds it too."
	case isScheduled(it):
		return ""
	case paused:
		return "It goes out when you end the pause."
	case account.Login.Health() != nil:
		return "It goes out when the login works again."
	case it.Draft.Follows > 0 && r.Items[it.Draft.Follows-1].State != ledgerfile.Sent:
		return "It goes out after the draft that it follows."
	case now.Before(r.HeldUntil):
		return "It goes out " + within(r.HeldUntil, now) + ", when Bluesky's limit on writes has room."
	}
	return ""
}
