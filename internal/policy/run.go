package policy

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

// Run shows every guard the writes of b, and returns what each said of those
// that are due.
func (p *Policy) Run(tx *journal.Tx, b *journal.Batch, writes []batchctx.Write, due []int, found lookup.Findings) []batchctx.Result {
	f := newFacts(tx, b, writes, found)
	isDue := make([]bool, len(b.Items))
	for _, i := range due {
		isDue[i] = true
	}
	// An index outside the batch is a guard's mistake, and must not lose its objection.
	counts := func(i int) bool { return i < 0 || i >= len(isDue) || isDue[i] }

	results := make([]batchctx.Result, len(p.rules))
	for n, rule := range p.rules {
		raw := check(rule, writes, f)
		r := batchctx.Result{
			Guard: rule.Name(), Observed: rule.observed, Note: raw.Note,
			Measured: among(raw.Measured, isDue), Abstained: among(raw.Abstained, isDue),
		}
		for _, v := range raw.Violations {
			if v.Guard = r.Guard; len(v.Items) == 0 || slices.ContainsFunc(v.Items, counts) {
				r.Violations = append(r.Violations, v)
			}
		}
		for _, u := range raw.Undecided {
			if counts(u.Item) {
				r.Undecided = append(r.Undecided, u)
			}
		}
		results[n] = r
	}
	return results
}

// check turns a guard's panic into a failure to decide, so that a broken lint
// stops nothing and a broken guard stops everything.
func check(g batchctx.Guard, writes []batchctx.Write, f batchctx.Facts) (r batchctx.Result) {
	defer func() {
		if v := recover(); v != nil {
			for _, w := range writes {
				r.Fail(w, fmt.Errorf("the guard panicked: %v", v))
			}
		}
	}()
	return g.Check(slices.Clone(writes), f)
}

func among(items []int, isDue []bool) []int {
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	return slices.DeleteFunc(items, func(i int) bool { return i < 0 || i >= len(isDue) || !isDue[i] })
}

// Undecided returns why a guard in force could not judge an item, or nil.
func Undecided(results []batchctx.Result) error {
	for _, r := range results {
		if !r.Observed && len(r.Undecided) > 0 {
			return fmt.Errorf("%s cannot judge item %d: %w", r.Guard, r.Undecided[0].Item+1, r.Undecided[0])
		}
	}
	return nil
}
