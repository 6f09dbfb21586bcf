package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/houserules"
)

const sampleRules = `timezone = "Europe/London"
quiet-hours = "22:00-08:00"

[[rule]]
name = "money"
words = ["refund", "money back"]
then = "Ask"
matches = ["You will get a REFUND."]
passes = ["We open at nine."]

[[rule]]
name = "the rest"
pattern = '\bsale\b'
Parent_Words = ["lawyer"]
links-except = ["shop.example"]
kinds = ["Reply"]
collections = ["app.bsky.feed.post"]
shorter-than = 60
longer-than = 5
to = ["friend.test"]
unless = { has = ["link", "image"], stranger = false }
then = "delay"
after = "15m"
advice = "wait"
`

func TestHouseRulesAreReadAndRestored(t *testing.T) {
	p := mustParse(t, sampleRules)
	want := []houserules.Rule{{Name: "money", When: houserules.Conditions{Words: []string{"refund", "money back"}}, Then: houserules.Ask}, {
		Name: "the rest", Then: houserules.Delay, After: 15 * time.Minute, Advice: "wait",
		When: houserules.Conditions{
			Pattern: `\bsale\b`, ParentWords: []string{"lawyer"}, LinksExcept: []string{"shop.example"}, Kinds: []batchctx.Kind{batchctx.KindReply},
			Collections: []string{"app.bsky.feed.post"}, ShorterThan: 60, LongerThan: 5, To: []string{"friend.test"},
		},
		Unless: &houserules.Conditions{Has: []houserules.Feature{houserules.Link, houserules.Image}, Stranger: new(false)},
	}}
	id, record := p.HouseRulesRecord()
	assert.JSONEq(t, `{"timezone": "Europe/London", "quiet-hours": "22:00-08:00", "rules": "`+id+`"}`, string(p.Record()))

	restored, _, err := Restore(p.Record(), nil)
	require.NoError(t, err)
	assert.Equal(t, p.Record(), restored.Record())
	unloaded := restored.runHouseRules(&facts{Check: Check{Writes: []batchctx.Write{{}}, Due: []int{0}}})
	require.Error(t, Undecided(unloaded), "rules that are not loaded must not pass for none")
	require.ErrorContains(t, restored.LoadHouseRules(func(string) (jsontext.Value, error) { return []byte("[]"), nil }), "damaged")
	require.NoError(t, restored.LoadHouseRules(func(string) (jsontext.Value, error) { return record, nil }))
	set, faults := houserules.Compile(want)
	require.Empty(t, faults)
	assert.Equal(t, set.Rules, restored.HouseRules())

	same, _, err := Restore(p.Record(), p)
	require.NoError(t, err)
	require.NoError(t, same.LoadHouseRules(nil))
	assert.Same(t, &p.HouseRules()[0], &same.HouseRules()[0])
}

func TestAFaultInARuleHasItsLineAndKey(t *testing.T) {
	for _, c := range [][3]string{
		{`"Europe/London"`, `"London"`, `line 1: timezone: "London" is not a zone`},
		{`"Europe/London"`, `"Local"`, `line 1: timezone: `},
		{`timezone = "Europe/London"`, ``, `line 2: quiet-hours: it needs a line such as timezone`},
		{`"22:00-08:00"`, `"10pm-8am"`, `line 2: quiet-hours: `},
		{`words = ["refund", "money back"]`, `word = ["refund"]`, `line 6: rule.1.word: .* nearest is "`},
		{`["refund", "money back"]`, `[]`, `line 6: rule.1.words: it is empty`},
		{`["refund", "money back"]`, `"refund"`, `line 6: rule.1.words: it must be a list`},
		{`a REFUND`, `refunds`, `line 8: rule.1.matches: the rule does not match "You will get refunds."`},
		{`We open`, `Money back`, `line 9: rule.1.passes: the rule matches`},
		{`name = "the rest"`, ``, `line 11: rule.2.name: a rule needs`},
		{`'\bsale\b'`, `'(sale'`, `line 13: rule.2.pattern: .*missing closing`},
		{`["lawyer"]`, `[" "]`, `line 14: rule.2.parent-words: `},
		{`"Reply"`, `"replies"`, `line 16: rule.2.kinds: .* nearest is "reply"`},
		{`"app.bsky.feed.post"`, `"posts"`, `line 17: rule.2.collections: "posts" is not a collection, such as`},
		{`stranger = false`, `then = "send"`, `line 21: rule.2.unless.then: there is no such key`},
		{`{ has = ["link", "image"], stranger = false }`, `{}`, `line 21: rule.2.unless: it must be a table that is not empty`},
		{`"delay"`, `"wait"`, `line 22: rule.2.then: there is no choice`},
		{`after = "15m"`, ``, `line 11: rule.2.after: then = "delay" needs`},
		{`advice = "wait"`, `approval = "all"`, `line 24: rule.2.approval: .* at the top of the file`},
		{`advice = "wait"`, "[[rule]]\nname = 'x'\nthen = 'ask'\n[rule.unless]\nhas = ['links']", `line 28: rule.3.unless.has: `},
		{sampleRules, "\n[rule]\nname = 'x'", `line 2: rule: .* double brackets`},
		{sampleRules, "rules = 'abc'", `line 1: rules: .* nearest is "rule"`},
	} {
		_, err := parse(strings.Replace(sampleRules, c[0], c[1], 1))
		if assert.Error(t, err, c[1]) {
			assert.Regexp(t, "^"+c[2], err.Error())
		}
	}
}

// The policy has 100 rules with 5,000 words in all.
func BenchmarkRestoreHouseRules(b *testing.B) {
	var file strings.Builder
	for i := range 100 {
		fmt.Fprintf(&file, "[[rule]]\nname = 'rule %d'\nthen = 'ask'\nwords = [", i)
		for j := range 50 {
			fmt.Fprintf(&file, "'word%d', ", i*50+j)
		}
		file.WriteString("]\n")
	}
	p, err := parse(file.String())
	require.NoError(b, err)
	sealed := p.Record()
	for name, have := range map[string]*Policy{"the client's own": p, "from the ledger": nil} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				restored, _, err := Restore(sealed, have)
				require.NoError(b, err)
				require.NoError(b, restored.LoadHouseRules(func(string) (jsontext.Value, error) { return p.rules.record, nil }))
			}
		})
	}
}

func TestAPolicyInWordsGivesAdviceAndNoWordList(t *testing.T) {
	p := mustParse(t, "approval = 'all'\nguards.loop.max = 7\nguards.slip.mode = 'ask'\n"+sampleRules)
	words := p.Describe(trialEnds)
	assert.Subset(t, words, []string{
		"Approval: of the rules that match a write, the strictest decides. Where none does, every write waits for the owner's approval.",
		"Time: the owner's zone is Europe/London, where it is 2027-02-01T00:00:00Z.",
		"Quiet hours: what would go out during 22:00-08:00 (Europe/London) is scheduled for their end.",
		`Rule "money": a write waits for the owner if it has certain words.`,
		`Guard "loop" refuses more than 7 answers to one person in an hour.`,
		`Guard "repost" refuses a repost of anything but a direct reply to one of the account's posts.`,
		`Guard "slip" holds for the owner a preamble, HTML or Markdown, or a URL that is no link.`,
	})
	assert.Regexp(t, `Rule "the rest": a write is delayed by 15m if .*shop.example.*, unless it has any link or image and .*Advice: wait`, words[4])
	assert.NotRegexp(t, `refund|money back|sale|lawyer|friend.test`, strings.Join(words, "\n"))

	p.AlwaysAsks = true
	assert.NotRegexp(t, `is delayed|strictest`, strings.Join(p.Describe(trialEnds), "\n"), "no rule lifts RequireApproval")
	for _, g := range p.guards {
		assert.NotEmpty(t, g.describe(), g.name)
	}
}
