package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/botlist"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) botsCommand() *cli.Command {
	return &cli.Command{
		Name: "bots", Usage: "list and record the accounts that must not be answered",
		Description: "An account is a DID, a handle or a profile URL. Resolving a handle needs $" + envHost + ".",
		Commands: []*cli.Command{
			{Name: "list", Usage: "list the accounts whose latest verdict is that they are bots", Action: a.listBots},
			{Name: "mark", Usage: "record that an account is a bot", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{reasonFlag("`WHY` it is one")}, Action: a.verdict(true)},
			{Name: "clear", Usage: "record that an account may be answered", ArgsUsage: "ACCOUNT",
				Flags: []cli.Flag{reasonFlag("`WHY` it may")}, Action: a.verdict(false)},
			{Name: "import", Usage: "mark the accounts in a file: one a line, each with an optional reason; - is standard input", ArgsUsage: "FILE",
				Flags:  []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "`WHY`, for lines that give no reason", DefaultText: "imported from FILE", Validator: notBlank}},
				Action: a.importBots},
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
	path := cmd.Args().First()
	entries, err := readInput(ctx, a, path, botlist.Read)
	if err != nil {
		return err
	}
	dids, err := a.resolveAll(ctx, entries)
	if err != nil {
		return fmt.Errorf("nothing was imported: %w", err)
	}
	var faults textfile.Faults
	marks := make([]ledgerfile.BotMark, len(entries))
	reason := cmp.Or(cmd.String("reason"), "imported from "+filepath.Base(inputName(path)))
	for i, e := range entries {
		if marks[i] = (ledgerfile.BotMark{DID: dids[e.Account], Reason: cmp.Or(e.Reason, reason)}); marks[i].DID == "" {
			faults.Add(e.Line, errors.New(noSuchHandle+e.Account.String()))
		}
	}
	if err := faults.Err(); err != nil {
		return badFile(path, err)
	}
	if err := a.open(ctx, mayCreate); err != nil {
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
