package houserules

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/bskyguard/bskyguard/internal/lazy"
)

// maxPhraseTokens bounds the work at each word of a text.
const maxPhraseTokens = 50

// A dictionary finds the words and phrases of many lists in one pass over a
// text. It is a trie of their tokens, whose root is node 0.
type dictionary struct {
	next  map[edge]int
	ends  map[int][]listID // the lists with a phrase that ends at a node
	lists listID
}

type edge struct {
	from  int
	token string
}

// A listID names one list of a dictionary. No list has the ID 0.
type listID int

// listSeparator matches what people put between the words of a list, but not the comma of 1,000.
var listSeparator = lazy.Regexp(`[;|、\x{61b}\r\n]|(?:^|\PN)[,\x{60c}]|[,\x{60c}](?:\PN|$)`)

// A single quotation mark with no partner may be an apostrophe.
const (
	doubleQuoteMarks = `"“”„«»「」『』`
	quoteMarks       = doubleQuoteMarks + `'‘’‚‹›`
)

// strayQuotes matches quotation marks round a phrase, between two, or unpaired at one end.
var strayQuotes = lazy.Regexp(fmt.Sprintf(`^[%[1]s].*[%[1]s]$|[%[1]s]\s*[%[1]s]\S|^[%[2]s][^%[1]s]*$|^[^%[1]s]*\pL[%[2]s]$`, quoteMarks, doubleQuoteMarks))

func (d *dictionary) add(phrases []string) (listID, error) {
	if phrases == nil {
		return 0, nil
	}
	if d.next == nil {
		d.next, d.ends = map[edge]int{}, map[int][]listID{}
	}
	d.lists++
	for _, phrase := range phrases {
		seen := strings.TrimSpace(asSeen(phrase).text)
		tokens := tokenize(seen)
		if len(tokens) == 0 || len(tokens) > maxPhraseTokens {
			return 0, fmt.Errorf("%.40q must have from 1 to %d words", phrase, maxPhraseTokens)
		}
		if n := len(tokens); n > 1 && tokens[n-1].folded == "*" && tokens[n-2].folded != "*" {
			return 0, fmt.Errorf(`%.40q is no wildcard here; list each form of the word, or use pattern`, phrase)
		}
		hasWord := strings.ContainsFunc(seen, func(r rune) bool { return unicode.In(r, unicode.L, unicode.N) })
		if hasWord && strayQuotes().MatchString(seen) {
			return 0, fmt.Errorf(`%.40q would be found only with its quotation marks; give each word plain quotes and no others, as in ["a", "b"], or use pattern to find the marks too`, phrase)
		}
		if hasWord && listSeparator().MatchString(seen) {
			return 0, fmt.Errorf(`%.40q would be one phrase; give each word its own quotes, as in ["a", "b"], or use pattern for a phrase with a comma or the like`, phrase)
		}
		node := 0
		for _, t := range tokens {
			e := edge{node, t.folded}
			if d.next[e] == 0 {
				d.next[e] = len(d.next) + 1
			}
			node = d.next[e]
		}
		d.ends[node] = append(d.ends[node], d.lists)
	}
	return d.lists, nil
}

// find returns where the phrases of each list stand. None spans two passages.
func (d *dictionary) find(passages []passage) map[listID][]excerpt {
	found := map[listID][]excerpt{}
	for _, p := range passages {
		tokens := tokenize(p.text)
		for i, first := range tokens {
			node := 0
			for _, last := range tokens[i:] {
				if node = d.next[edge{node, last.folded}]; node == 0 {
					break
				}
				for _, list := range d.ends[node] {
					if len(found[list]) < maxMarks {
						found[list] = append(found[list], p.excerpt(first.start, last.end))
					}
				}
			}
		}
	}
	return found
}

// A token is a word, a sign such as "%", or one character of a script in which
// spaces do not mark where a word ends.
type token struct {
	folded string
	span
}

// tokenize drops spaces, hyphens and underscores, so "money back" is found in
// "money-back". A space between Korean syllables is kept, since the end of one
// word and the start of the next often spell a third.
func tokenize(text string) []token {
	tokens := make([]token, 0, len(text)/4+1)
	var previous rune // the first of the latest token
	for start, end := 0, 0; start < len(text); start = end {
		first, size := utf8.DecodeRuneInString(text[start:])
		end = start + size
		if isBlank(first) || first == '_' || unicode.Is(unicode.Pd, first) {
			continue
		}
		for word := isInWord(first); end < len(text); end += size {
			var r rune
			r, size = utf8.DecodeRuneInString(text[end:])
			continues := word && isInWord(r) || r >= utf8.RuneSelf && unicode.IsMark(r)
			if !continues {
				break
			}
		}
		if isHangul(previous) && isHangul(first) && tokens[len(tokens)-1].end < start {
			tokens = append(tokens, token{" ", span{start - 1, start}})
		}
		tokens, previous = append(tokens, token{fold(text[start:end]), span{start, end}}), first
	}
	return tokens
}

func isHangul(r rune) bool { return r >= 0x1100 && unicode.Is(unicode.Hangul, r) }

// isInWord reports whether r is a digit, or a letter of a script that puts spaces
// round its words. Korean does not count, since it joins particles to them.
func isInWord(r rune) bool {
	if !unicode.IsLetter(r) {
		return unicode.IsNumber(r) && r != '〇'
	}
	return !isUnspaced(r)
}

func isUnspaced(r rune) bool {
	const first = 0xe00
	return r >= first && (r == 'ー' || unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana,
		unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan))
}

// alike also makes one letter of Turkish's two i's, whose capitals fold to the other's.
var alike = strings.NewReplacer("i\u0307", "i", "ı", "i", "’", "'", "‘", "'")

// fold returns what every letter case of a token has in common.
func fold(token string) string {
	// Case folding is slow, and most tokens are ASCII or of a script with no cases.
	needsFolding := func(r rune) bool { return r >= utf8.RuneSelf && !unicode.Is(unicode.Lo, r) }
	if !strings.ContainsFunc(token, needsFolding) {
		return strings.ToLower(token)
	}
	return alike.Replace(cases.Fold().String(token))
}

// A passage is one text of a write, such as a card's title.
type passage struct {
	written string
	// text is written as a reader sees it: with no invisible characters or decoration,
	// and with full-width, bold and other such forms of a letter as the plain letter.
	text string
	// sources has the bytes of written that each byte of text came from. It is nil
	// where they are the same.
	sources []span
	isText  bool // it is the write's Text
}

type span struct{ start, end int }

// An excerpt is a part of a write that met a condition.
type excerpt struct {
	quote  string
	span        // in the passage, as it is written
	inText bool // the passage is the write's Text
}

// excerpt returns what was written for the bytes [start, end) of p.text.
func (p passage) excerpt(start, end int) excerpt {
	if start == end {
		return excerpt{}
	}
	if p.sources != nil {
		start, end = p.sources[start].start, p.sources[end-1].end
	}
	return excerpt{p.written[start:end], span{start, end}, p.isText}
}

func passagesOf(texts ...string) (passages []passage) {
	for _, text := range texts {
		passages = append(passages, asSeen(text))
	}
	return passages
}

func asSeen(written string) passage {
	if !strings.ContainsFunc(written, isInvisible) && !strings.ContainsFunc(written, isDecorative) && norm.NFKC.IsNormalString(written) {
		return passage{written: written, text: written}
	}
	var (
		text, letter []byte // letter is the latest one and its accents, yet to be put in text
		source       span   // of letter
		sources      []span
	)
	// All that a letter becomes comes from all of it.
	flush := func() {
		for text = append(text, norm.NFKC.Bytes(letter)...); len(sources) < len(text); {
			sources = append(sources, source)
		}
		letter = letter[:0]
	}
	for i, r := range written {
		if isInvisible(r) {
			continue // It can stand between a letter and its accent.
		}
		_, size := utf8.DecodeRuneInString(written[i:])
		if isDecoration(r) {
			source.end = i + size
			continue
		}
		if len(letter) == 0 || norm.NFKC.PropertiesString(written[i:]).BoundaryBefore() {
			flush()
			source.start = i
		}
		if strings.ContainsRune(raisedSigns, r) {
			text = append(text, ' ')
		}
		seen := written[i : i+size]
		// A boxed letter with no other beside it is a sign, as 🅿️ is.
		if plain := plainLetter(r); plain != r && (unicode.IsLetter(r) || isBesideDecorative(written[:i], written[i+size:])) {
			seen = string(plain)
		}
		letter, source.end = append(letter, seen...), i+size
	}
	flush()
	return passage{written: written, text: string(text), sources: sources}
}

// raisedSigns are no part of the word before them, as their plain letters and digits would be.
const raisedSigns = "™℠⁰¹²³⁴⁵⁶⁷⁸⁹"

func isDecorative(r rune) bool { return isDecoration(r) || plainLetter(r) != r }

func isBesideDecorative(before, after string) bool {
	previous, _ := utf8.DecodeLastRuneInString(strings.TrimRightFunc(before, isInvisible))
	next, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(after, isInvisible))
	return isDecorative(previous) || isDecorative(next)
}

// isDecoration reports whether r only underlines, strikes, encloses or stretches a letter.
// It leaves out accents, vowel signs and the keycap of 1️⃣, which change what is written.
func isDecoration(r rune) bool {
	const tatweel, keycap = 0x640, 0x20e3
	return r >= 0x305 && (r == 0x305 || 0x332 <= r && r <= 0x33f || 0x346 <= r && r <= 0x357 || 0x359 <= r && r <= 0x362 ||
		r == 0x488 || r == 0x489 || r == tatweel || 0x20d0 <= r && r <= 0x20f0 && r != keycap)
}

var smallCapitals = []rune("ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ")

// plainLetter returns the letter that a small capital or a boxed letter shows, since
// NFKC does not. It returns any other character as it is.
func plainLetter(r rune) rune {
	switch {
	case '⒜' <= r && r <= '⒵':
		return 'a' + r - '⒜'
	case '🄐' <= r && r <= '🆉' && (r-'🄐')%32 < 26: // Four alphabets begin 32 apart.
		return 'A' + (r-'🄐')%32
	case 'ɢ' <= r && r <= 'ʟ', 'ᴀ' <= r && r <= 'ᴢ', 'ꜰ' <= r && r <= 'ꞯ':
		if i := slices.Index(smallCapitals, r); i >= 0 {
			return 'a' + rune(i)
		}
	}
	return r
}

// isInvisible reports whether r takes up no room.
func isInvisible(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) && !isBlank(r)
}

// isBlank reports whether r shows as a gap, as Hangul fillers and the empty Braille cell do.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || r == '\u1160' || r == '\u2800' || r == '\u3164' || r == '\uffa0'
}
