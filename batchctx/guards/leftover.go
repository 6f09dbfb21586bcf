package guards

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/lexicon"
	"github.com/bskyguard/bskyguard/internal/operation"
)

// A leftover is a kind of thing that [Debris] or [Slip] finds in a text.
type leftover struct {
	what   string // completes "it holds"
	remedy string // for the model
}

// A pattern is one form of a leftover. If its first group takes part in a match,
// that is the leftover, and the rest is only its surroundings.
type pattern struct {
	leftover
	signs []string // a match holds one of them; none means that any text may match
	*regexp.Regexp
}

// matching returns a pattern of l. signs is a list with spaces between, which spares
// most texts the search.
func (l leftover) matching(signs, expr string) pattern {
	return pattern{l, strings.Fields(signs), regexp.MustCompile(expr)}
}

func (p pattern) mayMatch(text string) bool {
	return len(p.signs) == 0 || slices.ContainsFunc(p.signs, func(sign string) bool { return strings.Contains(text, sign) })
}

// A match is a leftover at the bytes [start, end) of a text.
type match struct {
	leftover
	start, end int
}

// namingWord follows a thing that the text talks about: "the <think> tag".
var namingWord = regexp.MustCompile(`(?i)^(?:\s*(?:and|or|/|\.\.\.|…)?\s*</?[\w:]+>)?[ -](?:tags?|tokens?|blocks?|elements?|markers?|sections?|entit(?:y|ies))\b`)

// restOfSentence follows a tag that is used as a word. One that leaked is at an edge
// of the text, or touches what it encloses.
var restOfSentence = regexp.MustCompile(`^,? \p{Ll}`)

// isOnlyNamed reports whether a text talks about the l between before and after.
func (l leftover) isOnlyNamed(before, after string) bool {
	isWord := l == modelTag && strings.HasSuffix(before, " ") && restOfSentence.MatchString(after)
	return isWord || namingWord.MatchString(after)
}

// firstMatch returns the first match of the first pattern that has one, apart from
// those that the text only names.
func firstMatch(patterns []pattern, text string) (match, bool) {
	for _, p := range patterns {
		if !p.mayMatch(text) {
			continue
		}
		for _, at := range p.FindAllStringSubmatchIndex(text, -1) {
			if len(at) > 2 && at[2] >= 0 {
				at = at[2:]
			}
			if !p.isOnlyNamed(text[:at[0]], text[at[1]:]) {
				return match{p.leftover, at[0], at[1]}, true
			}
		}
	}
	return match{}, false
}

// firstMatchInProse is [firstMatch] outside code and quotations.
func firstMatchInProse(patterns []pattern, text string) (match, bool) {
	if _, ok := firstMatch(patterns, text); !ok {
		return match{}, false // Most texts end here, before the search for quotations.
	}
	return firstMatch(patterns, withoutQuotations(text))
}

var (
	code = regexp.MustCompile("(?s)```.*?(?:```|$)|`[^`\n]+`")
	// A quotation opens at the start of a word, which an apostrophe does not.
	quotation = regexp.MustCompile(`(?m)(?:^|[\s(:])(?:["“„«][^"“”«»]+["”“»]|['‘][^'‘’\n]+['’]\B)|「[^」]+」|^>.+`)
)

// withoutQuotations returns text with code and quotations overwritten, byte for
// byte. Quotation marks around all of a text quote nothing: models add them.
func withoutQuotations(text string) string {
	overwrite := func(s string) string { return strings.Repeat("~", len(s)) }
	text = code.ReplaceAllStringFunc(text, overwrite)
	return quotation.ReplaceAllStringFunc(text, func(quoted string) string {
		if strings.TrimSpace(quoted) == strings.TrimSpace(text) && quoted[0] != '>' {
			return quoted
		}
		return overwrite(quoted)
	})
}

// A passage is a piece of writing that a write shows to its readers.
type passage struct {
	place string // such as "card's title", or "" for the text itself
	text  string
}

// These bound the search in a record that is far over the platform's limits.
const (
	maxPassage = 20_000 // bytes
	maxImages  = 20
)

func passagesOf(w batchctx.Write) []passage {
	if w.Kind == batchctx.KindRecord && lexicon.Knows(w.Collection) {
		return describedBy(w.Record)
	}
	if !operation.HasText(w.Kind) {
		return nil
	}
	all := []passage{{"", w.Text}, {"card's title", w.Card.Title}, {"card's description", w.Card.Description}, {"video's alt text", w.Video.Alt}}
	for i, image := range w.Images[:min(len(w.Images), maxImages)] {
		all = append(all, passage{fmt.Sprint("alt text for image ", i+1), image.Alt})
	}
	return all
}

// describedBy returns the name and description of a profile, a list or a feed.
func describedBy(record []byte) []passage {
	var fields struct {
		DisplayName string `json:"displayName"`
		Name        string `json:"name"`
		Description string `json:"description"`
	}
	if json.Unmarshal(record, &fields) != nil || fields.DisplayName+fields.Name+fields.Description == "" {
		return nil
	}
	return []passage{{"name", fields.DisplayName + fields.Name}, {"description", fields.Description}}
}

// firstLeftover words the first thing that find finds in the passages of w, or returns nil.
func firstLeftover(w batchctx.Write, passages []passage, find func(text string) (match, bool)) *batchctx.Violation {
	for _, p := range passages {
		if p.text == "" {
			continue
		}
		m, ok := find(p.text[:min(len(p.text), maxPassage)])
		if !ok {
			continue
		}
		words := strings.TrimSpace(p.text[m.start:m.end])
		if p.place != "" {
			return finding(fmt.Sprintf("%s holds %s in its %s, %.40q; %s", w, m.what, p.place, words, remedyOutsideText(m.leftover)),
				fmt.Sprintf("Its %s holds %s, “%.40s”. ", p.place, m.what, words), agentMustFix)
		}
		found := finding(fmt.Sprintf("%s holds %s, %.40q; %s", w, m.what, words, m.remedy),
			fmt.Sprintf("It holds %s, “%.40s”. %s", m.what, words, ownerRemedy(m.leftover)))
		found.Marks = w.Mark(m.start, m.end)
		return found
	}
	return nil
}

// isNoText reports whether l stands in place of a text, so that nothing is left without it.
func (l leftover) isNoText() bool { return l == silence || l == providerError || l == declining }

func remedyOutsideText(l leftover) string {
	if l.isNoText() {
		return "write that again, or leave it empty"
	}
	return l.remedy
}

func ownerRemedy(l leftover) string {
	if l.isNoText() {
		return "The agent probably did not mean to post anything."
	}
	return "Unless that is meant, the text needs correcting."
}
