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

// Japanese runs straight on after a link or a handle, so a link takes in such
// characters only where they begin a segment of its path, as in /wiki/日本.
var (
	linkPattern = regexp.MustCompile(`(?:^|[^0-9A-Za-z])((?i:https?)://[0-9\p{Latin}]` +
		`(?:/[\p{Han}\p{Katakana}\p{Hangul}]\p{L}*|[!#-;=?-~\p{Latin}\p{Cyrillic}\p{Greek}\p{Arabic}\p{Hebrew}])*)`)
	mentionPattern = regexp.MustCompile(`(?:^|[^0-9A-Za-z_/.@])(@[0-9A-Za-z.-]*[0-9A-Za-z])`)
	tagPattern     = regexp.MustCompile(`(?:^|[\s\p{Z}])([#＃][^\s\p{Z}、。\x{fe0f}][^\s\p{Z}、。]*)`)
)

// Detect returns the facets that text spells out, in order. A mention holds
// the handle, for the caller to resolve.
func Detect(text string) []batchctx.Facet {
	var facets []batchctx.Facet
	taken := make([]bool, len(text))
	add := func(f batchctx.Facet) {
		if span := taken[f.Start:f.End]; !slices.Contains(span, true) {
			facets = append(facets, f)
			for i := range span {
				span[i] = true
			}
		}
	}
	for _, m := range find(linkPattern, text, "://") {
		link := trimLink(text[m[2]:m[3]])
		add(batchctx.Facet{Start: m[2], End: m[2] + len(link), Link: lowerScheme(link)})
	}
	for _, m := range find(mentionPattern, text, "@") {
		if handle, err := syntax.ParseHandle(text[m[2]+1 : m[3]]); err == nil {
			add(batchctx.Facet{Start: m[2], End: m[3], Mention: handle.Normalize().String()})
		}
	}
	for _, m := range find(tagPattern, text, "#", "＃") {
		span := strings.TrimRightFunc(text[m[2]:m[3]], unicode.IsPunct)
		_, hash := utf8.DecodeRuneInString(span)
		tag := span[hash:]
		if ValidateTag(tag) == nil && strings.ContainsFunc(tag, func(r rune) bool { return !unicode.In(r, unicode.Digit, unicode.Punct) }) {
			add(batchctx.Facet{Start: m[2], End: m[2] + len(span), Tag: tag})
		}
	}
	slices.SortFunc(facets, func(a, b batchctx.Facet) int { return a.Start - b.Start })
	return facets
}

// find returns the matches of a pattern that needs one of marks. Most texts
// have none, and these patterns are slow to fail.
func find(pattern *regexp.Regexp, text string, marks ...string) [][]int {
	if !slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) }) {
		return nil
	}
	return pattern.FindAllStringSubmatchIndex(text, -1)
}

// lowerScheme undoes a keyboard's "Https://", which not every reader takes.
func lowerScheme(link string) string {
	if scheme, rest, ok := strings.Cut(link, "://"); ok {
		return strings.ToLower(scheme) + "://" + rest
	}
	return link
}

// trimLink drops the punctuation of the sentence around a link.
func trimLink(link string) string {
	unopened := map[byte]int{
		')': strings.Count(link, ")") - strings.Count(link, "("),
		']': strings.Count(link, "]") - strings.Count(link, "["),
	}
	for {
		link = strings.TrimRight(link, ".,;:!?'")
		last := link[len(link)-1]
		if unopened[last] <= 0 {
			return link
		}
		unopened[last]--
		link = link[:len(link)-1]
	}
}

// ValidateTag reports a tag that is over the platform's limits.
func ValidateTag(tag string) error {
	if n := Length(tag); n > TagGraphemes || len(tag) > tagBytes {
		return fmt.Errorf("has a tag of %d graphemes and %d bytes, and the limits are %d and %d", n, len(tag), TagGraphemes, tagBytes)
	}
	return nil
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
	case f.Tag != "":
		fault = ValidateTag(f.Tag)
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
		link, span := strings.TrimSuffix(lowerScheme(f.Link), "/"), strings.TrimSuffix(lowerScheme(span), "/")
		return link == span || link == "https://"+span || link == "http://"+span
	case f.Tag != "":
		return strings.EqualFold(span, "#"+f.Tag) || strings.EqualFold(span, "＃"+f.Tag)
	case f.Mention != "":
		_, err := syntax.ParseHandle(strings.TrimPrefix(span, "@"))
		return err == nil && span[0] == '@'
	}
	return false
}
