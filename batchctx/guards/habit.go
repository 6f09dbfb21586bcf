package guards

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// fewestTexts is the fewest texts that can show a habit.
const fewestTexts = 3

// A habit is what the guards on style look for in a batch's addressed texts. If the
// batch has too few, they compare it with the account's latest other ones.
type habit struct {
	own    []batchctx.Write
	window time.Duration
	// whole is true if several replies to one parent count as one text.
	whole bool
}

// check returns what measure makes of the batch and the earlier texts that it needs.
// A refusal clears when enough of the sent ones will have left the window for measure
// to pass the batch. A draft counts for as long as it waits.
func (h habit) check(facts batchctx.Facts, measure func(earlier []batchctx.Past) batchctx.Result) batchctx.Result {
	if len(h.own) == 0 {
		return batchctx.Result{}
	}
	others := h.others(facts)
	earlier := h.latest(others)
	r := measure(earlier)
	for r.Violations != nil {
		sent := slices.DeleteFunc(earlier, isWaiting)
		if len(sent) == 0 {
			break
		}
		oldest := sent[len(sent)-1].At
		others = slices.DeleteFunc(others, func(p batchctx.Past) bool { return !p.Waiting && !p.At.After(oldest) })
		if earlier = h.latest(others); measure(earlier).Violations == nil {
			until(oldest.Add(h.window), &r.Violations[0])
			break
		}
	}
	return r
}

func isWaiting(p batchctx.Past) bool { return p.Waiting }

// others returns the account's other texts, newest first, unless the batch has enough.
func (h habit) others(facts batchctx.Facts) (others []batchctx.Past) {
	// A test may call Check with no facts, to judge a batch alone.
	if h.hasEnough(nil) || facts == nil {
		return nil
	}
	// One stock answer to several people is meant, and is a single text.
	seen := map[string]bool{}
	for _, w := range h.own {
		seen[withoutHandles(w.Text)] = true
	}
	for _, p := range facts.Texts(h.window) {
		text := withoutHandles(p.Text)
		if !seen[text] {
			others = append(others, p)
		}
		seen[text] = true
	}
	return others
}

// withoutHandles returns the words of text that name no account.
func withoutHandles(text string) string {
	return strings.Join(slices.DeleteFunc(strings.Fields(text), func(field string) bool {
		_, err := syntax.ParseHandle(strings.TrimFunc(field, unicode.IsPunct))
		return err == nil
	}), " ")
}

func (h habit) hasEnough(earlier []batchctx.Past) bool {
	if !h.whole {
		return len(h.own)+len(earlier) >= fewestTexts
	}
	all, _ := lengths(h.own, earlier)
	return len(all) >= fewestTexts
}

// latest returns those of others to compare the batch with: the newest batches, each
// taken whole until there are enough texts, and any other part of those texts.
func (h habit) latest(others []batchctx.Past) (taken []batchctx.Past) {
	batches, parents := map[string]bool{}, map[syntax.ATURI]bool{}
	for i := 0; i < len(others) && !h.hasEnough(taken); i++ {
		batches[others[i].Batch] = true
		taken = slices.DeleteFunc(slices.Clone(others), func(p batchctx.Past) bool { return !batches[p.Batch] })
	}
	for _, w := range h.own {
		parents[w.Parent.URI] = h.whole && w.Parent.URI != ""
	}
	for _, p := range taken {
		parents[p.Parent] = h.whole && p.Parent != ""
	}
	return slices.DeleteFunc(slices.Clone(others), func(p batchctx.Past) bool { return !batches[p.Batch] && !parents[p.Parent] })
}

// where says where the earlier texts are, to follow a list of them.
func (h habit) where(earlier []batchctx.Past) string {
	sent := "in the last " + plain.Duration(h.window)
	if h.window == time.Hour {
		sent = "in the last hour"
	}
	switch {
	case !slices.ContainsFunc(earlier, isWaiting):
		return sent
	case slices.ContainsFunc(earlier, func(p batchctx.Past) bool { return !p.Waiting }):
		return "waiting or sent " + sent
	}
	return "waiting to be sent"
}

// Opening refuses three or more addressed texts that all open the same way:
// with the same whole clause ("Thanks!", "なるほど、"), the same two words, or the
// same five characters of a script written without spaces (eight, if all are
// hiragana). Letter case, punctuation, emoji, links, tags and mentions are
// ignored.
//
// A batch with one or two is compared with the account's latest batches, waiting
// or sent within Window, added whole until there are three.
type Opening struct {
	Window time.Duration // how far back sent texts count; 0 means that none does

	_ struct{}
}

// Name returns "opening".
func (Opening) Name() string { return "opening" }

// Check implements [batchctx.Guard].
func (g Opening) Check(writes []batchctx.Write, facts batchctx.Facts) batchctx.Result {
	s := sameness{habit{own: addressed(writes), window: g.Window}, "open", func([]word) {}}
	return s.check(facts, s.measure)
}

// Closing is [Opening] for the ends of the texts. A shared full stop, or a
// shared polite ending such as "です", is not enough.
type Closing struct {
	Window time.Duration // how far back sent texts count; 0 means that none does

	_ struct{}
}

// Name returns "closing".
func (Closing) Name() string { return "closing" }

// Check implements [batchctx.Guard].
func (g Closing) Check(writes []batchctx.Write, facts batchctx.Facts) batchctx.Result {
	s := sameness{habit{own: addressed(writes), window: g.Window}, "close", slices.Reverse[[]word]}
	return s.check(facts, s.measure)
}

// sameness compares texts from the end that turn brings to the front.
type sameness struct {
	habit
	verb string
	turn func([]word)
}

func (s sameness) measure(earlier []batchctx.Past) (r batchctx.Result) {
	all := s.words(earlier)
	if !slices.ContainsFunc(all, func(ws []word) bool { return len(ws) > 0 }) {
		r.Abstain(s.own...)
		return r
	}
	shared, isWholeClause := s.shared(all)
	phrase := join(shared)
	r.Note = fmt.Sprintf("shared %q", phrase)
	if !isWholeClause && !isPhrase(shared) {
		r.Pass(s.own...)
		return r
	}
	texts, which := names(s.own), "at least one"
	if len(earlier) > 0 {
		texts, which = fmt.Sprintf("%s and %s %s", texts, plain.Count(len(earlier), "text"), s.where(earlier)), "it"
	}
	found := finding(fmt.Sprintf("%s all %s with %q; %[2]s %[4]s another way", texts, s.verb, phrase, which),
		len(all), " answers in a row ", s.verb, " with “", phrase, "”, which reads as a machine's. If those words are meant, turn this check off in your policy.")
	for i, w := range s.own {
		found.Marks = append(found.Marks, markWords(w, all[i][:len(shared)])...)
	}
	r.RefuseWith(*found, s.own...)
	return r
}

// words returns the turned words of each text, or nil if there are too few texts.
func (s sameness) words(earlier []batchctx.Past) (all [][]word) {
	if !s.hasEnough(earlier) {
		return nil
	}
	for _, w := range s.own {
		all = append(all, words(w.Text))
	}
	for _, p := range earlier {
		all = append(all, words(p.Text))
	}
	for _, ws := range all {
		s.turn(ws)
	}
	return all
}

// shared returns the words that all the texts have at their front, and whether
// those hold a whole clause of each.
func (s sameness) shared(all [][]word) (shared []word, wholeClause bool) {
	for i, w := range all[0] {
		if slices.ContainsFunc(all, func(ws []word) bool { return i >= len(ws) || ws[i].text != w.text }) {
			break
		}
		shared = append(shared, w)
		midClause := slices.ContainsFunc(all, func(ws []word) bool { return i+1 < len(ws) && ws[i+1].clause == ws[i].clause })
		wholeClause = wholeClause || !midClause
	}
	s.turn(shared)
	return shared, wholeClause
}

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
	if g.Floor >= richtext.MessageGraphemes {
		return fmt.Errorf("a Floor of %d is not between 1 and %d", g.Floor, richtext.MessageGraphemes-1)
	}
	if g.Ratio != 0 && (g.Ratio <= 1 || math.IsNaN(g.Ratio)) {
		return fmt.Errorf("a Ratio of %g is not more than 1", g.Ratio)
	}
	return nil
}

// Check implements [batchctx.Guard].
func (g LengthSpread) Check(writes []batchctx.Write, facts batchctx.Facts) batchctx.Result {
	g.Floor, g.Ratio = cmp.Or(g.Floor, 150), cmp.Or(g.Ratio, 2)
	h := habit{own: addressed(writes), window: cmp.Or(g.Window, time.Hour), whole: true}
	return h.check(facts, func(earlier []batchctx.Past) (r batchctx.Result) {
		all, own := lengths(h.own, earlier)
		r.Note = fmt.Sprintf("lengths %v, floor %d, ratio %g", all, g.Floor, g.Ratio)
		switch shortest, longest := slices.Min(all), slices.Max(all); {
		case len(all) < fewestTexts:
			r.Abstain(h.own...)
		case shortest <= g.Floor || float64(longest) >= g.Ratio*float64(shortest):
			r.Pass(h.own...)
		default:
			r.RefuseWith(*finding(g.explain(h.own, all, own, h.where(earlier)),
				len(all), " answers in a row are all long, from ", shortest, " to ", longest,
				" characters, which reads as padding. One of ", g.Floor, " or fewer would pass."), h.own...)
		}
		return r
	})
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
