package richtext

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Misplaced yields the place in facets of each one that is over the wrong bytes of
// text, and what is wrong. The usual cause is counting characters, which moves a
// facet to the left of its words.
func Misplaced(text string, facets []batchctx.Facet) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		unmarked := sync.OnceValue(func() []batchctx.Facet { return withoutFacet(text, facets) })
		for i, f := range facets {
			err := Validate(text, f)
			// A facet over no bytes shows nothing, and is how a tag is hidden.
			if err == nil && f.Start < f.End && !IsMarkup(text, f) {
				err = checkPlace(text, f, unmarked())
			}
			if err != nil && !yield(i, err) {
				return
			}
		}
	}
}

// withoutFacet returns the links, tags and mentions of text that no facet covers.
// A facet may leave out the # or @.
func withoutFacet(text string, facets []batchctx.Facet) []batchctx.Facet {
	return slices.DeleteFunc(Detect(text), func(spelt batchctx.Facet) bool {
		return slices.ContainsFunc(facets, func(f batchctx.Facet) bool { return f.Start <= spelt.Start+1 && spelt.End <= f.End })
	})
}

// checkPlace judges a facet whose words are not exactly its link, tag or mention.
// A link or a mention may be put over any words, so it is wrong only if the text
// spells it out further on, where no facet is.
func checkPlace(text string, f batchctx.Facet, unmarked []batchctx.Facet) error {
	span := text[f.Start:f.End]
	if f.Tag != "" && strings.EqualFold(withoutPunctuation(span), withoutPunctuation(f.Tag)) {
		return nil
	}
	for _, spelt := range unmarked {
		same := f.Link != "" && f.Link == spelt.Link || f.Tag != "" && strings.EqualFold(f.Tag, spelt.Tag) || f.Mention != "" && spelt.Mention != ""
		if same && (f.Tag != "" || isShifted(f, spelt)) {
			return fmt.Errorf("%s covers %.60q and not %.60q, which is at bytes %d-%d; count UTF-8 bytes, not characters",
				Name(f), span, text[spelt.Start:spelt.End], spelt.Start, spelt.End)
		}
	}
	if f.Tag != "" {
		return fmt.Errorf("%s is the tag %.70q, but covers %.60q; put it over the tag, or drop it", Name(f), f.Tag, span)
	}
	return nil
}

// isShifted reports whether f is where a wrong count would put the facet of spelt:
// beside it, and either as long or partly over it.
func isShifted(f, spelt batchctx.Facet) bool {
	beside := f.Start < spelt.Start && f.End < spelt.End || f.Start > spelt.Start && f.End > spelt.End
	overlaps := f.Start < spelt.End && spelt.Start < f.End
	return beside && (overlaps || f.End-f.Start == spelt.End-spelt.Start)
}

func withoutPunctuation(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.IsPunct(r) || r == '$' {
			return -1
		}
		return r
	}, s)
}
