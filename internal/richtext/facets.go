package richtext

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"

	"github.com/bskyguard/bskyguard/batchctx"
)

// Japanese runs straight on after a link or a handle, so both end at the first
// character outside ASCII that is not a Latin letter.
var (
	linkPattern    = regexp.MustCompile(`(?:^|[^0-9A-Za-z])((?i:https?)://[0-9A-Za-z\p{Latin}][!#-;=?-~\p{Latin}]*)`)
	mentionPattern = regexp.MustCompile(`(?:^|[^0-9A-Za-z_/.@])(@[0-9A-Za-z.-]*[0-9A-Za-z])`)
	tagPattern     = regexp.MustCompile(`(?:^|[\s\p{Z}])([#＃][^\s\p{Z}、。\x{fe0f}][^\s\p{Z}、。]*)`)
)

// Detect returns the facets that text spells out, in order. A mention holds
// the handle, for the caller to resolve.
func Detect(text string) []batchctx.Facet {
	var facets []batchctx.Facet
	add := func(f batchctx.Facet) {
		if !slices.ContainsFunc(facets, func(g batchctx.Facet) bool { return f.Start < g.End && g.Start < f.End }) {
			facets = append(facets, f)
		}
	}
	for _, m := range linkPattern.FindAllStringSubmatchIndex(text, -1) {
		link := trimLink(text[m[2]:m[3]])
		add(batchctx.Facet{Start: m[2], End: m[2] + len(link), Link: link})
	}
	for _, m := range mentionPattern.FindAllStringSubmatchIndex(text, -1) {
		if handle, err := syntax.ParseHandle(text[m[2]+1 : m[3]]); err == nil {
			add(batchctx.Facet{Start: m[2], End: m[3], Mention: handle.Normalize().String()})
		}
	}
	for _, m := range tagPattern.FindAllStringSubmatchIndex(text, -1) {
		span := strings.TrimRightFunc(text[m[2]:m[3]], unicode.IsPunct)
		_, hash := utf8.DecodeRuneInString(span)
		tag := span[hash:]
		if Length(tag) <= TagGraphemes && strings.ContainsFunc(tag, func(r rune) bool { return !unicode.In(r, unicode.Digit, unicode.Punct) }) {
			add(batchctx.Facet{Start: m[2], End: m[2] + len(span), Tag: tag})
		}
	}
	slices.SortFunc(facets, func(a, b batchctx.Facet) int { return a.Start - b.Start })
	return facets
}

// trimLink drops the punctuation of the sentence around a link.
func trimLink(link string) string {
	for {
		link = strings.TrimRight(link, ".,;:!?'")
		switch {
		case strings.HasSuffix(link, ")") && !strings.Contains(link, "("),
			strings.HasSuffix(link, "))") && strings.Count(link, "(") == 1,
			strings.HasSuffix(link, "]") && !strings.Contains(link, "["):
			link = link[:len(link)-1]
		default:
			return link
		}
	}
}

// Validate says what is wrong with a facet of text, naming the facet.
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
	case f.Mention != "":
		if _, err := syntax.ParseDID(f.Mention); err != nil {
			fault = fmt.Errorf("mentions %q, which is not a DID; resolve the handle or drop the facet", f.Mention)
		}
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
func IsMarkup(text string, f batchctx.Facet) bool {
	if Validate(text, f) != nil {
		return false
	}
	span := text[f.Start:f.End]
	switch {
	case f.Link != "":
		link, span := strings.TrimSuffix(f.Link, "/"), strings.TrimSuffix(span, "/")
		return link == span || link == "https://"+span || link == "http://"+span
	case f.Tag != "":
		return strings.EqualFold(span, "#"+f.Tag) || strings.EqualFold(span, "＃"+f.Tag)
	case f.Mention != "":
		_, err := syntax.ParseHandle(strings.TrimPrefix(span, "@"))
		return err == nil && span[0] == '@'
	}
	return false
}
