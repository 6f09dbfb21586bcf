package guards

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/plain"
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
	return lint(writes, func(w batchctx.Write) *batchctx.Violation {
		text := words(w.Text)
		for _, phrase := range g.Phrases {
			if len(text) == 0 || !strings.Contains(folded(phrase), text[0].text) {
				continue // which spares reading the words of most phrases
			}
			if p := words(phrase); len(p) > 0 && len(p) <= len(text) && join(text[:len(p)]) == join(p) {
				return marked(markWords(w, text[:len(p)]), finding(fmt.Sprintf("%s opens with %q", w, phrase), "It opens with a stock phrase, “", phrase, "”."))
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
		judge(&r, w, nil, find(w))
	}
	return r
}

// AltText is a lint for a post with an image or a video that has no alt text, which
// is all that a screen reader can tell of it.
type AltText struct{ _ struct{} }

// Name returns "alt text".
func (AltText) Name() string { return "alt text" }

// Check implements [batchctx.Guard].
func (AltText) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		var bare []string
		for i, image := range w.Images {
			if strings.TrimSpace(image.Alt) == "" {
				bare = append(bare, fmt.Sprint("image ", i+1))
			}
		}
		if w.Video.CID != "" && strings.TrimSpace(w.Video.Alt) == "" {
			bare = append(bare, "its video")
		}
		if bare != nil {
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for %s; say what it shows", w, plain.List(bare)),
				"People who cannot see get no description (alt text) of ", plain.List(bare), "."), w)
		} else if operation.HasText(w.Kind) {
			r.Pass(w)
		}
	}
	return r
}

// BotLabel is a lint for an account that posts or messages, and whose profile lacks
// the self-label "bot" that Bluesky asks automated accounts to set. While it is only
// observed it judges one batch of each account, so the owner is told once.
type BotLabel struct{ _ struct{} }

// Name returns "bot label".
func (BotLabel) Name() string { return "bot label" }

// Check implements [batchctx.Guard].
func (BotLabel) Check(writes []batchctx.Write, facts batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		if !operation.HasText(w.Kind) {
			continue
		}
		labelled, err := facts.OwnLabel()
		if err == nil && !labelled {
			r.RefuseWith(*finding(`the account does not label itself a bot, as Bluesky asks; add the self-label "bot" to its profile`,
				"Your account is not marked as automated, as Bluesky asks. You can mark it in the Bluesky app's settings."), w)
			break // Once is enough, and a refusal before the first write stops them all.
		}
		judge(&r, w, err)
	}
	return r
}
