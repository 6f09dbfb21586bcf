package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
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
	if err == nil {
		err = a.ledger.MarkDeleted(ctx, r)
	}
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
			&cli.StringFlag{Name: "search", Usage: "list the drafts and posts that hold all of `WORDS`, or are for the account with that handle or DID", Validator: notBlank},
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
	state := ledgerfile.State(cmd.String("state"))
	if cmd.IsSet("search") {
		return a.search(ctx, ledgerfile.Query{Words: cmd.String("search"), Account: a.only, State: state, Since: from, Limit: cmd.Int("limit")})
	}
	receipts, more, err := a.latest(ctx, ledgerfile.Filter{State: state, Since: from, Account: a.only}, cmd.Int("limit"))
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
	var outside []ledgerfile.Write // newest first
	if more {
		from = receipts[0].Sealed
	}
	if state == "" {
		if outside, err = a.ledger.Outside(ctx, ledgerfile.OutsideFilter{Account: a.only, Since: from, Limit: cmd.Int("limit")}); err != nil {
			return err
		}
	}
	printOutsideBefore := func(t time.Time) {
		for ; len(outside) > 0 && (t.IsZero() || outside[len(outside)-1].At.Before(t)); outside = outside[:len(outside)-1] {
			a.printWrite(outside[len(outside)-1])
		}
	}
	defer printOutsideBefore(time.Time{})
	if len(receipts) == 0 {
		a.print("No batches.")
	}
	mixed := slices.ContainsFunc(receipts, func(r ledgerfile.Receipt) bool { return r.Account != receipts[0].Account })
	for _, r := range receipts {
		printOutsideBefore(r.Sealed)
		heading := r.Sealed.Format(time.RFC3339) + " " + r.Summary()
		if name := a.nameOf(r.Account); mixed || name != r.Account.String() {
			heading += ", from " + name
		}
		a.print("%s", heading)
		for _, it := range r.Items {
			a.print("  %d. %s, %s: %s", it.Index+1, it.Kind, stateOrDeleted(it.State, it.Deleted), shorten(cmp.Or(it.Text, it.Target, string(it.Record)), maxExcerpt))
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
		if err := a.ledger.MarkDeleted(ctx, r); err != nil {
			return nil, false, err
		}
		receipts = append(receipts, r)
	}
	slices.Reverse(receipts)
	return receipts, more, nil
}

func (a *app) search(ctx context.Context, q ledgerfile.Query) error {
	if account, err := syntax.ParseAtIdentifier(strings.TrimPrefix(strings.TrimSpace(q.Words), "@")); err == nil {
		// A word such as shop.example is a handle too, and needs none to be found.
		if q.Person, err = resolve(ctx, account); err != nil {
			a.warn("looking only for the word: %v", err)
		}
	}
	limit := q.Limit
	q.Limit++
	found, err := a.ledger.Search(ctx, q)
	if errors.Is(err, ledgerfile.ErrBadQuery) {
		return badInput("%w", err)
	}
	if err != nil {
		return err
	}
	if len(found) > limit {
		found = found[:limit]
		defer a.warn("there are earlier matches; --limit shows more")
	}
	slices.Reverse(found)
	if a.json {
		a.printJSON(list(found))
		return nil
	}
	if len(found) == 0 {
		a.print("Nothing matches.")
	}
	for _, w := range found {
		a.printWrite(w)
	}
	return nil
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
