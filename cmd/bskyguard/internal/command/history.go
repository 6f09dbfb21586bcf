package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v3"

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
	receipts, more, err := a.latest(ctx, ledgerfile.Filter{State: ledgerfile.State(cmd.String("state")), Since: from, Account: a.only}, cmd.Int("limit"))
	if err != nil {
		return err
	}
	if more {
		defer a.warn("there are earlier batches; --limit shows more")
	}
	if a.json {
		a.printJSON(list(receipts))
		return nil
	}
	if len(receipts) == 0 {
		a.print("No batches.")
	}
	mixed := slices.ContainsFunc(receipts, func(r ledgerfile.Receipt) bool { return r.Account != receipts[0].Account })
	for _, r := range receipts {
		heading := r.Sealed.Format(time.RFC3339) + " " + r.Summary()
		if name := a.nameOf(r.Account); mixed || name != r.Account.String() {
			heading += ", from " + name
		}
		a.print("%s", heading)
		for _, it := range r.Items {
			a.print("  %d. %s, %s: %s", it.Index+1, it.Kind, it.State, shorten(cmp.Or(it.Text, it.Target, string(it.Record)), maxExcerpt))
			if it.Draft.Approved && it.DecidedBy != "" {
				a.print("     (approved by %s)", shorten(it.DecidedBy, maxExcerpt))
			}
			if it.Reason != "" {
				a.print("     (%s)", shorten(it.Reason, maxExcerpt))
			}
		}
	}
	return nil
}

// latest returns the newest batches that f chooses, oldest first, and whether
// there are more than limit.
func (a *app) latest(ctx context.Context, f ledgerfile.Filter, limit int) (receipts []ledgerfile.Receipt, more bool, err error) {
	defer a.progress("reading batches").stop()
	for r, err := range a.ledger.Newest(ctx, f) {
		if err != nil {
			return nil, false, err
		}
		if f.State != "" && r.Count(f.State) == 0 { // It failed, and has expired.
			continue
		}
		if more = len(receipts) == limit; more {
			break
		}
		receipts = append(receipts, r)
	}
	slices.Reverse(receipts)
	return receipts, more, nil
}

func (a *app) exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write the history as JSON Lines, for grading offline",
		Flags: []cli.Flag{sinceFlag(), &cli.BoolFlag{Name: "entries", Usage: "write the ledger's own entries, in the order that they were recorded"}},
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
			if cmd.Bool("entries") {
				return a.ledger.ExportEntries(ctx, a, from)
			}
			return a.ledger.ExportAccount(ctx, a, from, a.only)
		},
	}
}
