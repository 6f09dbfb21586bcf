package compose

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/draft"
	"github.com/bskyguard/bskyguard/internal/operation"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

// Rewrite returns the post or message op with another text. A link, mention or tag
// of the old text stays on its words if the new text has them, and the new text gets
// the facets that it spells out. Its error is [BadInput] or a failed lookup.
func (c *Composer) Rewrite(ctx context.Context, op operation.Op, text string) (operation.Op, error) {
	if len(text) > operation.MaxBytes {
		return op, errTooLong
	}
	text, spelt, err := c.richText(ctx, draft.Spec{Text: text})
	if err != nil {
		return op, err
	}
	var facets []batchctx.Facet
	if len(text) <= richtext.MessageBytes { // No server takes a longer one.
		facets = keepFacets(op.Read(c.Account), text, spelt)
	}
	if op, err = op.WithContent(operation.Content{Text: text, Facets: facets}); err != nil {
		return op, BadInput{err}
	}
	return op, nil
}

// keepFacets returns the facets of text: those of old whose words it has, and those
// of spelt that lie elsewhere. An old facet outranks what its own words spell, because
// a shortened link, taken at its word, leads to an address that is cut off.
func keepFacets(old batchctx.Write, text string, spelt []batchctx.Facet) []batchctx.Facet {
	var kept []batchctx.Facet
	for _, f := range old.Facets {
		if richtext.Validate(old.Text, f) != nil || f.Link+f.Tag+f.Mention == "" {
			continue
		}
		places := slices.DeleteFunc(placesOf(f, old.Text, text), func(place batchctx.Facet) bool {
			reachesBeyond := func(s batchctx.Facet) bool {
				return overlap(s, place) && (s.Start < place.Start || s.End > place.End)
			}
			return overlapsAny(place, kept) || slices.ContainsFunc(spelt, reachesBeyond)
		})
		if len(places) == 0 {
			continue
		}
		// Where the words stand more than once, their neighbours say which are meant.
		kept = append(kept, slices.MaxFunc(places, func(a, b batchctx.Facet) int {
			return cmp.Compare(sharedContext(old.Text, f, text, a), sharedContext(old.Text, f, text, b))
		}))
	}
	added := slices.DeleteFunc(spelt, func(s batchctx.Facet) bool { return overlapsAny(s, kept) })
	all := slices.Concat(kept, added)
	slices.SortFunc(all, func(a, b batchctx.Facet) int { return cmp.Compare(a.Start, b.Start) })
	return all
}

// placesOf returns f, a facet of old, at each place where text has its words. Words
// that stood alone are not found inside a longer word.
func placesOf(f batchctx.Facet, old, text string) (places []batchctx.Facet) {
	words, stoodAlone := old[f.Start:f.End], standsAlone(old, f)
	for start := range text {
		place := f
		place.Start, place.End = start, start+len(words)
		if strings.HasPrefix(text[start:], words) && (!stoodAlone || standsAlone(text, place)) {
			places = append(places, place)
		}
	}
	return places
}

func standsAlone(text string, f batchctx.Facet) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:f.Start])
	after, _ := utf8.DecodeRuneInString(text[f.End:])
	return !continuesWord(before) && !continuesWord(after)
}

// continuesWord is false for the scripts that are written without spaces.
func continuesWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.N, unicode.M) && !unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

// sharedContext counts the bytes on both sides of f in a that are also beside g in b.
func sharedContext(a string, f batchctx.Facet, b string, g batchctx.Facet) int {
	before, after := 0, 0
	for before < min(f.Start, g.Start) && a[f.Start-before-1] == b[g.Start-before-1] {
		before++
	}
	for after < min(len(a)-f.End, len(b)-g.End) && a[f.End+after] == b[g.End+after] {
		after++
	}
	return before + after
}

func overlap(a, b batchctx.Facet) bool { return a.Start < b.End && b.Start < a.End }

func overlapsAny(f batchctx.Facet, others []batchctx.Facet) bool {
	return slices.ContainsFunc(others, func(other batchctx.Facet) bool { return overlap(f, other) })
}
