package richtext

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/markup"
)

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
	var fault error
	switch {
	case f.Start < 0 || f.End > len(text) || f.Start > f.End:
		fault = fmt.Errorf("is out of range for a text of %d bytes", len(text))
	case inside(f.Start):
		fault = errors.New("starts inside a character; count UTF-8 bytes, not characters")
	case inside(f.End):
		fault = errors.New("ends inside a character; count UTF-8 bytes, not characters")
	}
	if fault != nil {
		return fmt.Errorf("%s %w", Name(f), fault)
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
