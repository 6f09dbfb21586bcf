// Package markup finds the links, tags and mentions that a text spells out, and
// cuts a text into posts without harming them. It lies beneath batchctx, and
// package richtext turns what it finds into facets.
//
// It follows the official app. docs/posts.md lists the deliberate differences.
package markup

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/clipperhouse/uax29/v2/graphemes"
)

// The platform's limits, in graphemes and in bytes.
const (
	PostGraphemes    = 300
	PostBytes        = 3000
	MessageGraphemes = 1000
	MessageBytes     = 10000
	TagGraphemes     = 64
	TagBytes         = 640
)

// Length counts graphemes as the PDS does.
func Length(text string) int {
	n := 0
	for it := graphemes.FromString(text); it.Next(); {
		n++
	}
	return n
}

// A Mark is a link, a tag or a mention over the bytes [Start, End) of a text.
// Exactly one of Link, Tag and Handle is set.
type Mark struct {
	Start, End        int
	Link, Tag, Handle string
}

// Find returns the marks of text, in order. No two overlap.
func Find(text string) []Mark {
	var marks []Mark
	from := 0
	for _, link := range links(text) {
		marks = append(appendOthers(marks, text[:link.Start], from), link)
		from = link.End
	}
	return appendOthers(marks, text, from)
}

// appendOthers appends the tags and mentions of text[from:].
func appendOthers(marks []Mark, text string, from int) []Mark {
	for {
		skip := strings.IndexAny(text[from:], "@#＃$")
		if skip < 0 {
			return marks
		}
		start := from + skip
		sign, size := utf8.DecodeRuneInString(text[start:])
		before, rest := lastRune(text[:start]), text[start+size:]
		var m Mark
		var n int
		switch sign {
		case '@':
			m.Handle, n = mention(before, rest)
		case '$':
			m.Tag, n = cashtag(before, rest)
		default:
			m.Tag, n = hashtag(before, rest)
		}
		if from = start + size + n; n > 0 {
			m.Start, m.End = start, from
			marks = append(marks, m)
		}
	}
}

// mention returns the handle that follows an @, and its length. Like cashtag
// and hashtag, it returns a length of 0 if there is none.
func mention(before rune, rest string) (string, int) {
	if alphanumeric(before) || strings.ContainsRune("_/.@", before) {
		return "", 0
	}
	name := leading(rest, func(r rune) bool { return alphanumeric(r) || r == '.' || r == '-' })
	handle, err := syntax.ParseHandle(strings.TrimRight(name, ".-"))
	if err != nil {
		return "", 0
	}
	return handle.Normalize().String(), len(handle)
}

func cashtag(before rune, rest string) (string, int) {
	if !space(before) && before != '(' {
		return "", 0
	}
	ticker := leading(rest, alphanumeric)
	after := firstRune(rest[len(ticker):])
	if len(ticker) > 5 || !unicode.IsLetter(firstRune(ticker)) || !space(after) && !strings.ContainsRune(`.,;:!?)"'’`, after) {
		return "", 0
	}
	return "$" + strings.ToUpper(ticker), len(ticker)
}

func hashtag(before rune, rest string) (string, int) {
	const (
		keycap = '\ufe0f' // makes an emoji of the # before it
		ends   = "、。\u00ad\u2060\u200b\u200c\u200d\u20e2"
	)
	if !space(before) || firstRune(rest) == keycap {
		return "", 0
	}
	tag := leading(rest, func(r rune) bool { return !space(r) && !strings.ContainsRune(ends, r) })
	tag = strings.TrimRightFunc(tag, unicode.IsPunct)
	named := strings.ContainsFunc(tag, func(r rune) bool { return (r < '0' || r > '9') && !unicode.IsPunct(r) })
	if !named || len(tag) > TagBytes || Length(tag) > TagGraphemes {
		return "", 0
	}
	return tag, len(tag)
}

// leading returns the longest prefix of s whose characters all satisfy ok.
func leading(s string, ok func(rune) bool) string {
	return s[:len(s)-len(strings.TrimLeftFunc(s, ok))]
}

// firstRune and lastRune take the edge of a text for a space.
func firstRune(s string) rune {
	for _, r := range s {
		return r
	}
	return ' '
}

func lastRune(s string) rune {
	if r, size := utf8.DecodeLastRuneInString(s); size > 0 {
		return r
	}
	return ' '
}

// space includes the byte-order mark, as JavaScript does.
func space(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

func alphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// Shorten returns text with each link shown as the official app shows it, and
// the marks of the new text. A link's mark keeps the whole address.
func Shorten(text string) (string, []Mark) {
	var out strings.Builder
	marks, from := Find(text), 0
	for i, m := range marks {
		out.WriteString(text[from:m.Start])
		marks[i].Start = out.Len()
		out.WriteString(m.short(text))
		marks[i].End, from = out.Len(), m.End
	}
	return out.String() + text[from:], marks
}

// short returns what stands for m once the links of text are shortened.
func (m Mark) short(text string) string {
	const longest, kept = 15, 13 // graphemes after the host
	_, address, isLink := strings.Cut(m.Link, "://")
	if !isLink {
		return text[m.Start:m.End]
	}
	host := hostOf(address)
	path := address[len(host):]
	// A user name can be made to look like a host, so it is never shown.
	host = strings.ToLower(withoutUser(host))
	if path == "/" || strings.HasPrefix(path, "/?") || strings.HasPrefix(path, "/#") {
		path = path[1:]
	}
	if Length(path) <= longest {
		return host + path
	}
	it := graphemes.FromString(path)
	for range kept {
		it.Next()
	}
	return host + path[:it.End()] + "..."
}
