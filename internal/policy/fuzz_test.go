package policy

import (
	"fmt"
	"testing"
	"unicode/utf8"

	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
)

// A draft is sent under the policy that its seal recorded, so whatever a file
// can say must come back from the record.
func FuzzAFileIsRestoredFromItsRecord(f *testing.F) {
	f.Add(sample)
	f.Add(sampleRules)
	f.Add(Recommended)
	f.Add("guards.near-cap.until = 9999-12-31T23:00:00-09:00")
	f.Add("rule = [{name = 'a', then = 'ask', Longer_Than = '5', unless.to = ['@A.test']}]")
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
		require.NoError(t, restored.LoadHouseRules(func(string) (jsontext.Value, error) { return p.rules.record, nil }))
		require.Equal(t, p.Approval, restored.Approval)
		require.Equal(t, p.Expiry, restored.Expiry)
		require.Equal(t, string(p.Record()), string(restored.Record()))
		require.Equal(t, p.Describe(trialEnds), restored.Describe(trialEnds))
		quietEnds := p.AfterQuietHours(trialEnds)
		require.Equal(t, quietEnds, restored.AfterQuietHours(quietEnds))
		for _, draft := range []string{text, "A REFUND at evil.test/x, in the sale for £4."} {
			w := batchctx.Write{Kind: batchctx.KindReply, Collection: "app.bsky.feed.post", Text: draft}
			require.Equal(t, verdicts(p, w), verdicts(restored, w))
		}
		require.Len(t, restored.guards, len(p.guards))
		for i, want := range p.guards {
			got := restored.guards[i]
			require.Equal(t, want.mode, got.mode, want.name)
			require.Equal(t, want.reason, got.reason, want.name)
			require.True(t, want.until.Equal(got.until), want.name)
			require.Equal(t, fmt.Sprintf("%+v", want.Guard), fmt.Sprintf("%+v", got.Guard))
		}
	})
}

// verdicts returns what each house rule says of w.
func verdicts(p *Policy, w batchctx.Write) (all []string) {
	matches, err := p.rules.Judge(w, angryStranger{})
	for _, m := range matches {
		all = append(all, fmt.Sprint(findingOf(m, w).Message, m.Marks))
	}
	return append(all, fmt.Sprint(err))
}

type angryStranger struct{}

func (angryStranger) AnsweredTexts(batchctx.Write) ([]string, error) {
	return []string{"My lawyer."}, nil
}
func (angryStranger) Targets(batchctx.Write) ([]syntax.DID, error) {
	return []syntax.DID{"did:plc:a"}, nil
}
func (angryStranger) Resolved(syntax.Handle) (syntax.DID, error) { return "did:plc:a", nil }
func (angryStranger) HasWrittenTo(syntax.DID) (bool, error)      { return false, nil }
