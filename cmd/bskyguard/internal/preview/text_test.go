package preview_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/cmd/bskyguard/internal/preview"
)

func TestMarkLeavesWhatAReaderSees(t *testing.T) {
	for name, text := range map[string]string{
		"lines":            "One.\nTwo\u00a0!",
		"family":           "👨\u200d👩\u200d👧",
		"skin tone":        "👩🏽\u200d💻",
		"rainbow flag":     "🏳\ufe0f\u200d🌈",
		"shaking head":     "🙂\u200d↔\ufe0f",
		"keycap":           "1\ufe0f\u20e3 ‼\ufe0f",
		"Scotland":         "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
		"Persian":          "می\u200cخواهم",
		"Devanagari":       "क्\u200dष",
		"Sinhala":          "ශ්\u200dරී",
		"a Japanese name":  "葛\U000e0100城\u3000さん",
		"Arabic verse end": "\u06dd١",
	} {
		assert.Equal(t, preview.Text{{Text: text}}, preview.Mark(text), name)
	}
}

func TestMarkShowsWhatAReaderDoesNot(t *testing.T) {
	for text, want := range map[string]string{
		"a\u200bb\u2060\ufeff\u00ad":      `a\u200bb\u2060\ufeff\u00ad`,
		"a\u200db\u200cc\ufe0f":           `a\u200db\u200cc\ufe0f`,
		"\u3164\u2800\u200a\r":            `\u3164\u2800\u200a\r`,
		"Hi\U000e0068\U000e0069":          `Hi\U000e0068\U000e0069`,
		"🏴\U000e0068\U000e0069\U000e007f": `🏴\U000e0068\U000e0069\U000e007f`,
		"😀\ufe0f\ufe0f\U000e0101":         "😀\ufe0f" + `\ufe0f\U000e0101`,
		"😀\u200d":                         `😀\u200d`,
		"می\u200c\u200dخ":                 "می\u200c" + `\u200d` + "خ",
	} {
		assert.Equal(t, want, preview.Mark(text).String())
	}
	assert.Equal(t, preview.Text{{Text: "a"}, {Text: `\u200b`, Hidden: true}, {Text: "b"}}, preview.Mark("a\u200bb"))
}
