package policy

import (
	"context"
	"fmt"
	"slices"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/lookup"
	"github.com/bskyguard/bskyguard/internal/operation"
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

// Needs returns the facts that are worth asking the platform for on behalf of a
// batch: those that some guard needs, whether it refuses or only observes.
func (p *Policy) Needs(tx *ledger.Tx, b *ledger.Batch) (needs batchctx.Need, _ error) {
	for _, g := range p.guards {
		isSilent, err := g.isSilent(tx, b)
		if err != nil {
			return 0, err
		}
		// A trial can end between the lookups and the check.
		if (g.mode != Off || !g.until.IsZero()) && !isSilent {
			needs |= g.needs()
		}
	}
	isReply := func(it ledger.Item) bool { return it.Read(b.Account).Kind == batchctx.KindReply }
	if needs&batchctx.NeedAncestors == 0 || !slices.ContainsFunc(b.Items, isReply) {
		return needs &^ batchctx.NeedAncestors, nil
	}
	hasOptOuts, err := tx.AnyOptOuts()
	if !hasOptOuts {
		needs &^= batchctx.NeedAncestors
	}
	return needs, err
}

// Gather looks up what p's guards and rules will ask about the writes that are due.
func (p *Policy) Gather(ctx context.Context, f *lookup.Finder, account syntax.DID, writes []batchctx.Write, due []int, needs batchctx.Need) lookup.Findings {
	var convos []string
	if p.rules.Needs.AnsweredTexts {
		needs |= batchctx.NeedParents
		for _, w := range writes {
			if w.Kind == batchctx.KindMessage && slices.Contains(due, w.Index) {
				convos = append(convos, w.Convo)
			}
		}
	}
	f.GatherForRules(ctx, p.rules.Needs.Handles, convos)
	return f.Gather(ctx, account, writes, due, needs)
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
	f := &facts{Check: c, tx: tx, policy: p, keys: make(map[string]bool, len(b.Items))}
	for i := range b.Items {
		f.keys[b.Items[i].Key] = true
	}
	for _, g := range p.At(tx.Now).guards {
		if !g.appliesTo(b) {
			continue
		}
		isSilent, err := g.isSilent(tx, b)
		if err != nil {
			return nil, nil, err
		}
		var said batchctx.Result
		if !isSilent {
			said = g.check(f)
		}
		results = append(results, g.resultOf(said, c))
	}
	if !b.Undo { // The rules are for the agent, and an undo is the owner's own.
		results = slices.Concat(results, p.runHouseRules(f), f.checkLeft(), f.checkRejected())
	}
	// A guard may have passed over a failed read.
	return results, f.unasked, tx.Err()
}

func (g guard) appliesTo(b *ledger.Batch) bool {
	switch g.Guard.(type) {
	case guards.Rate: // It is for an agent that runs away, and an undo clears up after one.
		return g.mode != Off && !b.Undo
	case guards.OncePerParent: // The agent may have said that a person will answer.
		return g.mode != Off && b.By == ""
	}
	return g.mode != Off
}

// isSilent reports whether g is the lint on the account's own label, and has nothing
// to say of b. That lint judges only one batch of an account. It judges that batch
// every time, since an item's receipt shows only its latest check.
func (g guard) isSilent(tx *ledger.Tx, b *ledger.Batch) (bool, error) {
	if _, isLabel := g.Guard.(guards.BotLabel); !isLabel || g.mode != Observe || !g.until.IsZero() {
		return false, nil
	}
	hasText := func(it ledger.Item) bool {
		return it.Action == operation.Message || it.Action != operation.Delete && it.Collection == operation.Posts
	}
	if !slices.ContainsFunc(b.Items, hasText) {
		return true, nil
	}
	if first, err := tx.BatchThatCheckedLabel(b.Account); err != nil || first != "" {
		return first != b.ID, err
	}
	// A program's first plain post is one request, and its tests may count on that.
	hasClaims, err := tx.HasClaims(b.Account)
	return !hasClaims && !slices.ContainsFunc(b.Views(b.All()), func(w batchctx.Write) bool { return w.Addressed }), err
}

// check turns a guard's panic into a failure to decide, so that a broken lint
// stops nothing and a broken guard stops everything.
func (g guard) check(f *facts) (r batchctx.Result) {
	defer func() {
		if v := recover(); v != nil {
			for _, w := range f.Writes {
				r.Fail(w, fmt.Errorf("the guard panicked: %v", v))
			}
		}
	}()
	return g.Check(slices.Clone(f.Writes), f)
}

// resultOf keeps what g said of the items that are due, as its mode has that count.
func (g guard) resultOf(said batchctx.Result, c Check) batchctx.Result {
	isDue := func(i int) bool { return slices.Contains(c.Due, i) }
	dueAmong := func(items []int) []int {
		return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(items))), func(i int) bool { return !isDue(i) })
	}
	// An index outside the batch is a guard's mistake, and must not lose its objection.
	counts := func(i int) bool { return i < 0 || i >= len(c.Batch.Items) || isDue(i) }

	r := batchctx.Result{
		Guard: g.name, Observed: g.mode == Observe, Note: said.Note,
		Measured: dueAmong(said.Measured), Abstained: dueAmong(said.Abstained),
	}
	for _, v := range abridged(said.Violations) {
		v.Guard = g.name
		switch {
		case len(v.Items) > 0 && !slices.ContainsFunc(v.Items, counts):
		case g.mode == Ask:
			r.Rulings = append(r.Rulings, batchctx.Ruling{Violation: v, Then: batchctx.ThenAsk})
		default:
			r.Violations = append(r.Violations, v)
		}
	}
	for _, u := range said.Undecided {
		if counts(u.Item) {
			r.Undecided = append(r.Undecided, u)
		}
	}
	return r
}

// maxViolations is how many of one guard's violations are kept for the same
// items. More would not help anyone redraft, and would fill the ledger.
const maxViolations = 5

// abridged returns one guard's violations, with a count in place of those that
// are past the limit.
func abridged(violations []batchctx.Violation) (kept []batchctx.Violation) {
	if len(violations) <= maxViolations {
		return violations
	}
	counts, last := map[string]int{}, map[string]int{}
	for _, v := range violations {
		items := fmt.Sprint(v.Items)
		if counts[items]++; counts[items] <= maxViolations {
			last[items], kept = len(kept), append(kept, v)
		}
	}
	for items, n := range counts {
		if n > maxViolations {
			kept[last[items]].Message += fmt.Sprintf(" (and %d more like these)", n-maxViolations)
		}
	}
	return kept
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
