package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) pauseCommand() *cli.Command {
	return &cli.Command{
		Name: "pause", Usage: "stop every process that shares the ledger from starting a write, or with --account one of that account's",
		Flags: []cli.Flag{reasonFlag("`WHY` it is paused; the agent is told this"), byFlag()},
		Action: a.switchPause(func(ctx context.Context, cmd *cli.Command, by string) error {
			return a.ledger.PauseAccount(ctx, a.only, by, cmd.String("reason"))
		}),
	}
}

func (a *app) unpauseCommand() *cli.Command {
	return &cli.Command{
		Name: "unpause", Usage: "let writes start again; it sends nothing itself", Flags: []cli.Flag{byFlag()},
		Action: a.switchPause(func(ctx context.Context, _ *cli.Command, by string) error {
			return a.ledger.UnpauseAccount(ctx, a.only, by)
		}),
	}
}

// switchPause is the action of a command that records a change to the pause, and
// then says how it stands.
func (a *app) switchPause(record func(ctx context.Context, cmd *cli.Command, by string) error) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		who, err := by(cmd)
		if err != nil {
			return err
		}
		// Pausing a new ledger at a mistyped path would stop nothing.
		if err := a.open(ctx, mustExist); err != nil {
			return err
		}
		if err := record(ctx, cmd, who); err != nil {
			return err
		}
		p, err := a.ledger.PausedFor(context.WithoutCancel(ctx), a.only)
		switch {
		case err != nil:
			return err
		case a.json:
			a.printJSON(struct {
				Paused bool `json:"paused"`
				*ledgerfile.Pause
			}{p != nil, p})
		case p != nil:
			a.print("Paused. No write%s starts until: %s", a.ofAccount(p), a.unpauseLine(p))
		default:
			a.print("Not paused. To send what you have approved: bskyguard resume --all")
		}
		if p == nil {
			a.mentionPause(ctx)
		}
		return nil
	}
}

func (a *app) ofAccount(p *ledgerfile.Pause) string {
	if p.Account == "" {
		return ""
	}
	return " of " + a.nameOf(p.Account)
}

// unpauseLine returns the command that ends p.
func (a *app) unpauseLine(p *ledgerfile.Pause) string {
	if p.Account == "" {
		return "bskyguard unpause"
	}
	return "bskyguard unpause --account " + a.nameOf(p.Account)
}

func (a *app) describePause(p *ledgerfile.Pause) string {
	what := "paused"
	if p.Account != "" {
		what = a.nameOf(p.Account) + " is paused"
	}
	return fmt.Sprintf("%s by %s since %s: %s", what, p.By, p.At.Format(time.RFC3339), p.Reason)
}

// mentionPause is for commands whose output would otherwise suggest that what is
// approved will go out.
func (a *app) mentionPause(ctx context.Context) {
	pauses, _ := a.ledger.Pauses(ctx) // The command's own work reports a ledger that cannot be read.
	for _, p := range pauses {
		if p.Account == "" || a.shows(p.Account) {
			a.warn("%s; to go on: %s", a.describePause(&p), a.unpauseLine(&p))
		}
	}
}

// stoppedByPause words the error of an account's send that met a pause. The library's own
// comes wrapped in the address of a request that was never made.
func (a *app) stoppedByPause(ctx context.Context, account syntax.DID, err error, resume string) error {
	p, _ := a.ledger.PausedFor(ctx, account)
	if p == nil { // It has ended since.
		return exit(exitTryAgain, "%w\nTo go on: bskyguard resume %s", err, resume)
	}
	if !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		err = errors.New(a.describePause(p))
	}
	return exit(exitTryAgain, "%w\nTo go on: %s, and then bskyguard resume %s", err, a.unpauseLine(p), resume)
}
