package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/botlist"
	"github.com/bskyguard/bskyguard/internal/textfile"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const accountHelp = "An account is a DID, a handle or a profile URL. Resolving a handle needs $" + envHost + "."

// importCommand is the import of bots and of opt-outs, which read the same lists.
func importCommand(verb string, action cli.ActionFunc) *cli.Command {
	return &cli.Command{
		Name: "import", Usage: verb + " the accounts in a file: one a line, each with an optional reason; - is standard input", ArgsUsage: "FILE",
		Flags:  []cli.Flag{&cli.StringFlag{Name: "reason", Usage: "`WHY`, for lines that give no reason", DefaultText: "imported from FILE", Validator: notBlank}},
		Action: action,
	}
}

// readAccounts returns each account of an import's file by DID, with a reason.
// It opens the ledger only once the whole list is known to be good.
func (a *app) readAccounts(ctx context.Context, cmd *cli.Command) ([]ledgerfile.BotMark, error) {
	path := cmd.Args().First()
	entries, err := readInput(ctx, a, path, botlist.Read)
	if err != nil {
		return nil, err
	}
	dids, err := a.resolveAll(ctx, entries)
	if err != nil {
		return nil, fmt.Errorf("nothing was imported: %w", err)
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
		return nil, badFile(path, err)
	}
	return marks, a.open(ctx, mayCreate)
}
