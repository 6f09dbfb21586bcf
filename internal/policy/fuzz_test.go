package policy

import (
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
)

// A draft is sent under the policy that its seal recorded, so whatever a file
// can say must come back from the record.
func FuzzAFileIsRestoredFromItsRecord(f *testing.F) {
	f.Add(sample)
	f.Add(sampleRules)
	f.Add(Recommended)
	f.Add("Expiry = '90m'\nguards.rate = {mode = 'off', reason = 'x', posts = 1, until = 2027-02-01T10:00:00+09:00}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return // ReadFile has refused it.
		}
		p, err := parse(text)
		if err != nil {
			require.Regexp(t, `^line \d+: `, err.Error())
			require.NotRegexp(t, `[\x00-\x08\x0b-\x1f]`, err.Error())
			return
		}
		restored, lacks, err := Restore(p.Record(), nil)
		require.NoError(t, err, "%s", p.Record())
		require.Empty(t, lacks)
		require.NoError(t, restored.LoadHouseRules(func(string) (jsontext.Value, error) { return p.house.record, nil }))
		require.Equal(t, p.Approval, restored.Approval)
		require.Equal(t, p.Expiry, restored.Expiry)
		require.Equal(t, string(p.Record()), string(restored.Record()))
		require.Len(t, restored.rules, len(p.rules))
		for i, want := range p.rules {
			got := restored.rules[i]
			require.Equal(t, want.mode, got.mode, want.name)
			require.Equal(t, want.reason, got.reason, want.name)
			require.True(t, want.until.Equal(got.until), want.name)
			require.Equal(t, fmt.Sprintf("%+v", want.Guard), fmt.Sprintf("%+v", got.Guard))
		}
	})
}
