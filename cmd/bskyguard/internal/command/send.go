package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// An expired approval is named for this long, so that the list does not only grow.
const mentionExpiredFor = 7 * 24 * time.Hour

func (a *app) sendingCommands() []*cli.Command {
	sendingFlags := func(more ...cli.Flag) []cli.Flag {
		return append(slices.Concat(guardFlags(), a.limitFlags(), more), waitFlag("wait up to `DURATION` for the owner to decide, then send what was approved"))
	}
	return []*cli.Command{
		{
			Name: "check", Usage: "run the guards over a plan; records and sends nothing", ArgsUsage: "PLAN", Action: a.check,
			Description: planHelp + "\n\nWithout credentials it makes no request, and says which guards could not run.",
			Flags:       append(guardFlags(), &cli.BoolFlag{Name: "offline", Usage: "make no request, even with credentials"}),
		},
		{
			Name: "send", Usage: "seal a plan as one batch, send it and print its receipt", ArgsUsage: "PLAN", Action: a.send, Description: planHelp,
			Flags: sendingFlags(noPolicyFlag(),
				&cli.BoolFlag{Name: "require-approval", Usage: "send nothing until the owner approves it"},
				&cli.DurationFlag{Name: "expiry", DefaultText: "1h", Validator: positive[time.Duration],
					Usage: "the batch expires `DURATION` after it is sealed, or approved"},
			),
		},
		{
			Name: "resume", Usage: "send what is left of a batch, or with --all everything approved", ArgsUsage: "[BATCH]", Action: a.withLedger(a.resume),
			Description: "A batch is judged by the policy that it was sealed under. --policy replaces that, and the other flags refine it.",
			Flags:       sendingFlags(&cli.BoolFlag{Name: "all", Usage: "in place of one batch, send everything that the owner approved, and nothing else"}),
		},
		{Name: "settle", Usage: "look on the platform for items whose outcome is unknown; sends nothing", Action: a.withLedger(a.settle)},
		{
			Name: "resolve", Usage: "record what became of unknown items; all of them, if none is named", ArgsUsage: "BATCH [ITEM...]",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "as", Required: true, Validator: oneOf(ledgerfile.Sent, ledgerfile.Failed),
					Usage: "the `STATE`: sent, or failed, which lets them be sent again"},
				reasonFlag("`HOW` you know"), a.byFlag(),
			},
			Action: a.decision(func(ctx context.Context, cmd *cli.Command) error {
				return a.ledger.Resolve(ctx, a.batch, a.by, cmd.String("reason"), ledgerfile.State(cmd.String("as")), a.items...)
			}),
		},
	}
}

func (a *app) send(ctx context.Context, cmd *cli.Command) error {
	p, policy, err := a.readPlan(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	// Whoever asks to wait for the owner does not want it sent at once.
	if cmd.IsSet("wait") && !cmd.Bool("require-approval") && !policy.MayHold() && !p.Asks {
		return badInput("--wait is for a batch that awaits approval; add --require-approval")
	}
	if err := a.checkNoPolicyNearby(policy.path); err != nil {
		return err
	}
	if _, err := a.account(a.only); err != nil { // before a ledger is made for nothing
		return err
	}
	if err := a.open(ctx, mayCreate); err != nil {
		return err
	}
	c, err := a.connect(ctx, a.only, policy.options...)
	if err != nil {
		return err
	}
	if err := a.checkNoPolicyBefore(ctx, policy.path, *c.AccountDID); err != nil {
		return err
	}
	r, err := guardedxrpc.Send(ctx, c, p.Items...)
	if r.Batch == "" {
		return badRows(cmd.Args().First(), p, err)
	}
	lines := p.LinesInBatch(len(r.Items))
	if cmd.IsSet("wait") && errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
		r, err = a.finish(ctx, r, cmd.Duration("wait"))
	}
	return a.printOutcome(ctx, r, lines, err)
}

func (a *app) resume(ctx context.Context, cmd *cli.Command) error {
	switch all := cmd.Bool("all"); {
	case all == cmd.Args().Present():
		return badInput("usage: bskyguard resume [options] BATCH, or bskyguard resume --all")
	case all && cmd.IsSet("wait"):
		return badInput("--wait is for one batch, and not for --all")
	case all:
		waiting, _ := a.waiting(ctx) // Sending reports a ledger that cannot be read.
		a.mentionCopy(waiting...)
		return a.printEachAccount(ctx, "Nothing is approved and unsent.", a.sendApproved)
	}
	if _, err := a.choosePolicy(a.only); err != nil { // before any wait
		return err
	}
	r, err := a.finish(ctx, a.receipt, cmd.Duration("wait"))
	return a.printOutcome(ctx, r, nil, err)
}

// finish waits for the owner to decide, and sends what is left of a batch. It
// always returns the latest receipt that it has.
func (a *app) finish(ctx context.Context, r ledgerfile.Receipt, wait time.Duration) (ledgerfile.Receipt, error) {
	keep := func(latest ledgerfile.Receipt, err error) error {
		if latest.Batch != "" {
			r = latest
		}
		return err
	}
	waits := wait > 0 && r.Count(ledgerfile.AwaitingApproval) > 0
	if waits {
		a.warn("batch %s awaits approval; decide with: bskyguard review %[1]s", r.Batch)
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		if err := keep(a.ledger.Wait(waiting, r.Batch)); err != nil && (waiting.Err() == nil || ctx.Err() != nil) {
			return r, err
		}
	}
	// The session is read after the wait, during which another run may have
	// refreshed it and so made the earlier tokens useless.
	c, err := a.connectToSend(ctx, r.Account)
	if err != nil {
		return r, err
	}
	if err = keep(guardedxrpc.Resume(ctx, c, r.Batch)); waits {
		return a.sendEdits(ctx, c, r, err)
	}
	return r, err
}

// connectToSend is connectAsOwner, and returns to the owner the approved drafts that an
// outside write has overtaken. A server that will never show the repo does not stop the others.
func (a *app) connectToSend(ctx context.Context, did syntax.DID) (*atclient.APIClient, error) {
	c, err := a.connectAsOwner(ctx, did)
	if err != nil {
		return nil, err
	}
	approved, err := a.ledger.Approved(ctx, *c.AccountDID)
	if err != nil || len(approved) == 0 {
		return c, err
	}
	if err := a.auditor(c).Look(ctx); turnedDown(err) {
		a.warn("%v", err)
	} else if err != nil {
		return nil, transient(err)
	}
	for _, r := range approved {
		now, _ := a.ledger.Receipt(ctx, r.Batch) // Sending reports a ledger that cannot be read.
		for i, it := range r.Items {
			if i < len(now.Items) && now.Items[i].State == ledgerfile.AwaitingApproval && it.State != ledgerfile.AwaitingApproval {
				a.warn("batch %s needs a new approval (%s); see: bskyguard status %[1]s", r.Batch, now.Items[i].Reason)
				break
			}
		}
	}
	return c, nil
}

// sendEdits sends the texts that the owner put in place of a batch's items while
// this run waited. err is from sending the batch itself. If the owner edited every
// item, it returns the last edit's receipt and not the batch's.
func (a *app) sendEdits(ctx context.Context, c *atclient.APIClient, r ledgerfile.Receipt, err error) (ledgerfile.Receipt, error) {
	edits := editsOf(r)
	superseded := edits != nil && r.Count(ledgerfile.Rejected) == len(r.Items)
	if superseded {
		err = nil
	}
	for _, id := range edits {
		edited, editErr := guardedxrpc.Resume(ctx, c, id)
		edited, editErr = a.sendEdits(ctx, c, edited, editErr)
		a.warn("the owner edited it; %s", edited.Summary())
		if err = errors.Join(err, editErr); superseded {
			r = edited
		}
	}
	return r, err
}

// editsOf returns the batches that replace items of r.
func editsOf(r ledgerfile.Receipt) (batches []string) {
	for _, it := range r.Items {
		if it.ReplacedBy != "" && !slices.Contains(batches, it.ReplacedBy) {
			batches = append(batches, it.ReplacedBy)
		}
	}
	return batches
}

// printOutcome prints the receipt whatever err is, and returns err with the exit
// code that the items' states call for.
func (a *app) printOutcome(ctx context.Context, r ledgerfile.Receipt, lines []int, err error) error {
	out := struct {
		ledgerfile.Receipt
		Lines      []int                `json:"lines,omitempty"`
		Violations []batchctx.Violation `json:"violations,omitempty"`
		HeldUntil  time.Time            `json:"heldUntil,omitzero"`
		failure
	}{Receipt: r, Lines: lines, failure: failureOf(err)}
	if refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err); ok {
		out.Violations = refusal.Violations
	}
	if held, ok := errors.AsType[*guardedxrpc.HeldError](err); ok {
		out.HeldUntil = held.Until
	}
	a.printJSON(out)
	a.printReceipts(ctx, r)
	// A closed pipe must not make a batch that went out look like a failure.
	if a.writeErr != nil {
		a.warn("%s; the receipt could not be printed: %v", r.Summary(), a.writeErr)
		a.writeErr = nil
	}
	for _, id := range editsOf(r) {
		if edited, err := a.ledger.Receipt(ctx, id); err == nil && edited.Count(ledgerfile.Ready) > 0 && leftToAgent(edited) == nil {
			a.warn("the owner's edit is not sent yet; to send it: bskyguard resume %s", id)
		}
	}
	_, chosen := errors.AsType[exitError](err)
	unavailable := errors.Is(err, guardedxrpc.ErrUnavailable)
	switch {
	case err == nil:
		return nil
	case r.Count(ledgerfile.Unknown) > 0:
		return exit(exitUnknown, "%w\nDo not send the plan again. To find out and go on: bskyguard resume %s", err, r.Batch)
	case chosen:
		return err
	case errors.Is(err, guardedxrpc.ErrPaused): // err names a request that was never made.
		return fmt.Errorf("%w\nAfter the pause: bskyguard resume %s", guardedxrpc.ErrPaused, r.Batch)
	case unavailable && leftToAgent(r) != nil:
		return exitError{err, exitTryAgain} // The error says who can send it, and resume cannot.
	case r.Count(ledgerfile.Failed) > 0 && turnedDown(err) && !unavailable:
		return exit(exitFailure, "%w\nOnce the cause is put right: bskyguard resume %s", err, r.Batch)
	case r.Count(ledgerfile.Failed) > 0 || r.Count(ledgerfile.Ready) > 0 && unavailable:
		return exit(exitTryAgain, "%w\nTo try what is left: bskyguard resume %s", err, r.Batch)
	case errors.Is(err, guardedxrpc.ErrAwaitingApproval):
		return exit(exitAwaiting, "batch %s awaits approval; decide with: bskyguard review %[1]s\nThen: bskyguard resume %[1]s", r.Batch)
	case errors.Is(err, guardedxrpc.ErrScheduled):
		return exit(exitAwaiting, "batch %s is scheduled. A running serve sends it when it is due; otherwise run this then: bskyguard resume --all", r.Batch)
	}
	return err
}

// printEachAccount calls do for every account that the run is for, and prints the receipts
// that it returns. If there are none and no error, it says none.
func (a *app) printEachAccount(ctx context.Context, none string, do func(context.Context, syntax.DID) ([]ledgerfile.Receipt, error)) error {
	var all []ledgerfile.Receipt
	err := a.eachAccount(func(account syntax.DID) error {
		receipts, err := do(ctx, account)
		all = append(all, receipts...)
		return err
	})
	if all != nil {
		a.printJSON(all)
	} else if err == nil {
		a.printResult(list(all), "%s", none)
	}
	a.printReceipts(ctx, all...)
	return err
}

// printReceipts also mentions a pause, lest what is ready be taken to go out.
func (a *app) printReceipts(ctx context.Context, receipts ...ledgerfile.Receipt) {
	for _, r := range receipts {
		a.printLines("", r.String())
	}
	a.mentionPause(ctx)
}

// sendApproved sends all that the owner approved for an account, or whose time has come.
func (a *app) sendApproved(ctx context.Context, account syntax.DID) ([]ledgerfile.Receipt, error) {
	c, err := a.connectToSend(ctx, account)
	if err != nil {
		return nil, err
	}
	receipts, err := guardedxrpc.ResumeAll(ctx, c)
	failed := slices.ContainsFunc(receipts, func(r ledgerfile.Receipt) bool { return r.Count(ledgerfile.Failed) > 0 })
	switch {
	case errors.Is(err, guardedxrpc.ErrPaused) && !errors.Is(err, guardedxrpc.ErrOutcomeUnknown):
		err = exitError{guardedxrpc.ErrPaused, exitTryAgain}
	case err != nil && (failed && !turnedDown(err) || errors.Is(err, guardedxrpc.ErrUnavailable)):
		err = exitError{err, exitTryAgain}
	}
	return receipts, cmp.Or(err, a.mentionExpired(context.WithoutCancel(ctx), *c.AccountDID))
}

// mentionExpired names what the owner approved, and might take for sent.
func (a *app) mentionExpired(ctx context.Context, account syntax.DID) error {
	receipts, err := a.ledger.ExpiredApprovals(ctx, account)
	for _, r := range receipts {
		var items []string
		for _, it := range r.Items {
			if it.State == ledgerfile.Expired && it.Draft.Approved && a.ledger.Now().Sub(it.Draft.Expires) < mentionExpiredFor {
				items = append(items, strconv.Itoa(it.Index+1))
			}
		}
		if items != nil {
			a.warn("batch %s has %s that expired, NOT SENT; to let that go out: bskyguard approve %[1]s %[3]s",
				r.Batch, plain.Count(len(items), "approved item"), strings.Join(items, " "))
		}
	}
	return err
}

func (a *app) settle(ctx context.Context, _ *cli.Command) error {
	return a.printEachAccount(ctx, "No item is unknown.", func(ctx context.Context, account syntax.DID) ([]ledgerfile.Receipt, error) {
		c, err := a.connect(ctx, account)
		if err != nil {
			return nil, err
		}
		receipts, err := guardedxrpc.Settle(ctx, c)
		if slices.ContainsFunc(receipts, func(r ledgerfile.Receipt) bool { return r.Count(ledgerfile.Unknown) > 0 }) {
			err = errors.Join(fmt.Errorf("%w; resume the batch, or look for yourself and resolve it", guardedxrpc.ErrOutcomeUnknown), err)
		}
		return receipts, err
	})
}
