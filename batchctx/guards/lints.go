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
	return lint(writes, func(w batchctx.Write) string {
		limit, _ := limits(w)
		if n := richtext.Length(w.Text); n*10 >= limit*9 {
			return fmt.Sprintf("is written up to the cap, %d of %d graphemes", n, limit)
		}
		return ""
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
	return lint(writes, func(w batchctx.Write) string {
		text := words(w.Text)
		for i, p := range phrases {
			if len(p) > 0 && len(p) <= len(text) && join(text[:len(p)]) == join(p) {
				return fmt.Sprintf("opens with %q", g.Phrases[i])
			}
		}
		return ""
	})
}

// ClosingQuestion is a lint for an addressed text that ends on a question.
type ClosingQuestion struct{ _ struct{} }

// Name returns "closing question".
func (ClosingQuestion) Name() string { return "closing question" }

// Check implements [batchctx.Guard].
func (ClosingQuestion) Check(writes []batchctx.Write, _ batchctx.Facts) batchctx.Result {
	return lint(writes, func(w batchctx.Write) string {
		text := prose(w.Text)
		lastWord := strings.LastIndexFunc(text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) })
		if strings.LastIndexAny(text, "?？؟") > lastWord {
			return "closes with a question"
		}
		return ""
	})
}

// lint measures every addressed text. A finding of "" is a pass.
func lint(writes []batchctx.Write, find func(batchctx.Write) string) (r batchctx.Result) {
	for _, w := range addressed(writes) {
		if finding := find(w); finding != "" {
			r.Refuse(w.String()+" "+finding, w)
		} else {
			r.Pass(w)
		}
	}
	return r
}
