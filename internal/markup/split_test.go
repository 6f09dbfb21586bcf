package markup_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/markup"
)

var times = strings.Repeat

func TestWhereATextIsCut(t *testing.T) {
	const family = "👨‍👩‍👧‍👦" // 25 bytes
	link := "https://example.com/" + times("a", 100) + "?b=C.D"
	for name, want := range map[string][]string{
		"nothing":                {""},
		"a text that fits":       {times("Go on. ", 42) + "Go on."},
		"a sentence":             {"It " + times("is ", 60) + "so. ", "And " + times("so ", 60) + "on."},
		"a line":                 {times("one ", 50) + "\n\n", times("two ", 50)},
		"a word":                 {times("seventy ", 37), "seventy-one"},
		"a word that just fits":  {times("a", 300), " b"},
		"a run":                  {"a ", times("b", 300), "bb"},
		"bytes":                  {times(family, 120), family},
		"a link":                 {times("see ", 50), link + " now"},
		"a link that cannot fit": {"see ", link + times("a", 200), " now"},
		"a space at the end":     {times("word ", 59), "words\n"},
		"an email address":       {times("猫", 295), "sales@shop.test"},
		"a Japanese sentence":    {times("吾輩は猫である。", 37), "名前はまだ無い。"},
		"a Japanese quotation":   {times("猫", 290) + "「はい。」", times("犬", 10)},
		"a Japanese clause":      {times("雨が降って、", 49) + "雨が、", "降り続いている"},
		"a Japanese word":        {times("猫が", 149), "走っている"},
	} {
		assert.Equal(t, want, markup.Split(strings.Join(want, ""), false), name)
	}
}

func TestShortLinksCountAsShown(t *testing.T) {
	text := times("https://example.com/"+times("a", 400)+" ", 11)
	parts := markup.Split(text, true)
	require.Len(t, parts, 2)
	assert.Len(t, markup.Find(parts[0]), 10, "each shows as 27 graphemes and a space")
}

func TestPartsRejoinAndFit(t *testing.T) {
	atoms := []string{
		"word", "Word", "e\u0301", "👨‍👩‍👧‍👦", "🇯🇵", "क्षि", "吾輩は", "猫である", "กรุงเทพ", "한국어", "مرحبا", times("x", 170), times("語", 90),
		" ", " ", " ", ". ", "! ", "。", "、", "\n", "\r\n", "-", "(", ")",
		" https://example.com/a/very/long/path?Q=1.A ", " example.com/shop ", " https://example.org/wiki/東京。", " #tag ", " @reader.test ",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		text, short := "A", random.IntN(2) == 0
		for range random.IntN(150) {
			text += atoms[random.IntN(len(atoms))]
		}
		parts := markup.Split(text, short)
		require.Equal(t, text, strings.Join(parts, ""))
		var length int
		var marks []string
		for _, part := range parts {
			length, marks = length+markup.Length(part), append(marks, targets(part)...)
			if short {
				part, _ = markup.Shorten(part)
			}
			require.LessOrEqual(t, markup.Length(part), markup.PostGraphemes, "%q", text)
			require.LessOrEqual(t, len(part), markup.PostBytes, "%q", text)
			require.NotEmpty(t, strings.TrimSpace(part), "%q", text)
		}
		require.Equal(t, markup.Length(text), length, "a grapheme of %q was cut", text)
		require.Equal(t, targets(text), marks, "%q", text)
	}
}
