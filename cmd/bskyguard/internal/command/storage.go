package command

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) repairCommand() *cli.Command {
	return &cli.Command{Name: "repair", Usage: "set a ledger file's damaged rows aside, and say what was lost", Action: a.repair}
}

func (a *app) repair(ctx context.Context, _ *cli.Command) error {
	path, err := a.locate()
	if err != nil {
		return err
	}
	if isDatabase(path) {
		return badInput("only a ledger file can be repaired; restore a database from its backup")
	}
	if err := checkFile(path, mustExist); err != nil {
		return err
	}
	p := a.progress("repairing")
	losses, err := ledgerfile.Repair(ctx, path)
	switch p.stop(); {
	case err != nil:
		return err
	case a.json:
		a.printJSON(list(losses))
		return nil
	case len(losses) == 0:
		a.print("The ledger is sound.")
		return nil
	}
	a.print("Moved %s to %s.damaged:", plain.Count(len(losses), "row"), path)
	for _, l := range losses {
		a.print("line %d: %s", l.Line, l.Cause)
		if l.Batch != "" {
			a.print("  It was about batch %s; check that batch's status.", l.Batch)
		}
		if l.DID != "" {
			a.print("  It was about %s; record that verdict again.", l.DID)
		}
	}
	return nil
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
