package command

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) editCommand() *cli.Command {
	return &cli.Command{
		Name: "edit", Usage: "put your own words in place of a draft's, and approve them", ArgsUsage: "BATCH ITEM", Action: a.edit,
		Description: "The guards judge the new text, and if they refuse it the draft stays as it was. It sends nothing itself.",
		Flags: append(guardFlags(), &cli.StringFlag{Name: "text", Required: true, Usage: "the new `TEXT`"},
			&cli.StringFlag{Name: "reason", Usage: "`WHY` it was changed, which the agent can read"}, byFlag()),
	}
}

func (a *app) edit(ctx context.Context, cmd *cli.Command) error {
	batch, items, err := batchAndItems(cmd)
	if err != nil {
		return err
	}
	who, err := by(cmd)
	if err != nil {
		return err
	}
	opts, err := guardOptions(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	c, err := a.connect(ctx, opts...)
	if err != nil {
		return err
	}
	checking := a.progress("checking")
	r, err := guardedxrpc.EditWithReason(ctx, c, batch, items[0], who, cmd.String("text"), cmd.String("reason"))
	if checking.stop(); errors.Is(err, guardedxrpc.ErrRefused) {
		return fmt.Errorf("%w\nNothing was changed", err)
	} else if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	err = a.printReceipt(ctx, r.Batch)
	if !a.leftToAgent(ctx, r.Batch) && r.Count(ledgerfile.Ready) > 0 && !a.json {
		a.print("To send it: bskyguard resume %s", r.Batch)
	}
	return err
}
