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
)

func (a *app) replayCommand() *cli.Command {
	return &cli.Command{
		Name: "replay", Usage: "show what a policy would have refused, from the history and offline", Action: a.replay,
		Flags: append(guardFlags(), sinceFlag()),
	}
}

// replayed is the outcome of replay.
type replayed struct {
	Batches     int `json:"batches"`
	WereRefused int `json:"wereRefused"`
	WouldRefuse int `json:"wouldRefuse"`
	// Undecided counts, by guard, the items that it cannot judge offline.
	Undecided map[string]int `json:"undecided"`
	Changed   []change       `json:"changed"`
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

func (a *app) replay(ctx context.Context, cmd *cli.Command) error {
	opts, err := policy(cmd)
	if err != nil {
		return err
	}
	from, err := since(cmd)
	if err != nil {
		return err
	}
	if err := a.open(ctx, mustExist); err != nil {
		return err
	}
	out := replayed{Undecided: map[string]int{}, Changed: []change{}}
	p := a.progress("replaying batches")
	err = guardedxrpc.ReplaySince(ctx, from, func(r guardedxrpc.Replayed) error {
		p.done.Add(1)
		out.add(r)
		return nil
	}, append(opts, guardedxrpc.WithLedger(a.ledger))...)
	if p.stop(); err != nil {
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
}

func (a *app) printReplayed(out replayed) {
	if a.json {
		a.printJSON(out)
		return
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
	for _, guard := range slices.Sorted(maps.Keys(out.Undecided)) {
		a.print("%s could not run offline on %s.", guard, plain.Count(out.Undecided[guard], "item"))
	}
}
