package guards

import (
	"fmt"
	"slices"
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
		judge(&r, w, find(w), nil)
	}
	return r
}

// AltText is a lint for a post with an image or a video that has no alt text, which
// is all that a screen reader can tell of it.
type AltText struct{ _ struct{} }

// Name returns "alt text".
func (AltText) Name() string { return "alt text" }

const noAltText = " no description (alt text) for people who cannot see."

// Check implements [batchctx.Guard].
func (AltText) Check(writes []batchctx.Write, _ batchctx.Facts) (r batchctx.Result) {
	for _, w := range writes {
		var bare []int
		for i, image := range w.Images {
			if strings.TrimSpace(image.Alt) == "" {
				bare = append(bare, i+1)
			}
		}
		switch {
		case w.Video.CID != "" && strings.TrimSpace(w.Video.Alt) == "":
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for its video; say what it shows", w), "The video has", noAltText), w)
		case len(bare) == 1:
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for image %d; say what it shows", w, bare[0]), "Image ", bare[0], " has", noAltText), w)
		case len(bare) > 1:
			r.RefuseWith(*finding(fmt.Sprintf("%s has no alt text for images %s; say what they show", w, plain.List(bare)),
				"Images ", plain.List(bare), " have", noAltText), w)
		case operation.HasText(w.Kind):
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
		switch labelled, err := facts.OwnLabel(); {
		case err != nil:
			r.Fail(w, err)
		case labelled:
			r.Pass(w)
		default:
			r.RefuseWith(*finding(`the account does not label itself a bot, as Bluesky asks; add the self-label "bot" to its profile`,
				"Your account is not marked as automated, as Bluesky asks. You can mark it in the Bluesky app's settings."), w)
			return r // Once is enough, and a refusal before the first write stops them all.
		}
	}
	return r
}
