package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "print a batch's receipt", ArgsUsage: "BATCH",
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if err := a.open(ctx, mustExist); err != nil {
				return err
			}
			return a.printReceipt(ctx, cmd.Args().First())
		},
	}
}

func (a *app) printReceipt(ctx context.Context, batch string) error {
	r, err := a.ledger.Receipt(ctx, batch)
	switch {
	case err != nil:
		return err
	case a.json:
		a.printJSON(r)
	default:
		a.printLines("", r.String())
	}
	a.mentionPause(ctx)
	return nil
}

func (a *app) logCommand() *cli.Command {
	return &cli.Command{
		Name: "log", Usage: "list the latest batches, oldest first", Action: a.log,
		Flags: []cli.Flag{
			sinceFlag(),
			&cli.StringFlag{Name: "state", Usage: "only batches with an item in `STATE`", Validator: func(s string) error {
				if !slices.Contains(ledgerfile.States(), ledgerfile.State(s)) {
					return fmt.Errorf("the states are %s", plain.List(ledgerfile.States()))
				}
				return nil
			}},
			&cli.IntFlag{Name: "limit", Value: 50, Usage: "at most `N` batches", Validator: positive[int]},
		},
	}
}

func (a *app) log(ctx context.Context, cmd *cli.Command) error {
	from, err := since(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	receipts, total, err := a.latest(ctx, from, ledgerfile.State(cmd.String("state")), cmd.Int("limit"))
	if err != nil {
		return err
	}
	if total < 0 {
		defer a.warn("there are earlier batches; --limit shows more")
	} else if total > len(receipts) {
		defer a.warn("these are the latest %d of %d batches; --limit shows more", len(receipts), total)
	}
	if a.json {
		a.printJSON(list(receipts))
		return nil
	}
	if total == 0 {
		a.print("No batches.")
	}
	for _, r := range receipts {
		a.print("%s %s", r.Sealed.Format(time.RFC3339), r.Summary())
		for _, it := range r.Items {
			a.print("  %d. %s, %s: %s", it.Index+1, it.Kind, it.State, cmp.Or(it.Text, it.Target, string(it.Record)))
			if it.Reason != "" {
				a.print("     (%s)", it.Reason)
			}
		}
	}
	return nil
}

// latest returns the receipts of what [journal.Journal.Latest] finds, and its total.
func (a *app) latest(ctx context.Context, from time.Time, state ledgerfile.State, limit int) (receipts []ledgerfile.Receipt, total int, err error) {
	defer a.progress("reading batches").stop()
	batches, total, err := (*journal.Journal)(a.ledger).Latest(ctx, from, journal.State(state), limit)
	if err != nil {
		return nil, 0, err
	}
	for _, b := range batches {
		r, err := a.ledger.Receipt(ctx, b.ID)
		if err != nil {
			return nil, 0, err
		}
		receipts = append(receipts, r)
	}
	return receipts, total, nil
}

func (a *app) exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write the history as JSON Lines, for grading offline", Flags: []cli.Flag{sinceFlag()},
		Action: func(ctx context.Context, cmd *cli.Command) error {
			from, err := since(cmd)
			if err != nil {
				return err
			}
			if err := a.open(ctx, mustExist); err != nil {
				return err
			}
			if !isTerminal(a.stdout) {
				defer a.progress("exporting").stop()
			}
			return a.ledger.Export(ctx, a, from)
		},
	}
}
