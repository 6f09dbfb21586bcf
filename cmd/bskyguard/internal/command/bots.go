package command

import (
	"context"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
)

func (a *app) botsCommand() *cli.Command {
	return &cli.Command{
		Name: "bots", Usage: "list and record the accounts that must not be answered",
		Description: accountHelp,
		Commands: []*cli.Command{
			{Name: "list", Usage: "list the accounts whose latest verdict is that they are bots", Action: a.listBots},
			{Name: "mark", Usage: "record that an account is a bot", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{reasonFlag("`WHY` it is a bot")}, Action: a.verdict(true)},
			{Name: "clear", Usage: "record that an account may be answered", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{reasonFlag("`WHY` it may be answered")}, Action: a.verdict(false)},
			importCommand("mark", a.importBots),
		},
	}
}

func (a *app) listBots(ctx context.Context, _ *cli.Command) error {
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	bots, err := a.ledger.Bots(ctx)
	switch {
	case err != nil:
		return err
	case a.json:
		a.printJSON(list(bots))
	case len(bots) == 0:
		a.print("No account is marked as a bot.")
	default:
		table := [][]string{{"ACCOUNT", "VERDICTS", "LATEST", "REASON"}}
		for _, v := range bots {
			table = append(table, []string{v.DID.String(), strconv.Itoa(v.Count), v.At.Format(time.RFC3339), v.Reason})
		}
		a.printTable(table)
	}
	return nil
}

func (a *app) verdict(bot bool) cli.ActionFunc {
	return func(ctx context.Context, cmd *cli.Command) error {
		did, err := resolveAccount(ctx, cmd.Args().First())
		if err != nil {
			return err
		}
		if err := a.open(ctx, mayCreate); err != nil {
			return err
		}
		record, done := a.ledger.ClearBot, "%s may be answered."
		if bot {
			record, done = a.ledger.MarkBot, "%s is marked as a bot."
		}
		switch err := record(ctx, did, cmd.String("reason")); {
		case err != nil:
			return err
		case a.json:
			a.printJSON(struct {
				DID string `json:"did"`
				Bot bool   `json:"bot"`
			}{did.String(), bot})
		default:
			a.print(done, did)
		}
		return nil
	}
}

func (a *app) importBots(ctx context.Context, cmd *cli.Command) error {
	marks, err := a.readAccounts(ctx, cmd)
	if err != nil {
		return err
	}
	switch err := a.ledger.MarkBots(ctx, marks...); {
	case err != nil:
		return err
	case a.json:
		a.printJSON(map[string]int{"verdicts": len(marks)})
	default:
		a.print("Recorded %s.", plain.Count(len(marks), "verdict"))
	}
	return nil
}
