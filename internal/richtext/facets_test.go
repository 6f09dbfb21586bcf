package richtext_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/richtext"
)

const family = "👨‍👩‍👧‍👦"

func TestDetect(t *testing.T) {
	for text, want := range map[string][]string{
		"":                                    nil,
		"see https://a.test/x?y=1&z=2.":       {"link https://a.test/x?y=1&z=2"},
		"HTTPS://a.test, then http://b.test!": {"link https://a.test", "link http://b.test"},
		"(see https://a.test/x)":              {"link https://a.test/x"},
		"(see https://a.test/Go_(game)).":     {"link https://a.test/Go_(game)"},
		"(https://a.test/(a)/(b))":            {"link https://a.test/(a)/(b)"},
		`<https://a.test> "https://b.test"`:   {"link https://a.test", "link https://b.test"},
		"https://a.test/café":                 {"link https://a.test/café"},
		"https://a.test/wiki/Москва и":        {"link https://a.test/wiki/Москва"},
		"https://a.test/wiki/吾輩は猫である。":        {"link https://a.test/wiki/吾輩は猫である"},
		"詳しくはhttps://a.test/xをご覧ください":         {"link https://a.test/x"},
		"https://a.test/をどうぞ":                 {"link https://a.test/"},
		"https://a.test/#top":                 {"link https://a.test/#top"},
		"https://a.test/?by=@reader.test":     {"link https://a.test/?by=@reader.test"},
		"https:// and xhttps://a.test":        nil,

		"@Reader.Test, hello":                                       {"mention reader.test"},
		"(@a.test) and @b.test.":                                    {"mention a.test", "mention b.test"},
		"こんにちは@reader.testさん":                                       {"mention reader.test"},
		"mail me@reader.test":                                       nil,
		"@reader and @v1.2 and @":                                   nil,
		"😀 #go":                                                     {"tag go"},
		"#go, #rust! #c":                                            {"tag go", "tag rust", "tag c"},
		"＃日本語　#ゴー。続き":                                               {"tag 日本語", "tag ゴー"},
		"#1 #2026 #!! # C# a#b #️⃣":                                 nil,
		"#" + strings.Repeat("a", 64):                               {"tag " + strings.Repeat("a", 64)},
		"#" + strings.Repeat("a", 65):                               nil,
		"#" + strings.Repeat("e\u0301\u0302\u0303\u0304\u0305", 60): nil,
		"#go\u200bon #１２":                                           {"tag go", "tag １２"},

		"$ABC, ($abc) $A1’s":     {"tag $ABC", "tag $ABC", "tag $A1"},
		"$5 $TOOLONG a$B $A-B $": nil,

		"https://example.org/wiki/Michelson–Morley":                    {"link https://example.org/wiki/Michelson–Morley"},
		"https://example.org/wiki/東京 https://example.org/wiki/กรุงเทพ": {"link https://example.org/wiki/東京", "link https://example.org/wiki/กรุงเทพ"},
		"https://a.test/wiki/ひらがな、https://a.test/wiki/C言語":             {"link https://a.test/wiki/ひらがな", "link https://a.test/wiki/C言語"},
		"https://a.test/भारत https://a.test/?q=すし&n=1":                 {"link https://a.test/भारत", "link https://a.test/?q=すし&n=1"},
		"https://bücher.example/a https://例え.jp/":                      {"link https://bücher.example/a", "link https://例え.jp/"},
		"https://example.com/a。次":                                      {"link https://example.com/a"},
		"https://a.testを https://a.test/x에서":                           {"link https://a.test", "link https://a.test/x"},
		"**https://example.com/a** _https://a.test/b_":                 {"link https://example.com/a", "link https://a.test/b"},
		"https://a.test/b_ https://a.test/?f=a|b":                      {"link https://a.test/b_", "link https://a.test/?f=a|b"},
		"[https://a.test/x](https://b.test/y)":                         {"link https://a.test/x", "link https://b.test/y"},
		"https://a.test/x—and https://a.test/y🎉":                       {"link https://a.test/x", "link https://a.test/y"},
		"http://[::1]:80/x https://a.test's":                           {"link http://[::1]:80/x", "link https://a.test"},

		"see example.com/shop, (my-shop.co.uk) a.com:8080/x": {"link https://example.com/shop", "link https://my-shop.co.uk", "link https://a.com:8080/x"},
		"README.md setup.py main.rs:12 notes.txt v1.2":       nil,
		"docs.rs/serde www.sklep.pl example.com: yes":        {"link https://docs.rs/serde", "link https://www.sklep.pl", "link https://example.com"},
		"the end.It john.do@example.com wait...so":           nil,

		"#go by @a.test at https://a.test": {"tag go", "mention a.test", "link https://a.test"},
	} {
		var got []string
		for _, f := range richtext.Detect(text) {
			switch span := text[f.Start:f.End]; {
			case f.Link != "":
				got = append(got, "link "+f.Link)
				assert.Contains(t, []string{strings.ToLower(span), "https://" + span}, strings.ToLower(f.Link))
			case strings.HasPrefix(span, "$"):
				got = append(got, "tag "+f.Tag)
				assert.Equal(t, f.Tag, strings.ToUpper(span))
			case f.Tag != "":
				got = append(got, "tag "+f.Tag)
				assert.Equal(t, f.Tag, strings.TrimLeft(span, "#＃"))
			default:
				got = append(got, "mention "+f.Mention)
				assert.Equal(t, "@"+f.Mention, strings.ToLower(span))
			}
		}
		assert.Equal(t, want, got, text)
	}
}

// What the library adds to a text must be what a seal allows it to add.
func FuzzDetectedFacetsAreMarkup(f *testing.F) {
	for _, text := range []string{"😀 #go @a.test https://a.test/(x)).", "＃日本 #@a.test", "#https://a.test http://a)))", "#\xff", "$abc a.com/x A.com/?u=http://b.test"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ToValidUTF8(text, "?")
		end := 0
		for _, facet := range richtext.Detect(text) {
			require.GreaterOrEqual(t, facet.Start, end)
			end = facet.End
			if facet.Mention != "" {
				facet.Mention = "did:plc:resolved"
			}
			require.True(t, richtext.IsMarkup(text, facet), "%+v", facet)
		}
	})
}

func TestIsMarkup(t *testing.T) {
	for _, c := range []struct {
		text  string
		facet batchctx.Facet
		want  bool
	}{
		{"a.test/x", batchctx.Facet{Link: "https://a.test/x"}, true},
		{"https://a.test", batchctx.Facet{Link: "https://a.test/"}, true},
		{"a.test", batchctx.Facet{Link: "https://b.test"}, false},
		{"click here", batchctx.Facet{Link: "https://a.test"}, false},
		{"#Go", batchctx.Facet{Tag: "go"}, true},
		{"$abc", batchctx.Facet{Tag: "$ABC"}, true},
		{"$ABC", batchctx.Facet{Tag: "$XYZ"}, false},
		{"#go", batchctx.Facet{Tag: "rust"}, false},
		{"@a.test", batchctx.Facet{Mention: "did:plc:a"}, true},
		{"@a.test", batchctx.Facet{Mention: "a.test"}, false},
		{"a.test", batchctx.Facet{Mention: "did:plc:a"}, false},
		{"", batchctx.Facet{Mention: "did:plc:a"}, false},
		{"unknown feature", batchctx.Facet{}, false},
	} {
		c.facet.End = len(c.text)
		assert.Equal(t, c.want, richtext.IsMarkup(c.text, c.facet), "%q %+v", c.text, c.facet)
	}
}

func TestLength(t *testing.T) {
	for text, want := range map[string]int{"": 0, "abc": 3, "日本語": 3, "e\u0301": 1, family: 1, "🇯🇵🇫🇷": 2, "क्षि": 1, "\r\n": 1} {
		assert.Equal(t, want, richtext.Length(text), text)
	}
}

func TestShorten(t *testing.T) {
	text, facets := richtext.Shorten("é https://Example.com/a/very/long/path?x=1 #go https://a.test/ https://bank.test@b.test/wiki/東京 @a.test")
	require.Equal(t, "é example.com/a/very/long/... #go a.test b.test/wiki/東京 @a.test", text)
	got := map[string]string{}
	for _, f := range facets {
		got[text[f.Start:f.End]] = f.Link + f.Tag + f.Mention
	}
	assert.Equal(t, map[string]string{
		"example.com/a/very/long/...": "https://Example.com/a/very/long/path?x=1",
		"#go":                         "go",
		"a.test":                      "https://a.test/",
		"b.test/wiki/東京":              "https://bank.test@b.test/wiki/東京",
		"@a.test":                     "a.test",
	}, got)
}
