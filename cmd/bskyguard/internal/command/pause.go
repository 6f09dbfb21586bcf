package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/journal"
)

func (a *app) pauseCommand() *cli.Command {
	return &cli.Command{
		Name: "pause", Usage: "stop every process that shares the ledger from starting a write",
		Description: "A program built with bskyguard 0.1 stops too, and cannot use the ledger again until it is upgraded.",
		Flags:       []cli.Flag{reasonFlag("`WHY` it is paused; the agent is told this"), byFlag()},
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
		p, err := a.pause(context.WithoutCancel(ctx))
		switch {
		case err != nil:
			return err
		case a.json:
			a.printJSON(p)
		case p.Paused:
			a.print("Paused. No write starts until: bskyguard unpause")
		default:
			a.print("Not paused. To send what you have approved: bskyguard resume --all")
		}
		return nil
	}
}

// A pause says whether the ledger is paused, and if so by whom.
type pause struct {
	Paused bool      `json:"paused"`
	By     string    `json:"by,omitempty"`
	Reason string    `json:"reason,omitempty"`
	At     time.Time `json:"at,omitzero"`
}

func (p pause) String() string {
	return fmt.Sprintf("paused by %s since %s: %s", p.By, p.At.Format(time.RFC3339), p.Reason)
}

func (a *app) pause(ctx context.Context) (p pause, err error) {
	err = (*journal.Journal)(a.ledger).View(ctx, func(tx *journal.Tx) error {
		if e := tx.Paused(); e != nil {
			p = pause{true, e.By, e.Reason, e.At}
		}
		return nil
	})
	return p, err
}

// mentionPause is for commands whose output would otherwise suggest that what is
// approved will go out.
func (a *app) mentionPause(ctx context.Context) {
	if p, err := a.pause(ctx); err == nil && p.Paused {
		a.warn("%s; to go on: bskyguard unpause", p)
	}
}

// stoppedByPause words the error of a send that met a pause. The library's own
// comes wrapped in the address of a request that was never made.
func (a *app) stoppedByPause(ctx context.Context, err error, resume string) error {
	if p, readErr := a.pause(ctx); readErr == nil && p.Paused && !errors.Is(err, guardedxrpc.ErrOutcomeUnknown) {
		err = errors.New(p.String())
	}
	return exit(exitTryAgain, "%w\nTo go on: bskyguard unpause, and then bskyguard resume %s", err, resume)
}
