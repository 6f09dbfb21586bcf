// Package richtext measures a post's text, and makes and checks its facets.
package richtext

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/markup"
)

// The platform's limits, in graphemes and in bytes.
const (
	PostGraphemes    = markup.PostGraphemes
	PostBytes        = markup.PostBytes
	MessageGraphemes = markup.MessageGraphemes
	MessageBytes     = markup.MessageBytes
	TagGraphemes     = markup.TagGraphemes
)

// Length counts graphemes as the PDS does.
func Length(text string) int { return markup.Length(text) }

// Detect returns the facets that text spells out, in order. A mention holds
// the handle, for the caller to resolve.
func Detect(text string) []batchctx.Facet { return facetsOf(markup.Find(text)) }

// Shorten returns text with its links shown as the official app shows them, and
// the facets of the new text as [Detect] returns them. A link's facet keeps the
// whole address.
func Shorten(text string) (string, []batchctx.Facet) {
	text, marks := markup.Shorten(text)
	return text, facetsOf(marks)
}

func facetsOf(marks []markup.Mark) (facets []batchctx.Facet) {
	for _, m := range marks {
		facets = append(facets, batchctx.Facet{Start: m.Start, End: m.End, Link: m.Link, Tag: m.Tag, Mention: m.Handle})
	}
	return facets
}

// lowerScheme undoes a keyboard's "Https://", which not every reader takes.
func lowerScheme(link string) string {
	if scheme, rest, ok := strings.Cut(link, "://"); ok {
		return strings.ToLower(scheme) + "://" + rest
	}
	return link
}

// Validate says what is wrong with the range of a facet of text, naming the facet.
func Validate(text string, f batchctx.Facet) error {
	inside := func(i int) bool { return i < len(text) && !utf8.RuneStart(text[i]) }
	switch {
	case f.Start < 0 || f.End > len(text) || f.Start > f.End:
		return fmt.Errorf("%s is out of range for a text of %d bytes", Name(f), len(text))
	case inside(f.Start):
		return fmt.Errorf("%s starts inside a character; count UTF-8 bytes, not characters", Name(f))
	case inside(f.End):
		return fmt.Errorf("%s ends inside a character; count UTF-8 bytes, not characters", Name(f))
	}
	return nil
}

// Name names a facet in a refusal.
func Name(f batchctx.Facet) string {
	return fmt.Sprintf("facet %d (bytes %d-%d)", f.Index+1, f.Start, f.End)
}

// IsMarkup reports whether f says no more than the text under it. Whether a
// mention's handle belongs to its DID is for the caller to find out.
//
// The keys in a ledger depend on its answers, so a change needs a migration.
func IsMarkup(text string, f batchctx.Facet) bool {
	if Validate(text, f) != nil {
		return false
	}
	span := text[f.Start:f.End]
	switch {
	case f.Link != "":
		link, span := strings.TrimSuffix(lowerScheme(f.Link), "/"), strings.TrimSuffix(lowerScheme(span), "/")
		return link == span || link == "https://"+span || link == "http://"+span
	case strings.HasPrefix(f.Tag, "$") && strings.EqualFold(span, f.Tag):
		return true
	case f.Tag != "":
		return strings.EqualFold(span, "#"+f.Tag) || strings.EqualFold(span, "＃"+f.Tag)
	case f.Mention != "":
		_, err := syntax.ParseHandle(strings.TrimPrefix(span, "@"))
		_, notDID := syntax.ParseDID(f.Mention)
		return err == nil && notDID == nil && span[0] == '@'
	}
	return false
}

// Mentioned returns the accounts that a post by author notifies by mentioning
// them, each once. A mention in a message notifies nobody.
func Mentioned(w batchctx.Write, author syntax.DID) (dids []syntax.DID) {
	for _, f := range w.Facets {
		if f.Mention != "" && f.Mention != author.String() && w.Kind != batchctx.KindMessage {
			dids = append(dids, syntax.DID(f.Mention))
		}
	}
	slices.Sort(dids)
	return slices.Compact(dids)
}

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
