package houserules

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
	"golang.org/x/text/unicode/rangetable"
)

// A passage is one text of a write, such as a card's title.
type passage struct {
	written string
	// text is written as a reader sees it: with no invisible characters, and with
	// full-width, bold and other such forms of a letter as the plain letter.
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

func asSeen(written string) passage {
	if !strings.ContainsFunc(written, isInvisible) && norm.NFKC.IsNormalString(written) {
		return passage{written: written, text: written}
	}
	// What is invisible goes first, since it can stand between a letter and its accent.
	visible, offsets := make([]byte, 0, len(written)), make([]int, 0, len(written))
	for i := 0; i < len(written); {
		r, size := utf8.DecodeRuneInString(written[i:])
		if !isInvisible(r) {
			visible = append(visible, written[i:i+size]...)
			for n := range size {
				offsets = append(offsets, i+n)
			}
		}
		i += size
	}
	text, sources := make([]byte, 0, len(visible)), make([]span, 0, len(visible))
	for start, end := 0, 0; start < len(visible); start = end {
		end = start + norm.NFKC.QuickSpan(visible[start:])
		text = append(text, visible[start:end]...)
		for _, offset := range offsets[start:end] {
			sources = append(sources, span{offset, offset + 1})
		}
		if end > start {
			continue
		}
		// One letter changes, with its accents, and all that it becomes comes from all of them.
		end = start + norm.NFKC.NextBoundary(visible[start:], true)
		text = append(text, norm.NFKC.Bytes(visible[start:end])...)
		for len(sources) < len(text) {
			sources = append(sources, span{offsets[start], offsets[end-1] + 1})
		}
	}
	return passage{written: written, text: string(text), sources: sources}
}

var invisible = rangetable.Merge(unicode.Cc, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)

// isInvisible reports whether r takes up no room.
func isInvisible(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	}
	return unicode.Is(invisible, r) && !isBlank(r)
}

// isBlank reports whether r shows as a gap, as Hangul fillers and the empty Braille cell do.
func isBlank(r rune) bool {
	return unicode.IsSpace(r) || r == '\u1160' || r == '\u2800' || r == '\u3164' || r == '\uffa0'
}
