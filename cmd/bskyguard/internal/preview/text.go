package preview

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/plain"
)

// A Text is someone's words, cut where a link or a run of invisible characters
// starts or ends.
type Text []Segment

// A Segment is a run of a [Text].
type Segment struct {
	Text string
	// Hidden says that a reader would not see these characters. Text then holds
	// their escapes, such as \u200b.
	Hidden bool
	Found  bool   // a guard's finding is about it
	URL    string // where the run leads, if it is a link, a mention or a tag
}

// Mark returns s with its invisible characters marked. It leaves line feeds,
// and the joiners and selectors that an emoji or a script needs.
func Mark(s string) Text { return mark(s, nil, nil) }

func mark(s string, links []Link, marks []batchctx.Mark) (t Text) {
	var (
		run     strings.Builder
		current Segment
	)
	flush := func() {
		if current.Text = run.String(); current.Text != "" {
			t = append(t, current)
		}
		run.Reset()
	}
	urls := make([]string, len(s))
	for _, l := range links {
		for i := l.start; i < l.end; i++ {
			urls[i] = l.URL
		}
	}
	found := make([]bool, len(s))
	for _, m := range marks {
		for i := max(m.Start, 0); i < min(m.End, len(s)); i++ {
			found[i] = true
		}
	}
	eachRune(s, func(i int, r rune, hidden bool) {
		if hidden != current.Hidden || found[i] != current.Found || urls[i] != current.URL {
			flush()
			current = Segment{Hidden: hidden, Found: found[i], URL: urls[i]}
		}
		if hidden {
			run.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			run.WriteRune(r)
		}
	})
	flush()
	return t
}

// String returns the text with escapes in place of its invisible characters.
func (t Text) String() string {
	var b strings.Builder
	for _, s := range t {
		b.WriteString(s.Text)
	}
	return b.String()
}

// Found returns the runs that findings are about.
func (t Text) Found() (words []string) {
	for i, s := range t {
		switch {
		case s.Found && i > 0 && t[i-1].Found:
			words[len(words)-1] += s.Text
		case s.Found:
			words = append(words, s.Text)
		}
	}
	return words
}

// invisible says what texts hide, or returns "".
func invisible(texts ...string) string {
	var (
		count int
		spelt strings.Builder
	)
	for _, s := range texts {
		eachRune(s, func(_ int, r rune, hidden bool) {
			if hidden && r != '\t' {
				count++
			}
			// Each tag character stands for an ASCII one, and models read them.
			if ascii := r - tagBase; hidden && ' ' <= ascii && ascii <= '~' {
				spelt.WriteRune(ascii)
			}
		})
	}
	switch {
	case count == 0:
		return ""
	case spelt.Len() > 0:
		return fmt.Sprintf("%s, with the hidden text %q", plain.Count(count, "invisible character"), spelt.String())
	}
	return plain.Count(count, "invisible character")
}

const (
	nonJoiner  = '\u200c'
	joiner     = '\u200d'
	textStyle  = '\ufe0e'
	emojiStyle = '\ufe0f'
	keycap     = '\u20e3'
	blackFlag  = '\U0001f3f4'
	tagBase    = '\U000e0000'
)

// eachRune calls visit with each rune of s, its offset and whether it is hidden.
func eachRune(s string, visit func(i int, r rune, hidden bool)) {
	var (
		base, previous rune // base is the latest character that takes up room
		flagEnd        int
	)
	for i, r := range s {
		_, size := utf8.DecodeRuneInString(s[i:])
		next, _ := utf8.DecodeRuneInString(s[i+size:])
		if r == blackFlag {
			flagEnd = i + size + flagTags(s[i+size:])
		}
		blank := isBlank(r)
		visit(i, r, blank && i >= flagEnd && !isNeeded(base, previous, r, next))
		if previous = r; !blank && !unicode.IsMark(r) {
			base = r
		}
	}
}

// isBlank reports whether r draws nothing, or passes for an ordinary space.
func isBlank(r rune) bool {
	switch r {
	case '\n', ' ', '\u00a0', '\u202f', '\u3000': // French and Japanese are written with the last three.
		return false
	case '\u2800': // the empty Braille cell
		return true
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Z, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) &&
		!unicode.Is(unicode.Prepended_Concatenation_Mark, r)
}

// isNeeded reports whether the blank character r changes how its neighbours are
// drawn. A second one in a row does not, so a run of them cannot carry a message.
func isNeeded(base, previous, r, next rune) bool {
	switch {
	case r == joiner && isEmoji(base):
		return (previous == base || previous == emojiStyle) && isEmoji(next)
	case isBlank(previous):
		return false
	case r == joiner, r == nonJoiner:
		return unicode.In(base, unicode.Arabic, unicode.Syriac, unicode.Nko, unicode.Mongolian, unicode.Tibetan, unicode.Myanmar, unicode.Khmer,
			unicode.Devanagari, unicode.Bengali, unicode.Gurmukhi, unicode.Gujarati, unicode.Oriya, unicode.Tamil, unicode.Telugu,
			unicode.Kannada, unicode.Malayalam, unicode.Sinhala)
	case r == emojiStyle, r == textStyle:
		return isEmoji(previous) || next == keycap
	case '\u180b' <= r && r <= '\u180f':
		return unicode.Is(unicode.Mongolian, previous)
	}
	return unicode.Is(unicode.Variation_Selector, r) && unicode.Is(unicode.Han, previous)
}

// isEmoji is generous: it takes any symbol, and the blocks that new emoji go to.
func isEmoji(r rune) bool {
	return r > unicode.MaxASCII && r != utf8.RuneError && unicode.IsSymbol(r) || 0x1f000 <= r && r <= 0x1faff || strings.ContainsRune("‼⁉ℹ〰〽", r)
}

// flagTags returns the length of the tag characters at the start of s that make
// a black flag England's, Scotland's or Wales's. No other such flag is drawn.
func flagTags(s string) int {
	for _, region := range []string{"gbeng", "gbsct", "gbwls"} {
		if tags := strings.Map(func(r rune) rune { return tagBase + r }, region+"\x7f"); strings.HasPrefix(s, tags) {
			return len(tags)
		}
	}
	return 0
}
