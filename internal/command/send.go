package command

import (
	"context"
	"errors"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/plan"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) sendCommand() *cli.Command {
	return &cli.Command{
		Name: "send", Usage: "seal a plan as one batch, send it and print its receipt", ArgsUsage: "PLAN", Action: a.send,
		Description: planHelp,
		Flags: append(sendingFlags(),
			&cli.BoolFlag{Name: "require-approval", Usage: "send nothing until the owner approves it"},
			&cli.DurationFlag{Name: "expiry", DefaultText: "1h", Validator: positive[time.Duration],
				Usage: "the batch expires `DURATION` after it is sealed, or approved"},
		),
	}
}

func (a *app) send(ctx context.Context, cmd *cli.Command) error {
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	// Whoever asks to wait for the owner does not want it sent at once.
	if cmd.IsSet("wait") && !cmd.Bool("require-approval") {
		return badInput("--wait is for a batch that awaits approval; add --require-approval")
	}
	path := cmd.Args().First()
	p, err := readInput(ctx, a, path, plan.Read)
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
	sending := a.progress("sending " + plain.Count(len(p.Items), "item"))
	r, err := guardedxrpc.Send(ctx, c, p.Items...)
	if sending.stop(); r.Batch == "" {
		return badRows(path, p, err)
	}
	if cmd.IsSet("wait") && errors.Is(err, guardedxrpc.ErrAwaitingApproval) {
		r, err = a.finish(ctx, r, cmd.Duration("wait"), opts)
	}
	return a.printOutcome(r, p.Lines, err)
}

func (a *app) resumeCommand() *cli.Command {
	return &cli.Command{
		Name: "resume", Usage: "send what is left of a batch and print its receipt", ArgsUsage: "BATCH", Action: a.resume,
		Flags: sendingFlags(),
	}
}

func (a *app) resume(ctx context.Context, cmd *cli.Command) error {
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	r, err := a.ledger.Receipt(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	r, err = a.finish(ctx, r, cmd.Duration("wait"), opts)
	return a.printOutcome(r, nil, err)
}

// finish waits for the owner, if it may, and sends what is left of a batch. It
// always returns the latest receipt that it has.
func (a *app) finish(ctx context.Context, r ledgerfile.Receipt, wait time.Duration, opts []guardedxrpc.Option) (ledgerfile.Receipt, error) {
	keep := func(latest ledgerfile.Receipt, err error) error {
		if latest.Batch != "" {
			r = latest
		}
		return err
	}
	if wait > 0 && r.Count(ledgerfile.AwaitingApproval) > 0 {
		a.warn("batch %s awaits approval; decide with: bskyguard review %[1]s", r.Batch)
		waiting, cancel := context.WithTimeout(ctx, wait)
		defer cancel()
		p := a.progress("waiting for the owner")
		err := keep(a.ledger.Wait(waiting, r.Batch))
		if p.stop(); err != nil && (waiting.Err() == nil || ctx.Err() != nil) {
			return r, err
		}
	}
	// Only now: during a long wait, another run may have rotated the tokens.
	c, err := a.connect(ctx, opts...)
	if err != nil {
		return r, err
	}
	defer a.progress("sending").stop()
	err = keep(guardedxrpc.Resume(ctx, c, r.Batch))
	return r, err
}

// printOutcome prints the receipt whatever err is, and returns err with the exit
// code that the items' states call for.
func (a *app) printOutcome(r ledgerfile.Receipt, lines []int, err error) error {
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
	_, chosen := errors.AsType[exitError](err)
	switch {
	case err == nil:
		return nil
	case r.Count(ledgerfile.Unknown) > 0:
		return exit(exitUnknown, "%w\nDo not send the plan again. To find out and go on: bskyguard resume %s", err, r.Batch)
	case chosen:
		return err
	case r.Count(ledgerfile.Failed) > 0 && turnedDown(err) && !errors.Is(err, guardedxrpc.ErrUnavailable):
		return exit(exitFailure, "%w\nOnce the cause is put right: bskyguard resume %s", err, r.Batch)
	case r.Count(ledgerfile.Failed) > 0 || r.Count(ledgerfile.Ready) > 0 && errors.Is(err, guardedxrpc.ErrUnavailable):
		return exit(exitTryAgain, "%w\nTo try what is left: bskyguard resume %s", err, r.Batch)
	case errors.Is(err, guardedxrpc.ErrAwaitingApproval):
		return exit(exitAwaiting, "batch %s awaits approval; decide with: bskyguard review %[1]s\nThen: bskyguard resume %[1]s", r.Batch)
	}
	return err
}
