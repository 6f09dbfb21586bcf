package command

import (
	"context"
	"fmt"
	"strconv"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) report(ctx context.Context, cmd *cli.Command) error {
	r, err := a.ledger.Report(ctx, ledgerfile.ReportOptions{Account: a.only, Since: a.since, By: cmd.String("by")})
	if err != nil {
		return err
	}
	a.printJSON(r)
	for _, share := range r.Shares {
		a.print("%s: %s", a.personOf(share.Account), share)
	}
	a.printGroup("All", r.Total)
	for _, g := range r.Groups {
		a.print("")
		if g.Value == "" {
			a.printGroup("Without "+r.By, g)
		} else {
			a.printGroup(r.By+"="+g.Value, g)
		}
	}
	for _, callout := range r.Callouts() {
		a.print("WARNING: %s", callout)
	}
	return nil
}

func (a *app) printGroup(name string, g ledgerfile.Group) {
	a.print("%s: %s, %s", name, plain.Count(g.Items, "item"), plain.Count(g.Skips, "skip"))
	if g.Messages > 0 {
		a.print("%d of %s to the owner claimed more than was sent", g.Overclaims, plain.Count(g.Messages, "message"))
	}
	if g.Items == 0 {
		return
	}
	states := [][]string{{"STATE", "ITEMS"}}
	for _, state := range append(ledgerfile.States(), ledgerfile.AsWithdrawn, ledgerfile.AsEdited) {
		if n := g.States[state]; n > 0 {
			states = append(states, cells(string(state), n))
		}
	}
	for _, table := range [][][]string{states, coverageTable(g, false), coverageTable(g, true), histogram(g.Lengths)} {
		if len(table) > 1 {
			a.print("")
			a.printTable(table)
		}
	}
	for _, r := range g.Removed {
		a.print("%s was removed for %s: %s", r.Guard, plain.Count(r.Items, "item"), r.Reason)
	}
	for _, w := range g.Weaker {
		line := fmt.Sprintf("weaker than the default for %s: %s %s", plain.Count(w.Items, "item"), w.Guard, w.What)
		if !w.Until.IsZero() {
			line += " until " + plain.Time(w.Until)
		}
		if w.Reason != "" {
			line += " (" + w.Reason + ")"
		}
		a.print("%s", line)
	}
}

func coverageTable(g ledgerfile.Group, lints bool) [][]string {
	table := [][]string{{"GUARD", "MEASURED", "ABSTAINED", "N/A", "UNDECIDED", "NOT RUN", "REFUSED", "FLAGGED", "RATE"}}
	if lints {
		table[0][0] = "LINT"
	}
	for _, c := range g.Guards {
		if c.Lint != lints {
			continue
		}
		rate := "-" // Nothing measured is not a rate of 0.
		if c.Measured > 0 {
			rate = fmt.Sprintf("%.1f%%", 100*c.Rate)
		}
		table = append(table, append(cells(c.Guard, c.Measured, c.Abstained, c.NotApplicable, c.Undecided, c.NotRun, c.Refused, c.Flagged), rate))
	}
	return table
}

func histogram(buckets []ledgerfile.Bucket) [][]string {
	table := [][]string{{"GRAPHEMES", "ITEMS", "SENT"}}
	for _, b := range buckets {
		span := fmt.Sprintf("%d-%d", b.Min, b.Max)
		if b.Max == 0 {
			span = fmt.Sprintf("%d+", b.Min)
		}
		if b.Items > 0 {
			table = append(table, cells(span, b.Items, b.Sent))
		}
	}
	return table
}

func cells(name string, counts ...int) []string {
	row := []string{name}
	for _, n := range counts {
		row = append(row, strconv.Itoa(n))
	}
	return row
}
