package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) reviewCommand() *cli.Command {
	return &cli.Command{
		Name: "review", Usage: "walk through the drafts that await approval, and decide each", ArgsUsage: "[BATCH]",
		Description: "With an account set up, or $" + envHost + " set, each draft is shown under the post that it answers. Editing and --send need a login.",
		Flags: slices.Concat(guardFlags(), limitFlags(),
			[]cli.Flag{&cli.BoolFlag{Name: "send", Usage: "after each batch, send what you have approved"}, byFlag()}),
		Action: a.review,
	}
}

// A reviewer asks the owner about drafts.
type reviewer struct {
	*app
	by      string
	opts    []guardedxrpc.Option
	answers *bufio.Scanner
	source  *preview.Source
	client  func() (*atclient.APIClient, error) // logs in when it is first called
	queue   []ledgerfile.Receipt                // the batches still to show
}

func (a *app) review(ctx context.Context, cmd *cli.Command) error {
	if a.json {
		return badInput("review is for a person; a program uses pending --json, approve, edit and reject")
	}
	who, err := by(cmd)
	if err != nil {
		return err
	}
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	r := &reviewer{app: a, by: who, opts: opts, answers: bufio.NewScanner(a.stdin)}
	if r.queue, err = a.toReview(ctx, cmd.Args().First()); err != nil {
		return err
	}
	a.mentionPause(ctx)
	if len(r.queue) == 0 {
		a.print("Nothing awaits approval.")
		return nil
	}
	r.useAccount(ctx, r.queue[0].Account)
	if cmd.Bool("send") { // The owner should not learn of a bad password after deciding.
		if _, err := r.client(); err != nil {
			return err
		}
	}
	return r.run(ctx, cmd.Bool("send"))
}

// useAccount makes the next login that of a batch's own account.
func (r *reviewer) useAccount(ctx context.Context, account syntax.DID) {
	if r.client != nil && r.only == account {
		return
	}
	r.only, r.source = account, r.background(ctx)
	r.client = sync.OnceValues(func() (*atclient.APIClient, error) { return r.connect(ctx, r.opts...) })
}

func (r *reviewer) run(ctx context.Context, send bool) error {
	var unsent []error
	for stopped := false; !stopped && len(r.queue) > 0; {
		receipt := r.queue[0]
		r.queue = r.queue[1:]
		r.useAccount(ctx, receipt.Account)
		approved, err := r.batch(ctx, receipt)
		if stopped = errors.Is(err, io.EOF); stopped {
			r.print("Stopped. What was not decided still awaits approval.")
		} else if err != nil {
			return err
		}
		// Not after each item: a thread goes out in one request, and the
		// guards judge together all that is approved of a batch.
		if approved && !r.leftToAgent(ctx, receipt.Batch) && send {
			unsent = append(unsent, r.send(ctx))
		}
	}
	return errors.Join(unsent...)
}

func (a *app) toReview(ctx context.Context, batch string) ([]ledgerfile.Receipt, error) {
	if batch == "" {
		return a.waiting(ctx)
	}
	r, err := a.ledger.Receipt(ctx, batch)
	if !slices.ContainsFunc(r.Items, undecided) {
		return nil, err
	}
	return []ledgerfile.Receipt{r}, nil
}

// undecided reports whether an item awaits approval, or has outlived its approval.
func undecided(it ledgerfile.ReceiptItem) bool {
	return it.State == ledgerfile.AwaitingApproval || it.State == ledgerfile.Expired && it.DecidedBy != ""
}

// batch asks about each undecided item, and reports whether any was approved or
// edited. It returns io.EOF if the owner stops.
func (r *reviewer) batch(ctx context.Context, receipt ledgerfile.Receipt) (approved bool, err error) {
	drafts := preview.Load(receipt)
	r.printBatchHeading(receipt, r.source.Person(ctx, receipt.Account))
	for _, d := range drafts {
		// A rejection takes the rest of its thread, and others may be deciding too.
		if !undecided(receipt.Items[d.Index]) {
			continue
		}
		fetching := r.progress("fetching what it answers")
		r.source.Fill(ctx, &d)
		fetching.stop()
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
	if !slices.ContainsFunc(receipt.Items, func(it ledgerfile.ReceiptItem) bool { return it.ReplacedBy != "" }) {
		r.print("%s", receipt.Summary())
		r.print("")
	}
	return approved, nil
}

func (r *reviewer) decide(ctx context.Context, d preview.Draft, items int) error {
	choices, answersSomeone := "[a]pprove, [r]eject, [s]kip or [q]uit", d.Draft.Addressed
	if answersSomeone {
		choices = "[a]pprove, [e]dit, [r]eject, [l]eave unanswered, [s]kip or [q]uit"
	} else if d.Editable() {
		choices = "[a]pprove, [e]dit, [r]eject, [s]kip or [q]uit"
	}
	for {
		answer, err := r.ask(ctx, r.answers, fmt.Sprintf("Item %d of %d: %s?", d.Index+1, items, choices))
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
			return r.reject(ctx, d, r.ledger.Reject)
		case "l", "leave":
			if answersSomeone {
				return r.reject(ctx, d, r.ledger.RejectAndLeave)
			}
		case "s", "skip":
			return nil
		case "q", "quit":
			return io.EOF
		}
	}
}

func (r *reviewer) reject(ctx context.Context, d preview.Draft, record func(ctx context.Context, batch, by, reason string, items ...int) error) (err error) {
	var reason string
	for reason == "" {
		if reason, err = r.ask(ctx, r.answers, "Why?"); err != nil {
			return err
		}
	}
	return record(ctx, d.Batch, r.by, reason, d.Index)
}

// edit reports false if the draft stays as it was, to be asked about again.
func (r *reviewer) edit(ctx context.Context, d preview.Draft) (done bool, err error) {
	text, err := r.ask(ctx, r.answers, `Your text (end a line with \ to add another, or type nothing to go back)?`)
	for err == nil && strings.HasSuffix(text, `\`) {
		var line string
		line, err = r.ask(ctx, r.answers, "...")
		text = strings.TrimRight(strings.TrimSuffix(text, `\`), " ") + "\n" + line
	}
	if err != nil || text == "" {
		return false, err
	}
	var edited ledgerfile.Receipt
	c, err := r.client()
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

func (r *reviewer) send(ctx context.Context) error {
	c, err := r.client()
	if err != nil {
		return err
	}
	receipts, err := r.sendApproved(ctx, c)
	r.print("")
	// Another batch that only the agent can send is no failure of this review.
	failed := func(receipt ledgerfile.Receipt) bool {
		return slices.ContainsFunc(receipt.Items, approvedAndUnsent) && r.goCode(ctx, receipt.Batch) == nil
	}
	if receipts != nil && !slices.ContainsFunc(receipts, failed) {
		return nil
	}
	return err
}

func approvedAndUnsent(it ledgerfile.ReceiptItem) bool {
	return it.DecidedBy != "" && it.State != ledgerfile.Sent && it.State != ledgerfile.Rejected
}
