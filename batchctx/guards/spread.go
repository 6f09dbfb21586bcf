package guards

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// LengthSpread refuses three or more addressed texts that are all long and all
// about the same length, which is how a model pads toward a cap.
//
// A batch with one or two is measured together with the account's most recent
// batches of the last hour, added whole until there are three. With fewer than
// that it abstains.
type LengthSpread struct {
	Floor int     // a text this short or shorter passes the batch; 0 means 150
	Ratio float64 // longest ÷ shortest that passes the batch; 0 means 2

	_ struct{}
}

// Name returns "length spread".
func (LengthSpread) Name() string { return "length spread" }

// Validate reports a threshold under which the guard could never refuse.
func (g LengthSpread) Validate() error {
	if g.Floor < 0 || g.Floor >= richtext.MessageGraphemes {
		return fmt.Errorf("a Floor of %d is not between 1 and %d", g.Floor, richtext.MessageGraphemes-1)
	}
	if g.Ratio != 0 && (g.Ratio <= 1 || math.IsNaN(g.Ratio)) {
		return fmt.Errorf("a Ratio of %g is not more than 1", g.Ratio)
	}
	return nil
}

// Check implements [batchctx.Guard].
func (g LengthSpread) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	g.Floor, g.Ratio = cmp.Or(g.Floor, 150), cmp.Or(g.Ratio, 2)
	texts := addressed(writes)
	if len(texts) == 0 {
		return r
	}
	var own []int
	for _, w := range texts {
		own = append(own, richtext.Length(w.Text))
	}
	earlier := recentBatches(facts, pattern-len(own))
	all := withLengths(own, earlier)
	r.Note = fmt.Sprintf("lengths %v, floor %d, ratio %g", all, g.Floor, g.Ratio)

	switch {
	case len(all) < pattern:
		r.Abstain(texts...)
	case !g.padded(all):
		r.Pass(texts...)
	case len(earlier) == 0:
		r.Refuse(g.explain(texts, own, all), texts...)
	default:
		clears := g.clears(own, earlier)
		r.Refuse(g.explain(texts, own, all)+", or wait: this clears at "+plain.Time(clears), texts...)
		r.Violations[0].Clears = clears
	}
	return r
}

func (g LengthSpread) padded(lengths []int) bool {
	shortest, longest := slices.Min(lengths), slices.Max(lengths)
	return len(lengths) >= pattern && shortest > g.Floor && float64(longest) < g.Ratio*float64(shortest)
}

// clears returns when enough of the earlier texts will be an hour old.
func (g LengthSpread) clears(own []int, earlier []batchctx.Past) (at time.Time) {
	for g.padded(withLengths(own, earlier)) {
		oldest := len(earlier) - 1
		at, earlier = earlier[oldest].At.Add(time.Hour), earlier[:oldest]
	}
	return at
}

func (g LengthSpread) explain(texts []batchctx.Write, own, all []int) string {
	verb, which := "are", "one"
	if len(texts) == 1 {
		verb, which = "is", "it"
	}
	s := fmt.Sprintf("%s %s %s graphemes", names(texts), verb, plain.List(own))
	if earlier := all[len(own):]; len(earlier) > 0 {
		s += ", after " + plain.List(earlier) + " in the last hour"
	}
	// A ratio that fails must not round up to the one that passes.
	ratio := min(float64(slices.Max(all))/float64(slices.Min(all)), g.Ratio-0.01)
	return s + fmt.Sprintf(" (ratio %.2f, need %g); shorten %s to %d or fewer", ratio, g.Ratio, which, g.Floor)
}

// recentBatches returns the addressed texts of the newest batches, newest
// first, taking whole batches until it has at least need.
func recentBatches(facts batchctx.Facts, need int) []batchctx.Past {
	if need <= 0 {
		return nil
	}
	var batches []string
	var texts []batchctx.Past
	for p := range facts.Recent() {
		if !p.Addressed {
			continue
		}
		if !slices.Contains(batches, p.Batch) {
			if len(batches) == need {
				continue
			}
			batches = append(batches, p.Batch)
		}
		texts = append(texts, p)
	}
	for ; len(batches) > 1; batches = batches[:len(batches)-1] {
		oldest := batches[len(batches)-1]
		rest := slices.DeleteFunc(slices.Clone(texts), func(p batchctx.Past) bool { return p.Batch == oldest })
		if len(rest) < need {
			break
		}
		texts = rest
	}
	return texts
}

// withLengths returns own, then the lengths of earlier from the oldest on.
func withLengths(own []int, earlier []batchctx.Past) []int {
	all := slices.Clone(own)
	for _, p := range slices.Backward(earlier) {
		all = append(all, richtext.Length(p.Text))
	}
	return all
}
