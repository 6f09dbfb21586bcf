package command

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) sendCommand() *cli.Command {
	return &cli.Command{
		Name: "send", Usage: "seal a plan as one batch, send it and print its receipt", ArgsUsage: "PLAN", Action: a.send,
		Description: planHelp,
		Flags: append(sendingFlags(), noPolicyFlag(),
			&cli.BoolFlag{Name: "require-approval", Usage: "send nothing until the owner approves it"},
			&cli.DurationFlag{Name: "expiry", DefaultText: "1h", Validator: positive[time.Duration],
				Usage: "the batch expires `DURATION` after it is sealed, or approved"},
		),
	}
}

func (a *app) send(ctx context.Context, cmd *cli.Command) error {
	if err := a.useAccountsPolicy(cmd); err != nil {
		return err
	}
	if err := a.checkPolicyChosen(cmd, cmd.String("policy")); err != nil {
		return err
	}
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	path := cmd.Args().First()
	p, err := a.readPlan(ctx, cmd)
	if err != nil {
		return err
	}
	if _, err := a.credentials(); err != nil { // before a ledger is made for nothing
		return err
	}
	if err := a.open(ctx, mayCreate); err != nil {
		return err
	}
	c, err := a.connect(ctx, opts...)
	if err != nil {
		return err
	}
	if err := a.checkNotForgotten(ctx, cmd, cmd.String("policy"), *c.AccountDID); err != nil {
		return err
	}
	sending := a.progress("sending " + plain.Count(len(p.Items), "item"))
	r, err := guardedxrpc.Send(ctx, c, p.Items...)
	if sending.stop(); r.Batch == "" {
		return badRows(path, p, err)
	}
	lines := p.LinesInBatch(len(r.Items))
	if cmd.IsSet("wait") && errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
		r, err = a.finish(ctx, r, cmd.Duration("wait"), opts)
	}
	return a.printOutcome(ctx, r, lines, err)
}

func (a *app) resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "send what is left of a batch, or with --all everything approved", ArgsUsage: "[BATCH]", Action: a.resume,
		Description: "A batch is judged by the policy that it was sealed under. --policy replaces that, and the other flags refine it.",
		Flags:       append(sendingFlags(), &cli.BoolFlag{Name: "all", Usage: "in place of one batch, send everything that the owner approved, and nothing else"}),
	}
}

func (a *app) resume(ctx context.Context, cmd *cli.Command) error {
	if all := cmd.Bool("all"); all == cmd.Args().Present() {
		return badInput("usage: bskyguard resume [options] BATCH, or bskyguard resume --all")
	} else if all && cmd.IsSet("wait") {
		return badInput("--wait is for one batch, and not for --all")
	}
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	if cmd.Bool("all") {
		return a.resumeAll(ctx, opts)
	}
	r, err := a.ledger.Receipt(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	r, err = a.finish(ctx, r, cmd.Duration("wait"), append(opts, guardedxrpc.WithSealedPolicy()))
	return a.printOutcome(ctx, r, nil, err)
}

// finish waits up to wait for the owner to decide, and sends what is left of a
// batch. It always returns the latest receipt that it has.
func (a *app) finish(ctx context.Context, r ledgerfile.Receipt, wait time.Duration, opts []guardedxrpc.Option) (ledgerfile.Receipt, error) {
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
		p := a.progress("waiting for the owner")
		err := keep(a.ledger.Wait(waiting, r.Batch))
		if p.stop(); err != nil && (waiting.Err() == nil || ctx.Err() != nil) {
			return r, err
		}
	}
	// The session is read after the wait, during which another run may have
	// refreshed it and so made the earlier tokens useless.
	c, err := a.connect(ctx, opts...)
	if err != nil {
		return r, err
	}
	defer a.progress("sending").stop()
	if err = keep(guardedxrpc.Resume(ctx, c, r.Batch)); waits {
		return a.sendEdits(ctx, c, r, err)
	}
	return r, err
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
	if a.json {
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
	} else {
		a.printLines("", r.String())
	}
	// A closed pipe must not make a batch that went out look like a failure.
	if a.writeErr != nil {
		a.warn("%s; the receipt could not be printed: %v", r.Summary(), a.writeErr)
		a.writeErr = nil
	}
	for _, id := range editsOf(r) {
		if edited, err := a.ledger.Receipt(ctx, id); err == nil && edited.Count(ledgerfile.Ready) > 0 && a.goCode(ctx, id) == nil {
			a.warn("the owner's edit is not sent yet; to send it: bskyguard resume %s", id)
		}
	}
	_, chosen := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return nil
	case r.Count(ledgerfile.Unknown) > 0:
		return exit(exitUnknown, "%w\nDo not send the plan again. To find out and go on: bskyguard resume %s", err, r.Batch)
	case chosen:
		return err
	case errors.Is(err, guardedxrpc.ErrPaused):
		return a.stoppedByPause(ctx, r.Account, err, r.Batch)
	case errors.Is(err, guardedxrpc.ErrUnavailable) && a.goCode(ctx, r.Batch) != nil:
		return exitError{err, exitTryAgain} // The error says who can send it, and resume cannot.
	case r.Count(ledgerfile.Failed) > 0 && turnedDown(err) && !errors.Is(err, guardedxrpc.ErrUnavailable):
		return exit(exitFailure, "%w\nOnce the cause is put right: bskyguard resume %s", err, r.Batch)
	case r.Count(ledgerfile.Failed) > 0 || r.Count(ledgerfile.Ready) > 0 && errors.Is(err, guardedxrpc.ErrUnavailable):
		return exit(exitTryAgain, "%w\nTo try what is left: bskyguard resume %s", err, r.Batch)
	case errors.Is(err, guardedxrpc.ErrAwaitingApproval):
		return exit(exitAwaiting, "batch %s awaits approval; decide with: bskyguard review %[1]s\nThen: bskyguard resume %[1]s", r.Batch)
	case errors.Is(err, guardedxrpc.ErrScheduled):
		return exit(exitAwaiting, "batch %s is scheduled. A running serve sends it when it is due; otherwise run this then: bskyguard resume --all", r.Batch)
	}
	return err
}
