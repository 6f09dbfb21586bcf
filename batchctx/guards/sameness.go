package guards

import (
	"fmt"
	"slices"
	"time"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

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
