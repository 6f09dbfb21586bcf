package command

import (
	"context"
	"errors"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) settleCommand() *cli.Command {
	return &cli.Command{Name: "settle", Usage: "look on the platform for items whose outcome is unknown; sends nothing", Action: a.settle}
}

func (a *app) settle(ctx context.Context, _ *cli.Command) error {
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	p := a.progress("looking")
	receipts, err := guardedxrpc.Settle(ctx, c)
	p.stop()
	unknown := 0
	for _, r := range receipts {
		if unknown += r.Count(ledgerfile.Unknown); !a.json {
			a.printLines("", r.String())
		}
	}
	switch {
	case err != nil && receipts == nil:
		return err
	case a.json:
		a.printJSON(list(receipts))
	case len(receipts) == 0:
		a.print("No item of %s is unknown.", c.AccountDID)
	}
	if unknown > 0 {
		return errors.Join(exit(exitUnknown, "still unknown: %s; resume the batch, or look for yourself and resolve it", plain.Count(unknown, "item")), err)
	}
	return err
}

func (a *app) resolveCommand() *cli.Command {
	return &cli.Command{
		Name: "resolve", Usage: "record what became of unknown items; all of them, if none is named", ArgsUsage: "BATCH [ITEM...]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "as", Required: true, Usage: "the `STATE`: sent, or failed, which lets them be sent again", Validator: func(s string) error {
				if state := ledgerfile.State(s); state != ledgerfile.Sent && state != ledgerfile.Failed {
					return errors.New("it is sent or failed")
				}
				return nil
			}},
			reasonFlag("`HOW` you know"), byFlag(),
		},
		Action: a.decision(func(ctx context.Context, cmd *cli.Command, batch, by string, items []int) error {
			return a.ledger.Resolve(ctx, batch, by, cmd.String("reason"), ledgerfile.State(cmd.String("as")), items...)
		}),
	}
}
