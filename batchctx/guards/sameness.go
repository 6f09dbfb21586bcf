package guards

import (
	"fmt"
	"slices"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Opening refuses three or more addressed texts in one batch that all open the
// same way: with the same whole clause ("Thanks!", "なるほど、"), the same two
// words, or the same five characters of a script written without spaces (eight,
// if all are hiragana). Letter case, punctuation, emoji, links, tags and
// mentions are ignored.
type Opening struct{ _ struct{} }

// Name returns "opening".
func (Opening) Name() string { return "opening" }

// Check implements [batchctx.Guard].
func (Opening) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	return sameness(addressed(writes), "open", func([]word) {})
}

// Closing is [Opening] for the ends of the texts. A shared full stop, or a
// shared polite ending such as "です", is not enough.
type Closing struct{ _ struct{} }

// Name returns "closing".
func (Closing) Name() string { return "closing" }

// Check implements [batchctx.Guard].
func (Closing) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	return sameness(addressed(writes), "close", slices.Reverse)
}

// sameness compares the texts from the end that turn brings to the front.
func sameness(texts []batchctx.Write, verb string, turn func([]word)) (r batchctx.Result) {
	if len(texts) < pattern {
		r.Abstain(texts...)
		return r
	}
	var all [][]word
	for _, w := range texts {
		ws := words(w.Text)
		turn(ws)
		all = append(all, ws)
	}

	if !slices.ContainsFunc(all, func(ws []word) bool { return len(ws) > 0 }) {
		r.Abstain(texts...)
		return r
	}

	var shared []word
	wholeClause := false
	for i, w := range all[0] {
		if slices.ContainsFunc(all, func(ws []word) bool { return i >= len(ws) || ws[i].text != w.text }) {
			break
		}
		shared = append(shared, w)
		midClause := slices.ContainsFunc(all, func(ws []word) bool { return i+1 < len(ws) && ws[i+1].clause == ws[i].clause })
		wholeClause = wholeClause || !midClause
	}
	turn(shared)
	r.Note = fmt.Sprintf("shared %q", join(shared))
	if wholeClause || isPhrase(shared) {
		r.Refuse(fmt.Sprintf("%s all %s with %q; %[2]s at least one another way", names(texts), verb, join(shared)), texts...)
	} else {
		r.Pass(texts...)
	}
	return r
}
