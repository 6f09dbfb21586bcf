package guards

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/clipperhouse/uax29/v2/graphemes"

	"github.com/bskyguard/bskyguard/internal/richtext"
)

// phrase is the weight of two words, or of five characters without spaces.
const phrase = 5

// A word is a lower-case word or, in a script without spaces, one character.
type word struct {
	text     string
	clause   int // counts the punctuation before it
	unspaced bool
}

func (w word) weight() int {
	if w.unspaced {
		return 1
	}
	return 3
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
	var out []word
	clause, inWord := 0, false
	for it := graphemes.FromString(strings.ToLower(prose(text))); it.Next(); {
		g := it.Value()
		r, _ := utf8.DecodeRuneInString(g)
		switch {
		case r == '\'' || r == '’':
		case r >= utf8.RuneSelf && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar)):
			out, inWord = append(out, word{g, clause, true}), false
		case !unicode.IsLetter(r) && !unicode.IsNumber(r):
			inWord = false
			if r == '\n' || r == '\r' || r != '-' && !unicode.IsSpace(r) {
				clause++
			}
		case inWord:
			out[len(out)-1].text += g
		default:
			out, inWord = append(out, word{g, clause, false}), true
		}
	}
	return out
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
