package markup

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/clipperhouse/uax29/v2/graphemes"
	"github.com/clipperhouse/uax29/v2/sentences"
	"github.com/clipperhouse/uax29/v2/words"
)

// A place is somewhere that a text can be cut. A greater one is a better one.
type place int

const (
	besideBlank place = iota // It would leave a post with nothing to read.
	betweenGraphemes
	betweenWords // where no space marks it, as in Japanese or after a hyphen
	besideSpace  // or after the comma of a script without spaces
	afterSentence
)

// A piece is a grapheme or a whole mark. It is never cut.
type piece struct {
	end              int // in the text
	graphemes, bytes int // as posted
	after            place
}

// Split cuts text into parts that each fit a post and that, joined, are text.
// If short is set, links count as [Shorten] leaves them. A link or a grapheme
// that is too long for any post is a part of its own, which does not fit.
func Split(text string, short bool) []string {
	var parts []string
	start, lastVisible := 0, len(strings.TrimRightFunc(text, space))
	for rest := pieces(text, short); len(rest) > 0; {
		cuts := rankCuts(text, start, lastVisible, rest)
		cut := cuts[max(0, slices.IndexFunc(cuts, func(i int) bool { return keepsMarks(text[start:], rest[i].end-start) }))]
		parts = append(parts, text[start:rest[cut].end])
		start, rest = rest[cut].end, rest[cut+1:]
	}
	if parts == nil {
		return []string{""}
	}
	return parts
}

// rankCuts returns, best first, the indexes of the pieces that may end a part
// which begins at start with the first of rest.
func rankCuts(text string, start, lastVisible int, rest []piece) []int {
	var (
		places       []place
		length, size int
		visible      bool
	)
	for _, p := range rest {
		if length, size = length+p.graphemes, size+p.bytes; length > PostGraphemes || size > PostBytes {
			break
		}
		visible, start = visible || strings.TrimFunc(text[start:p.end], space) != "", p.end
		if !visible || p.end >= lastVisible {
			p.after = besideBlank
		}
		places = append(places, p.after)
	}
	if len(places) == 0 || len(places) == len(rest) {
		return []int{max(0, len(places)-1)}
	}
	cuts := make([]int, len(places))
	for i := range cuts {
		cuts[i] = i
	}
	slices.SortFunc(cuts, func(a, b int) int { return cmp.Or(cmp.Compare(places[b], places[a]), cmp.Compare(b, a)) })
	return cuts
}

// keepsMarks reports whether text, cut at an offset, spells out the same marks.
// A cut in "sales@shop.test" could leave a mention of someone it never named.
func keepsMarks(text string, at int) bool {
	if breakingSpace(lastRune(text[:at])) || breakingSpace(firstRune(text[at:])) {
		return true
	}
	text = text[:min(len(text), at+TagBytes)] // enough to tell if a mark begins at the cut
	return slices.EqualFunc(Find(text), append(Find(text[:at]), Find(text[at:])...), func(a, b Mark) bool {
		return a.Link == b.Link && a.Tag == b.Tag && a.Handle == b.Handle
	})
}

func pieces(text string, short bool) (all []piece) {
	marks, places := Find(text), placesIn(text)
	start, shown := 0, "" // shown is the piece up to start, as posted
	for it := graphemes.FromString(text); it.Next(); {
		end := it.End()
		for ; len(marks) > 0 && marks[0].End <= end; marks = marks[1:] {
			if short {
				shown, start = shown+text[start:marks[0].Start]+marks[0].short(text), marks[0].End
			}
		}
		if len(marks) == 0 || marks[0].Start >= end {
			shown += text[start:end]
			all = append(all, piece{end, Length(shown), len(shown), max(places[end], betweenGraphemes)})
			start, shown = end, ""
		}
	}
	return all
}

// placesIn returns the offsets of text that are better to cut at than the end
// of any other grapheme.
func placesIn(text string) map[int]place {
	places := map[int]place{}
	for it := words.FromString(text); it.Next(); {
		before, after := lastRune(it.Value()), firstRune(text[it.End():])
		switch {
		case breakingSpace(before), breakingSpace(after), strings.ContainsRune("、，；", before):
			places[it.End()] = besideSpace
		// Hiragana ends the word before it, and punctuation stays with its word.
		case !unicode.In(after, unicode.Hiragana, unicode.Po, unicode.Pe, unicode.Pf) && !unicode.In(before, unicode.Ps, unicode.Pi):
			places[it.End()] = betweenWords
		}
	}
	for it := sentences.FromString(text); it.Next(); {
		// Unicode also ends a sentence inside "Yahoo!Mail" and "a?b=1".
		if before := lastRune(it.Value()); before > unicode.MaxASCII || space(before) || unspaced(firstRune(text[it.End():])) {
			places[it.End()] = afterSentence
		}
	}
	return places
}

func breakingSpace(r rune) bool {
	return space(r) && !strings.ContainsRune("\u00a0\u2007\u202f\ufeff", r)
}
