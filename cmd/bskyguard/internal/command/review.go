package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A review asks the owner about drafts.
type review struct {
	*app
	queue   []ledgerfile.Receipt // the batches still to show
	sources map[syntax.DID]*preview.Source
}

func (a *app) review(ctx context.Context, cmd *cli.Command) (err error) {
	if a.json {
		return badInput("review is for a person; a program uses pending --json, approve, edit and reject")
	}
	r := &review{app: a, sources: map[syntax.DID]*preview.Source{}}
	if slices.ContainsFunc(a.receipt.Items, undecided) {
		r.queue = append(r.queue, a.receipt)
	} else if a.batch == "" {
		r.queue, err = a.waiting(ctx)
	}
	a.mentionPause(ctx)
	// The owner should not learn of a bad password or flag after deciding.
	switch {
	case err != nil:
	case len(r.queue) == 0:
		a.print("Nothing awaits approval.")
	case cmd.Bool("send"):
		_, err = a.connectAsOwner(ctx, r.queue[0].Account)
	case slices.ContainsFunc(guardFlags(), func(f cli.Flag) bool { return cmd.IsSet(f.Names()[0]) }):
		_, err = a.choosePolicy(r.queue[0].Account)
	}
	if err != nil {
		return err
	}
	return r.run(ctx)
}

// undecided reports whether an item awaits approval, or has outlived its approval.
func undecided(it ledgerfile.ReceiptItem) bool {
	return it.State == ledgerfile.AwaitingApproval || it.State == ledgerfile.Expired && it.DecidedBy != ""
}

func (r *review) run(ctx context.Context) error {
	var unsent []error
	for len(r.queue) > 0 {
		receipt := r.queue[0]
		r.queue = r.queue[1:]
		approved, err := r.askAbout(ctx, receipt)
		if errors.Is(err, io.EOF) {
			r.print("Stopped. What was not decided still awaits approval.")
			r.queue = nil
		} else if err != nil {
			return err
		}
		// Not after each item: a thread goes out in one request, and the
		// guards judge together all that is approved of a batch.
		if approved && !r.mentionLeftToAgent(receipt) && r.cmd.Bool("send") {
			unsent = append(unsent, r.send(ctx, receipt.Account))
		}
	}
	return errors.Join(unsent...)
}

// askAbout asks about each undecided item of a batch, and reports whether any was
// approved or edited. It returns io.EOF if the owner stops.
func (r *review) askAbout(ctx context.Context, receipt ledgerfile.Receipt) (approved bool, err error) {
	source := cmp.Or(r.sources[receipt.Account], r.previews(ctx, receipt.Account))
	r.sources[receipt.Account] = source
	r.printBatchHeading(receipt, source.Person(ctx, receipt.Account))
	for _, d := range preview.Load(receipt) {
		// A rejection takes the rest of its thread, and others may be deciding too.
		if !undecided(receipt.Items[d.Index]) {
			continue
		}
		source.Fill(ctx, &d)
		r.printDraft(d)
		decideErr := r.decide(ctx, d, len(receipt.Items))
		if errors.Is(decideErr, io.EOF) || ctx.Err() != nil {
			return approved, cmp.Or(decideErr, context.Cause(ctx))
		}
		if receipt, err = r.ledger.Receipt(ctx, receipt.Batch); err != nil {
			return approved, err
		}
		it := receipt.Items[d.Index]
		if decideErr != nil {
			if undecided(it) {
				return approved, decideErr
			}
			r.warn("it was decided elsewhere meanwhile: %v", decideErr)
		}
		approved = approved || it.State == ledgerfile.Ready || it.ReplacedBy != ""
		r.print("")
	}
	// To count the owner's own edits as rejected would only alarm.
	if editsOf(receipt) == nil {
		r.printLines("", receipt.Summary()+"\n")
	}
	return approved, nil
}

func (r *review) decide(ctx context.Context, d preview.Draft, items int) error {
	choices := "[a]pprove, [r]eject"
	if d.Editable() {
		choices = "[a]pprove, [e]dit, [r]eject"
	}
	if d.Draft.Addressed {
		choices += ", [l]eave unanswered"
	}
	for {
		answer, err := r.ask(ctx, fmt.Sprintf("Item %d of %d: %s, [s]kip or [q]uit?", d.Index+1, items, choices))
		if err != nil {
			return err
		}
		switch strings.ToLower(answer) {
		case "a", "approve", "y", "yes":
			var decided []int
			for _, it := range d.Decided() {
				decided = append(decided, it.Index)
			}
			return r.ledger.Approve(ctx, d.Batch, r.by, decided...)
		case "e", "edit":
			if !d.Editable() {
				continue
			}
			if done, err := r.edit(ctx, d); done || err != nil {
				return err
			}
		case "r", "reject", "n", "no":
			return r.askWhy(ctx, d, false)
		case "l", "leave":
			if d.Draft.Addressed {
				return r.askWhy(ctx, d, true)
			}
		case "s", "skip":
			return nil
		case "q", "quit":
			return io.EOF
		}
	}
}

// askWhy rejects a draft once it has a reason.
func (r *review) askWhy(ctx context.Context, d preview.Draft, leave bool) error {
	for {
		reason, err := r.ask(ctx, "Why?")
		if err != nil {
			return err
		}
		if reason != "" {
			return r.reject(ctx, d.Batch, reason, leave, d.Index)
		}
	}
}

// edit reports false if the draft stays as it was, to be asked about again.
func (r *review) edit(ctx context.Context, d preview.Draft) (done bool, err error) {
	text, err := r.ask(ctx, `Your text (end a line with \ to add another, or type nothing to go back)?`)
	for err == nil && strings.HasSuffix(text, `\`) {
		var line string
		line, err = r.ask(ctx, "...")
		text = strings.TrimRight(strings.TrimSuffix(text, `\`), " ") + "\n" + line
	}
	if err != nil || text == "" {
		return false, err
	}
	var edited ledgerfile.Receipt
	c, err := r.connectAsOwner(ctx, d.Account.DID)
	if err == nil {
		edited, err = guardedxrpc.Edit(ctx, c, d.Batch, d.Index, r.by, text)
	}
	if err != nil {
		r.warn("%v\nThe draft stays as it was.", err)
		return false, nil
	}
	r.print("Approved in your words, as batch %s.", edited.Batch)
	if edited.Count(ledgerfile.AwaitingApproval) > 0 { // The rest of its thread moved with it.
		r.queue = slices.Insert(r.queue, 0, edited)
	}
	return true, nil
}

func (r *review) send(ctx context.Context, account syntax.DID) error {
	receipts, err := r.sendApproved(ctx, account)
	r.printReceipts(ctx, receipts...)
	r.print("")
	// Another batch that only the agent can send is no failure of this review.
	failed := func(receipt ledgerfile.Receipt) bool {
		return slices.ContainsFunc(receipt.Items, approvedAndUnsent) && leftToAgent(receipt) == nil
	}
	if receipts != nil && !slices.ContainsFunc(receipts, failed) {
		return nil
	}
	return err
}

func approvedAndUnsent(it ledgerfile.ReceiptItem) bool {
	return it.DecidedBy != "" && it.State != ledgerfile.Sent && it.State != ledgerfile.Rejected
}
