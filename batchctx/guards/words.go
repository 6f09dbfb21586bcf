package guards

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// A word is a lower-case word or, in a script without spaces, one character.
type word struct {
	text       string
	start, end int // in the text, in bytes
	clause     int // counts the punctuation before it
	unspaced   bool
}

// isPhrase reports whether ws is long enough to be a choice of words: two words,
// or five characters without spaces. Hiragana alone needs eight, since Japanese
// writes its grammar in it.
func isPhrase(ws []word) bool {
	weight, grammar := 0, true
	for _, w := range ws {
		r, _ := utf8.DecodeRuneInString(w.text)
		grammar = grammar && unicode.Is(unicode.Hiragana, r)
		if w.unspaced {
			weight++
		} else {
			weight += 3
		}
	}
	if grammar {
		return weight >= 8
	}
	return weight >= 5
}

// prose blanks out links, tags and mentions, which a writer does not choose as
// a turn of phrase.
func prose(text string) string {
	b := []byte(text)
	for _, f := range richtext.Detect(text) {
		copy(b[f.Start:f.End], strings.Repeat(" ", f.End-f.Start))
	}
	return string(b)
}

func words(text string) []word {
	text = prose(text)
	var out []word
	clause, start := 0, -1 // start is where the word being read began
	for it := graphemes.FromString(text); it.Next(); {
		r, _ := utf8.DecodeRuneInString(it.Value())
		switch {
		case unspaced(r):
			out, start = append(out, word{start: it.Start(), end: it.End(), clause: clause, unspaced: true}), -1
		case start >= 0 && (inWord(r) || joins(r, text[it.End():])):
			out[len(out)-1].end = it.End()
		case inWord(r):
			out, start = append(out, word{start: it.Start(), end: it.End(), clause: clause}), it.Start()
		default:
			start = -1
			if r == '\n' || r == '\r' || r != '-' && r != '\'' && r != '’' && !unicode.IsSpace(r) {
				clause++
			}
		}
	}
	for i, w := range out {
		out[i].text = folded(text[w.start:w.end])
	}
	return out
}

func folded(text string) string { return strings.ReplaceAll(strings.ToLower(text), "’", "'") }

// markWords marks a run of words in w's text, given in either order.
func markWords(w batchctx.Write, run []word) []batchctx.Mark {
	first, last := run[0], run[len(run)-1]
	return w.Mark(min(first.start, last.start), max(first.end, last.end))
}

func unspaced(r rune) bool {
	return r >= utf8.RuneSelf && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func inWord(r rune) bool { return (unicode.IsLetter(r) || unicode.IsNumber(r)) && !unspaced(r) }

// joins reports whether r is inside a word, as in "it's", "1.26" and "9:00".
func joins(r rune, rest string) bool {
	next, _ := utf8.DecodeRuneInString(rest)
	return strings.ContainsRune("'’./_", r) && inWord(next) || strings.ContainsRune(",:", r) && unicode.IsDigit(next)
}

func join(ws []word) string {
	var b strings.Builder
	for i, w := range ws {
		if i > 0 && !w.unspaced && !ws[i-1].unspaced {
			b.WriteByte(' ')
		}
		b.WriteString(w.text)
	}
	return b.String()
}
