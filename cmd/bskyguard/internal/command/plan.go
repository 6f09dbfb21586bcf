package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/plan"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/textfile"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const planHelp = `PLAN is a file, or - for standard input, of JSON Lines or a JSON array. docs/plans.md has every kind of row.
  {"kind": "post", "text": TEXT}
  {"kind": "reply", "parent": POST, "text": TEXT}`

// readPlan reads the policy and the plan. The plan's times are in the policy's zone.
func (a *app) readPlan(ctx context.Context, path string) (p plan.Plan, policy chosenPolicy, err error) {
	if policy, err = a.choosePolicy(a.only); err != nil {
		return p, policy, err
	}
	p, err = readInput(ctx, a.stdin, path, func(r io.Reader) (plan.Plan, error) { return plan.Read(r, filepath.Dir(path), policy.Timezone) })
	return p, policy, err
}

// badRows turns the library's refusal of items that it cannot read into an error
// that names their lines. It returns any other error as it is.
func badRows(path string, p plan.Plan, err error) error {
	refusal, ok := errors.AsType[*guardedxrpc.RefusedError](err)
	if !ok || refusal.Batch != "" {
		return err
	}
	var faults textfile.Faults
	lines := p.LinesInBatch(0)
	for _, v := range refusal.Violations {
		if len(v.Items) == 0 || v.Items[0] >= len(lines) {
			return badFile(path, errors.New(v.Message))
		}
		faults.Add(lines[v.Items[0]], errors.New(v.Message))
	}
	return badFile(path, faults.Err())
}

// linesOf says where in a plan items came from, as " (lines 1 and 3)".
func linesOf(lines, items []int) string {
	var at []int
	for _, i := range items {
		if i < len(lines) && lines[i] > 0 {
			at = append(at, lines[i])
		}
	}
	switch at = slices.Compact(slices.Sorted(slices.Values(at))); len(at) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(" (line %d)", at[0])
	}
	return " (lines " + plain.List(at) + ")"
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
	p, policy, err := a.readPlan(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	hasLogin := a.env[envIdentifier] != "" || a.env[envPassword] != "" || len(a.settings.Accounts) > 0
	out := checked{Online: hasLogin && !cmd.Bool("offline"), Ledger: true}
	// A plan can be checked before anything has ever been sent.
	if err := a.open(ctx, mustExist); errors.Is(err, errNoLedger) {
		a.warn("%v, so no bot verdict or earlier send was consulted", err)
		a.ledger, out.Ledger = ledgerfile.Memory(), false
	} else if err != nil {
		return err
	}
	if out.Online {
		var c *atclient.APIClient
		if c, err = a.connect(ctx, a.only, policy.options...); err != nil {
			return err
		}
		out.Forecast, err = guardedxrpc.DryRun(ctx, c, p.Items...)
	} else {
		out.Forecast, err = guardedxrpc.DryRunOffline(ctx, a.only, p.Items, append(policy.options, guardedxrpc.WithLedger(a.ledger))...)
	}
	if len(out.Items) == 0 {
		return badRows(cmd.Args().First(), p, err)
	}
	out.Lines = p.LinesInBatch(out.Items[len(out.Items)-1].Index + 1)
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

func (a *app) printChecked(out checked) {
	a.printJSON(out)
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
	}
	for _, item := range out.Items {
		if !item.Gate && item.State != ledgerfile.Refused {
			a.print("%d. %s%s: %s", item.Index+1, item.Kind, linesOf(out.Lines, []int{item.Index}), item)
		}
	}
	mode, undecided := "offline", ""
	if out.Online {
		mode = "online"
	}
	if len(out.Undecided) > 0 {
		undecided = plain.List(out.Undecided) + " could not run on every item. "
	}
	a.print("Checked %s %s. %sNOT SENT.", plain.Count(len(out.Items), "item"), mode, undecided)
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
