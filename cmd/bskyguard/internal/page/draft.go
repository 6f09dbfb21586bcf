package page

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/internal/richtext"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A draft is one item as a screen shows it, in whatever state.
type draft struct {
	preview.Draft
	Form   form
	Sealed time.Time
	Mine   bool // the page is logged in as the account that it is from
	// Progress says what an item that has yet to go out is waiting for.
	Progress string
	// CanRenew is set if it expired and another approval would let it go.
	CanRenew bool

	Kept    map[string]bool // the images that can be shown, by CID
	Reaches []listed        // whom it answers
	Beside  []int           // the lengths of the other drafts that wait
}

// Waits reports whether the owner has yet to decide on it.
func (d draft) Waits() bool { return d.State == ledgerfile.AwaitingApproval }

// Limit returns the most graphemes that its text may have.
func (d draft) Limit() int {
	if d.Kind == batchctx.KindMessage {
		return richtext.MessageGraphemes
	}
	return richtext.PostGraphemes
}

// Undoable reports whether it made a record that an undo can delete.
func (d draft) Undoable() bool {
	return d.Mine && d.State == ledgerfile.Sent && d.Overwrites == "" &&
		!slices.Contains([]batchctx.Kind{batchctx.KindMessage, batchctx.KindDelete, batchctx.KindRecord}, d.Kind)
}

// Addressee returns the one other person that it is aimed at, or nil.
func (d draft) Addressee() *preview.Person {
	if d.Post != nil && d.Post.Author.DID != d.Account.DID {
		return &d.Post.Author
	}
	return d.Person
}

// drafts returns items of b, or all of them if none is given. It makes no request.
// Their forms lead back to the screen at here.
func (p *page) drafts(ctx context.Context, b *journal.Batch, items []int, here string) ([]draft, error) {
	receipt, err := p.Ledger.Receipt(ctx, b.ID)
	if err != nil {
		return nil, err
	}
	receipt.Items = slices.DeleteFunc(receipt.Items, func(it ledgerfile.ReceiptItem) bool { return items != nil && !slices.Contains(items, it.Index) })
	described, err := preview.Load(ctx, p.Ledger, receipt)
	if err != nil {
		return nil, err
	}
	account, _ := p.Login.Account()
	drafts := make([]draft, len(described))
	err = p.journal.View(ctx, func(tx *journal.Tx) error {
		for n, about := range described {
			d := draft{Draft: about, Form: newForm(b, []int{about.Index}, tx.Now, here), Sealed: b.Sealed, Mine: b.Account == account}
			d.CanRenew = d.State == ledgerfile.Expired && b.NeedsApproval(d.Index)
			if d.State == ledgerfile.Ready {
				d.Progress = p.progress(tx, b, d.Index)
			}
			drafts[n] = d
		}
		return nil
	})
	return drafts, err
}

// progress says why a ready item has not gone out, or "" if nothing is known to
// hold it.
func (p *page) progress(tx *journal.Tx, b *journal.Batch, i int) string {
	it := b.Items[i]
	account, _ := p.Login.Account()
	switch lacks := agentsOwnGuards(b); {
	case it.Decision.Type != journal.TypeApprove:
		return "It needs no approval, and its agent has yet to send it."
	case len(lacks) > 0:
		return fmt.Sprintf("Approved. Its agent must send it, since only the agent has %s.", plain.List(lacks))
	case b.Account != account:
		return "Approved. It is another account's, so its own agent must send it."
	case tx.Paused() != nil:
		return "Approved. It goes out when you end the pause."
	case p.Login.Health() != nil:
		return "Approved. It goes out when the login works again."
	case it.Follows != nil && b.State(*it.Follows, tx.Now) == journal.AwaitingApproval:
		return fmt.Sprintf("Approved. It goes out after draft %d, which still waits for you.", *it.Follows+1)
	case tx.Now.Before(b.Held):
		return "Approved. It goes out when the write limits have room."
	}
	return ""
}

// agentsOwnGuards names the guards in force on b that are Go code in its agent.
func agentsOwnGuards(b *journal.Batch) (names []string) {
	recorded, lacks, err := policy.Restore(b.Policy, nil)
	if err != nil {
		return []string{"its policy"}
	}
	for _, name := range recorded.Refusing(lacks) {
		names = append(names, fmt.Sprintf("the guard %q", name))
	}
	return names
}

// outcomes is drafts with the names that a line of history needs.
func (p *page) outcomes(ctx context.Context, id string, items []int, here string) ([]draft, error) {
	b, err := p.journal.Batch(ctx, id)
	if err != nil {
		return nil, err
	}
	drafts, err := p.drafts(ctx, b, items, here)
	p.nameAddressees(ctx, drafts)
	return drafts, err
}

func (p *page) nameAddressees(ctx context.Context, drafts []draft) {
	var people []*preview.Person
	for _, d := range drafts {
		if who := d.Addressee(); who != nil {
			people = append(people, who)
		}
	}
	p.lookups.names(ctx, people)
}

// complete adds all that the owner needs in order to judge drafts.
func (p *page) complete(ctx context.Context, drafts []*draft) error {
	p.lookups.fill(ctx, drafts)
	return p.journal.View(ctx, func(tx *journal.Tx) error {
		lengths := waitingLengths(tx)
		for _, d := range drafts {
			var people []preview.Person
			if who := d.Addressee(); who != nil {
				people = append(people, *who)
			} else if c := d.Conversation; c != nil && len(c.Members) <= 2 {
				people = c.Members
			} else if c != nil && c.Sender.DID != "" {
				people = append(people, c.Sender)
			}
			for _, who := range people {
				if who.DID != d.Account.DID {
					d.Reaches = append(d.Reaches, standing(tx, who))
				}
			}
			for _, other := range lengths {
				if d.Waits() && other.draftID != (draftID{d.Batch, d.Index}) {
					d.Beside = append(d.Beside, other.length)
				}
			}
		}
		return nil
	})
}

// maxLengths is as many marks as a scale on a phone can tell apart.
const maxLengths = 40

type draftLength struct {
	draftID
	length int
}

// waitingLengths returns those of the oldest waiting drafts that have a text.
func waitingLengths(tx *journal.Tx) (all []draftLength) {
	for _, b := range tx.Open(journal.AwaitingApproval) {
		for _, i := range b.In(tx.Now, journal.AwaitingApproval) {
			if n := richtext.Length(b.Items[i].Read(b.Account).Text); n > 0 {
				all = append(all, draftLength{draftID{b.ID, i}, n})
			}
			if len(all) == maxLengths {
				return all
			}
		}
	}
	return all
}
