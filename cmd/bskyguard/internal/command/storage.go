package command

import (
	"cmp"
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

func (a *app) repairCommand() *cli.Command {
	return &cli.Command{Name: "repair", Usage: "save what is sound in a damaged ledger, and say what was lost", Action: a.repair}
}

func (a *app) repair(ctx context.Context, _ *cli.Command) error {
	location, err := a.locate()
	if err != nil {
		return err
	}
	p := a.progress("repairing")
	losses, err := repairAt(ctx, location)
	p.stop()
	switch {
	case err != nil:
		return rewriteError(err)
	case a.json:
		a.printJSON(list(losses))
		return nil
	case len(losses) == 0:
		a.print("The ledger is sound, and nothing was lost.")
		return nil
	}
	a.print("Lost %s:", plain.Count(len(losses), "row"))
	for _, l := range losses {
		if l.Line == 0 {
			a.print("%s. A draft that needs it cannot be sent.", l.Cause)
			continue
		}
		a.print("entry %d (%s): %s", l.Line, cmp.Or(l.Type, "of unknown type"), l.Cause)
		if l.Batch != "" {
			a.print("  It was about batch %s; check that batch's status.", l.Batch)
		}
		if l.DID != "" {
			a.print("  It was about %s; record that again.", l.DID)
		}
	}
	a.print("The ledger is now PAUSED. When you have checked what was lost, run bskyguard unpause.")
	return nil
}

func repairAt(ctx context.Context, location string) ([]ledgerfile.Loss, error) {
	if !isDatabase(location) {
		if err := checkFile(location, mustExist); err != nil {
			return nil, err
		}
		return ledgerfile.Repair(ctx, location)
	}
	if lacksLedger(ctx, location) {
		return nil, fmt.Errorf("%w in that database", errNoLedger)
	}
	return pgstore.Repair(ctx, location)
}

func (a *app) copyCommand() *cli.Command {
	return &cli.Command{
		Name: "copy", Usage: "copy a ledger to a new one; each is a file or a postgres:// URL", ArgsUsage: "FROM TO",
		Description: "TO must be empty, or an earlier copy of FROM, which is then brought up to date.",
		Action:      a.copy,
	}
}

func (a *app) copy(ctx context.Context, cmd *cli.Command) error {
	src, err := a.openAt(ctx, cmd.Args().Get(0), mustExist)
	if err != nil {
		return fmt.Errorf("FROM: %w", err)
	}
	defer src.Close()
	dst, err := a.openAt(ctx, cmd.Args().Get(1), mayCreate)
	if err != nil {
		return fmt.Errorf("TO: %w", err)
	}
	defer dst.Close()
	p := a.progress("copying")
	rows, err := ledgerfile.Copy(ctx, dst, src)
	switch p.stop(); {
	case err != nil:
		return err
	case a.json:
		a.printJSON(map[string]int64{"rows": rows})
	default:
		a.print("Copied %s.", plain.Count(int(rows), "row"))
	}
	return nil
}
