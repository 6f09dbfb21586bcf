package command

import (
	"context"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

func (a *app) optOutCommand() *cli.Command {
	return &cli.Command{
		Name: "optout", Usage: "list and record the accounts that asked to be left alone", Description: accountHelp,
		Commands: []*cli.Command{
			{Name: "list", Usage: "list the opt-outs", Action: a.listOptOuts},
			{Name: "add", Usage: "refuse every write that reaches an account", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{reasonFlag("`WHY`, such as where it asked")}, Action: a.setOptOut(true)},
			{Name: "remove", Usage: "withdraw an account's opt-out", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "`WHY` it is withdrawn"}}, Action: a.setOptOut(false)},
			importCommand("add", a.importOptOuts),
		},
	}
}

func (a *app) listOptOuts(ctx context.Context, _ *cli.Command) error {
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	all, err := a.ledger.OptOuts(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		a.printJSON(list(all))
	case len(all) == 0:
		a.print("Nobody has opted out.")
	default:
		table := [][]string{{"ACCOUNT", "SINCE", "REASON"}}
		for _, o := range all {
			table = append(table, []string{o.DID.String(), o.At.Format(time.RFC3339), o.Reason})
		}
		a.printTable(table)
	}
	return nil
}

func (a *app) setOptOut(optedOut bool) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		did, err := resolveAccount(ctx, cmd.Args().First())
		if err != nil {
			return err
		}
		mode, changed := mustExist, true
		if optedOut {
			mode = mayCreate
		}
		if err := a.open(ctx, mode); err != nil {
			return err
		}
		if optedOut {
			err = a.ledger.OptOut(ctx, did, cmd.String("reason"))
		} else {
			changed, err = a.ledger.RemoveOptOut(ctx, did, cmd.String("reason"))
		}
		switch {
		case err != nil:
			return err
		case a.json:
			a.printJSON(struct {
				DID      string `json:"did"`
				OptedOut bool   `json:"optedOut"`
			}{did.String(), optedOut})
		case optedOut:
			a.print("%s will be left alone.", did)
		case changed:
			a.print("%s may be reached again.", did)
		default:
			a.print("%s had not opted out, so nothing changed.", did)
		}
		return nil
	}
}

func (a *app) importOptOuts(ctx context.Context, cmd *cli.Command) error {
	listed, err := a.readAccounts(ctx, cmd)
	if err != nil {
		return err
	}
	optOuts := make([]batchctx.OptOut, len(listed))
	for i, l := range listed {
		optOuts[i] = batchctx.OptOut{DID: l.DID, Reason: l.Reason}
	}
	switch err := a.ledger.OptOutAll(ctx, optOuts...); {
	case err != nil:
		return err
	case a.json:
		a.printJSON(map[string]int{"optOuts": len(optOuts)})
	default:
		a.print("Recorded %s.", plain.Count(len(optOuts), "opt-out"))
	}
	return nil
}
