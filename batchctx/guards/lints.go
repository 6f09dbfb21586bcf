package guards

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// NearCap is a lint for an addressed text that fills nine tenths or more of
// the platform's limit.
type NearCap struct{ _ struct{} }

// Name returns "near cap".
func (NearCap) Name() string { return "near cap" }

// Check implements [batchctx.Guard].
func (NearCap) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	return lint(writes, func(w batchctx.Write) *batchctx.Violation {
		limit := graphemeLimit(w)
		if n := richtext.Length(w.Text); n*10 >= limit*9 {
			return finding(fmt.Sprintf("%s is written up to the cap, %d of %d graphemes", w, n, limit),
				"It uses ", n, " of the ", limit, " characters allowed. A shorter answer may read better.")
		}
		return nil
	})
}

// StockOpening is a lint for an addressed text that opens with a stock phrase.
type StockOpening struct {
	// Phrases are matched without regard to case or punctuation. If nil, a
	// short English and Japanese list is used: "great question" and the like.
	Phrases []string

	_ struct{}
}

// Name returns "stock opening".
func (StockOpening) Name() string { return "stock opening" }

var stockOpenings = []string{
	"great question", "good question", "great point", "good point", "excellent point",
	"that's a great", "that's a really", "what a great", "thanks for sharing", "thank you for sharing",
	"you're absolutely right", "absolutely", "certainly", "I love this", "love this",
	"素晴らしい質問", "いい質問", "良い質問", "おっしゃる通り", "なるほど",
}

// Check implements [batchctx.Guard].
func (g StockOpening) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	if g.Phrases == nil {
		g.Phrases = stockOpenings
	}
	if !slices.ContainsFunc(writes, func(w batchctx.Write) bool { return w.Addressed }) {
		return batchctx.Result{}
	}
	var phrases [][]word
	for _, p := range g.Phrases {
		phrases = append(phrases, words(p))
	}
	return lint(writes, func(w batchctx.Write) *batchctx.Violation {
		text := words(w.Text)
		for i, p := range phrases {
			if len(p) > 0 && len(p) <= len(text) && join(text[:len(p)]) == join(p) {
				found := finding(fmt.Sprintf("%s opens with %q", w, g.Phrases[i]), "It opens with a stock phrase, “", g.Phrases[i], "”.")
				found.Marks = markWords(w, text[:len(p)])
				return found
			}
		}
		return nil
	})
}

// ClosingQuestion is a lint for an addressed text that ends on a question.
type ClosingQuestion struct{ _ struct{} }

// Name returns "closing question".
func (ClosingQuestion) Name() string { return "closing question" }

// Check implements [batchctx.Guard].
func (ClosingQuestion) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	return lint(writes, func(w batchctx.Write) *batchctx.Violation {
		text := prose(w.Text)
		lastWord := strings.LastIndexFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) })
		if strings.LastIndexAny(text, "?？؟") > lastWord {
			return finding(w.String()+" closes with a question", "It ends on a question, which invites another answer.")
		}
		return nil
	})
}

// lint measures every addressed text. A nil finding is a pass.
func lint(writes []batchctx.Write, find func(batchctx.Write) *batchctx.Violation) (r batchctx.Result) {
	for _, w := range addressed(writes) {
		judge(&r, find(w), w)
	}
	return r
}
