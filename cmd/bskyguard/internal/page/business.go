package page

import (
	"context"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// settleTime is how long an outcome may be unknown before it is the owner's concern.
// Every write is unknown while it is in flight, and the sender finds most of those
// whose answer was lost.
const settleTime = 20 * time.Second

// business counts what is open in the ledger, for the frame of every screen.
type business struct {
	Waiting    int // for approval
	Due        int // to go out as soon as they can
	Scheduled  int
	Unknown    int // for longer than a write takes
	Unanswered int // posts and conversations that need a person

	WaitingFor map[syntax.DID]int // of every account, however the screen is narrowed

	Pauses []pauseView // that hold for any of the screen's accounts
	Paused bool        // one of them holds for all of those
}

// Outgoing returns how many drafts will go out unless the owner stops them.
func (b business) Outgoing() int { return b.Due + b.Scheduled }

// InInbox returns how many things wait for the owner.
func (b business) InInbox() int { return b.Waiting + b.Unanswered }

func (p *page) readBusiness(ctx context.Context) (b business, err error) {
	pending, err := p.Ledger.Pending(ctx)
	if err != nil {
		return b, err
	}
	b.WaitingFor = map[syntax.DID]int{}
	for _, r := range pending {
		b.WaitingFor[r.Account] += len(itemsWhere(r, isWaiting))
	}
	for _, r := range p.shown(pending) {
		b.Waiting += len(itemsWhere(r, isWaiting))
	}
	unanswered, err := p.unanswered(ctx)
	if err != nil {
		return b, err
	}
	b.Unanswered = len(unanswered)
	unsettled, err := p.Ledger.Unsettled(ctx)
	if err != nil {
		return b, err
	}
	for _, r := range p.shown(unsettled) {
		b.Unknown += len(itemsWhere(r, p.needsResolving))
	}
	outbox, err := p.Ledger.Outbox(ctx)
	if err != nil {
		return b, err
	}
	for _, r := range p.shown(outbox) {
		b.Scheduled += len(itemsWhere(r, isScheduled))
		b.Due += len(itemsWhere(r, isDue))
	}
	b.Pauses, err = p.readPauses(ctx, outbox)
	b.Paused = slices.ContainsFunc(b.Pauses, func(v pauseView) bool { return v.Account == "" || v.Account == p.only })
	return b, err
}

func (p *page) needsResolving(it ledgerfile.ReceiptItem) bool {
	return it.State == ledgerfile.Unknown && p.Ledger.Now().Sub(it.Attempt.At) >= settleTime
}

func isWaiting(it ledgerfile.ReceiptItem) bool { return it.State == ledgerfile.AwaitingApproval }

func isOutgoing(it ledgerfile.ReceiptItem) bool { return it.Draft.Outgoing }

// isDue reports whether a sender takes it up as soon as it can.
func isDue(it ledgerfile.ReceiptItem) bool {
	return it.Draft.Outgoing && it.Draft.GoesUnasked && !isScheduled(it)
}

// itemsWhere leaves out gates and pins, which are lines on their post's card.
func itemsWhere(r ledgerfile.Receipt, test func(ledgerfile.ReceiptItem) bool) (items []ledgerfile.ReceiptItem) {
	for _, it := range r.Items {
		if !preview.IsRider(r, it) && test(it) {
			items = append(items, it)
		}
	}
	return items
}
