package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) pauseCommand() *cli.Command {
	return &cli.Command{
		Name: "pause", Usage: "stop every process that shares the ledger from starting a write",
		Flags: []cli.Flag{reasonFlag("`WHY` it is paused; the agent is told this"), byFlag()},
		Action: a.switchPause(func(ctx context.Context, cmd *cli.Command, by string) error {
			return a.ledger.Pause(ctx, by, cmd.String("reason"))
		}),
	}
}

func (a *app) unpauseCommand() *cli.Command {
	return &cli.Command{
		Name: "unpause", Usage: "let writes start again; it sends nothing itself", Flags: []cli.Flag{byFlag()},
		Action: a.switchPause(func(ctx context.Context, _ *cli.Command, by string) error { return a.ledger.Unpause(ctx, by) }),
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
		p, err := a.ledger.Paused(context.WithoutCancel(ctx))
		switch {
		case err != nil:
			return err
		case a.json:
			a.printJSON(struct {
				Paused bool `json:"paused"`
				*ledgerfile.Pause
			}{p != nil, p})
		case p != nil:
			a.print("Paused. No write starts until: bskyguard unpause")
		default:
			a.print("Not paused. To send what you have approved: bskyguard resume --all")
		}
		return nil
	}
}

func describePause(p *ledgerfile.Pause) string {
	return fmt.Sprintf("paused by %s since %s: %s", p.By, p.At.Format(time.RFC3339), p.Reason)
}

// mentionPause is for commands whose output would otherwise suggest that what is
// approved will go out.
func (a *app) mentionPause(ctx context.Context) {
	if p, err := a.ledger.Paused(ctx); err == nil && p != nil {
		a.warn("%s; to go on: bskyguard unpause", describePause(p))
	}
}

// stoppedByPause words the error of a send that met a pause. The library's own
// comes wrapped in the address of a request that was never made.
func (a *app) stoppedByPause(ctx context.Context, err error, resume string) error {
	if p, readErr := a.ledger.Paused(ctx); readErr == nil && p != nil && !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		err = errors.New(describePause(p))
	}
	return exit(exitTryAgain, "%w\nTo go on: bskyguard unpause, and then bskyguard resume %s", err, resume)
}
