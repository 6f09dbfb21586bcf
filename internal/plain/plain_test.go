package plain_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/internal/plain"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		`it's "日本語" 👨‍👩‍👧`:       `it's "日本語" 👨‍👩‍👧`,
		"a\r\nb\tc":              `a\r\nb\tc`,
		"\x1b[2J\a\x00\x7f":      `\x1b[2J\a\x00\x7f`,
		"\u009b2J\u2028\u202eab": `\u009b2J\u2028\u202eab`,
		"\x9b2J":                 "\ufffd2J",
	} {
		assert.Equal(t, want, plain.Line(text))
	}
}

func TestListAndCount(t *testing.T) {
	for n, want := range []string{"", "1", "1 and 2", "1, 2 and 3"} {
		assert.Equal(t, want, plain.List([]int{1, 2, 3}[:n]))
	}
	for n, want := range []string{"0 items", "1 item", "2 items"} {
		assert.Equal(t, want, plain.Count(n, "item"))
	}
}

func TestTimeRoundsUpInUTC(t *testing.T) {
	at := time.Date(2026, 1, 2, 12, 4, 5, 0, time.FixedZone("JST", 9*3600))
	assert.Equal(t, "2026-01-02T03:04:05Z", plain.Time(at))
	assert.Equal(t, "2026-01-02T03:04:06Z", plain.Time(at.Add(1)))
}
