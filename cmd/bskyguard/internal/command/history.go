package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/audit"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) historyCommands() []*cli.Command {
	return []*cli.Command{
		{Name: "status", Usage: "print a batch's receipt", ArgsUsage: "BATCH", Action: a.withLedger(a.status)},
		{Name: "log", Usage: "list the latest batches, oldest first", Action: a.withLedger(a.listHistory), Flags: []cli.Flag{
			a.sinceFlag(),
			&cli.StringFlag{Name: "search", Validator: notBlank,
				Usage: "list the drafts and posts that hold all of `WORDS`, or are for the account with that handle or DID"},
			&cli.StringFlag{Name: "state", Usage: "only batches with an item in `STATE`", Validator: oneOf(ledgerfile.States()...)},
			&cli.IntFlag{Name: "limit", Value: 50, Usage: "at most `N` batches", Validator: positive[int]},
		}},
		{
			Name: "audit", Usage: "compare the account's repo with the ledger, and list what was written outside", Action: a.withLedger(a.audit),
			Description: "It exits with 3 if anything was. Writing in the app counts as outside too.", Flags: []cli.Flag{a.sinceFlag()},
		},
		{
			Name: "report", Usage: "count states, refusals, lint findings, coverage and lengths", Action: a.withLedger(a.report),
			Flags: []cli.Flag{a.sinceFlag(), &cli.StringFlag{Name: "by", Usage: "split the counts by the values of `LABEL`", Validator: notBlank}},
		},
		{
			Name: "replay", Usage: "show what a policy would have refused, held or let go, from the history and offline", Action: a.withLedger(a.replay),
			Flags: append(guardFlags(), a.sinceFlag()),
		},
		{
			Name: "export", Usage: "write the history as JSON Lines, for grading offline", Action: a.withLedger(a.export),
			Flags: []cli.Flag{a.sinceFlag(), &cli.BoolFlag{Name: "entries", Usage: "write the ledger's own entries, in the order that they were recorded"}},
		},
	}
}

func (a *app) status(ctx context.Context, _ *cli.Command) error {
	r, err := a.ledger.Receipt(ctx, a.batch)
	if err != nil {
		return err
	}
	if err := a.ledger.MarkDeleted(ctx, r); err != nil {
		return err
	}
	a.printJSON(r)
	a.printReceipts(ctx, r)
	a.mentionCopy(r)
	return nil
}

func (a *app) listHistory(ctx context.Context, cmd *cli.Command) (err error) {
	state, limit := ledgerfile.State(cmd.String("state")), cmd.Int("limit")
	if cmd.IsSet("search") {
		return a.search(ctx, cmd.String("search"), state, limit)
	}
	var receipts []ledgerfile.Receipt
	hasMore := false
	filter := ledgerfile.OutsideFilter{Account: a.only, Since: a.since, Limit: limit}
	for r, err := range a.ledger.Newest(ctx, ledgerfile.Filter{State: state, Since: a.since, Account: a.only}) {
		if err != nil {
			return err
		}
		if state != "" && r.Count(state) == 0 { // It failed, and has expired.
			continue
		}
		if len(receipts) == limit {
			hasMore = true
			filter.Since = receipts[limit-1].Sealed
			break
		}
		if err := a.ledger.MarkDeleted(ctx, r); err != nil {
			return err
		}
		receipts = append(receipts, r)
	}
	slices.Reverse(receipts)
	a.printJSON(list(receipts))
	var outside []ledgerfile.Write
	if state == "" {
		if outside, err = a.ledger.Outside(ctx, filter); err != nil {
			return err
		}
	}
	if len(receipts) == 0 {
		a.print("No batches.")
	}
	slices.Reverse(outside)
	for _, r := range receipts {
		for ; len(outside) > 0 && outside[0].At.Before(r.Sealed); outside = outside[1:] {
			a.printWrites(outside[:1])
		}
		a.printBatch(r)
	}
	a.printWrites(outside)
	if hasMore {
		a.warn("there are earlier batches; --limit shows more")
	}
	return nil
}

func (a *app) printBatch(r ledgerfile.Receipt) {
	a.print("%s %s, from %s", r.Sealed.Format(time.RFC3339), r.Summary(), a.personOf(r.Account))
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

func (a *app) printWrites(writes []ledgerfile.Write) {
	for _, w := range writes {
		a.print("%s %s, from %s", w.At.Format(time.RFC3339), describeWrite(w), a.personOf(w.Account))
		if text := cmp.Or(w.Text, w.Target); text != "" {
			a.print("  %s", text)
		}
		if !w.Deleted && w.URI != "" || w.Link != "" {
			a.print("  %s", cmp.Or(w.Link, w.URI.String()))
		}
	}
}

func describeWrite(w ledgerfile.Write) string {
	if !w.Outside {
		return fmt.Sprintf("batch %s, item %d: %s, %s", w.Batch, w.Index+1, w.Kind, stateOrDeleted(w.State, w.Deleted))
	}
	s := string(w.Kind) + ", written outside"
	if w.Changed {
		s = string(w.Kind) + ", changed outside"
	}
	if w.Alarm != "" {
		s += " " + w.Alarm.Describe()
	}
	if w.Deleted {
		s += ", deleted"
	}
	return s
}

func stateOrDeleted(state ledgerfile.State, deleted bool) string {
	if deleted {
		return "deleted"
	}
	return string(state)
}

func (a *app) search(ctx context.Context, words string, state ledgerfile.State, limit int) error {
	q := ledgerfile.Query{Words: words, Account: a.only, State: state, Since: a.since, Limit: limit + 1}
	if id, err := plain.ParseAccount(words); err == nil {
		// A word such as shop.example is a handle too, and needs none to be found.
		if q.Person, err = a.resolve(ctx, id, ""); err != nil {
			a.warn("looking only for the word: %v", err)
		}
	}
	found, err := a.ledger.Search(ctx, q)
	if err != nil {
		return err
	}
	if len(found) > limit {
		found = found[:limit]
		defer a.warn("there are earlier matches; --limit shows more")
	}
	slices.Reverse(found)
	a.printJSON(list(found))
	if len(found) == 0 {
		a.print("Nothing matches.")
	}
	a.printWrites(found)
	return nil
}

func (a *app) auditor(c *atclient.APIClient) *audit.Auditor {
	return &audit.Auditor{Client: c, Ledger: a.ledger, Account: *c.AccountDID}
}

// audit prints nothing unless it could read every repo, so that none is taken for clean.
func (a *app) audit(ctx context.Context, _ *cli.Command) error {
	all := audit.Report{Outside: []ledgerfile.Write{}, Gone: []ledgerfile.Write{}}
	err := a.eachAccount(func(account syntax.DID) error {
		c, err := a.connect(ctx, account)
		if err != nil {
			return err
		}
		r, err := a.auditor(c).Audit(ctx, a.since)
		if err != nil {
			return transient(err)
		}
		all.Outside, all.Gone = append(all.Outside, r.Outside...), append(all.Gone, r.Gone...)
		if r.Since.After(all.Since) {
			all.Since = r.Since
		}
		return nil
	})
	if err != nil {
		return err
	}
	a.printJSON(all)
	if len(all.Gone) > 0 {
		a.print("Sent through the ledger, and then deleted or changed outside:")
		a.printWrites(all.Gone)
	}
	if len(all.Outside) == 0 {
		a.print("The repo holds nothing that was written outside since %s.", plain.Time(all.Since))
		return nil
	}
	a.print("Written outside:")
	a.printWrites(all.Outside)
	return exit(exitRefused, "%s written outside bskyguard; if that was not you, revoke the bot's old app password", plain.Count(len(all.Outside), "record"))
}

func (a *app) export(ctx context.Context, cmd *cli.Command) error {
	var out io.Writer = &a.console
	if !isTerminal(a.stdout) { // The line of progress can then stay.
		out = a.stdout
	}
	if cmd.Bool("entries") {
		return a.ledger.ExportEntries(ctx, out, a.since, a.only)
	}
	return a.ledger.ExportAccount(ctx, out, a.since, a.only)
}
