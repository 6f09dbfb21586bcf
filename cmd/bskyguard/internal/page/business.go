package page

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/bskyguard/bskyguard/ledgerfile"
)

// settleTime is how long an outcome may be unknown before it is the owner's concern.
// Every write is unknown while it is in flight, and the sender finds most of those
// whose answer was lost.
const settleTime = 20 * time.Second

// business counts what is open in the ledger, for the frame of every screen.
type business struct {
	Waiting  int // for approval
	Approved int // and yet to go out
	Unknown  int // for longer than a write takes

	Pause *ledgerfile.Pause
	// PauseSeen stands for the pause, and for what will go out when it ends.
	PauseSeen string
}

func (p *page) readBusiness(ctx context.Context) (b business, err error) {
	if b.Pause, err = p.Ledger.Paused(ctx); err != nil {
		return b, err
	}
	pending, err := p.Ledger.Pending(ctx)
	if err != nil {
		return b, err
	}
	for _, r := range pending {
		b.Waiting += r.Count(ledgerfile.AwaitingApproval)
	}
	unsettled, err := p.Ledger.Unsettled(ctx)
	if err != nil {
		return b, err
	}
	for _, r := range unsettled {
		b.Unknown += len(itemsWhere(r, p.needsResolving))
	}
	outbox, err := p.readOutbox(ctx)
	if err != nil {
		return b, err
	}
	seen := sha256.New()
	for _, r := range outbox {
		for _, it := range itemsWhere(r, isApprovedAndOutgoing) {
			b.Approved++
			fmt.Fprintln(seen, r.Batch, it.Index)
		}
	}
	if b.Pause != nil {
		b.PauseSeen = fmt.Sprintf("%d-%.8x", b.Pause.At.UnixNano(), seen.Sum(nil))
	}
	return b, nil
}

func (p *page) readOutbox(ctx context.Context) ([]ledgerfile.Receipt, error) {
	account, _ := p.Login.Account()
	return p.Ledger.Outbox(ctx, account)
}

func (p *page) needsResolving(it ledgerfile.ReceiptItem) bool {
	return it.State == ledgerfile.Unknown && p.Ledger.Now().Sub(it.Attempt.At) >= settleTime
}

func isWaiting(it ledgerfile.ReceiptItem) bool { return it.State == ledgerfile.AwaitingApproval }

func isOutgoing(it ledgerfile.ReceiptItem) bool { return it.Draft.Outgoing }

func isApprovedAndOutgoing(it ledgerfile.ReceiptItem) bool {
	return it.Draft.Outgoing && it.Draft.Approved
}

func itemsWhere(r ledgerfile.Receipt, test func(ledgerfile.ReceiptItem) bool) (items []ledgerfile.ReceiptItem) {
	for _, it := range r.Items {
		if test(it) {
			items = append(items, it)
		}
	}
	return items
}
