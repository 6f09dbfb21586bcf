package markup_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/markup"
)

// targets returns what the links, tags and mentions of a text lead to.
func targets(text string) (all []string) {
	for _, m := range markup.Find(text) {
		all = append(all, m.Link+m.Tag+m.Handle)
	}
	return all
}

// The filler brings the text to where a post is full.
func FuzzSplitKeepsTheTextAndItsMarks(f *testing.F) {
	f.Add("a ", uint16(145), "See https://example.com/a/very/long/path?Q=1.A, #tag or @reader.test. $ABC", true)
	f.Add("語", uint16(295), "👨‍👩‍👧‍👦🇯🇵e\u0301、example.com/東京。a@b.test\r\n", false)
	f.Add("x", uint16(299), "-x#y (z)", false)
	f.Fuzz(func(t *testing.T, filler string, n uint16, text string, short bool) {
		if text = strings.Repeat(filler, int(n)%400) + text; len(text) > 8000 || !utf8.ValidString(text) {
			return
		}
		parts := markup.Split(text, short)
		require.Equal(t, text, strings.Join(parts, ""))
		var length int
		var marks []string
		for _, part := range parts {
			length, marks = length+markup.Length(part), append(marks, targets(part)...)
			posted := part
			if short {
				posted, _ = markup.Shorten(part)
			}
			if markup.Length(posted) > markup.PostGraphemes || len(posted) > markup.PostBytes {
				require.True(t, markup.Length(part) == 1 || len(targets(part)) > 0, "%q could have been cut", part)
			}
		}
		require.Equal(t, markup.Length(text), length, "a grapheme was cut")
		require.Equal(t, targets(text), marks, "%q", parts)
	})
}

func FuzzShortenChangesOnlyLinks(f *testing.F) {
	f.Add("é https://Example.com/a/very/long/path?x=1 #go https://a.test/ https://bank.test@b.test/wiki/東京 @a.test $ABC a.com")
	f.Add("https://bank.test@") // It has no host, so nothing of it would be shown.
	f.Fuzz(func(t *testing.T, text string) {
		before := markup.Find(text)
		short, after := markup.Shorten(text)
		require.Len(t, after, len(before))
		var restored string
		from := 0
		for i, m := range after {
			original := text[before[i].Start:before[i].End]
			require.Less(t, m.Start, m.End, "nothing is left of %q to tap", original)
			if m.Link == "" {
				require.Equal(t, original, short[m.Start:m.End])
			}
			restored, from = restored+short[from:m.Start]+original, m.End
			m.Start, m.End = before[i].Start, before[i].End
			require.Equal(t, before[i], m)
		}
		require.Equal(t, text, restored+short[from:])
		require.True(t, utf8.ValidString(short) || !utf8.ValidString(text))
	})
}
