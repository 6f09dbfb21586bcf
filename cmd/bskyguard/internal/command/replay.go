package command

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/urfave/cli/v3"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/plain"
	policies "github.com/bskyguard/bskyguard/internal/policy"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// replayed is the outcome of replay.
type replayed struct {
	Batches     int `json:"batches"`
	WereRefused int `json:"wereRefused"`
	WouldRefuse int `json:"wouldRefuse"`
	// Undecided counts, by guard, the items that it cannot judge offline.
	Undecided map[string]int `json:"undecided"`
	Changed   []change       `json:"changed"`
	// Items are those that would end in another state, or that a rule would decide.
	Items []replayedItem `json:"items"`

	// Asked and WouldAsk count the owner's decisions. Days is the time from the first
	// batch to the last, and at least 1.
	Asked          int     `json:"asked"`
	WouldAsk       int     `json:"wouldAsk"`
	Days           float64 `json:"days"`
	WouldAskPerDay float64 `json:"wouldAskPerDay"`
	first          time.Time
}

type replayedItem struct {
	Batch  string           `json:"batch"`
	Sealed time.Time        `json:"sealed"`
	Was    ledgerfile.State `json:"was"`
	guardedxrpc.Prospect
	// Unsure is set if what could not run offline may well have decided otherwise.
	Unsure bool `json:"unsure,omitempty"`
}

// A change is a batch that the policy would have treated differently.
type change struct {
	Batch       string               `json:"batch"`
	Account     syntax.DID           `json:"account"`
	Sealed      time.Time            `json:"sealed"`
	WouldRefuse bool                 `json:"wouldRefuse"`
	Violations  []batchctx.Violation `json:"violations,omitempty"`
	Undecided   []string             `json:"undecided,omitempty"`
}

func (a *app) replay(ctx context.Context, _ *cli.Command) error {
	policy, err := a.choosePolicy(a.only)
	if err != nil {
		return err
	}
	out := replayed{Undecided: map[string]int{}, Changed: []change{}, Items: []replayedItem{}, Days: 1}
	err = guardedxrpc.ReplaySince(ctx, a.since, func(r guardedxrpc.Replayed) error {
		a.done.Add(1)
		if a.shows(r.Account) {
			out.add(r)
		}
		return nil
	}, append(policy.options, guardedxrpc.WithLedger(a.ledger))...)
	if err != nil {
		return err
	}
	a.printReplayed(out)
	return nil
}

func (out *replayed) add(r guardedxrpc.Replayed) {
	c := change{Batch: r.Batch, Account: r.Account, Sealed: r.Sealed, Violations: r.Violations()}
	for _, result := range r.Results {
		if n := len(result.Undecided); n > 0 && !result.Observed {
			out.Undecided[result.Guard] += n
			c.Undecided = append(c.Undecided, result.Guard)
		}
	}
	out.Batches++
	if r.WasRefused {
		out.WereRefused++
	}
	if c.WouldRefuse = len(c.Violations) > 0; c.WouldRefuse {
		out.WouldRefuse++
	}
	if c.WouldRefuse != r.WasRefused {
		out.Changed = append(out.Changed, c)
	}
	for i, p := range r.Prospects {
		unsure := slices.Contains(c.Undecided, policies.AllRules) || r.WasRefused && c.Undecided != nil
		out.addItem(replayedItem{r.Batch, r.Sealed, r.Were[i], p, unsure && p.State != ledgerfile.Refused})
	}
	if out.first.IsZero() {
		out.first = r.Sealed
	}
	out.Days = max(out.Days, r.Sealed.Sub(out.first).Hours()/24)
	out.WouldAskPerDay = float64(out.WouldAsk) / out.Days
}

func (out *replayed) addItem(it replayedItem) {
	if it.Gate {
		return
	}
	if it.Was == ledgerfile.AwaitingApproval {
		out.Asked++
	}
	if it.State == ledgerfile.AwaitingApproval {
		out.WouldAsk++
	}
	if it.State != it.Was || it.Causes != nil && it.State != ledgerfile.Refused {
		out.Items = append(out.Items, it)
	}
}

func (a *app) printReplayed(out replayed) {
	a.printJSON(out)
	were := map[ledgerfile.State]string{
		ledgerfile.Ready: "free to go", ledgerfile.Scheduled: "scheduled", ledgerfile.AwaitingApproval: "held for the owner", ledgerfile.Refused: "refused",
	}
	for _, it := range out.Items {
		would := it.String()
		if it.Unsure {
			would += ", as far as can be told offline"
		}
		a.print("%s batch %s, %s %d: %s; it was %s", it.Sealed.Format(time.RFC3339), it.Batch, it.Kind, it.Index+1, would, were[it.Was])
		if it.Text != "" {
			a.printLines("   | ", it.Text)
		}
	}
	for _, c := range out.Changed {
		switch when := c.Sealed.Format(time.RFC3339); {
		case c.WouldRefuse:
			a.print("%s batch %s passed, and would be refused", when, c.Batch)
		case c.Undecided != nil:
			a.print("%s batch %s was refused, and would pass unless %s objected", when, c.Batch, plain.List(c.Undecided))
		default:
			a.print("%s batch %s was refused, and would pass", when, c.Batch)
		}
		for _, v := range c.Violations {
			a.print("  %s", v)
		}
	}
	a.print("Batches replayed: %d. Refused then: %d. Refused by this policy: %d.", out.Batches, out.WereRefused, out.WouldRefuse)
	a.print("Decisions for the owner: %d, or %.1f a day over %.1f days. There were %d, or %.1f a day.",
		out.WouldAsk, out.WouldAskPerDay, out.Days, out.Asked, float64(out.Asked)/out.Days)
	for _, guard := range slices.Sorted(maps.Keys(out.Undecided)) {
		a.print("%s could not run offline on %s.", guard, plain.Count(out.Undecided[guard], "item"))
	}
}
