package ledgerfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/policy"
)

// Coverage is what one guard or lint made of a [Group]'s items. Guards run on an
// item several times, and only the latest run counts, so Measured, Abstained,
// NotApplicable, Undecided and NotRun add up to the group's Items.
type Coverage struct {
	Guard string `json:"guard"`
	Lint  bool   `json:"lint"` // it only ever observed

	Measured      int `json:"measured"`
	Abstained     int `json:"abstained"`
	NotApplicable int `json:"notApplicable"`
	Undecided     int `json:"undecided"` // a lookup failed
	NotRun        int `json:"notRun"`    // it was removed, or had yet to be added

	Refused int     `json:"refused"` // measured items that its refusals named
	Flagged int     `json:"flagged"` // the same, for findings that refuse nothing: a lint's, or a ruling
	Rate    float64 `json:"rate"`    // (Refused + Flagged) ÷ Measured, or 0

	// Callout is a warning, or "". In a report's Total it says that the guard
	// measured nothing while writes went out. In one of its Groups it says that
	// the guard measured nothing there, although writes went out of a kind that
	// it measured in another group.
	Callout string `json:"callout,omitempty"`
}

// reach is how far one run of a guard got with one item.
type reach string

const (
	measured      reach = "measured"
	abstained     reach = "abstained"
	notApplicable reach = "notApplicable"
	undecided     reach = "undecided"
)

func reachOf(r batchctx.Result, item int) reach {
	switch {
	case objects(r, item), rulesOn(r, item):
		return measured
	case slices.ContainsFunc(r.Undecided, func(u batchctx.Undecided) bool { return u.Item == item }):
		return undecided
	case slices.Contains(r.Measured, item):
		return measured
	case slices.Contains(r.Abstained, item):
		return abstained
	}
	return notApplicable
}

func objects(r batchctx.Result, item int) bool {
	return slices.ContainsFunc(r.Violations, func(v batchctx.Violation) bool { return ledger.Names(v, item) })
}

func rulesOn(r batchctx.Result, item int) bool {
	return slices.ContainsFunc(r.Rulings, func(ruling batchctx.Ruling) bool { return ledger.Names(ruling.Violation, item) })
}

// withEveryRule adds to one run's results those of the named rules that matched
// nothing. The ledger has a single result for all of them.
func withEveryRule(results []batchctx.Result, names []string) []batchctx.Result {
	i := slices.IndexFunc(results, func(r batchctx.Result) bool { return r.Guard == policy.AllRules })
	if i < 0 {
		return results
	}
	all := slices.Clone(results)
	for _, name := range names {
		if !slices.ContainsFunc(results, func(r batchctx.Result) bool { return r.Guard == name }) {
			all = append(all, batchctx.Result{Guard: name, Measured: results[i].Measured, Undecided: results[i].Undecided})
		}
	}
	return all
}

// guardTally is a Coverage in the making.
type guardTally struct {
	Coverage
	enforced bool
	kinds    map[batchctx.Kind]bool // that it measured
}

func (t *tally) guard(name string) *guardTally {
	if t.guards[name] == nil {
		t.guards[name] = &guardTally{Coverage: Coverage{Guard: name}, kinds: map[batchctx.Kind]bool{}}
	}
	return t.guards[name]
}

func (g *guardTally) add(r batchctx.Result, item int, kind batchctx.Kind) {
	g.enforced = g.enforced || !r.Observed
	g.Lint = !g.enforced
	switch reachOf(r, item) {
	case measured:
		g.Measured++
		g.kinds[kind] = true
	case abstained:
		g.Abstained++
	case notApplicable:
		g.NotApplicable++
	case undecided:
		g.Undecided++
	}
	switch {
	case rulesOn(r, item):
		g.Flagged++
	case !objects(r, item):
	case r.Observed:
		g.Flagged++
	default:
		g.Refused++
	}
}

// coverage lists every guard that total knows, so that one which never ran on
// t's items is not missed.
func (t *tally) coverage(total *tally) []Coverage {
	all := []Coverage{}
	for _, name := range slices.Sorted(maps.Keys(total.guards)) {
		c, everywhere := t.guard(name).Coverage, total.guards[name]
		c.Lint = everywhere.Lint
		c.NotRun = t.Items - c.Measured - c.Abstained - c.NotApplicable - c.Undecided
		out, missed := 0, t == total
		for kind, n := range t.out {
			out, missed = out+n, missed || everywhere.kinds[kind]
		}
		if c.Measured > 0 {
			c.Rate = float64(c.Refused+c.Flagged) / float64(c.Measured)
		} else if out > 0 && missed && !c.speaksOnce() && (t != total || !c.hadNothingToDo()) {
			c.Callout = plain.Line(fmt.Sprintf("%s measured nothing%s while %s went out: it %s", name, t.where, plain.Count(out, "write"), c.instead()))
		}
		all = append(all, c)
	}
	return all
}

// hadNothingToDo reports a built-in guard that applied to no item, as the repost
// guard does for an agent that never reposts. With a guard of the user's, the
// same may be a filter that hides everything from it.
func (c Coverage) hadNothingToDo() bool {
	b, err := policy.Find(c.Guard)
	return err == nil && b.Guard.Name() == c.Guard && c.Abstained+c.Undecided+c.NotRun == 0
}

// speaksOnce reports the lint that is meant to leave all batches but one alone.
func (c Coverage) speaksOnce() bool { return c.Lint && c.Guard == guards.BotLabel{}.Name() }

func (c Coverage) instead() string {
	var parts []string
	add := func(what string, n int) {
		if n > 0 {
			parts = append(parts, what+" "+plain.Count(n, "item"))
		}
	}
	add("abstained on", c.Abstained)
	add("did not apply to", c.NotApplicable)
	add("could not decide", c.Undecided)
	add("did not run on", c.NotRun)
	return strings.Join(parts, ", ")
}
