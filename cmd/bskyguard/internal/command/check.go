package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func (a *app) checkCommand() *cli.Command {
	return &cli.Command{
		Name: "check", Usage: "run the guards over a plan; records and sends nothing", ArgsUsage: "PLAN", Action: a.check,
		Description: planHelp + "\n\nWithout credentials it makes no request, and says which guards could not run.",
		Flags: append(guardFlags(),
			&cli.BoolFlag{Name: "offline", Usage: "make no request, even with credentials"},
		),
	}
}

// checked is the outcome of check.
type checked struct {
	Refused    bool                 `json:"refused"`
	Online     bool                 `json:"online"`
	Ledger     bool                 `json:"ledger"` // whether there was one to consult
	Lines      []int                `json:"lines"`  // of each item's row
	Violations []batchctx.Violation `json:"violations"`
	Undecided  []string             `json:"undecided"` // guards that could not judge every item
	guardedxrpc.Forecast
	failure
}

func (a *app) check(ctx context.Context, cmd *cli.Command) error {
	if err := a.useAccountsPolicy(cmd); err != nil {
		return err
	}
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	path := cmd.Args().First()
	p, err := a.readPlan(ctx, cmd)
	if err != nil {
		return err
	}
	out := checked{Online: hasCredentials() && !cmd.Bool("offline"), Ledger: true}
	// A plan can be checked before anything has ever been sent.
	if err := a.open(ctx, mustExist); errors.Is(err, errNoLedger) {
		a.warn("%v, so no bot verdict or earlier send was consulted", err)
		a.ledger, out.Ledger = ledgerfile.Memory(), false
		if err := a.narrow(ctx); err != nil {
			return err
		}
	} else if err != nil {
		return err
	}
	var forecast guardedxrpc.Forecast
	if out.Online {
		forecast, err = a.checkOnline(ctx, p, opts)
	} else {
		forecast, err = guardedxrpc.DryRunOffline(ctx, a.only, p.Items, append(opts, guardedxrpc.WithLedger(a.ledger))...)
	}
	if len(forecast.Items) == 0 {
		return badRows(path, p, err)
	}
	out.Forecast, out.Lines = forecast, p.LinesInBatch(forecast.Items[len(forecast.Items)-1].Index+1)
	for _, r := range out.Results {
		if !r.Observed {
			out.Violations = append(out.Violations, r.Violations...)
		}
		if len(r.Undecided) > 0 {
			out.Undecided = append(out.Undecided, r.Guard)
		}
	}
	if out.Refused = len(out.Violations) > 0; out.Refused {
		err = exit(exitRefused, "the plan would be refused: %s", plain.Count(len(out.Violations), "violation"))
	}
	out.Violations, out.Undecided, out.failure = list(out.Violations), list(out.Undecided), failureOf(err)
	a.printChecked(out)
	return err
}

func (a *app) checkOnline(ctx context.Context, p plan.Plan, opts []guardedxrpc.Option) (guardedxrpc.Forecast, error) {
	c, err := a.connect(ctx, opts...)
	if err != nil {
		return guardedxrpc.Forecast{}, err
	}
	defer a.progress("checking " + plain.Count(len(p.Items), "item")).stop()
	return guardedxrpc.DryRun(ctx, c, p.Items...)
}

func (a *app) printChecked(out checked) {
	if a.json {
		a.printJSON(out)
		return
	}
	var table [][]string
	for _, r := range out.Results {
		table = append(table, []string{r.Guard, verdictOf(r)})
	}
	a.printTable(table)
	for _, r := range out.Results {
		for _, v := range r.Violations {
			word := "REFUSED"
			if r.Observed {
				word = "lint"
			}
			a.print("%s %s: %s%s", word, r.Guard, v.Message, linesOf(out.Lines, v.Items))
		}
		for _, v := range r.Rulings {
			a.print("%s %s: %s%s", v.Then, r.Guard, v.Message, linesOf(out.Lines, v.Items))
		}
	}
	for _, item := range out.Items {
		if !item.Gate && item.State != ledgerfile.Refused {
			a.print("%d. %s%s: %s", item.Index+1, item.Kind, linesOf(out.Lines, []int{item.Index}), item)
		}
	}
	items, mode := plain.Count(len(out.Items), "item"), "offline"
	if out.Online {
		mode = "online"
	}
	switch {
	case len(out.Undecided) > 0:
		a.print("Checked %s %s. %s could not run on every item. NOT SENT.", items, mode, plain.List(out.Undecided))
	default:
		a.print("Checked %s %s. NOT SENT.", items, mode)
	}
}

// verdictOf sums up one guard's result. It says "passed" only of items that the
// guard measured, and not of those that it abstained on or could not judge.
func verdictOf(r batchctx.Result) string {
	var parts []string
	switch measured := slices.Compact(slices.Sorted(slices.Values(r.Measured))); {
	case len(r.Violations) > 0 && r.Observed:
		parts = append(parts, "flagged")
	case len(r.Violations) > 0:
		parts = append(parts, "refused")
	case len(r.Rulings) > 0:
		parts = append(parts, "matched")
	case len(measured) > 0:
		parts = append(parts, "passed "+plain.Count(len(measured), "item"))
	}
	if len(r.Abstained) > 0 {
		parts = append(parts, "abstained on "+plain.Count(len(r.Abstained), "item"))
	}
	if len(r.Undecided) > 0 {
		parts = append(parts, fmt.Sprintf("could not run on %s: %s", plain.Count(len(r.Undecided), "item"), r.Undecided[0].Reason))
	}
	if parts == nil {
		return "does not apply"
	}
	return strings.Join(parts, "; ")
}
