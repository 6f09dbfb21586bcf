package policy

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
)

// A Check is one question to the guards.
type Check struct {
	Batch  *ledger.Batch
	Writes []batchctx.Write // all that the guards see
	Due    []int            // the items that they are asked about
	// Leaving lists the items that are about to be claimed, if any are.
	Leaving []int
	// Sealing is set if Batch is not yet in the ledger. Only then do other drafts
	// count against it, so that a later draft cannot undo what the owner decided.
	Sealing bool

	lookup.Findings
	// Since holds what is known to have happened after earlier writes.
	Since map[lookup.Sent]lookup.Since
}

// Run shows every guard the writes, and returns what each said of those that are
// due. If unasked is not nil, the results depend on what has happened after those
// earlier writes: add that to c.Since, and run it again.
func (p *Policy) Run(tx *ledger.Tx, c Check) (results []batchctx.Result, unasked []lookup.Sent, _ error) {
	b := c.Batch
	edits, err := tx.EditedWrites(b)
	if err != nil {
		return nil, nil, err
	}
	if edits != nil {
		c.Writes = slices.SortedFunc(slices.Values(append(edits, c.Writes...)), func(a, b batchctx.Write) int { return a.Index - b.Index })
	}
	f := newFacts(tx, c)
	f.credentials, f.asksOwner = p.credentials, p.Approval != ApproveNone
	isDue := make([]bool, len(b.Items))
	for _, i := range c.Due {
		isDue[i] = true
	}
	// An index outside the batch is a guard's mistake, and must not lose its objection.
	counts := func(i int) bool { return i < 0 || i >= len(isDue) || isDue[i] }

	for _, rule := range p.At(tx.Now).rules {
		// The rate guard is for an agent that runs away, and an undo clears up after one.
		if rule.mode == Off || b.Undo && rule.isBuiltin() && rule.name == (guards.Rate{}).Name() {
			continue
		}
		isSilent, err := rule.isSilent(tx, b)
		if err != nil {
			return nil, nil, err
		}
		if _, isOnce := rule.Guard.(guards.OncePerParent); isOnce && b.By != "" {
			continue // The agent may have said that a person will answer.
		}
		var raw batchctx.Result
		if !isSilent {
			raw = check(rule, c.Writes, f)
		}
		r := batchctx.Result{
			Guard: rule.name, Observed: rule.mode == Observe, Note: raw.Note,
			Measured: among(raw.Measured, isDue), Abstained: among(raw.Abstained, isDue),
		}
		for _, v := range raw.Violations {
			if v.Guard = r.Guard; len(v.Items) == 0 || slices.ContainsFunc(v.Items, counts) {
				r.Violations = append(r.Violations, v)
			}
		}
		r.Violations = abridged(r.Violations)
		if rule.mode == Ask {
			for _, v := range r.Violations {
				r.Rulings = append(r.Rulings, batchctx.Ruling{Violation: v, Then: batchctx.ThenAsk})
			}
			r.Violations = nil
		}
		for _, u := range raw.Undecided {
			if counts(u.Item) {
				r.Undecided = append(r.Undecided, u)
			}
		}
		results = append(results, r)
	}
	if !b.Undo { // The rules are for the agent, and an undo is the owner's own.
		results = slices.Concat(results, p.runHouseRules(f), f.checkLeft())
	}
	// A guard may have passed over a failed read.
	return results, f.unasked, tx.Err()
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
