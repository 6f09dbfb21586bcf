package guards

import (
	"cmp"
	"errors"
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

// A habit chooses what the guards on style compare a batch's addressed texts
// with. If the batch has too few, that is the account's latest other ones.
type habit struct {
	own    []batchctx.Write
	window time.Duration
	// whole is true if several replies to one parent count as one text.
	whole bool
}

func validWindow(window time.Duration) error {
	if window < 0 {
		return errors.New("the Window is negative")
	}
	return nil
}

// others returns nothing for a batch that has enough of its own.
func (h habit) others(facts batchctx.Facts) (others []batchctx.Past) {
	// A test may call Check with no facts, to judge a batch alone.
	if n := h.countOwn().count; n == 0 || n >= fewestTexts || facts == nil {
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

// A textCount counts texts.
type textCount struct {
	count   int
	whole   bool
	parents map[syntax.ATURI]bool // whose further replies are no new text
}

func (t *textCount) add(parent syntax.ATURI) {
	if !t.parents[parent] {
		t.count++
	}
	t.parents[parent] = t.whole && parent != ""
}

func (h habit) countOwn() *textCount {
	t := &textCount{whole: h.whole, parents: map[syntax.ATURI]bool{}}
	for _, w := range h.own {
		t.add(w.Parent.URI)
	}
	return t
}

// latest returns the texts to compare the batch with: those of the newest
// batches in others, taken whole until there is enough. Both lists
// have the newest first.
func (h habit) latest(others []batchctx.Past) []batchctx.Past {
	t, batches := h.countOwn(), map[string]bool{}
	for i := 0; i < len(others) && t.count < fewestTexts; i++ {
		if batch := others[i].Batch; !batches[batch] {
			batches[batch] = true
			for _, p := range others[i:] {
				if p.Batch == batch {
					t.add(p.Parent)
				}
			}
		}
	}
	var taken []batchctx.Past
	for _, p := range others {
		if batches[p.Batch] || t.parents[p.Parent] {
			taken = append(taken, p)
		}
	}
	return taken
}

// clears returns when enough of the sent texts will have left the window for
// the batch to pass. It is zero if waiting does not help, since a draft counts
// for as long as it waits.
func (h habit) clears(others []batchctx.Past, refuses func(earlier []batchctx.Past) bool) (at time.Time) {
	for earlier := h.latest(others); refuses(earlier); earlier = h.latest(others) {
		sent := slices.DeleteFunc(earlier, func(p batchctx.Past) bool { return p.Waiting })
		if len(sent) == 0 {
			return time.Time{}
		}
		oldest := slices.MinFunc(sent, func(a, b batchctx.Past) int { return a.At.Compare(b.At) }).At
		at = oldest.Add(h.window)
		others = slices.DeleteFunc(slices.Clone(others), func(p batchctx.Past) bool { return !p.Waiting && !p.At.After(oldest) })
	}
	return at
}

// where says where the earlier texts are, to follow a list of them.
func (h habit) where(earlier []batchctx.Past) string {
	sent := "in the last " + plain.Duration(h.window)
	if h.window == time.Hour {
		sent = "in the last hour"
	}
	switch {
	case !slices.ContainsFunc(earlier, func(p batchctx.Past) bool { return p.Waiting }):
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

// Validate reports a negative Window.
func (g Opening) Validate() error { return validWindow(g.Window) }

// Check implements [batchctx.Guard].
func (g Opening) Check(writes []batchctx.Write, facts batchctx.Facts) batchctx.Result {
	return sameness{habit{own: addressed(writes), window: g.Window}, "open", func([]word) {}}.check(facts)
}

// Closing is [Opening] for the ends of the texts. A shared full stop, or a
// shared polite ending such as "です", is not enough.
type Closing struct {
	Window time.Duration // how far back sent texts count; 0 means that none does

	_ struct{}
}

// Name returns "closing".
func (Closing) Name() string { return "closing" }

// Validate reports a negative Window.
func (g Closing) Validate() error { return validWindow(g.Window) }

// Check implements [batchctx.Guard].
func (g Closing) Check(writes []batchctx.Write, facts batchctx.Facts) batchctx.Result {
	return sameness{habit{own: addressed(writes), window: g.Window}, "close", slices.Reverse[[]word]}.check(facts)
}

// sameness compares texts from the end that turn brings to the front.
type sameness struct {
	habit
	verb string
	turn func([]word)
}

func (s sameness) check(facts batchctx.Facts) (r batchctx.Result) {
	others := s.others(facts)
	earlier := s.latest(others)
	all := s.words(earlier)
	if all == nil {
		r.Abstain(s.own...)
		return r
	}
	shared, same := s.shared(all)
	phrase := join(shared)
	r.Note = fmt.Sprintf("shared %q", phrase)
	if !same {
		r.Pass(s.own...)
		return r
	}
	found := finding(fmt.Sprintf("%s all %s with %q; %[2]s at least one another way", names(s.own), s.verb, phrase),
		len(all), " answers in a row ", s.verb, " with “", phrase, "”, which reads as a machine's. If those words are meant, turn this check off in your policy.")
	for i, w := range s.own {
		found.Marks = append(found.Marks, markWords(w, all[i][:len(shared)])...)
	}
	var clears time.Time
	if len(earlier) > 0 {
		found.Message = fmt.Sprintf("%s and %s %s all %s with %q; %[4]s it another way",
			names(s.own), plain.Count(len(earlier), "text"), s.where(earlier), s.verb, phrase)
		clears = s.clears(others, func(earlier []batchctx.Past) bool {
			_, same := s.shared(s.words(earlier))
			return same
		})
	}
	r.RefuseWith(until(clears, found), s.own...)
	return r
}

// words returns the words of each text, or nil if there are too few texts or no
// words to compare.
func (s sameness) words(earlier []batchctx.Past) (all [][]word) {
	if len(s.own)+len(earlier) < fewestTexts {
		return nil
	}
	for _, w := range s.own {
		all = append(all, words(w.Text))
	}
	for _, p := range earlier {
		all = append(all, words(p.Text))
	}
	if !slices.ContainsFunc(all, func(ws []word) bool { return len(ws) > 0 }) {
		return nil
	}
	for _, ws := range all {
		s.turn(ws)
	}
	return all
}

// shared returns the words that all the texts have at their front, and whether
// those are enough to be a habit.
func (s sameness) shared(all [][]word) (shared []word, same bool) {
	if all == nil {
		return nil, false
	}
	wholeClause := false
	for i, w := range all[0] {
		if slices.ContainsFunc(all, func(ws []word) bool { return i >= len(ws) || ws[i].text != w.text }) {
			break
		}
		shared = append(shared, w)
		midClause := slices.ContainsFunc(all, func(ws []word) bool { return i+1 < len(ws) && ws[i+1].clause == ws[i].clause })
		wholeClause = wholeClause || !midClause
	}
	s.turn(shared)
	return shared, wholeClause || isPhrase(shared)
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
