package guards

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// LengthSpread refuses three or more addressed texts that are all long and all
// about the same length, which is how a model pads toward a cap.
//
// A batch with one or two is measured together with the account's latest
// batches, waiting or sent within Window, added whole until there are three.
// With fewer than that it abstains. Several replies to one post are one text.
type LengthSpread struct {
	Floor  int           // a text this short or shorter passes the batch; 0 means 150
	Ratio  float64       // longest ÷ shortest that passes the batch; 0 means 2
	Window time.Duration // how far back sent texts count; 0 means an hour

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
	return validWindow(g.Window)
}

// Check implements [batchctx.Guard].
func (g LengthSpread) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	g.Floor, g.Ratio = cmp.Or(g.Floor, 150), cmp.Or(g.Ratio, 2)
	h := habit{own: addressed(writes), window: cmp.Or(g.Window, time.Hour), whole: true}
	if len(h.own) == 0 {
		return r
	}
	others := h.others(facts)
	earlier := h.latest(others)
	all, own := lengths(h.own, earlier)
	r.Note = fmt.Sprintf("lengths %v, floor %d, ratio %g", all, g.Floor, g.Ratio)

	switch {
	case len(all) < fewestTexts:
		r.Abstain(h.own...)
	case !g.padded(all):
		r.Pass(h.own...)
	default:
		clears := h.clears(others, func(earlier []batchctx.Past) bool {
			all, _ := lengths(h.own, earlier)
			return g.padded(all)
		})
		r.RefuseWith(until(clears, finding(g.explain(h.own, all, own, h.where(earlier)),
			len(all), " answers in a row are all long, from ", slices.Min(all), " to ", slices.Max(all),
			" characters, which reads as padding. One of ", g.Floor, " or fewer would pass.")), h.own...)
	}
	return r
}

func (g LengthSpread) padded(lengths []int) bool {
	shortest, longest := slices.Min(lengths), slices.Max(lengths)
	return len(lengths) >= fewestTexts && shortest > g.Floor && float64(longest) < g.Ratio*float64(shortest)
}

func (g LengthSpread) explain(texts []batchctx.Write, all []int, own int, where string) string {
	verb, which := "are", "one"
	if len(texts) == 1 {
		verb, which = "is", "it"
	}
	s := fmt.Sprintf("%s %s %s graphemes", names(texts), verb, plain.List(all[:own]))
	if own < len(texts) {
		s += ", counting replies to one post as one text"
	}
	if earlier := all[own:]; len(earlier) > 0 {
		s += ", after " + plain.List(earlier) + " " + where
	}
	// A ratio that fails must not round up to the one that passes.
	ratio := min(float64(slices.Max(all))/float64(slices.Min(all)), g.Ratio-0.01)
	return s + fmt.Sprintf(" (ratio %.2f, need %g); shorten %s to %d or fewer", ratio, g.Ratio, which, g.Floor)
}

// lengths returns the length of each text: first the batch's, of which there
// are own, and then the earlier ones from the oldest on. Replies to one parent
// are added together.
func lengths(texts []batchctx.Write, earlier []batchctx.Past) (all []int, own int) {
	places := map[syntax.ATURI]int{}
	add := func(parent syntax.ATURI, text string) {
		if _, seen := places[parent]; !seen || parent == "" {
			places[parent], all = len(all), append(all, 0)
		}
		all[places[parent]] += richtext.Length(text)
	}
	for _, w := range texts {
		add(w.Parent.URI, w.Text)
	}
	own = len(all)
	for _, p := range slices.Backward(earlier) {
		add(p.Parent, p.Text)
	}
	return all, own
}
