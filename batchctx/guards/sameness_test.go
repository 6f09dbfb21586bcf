package guards_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestSameOpeningOrClosingIsRefused(t *testing.T) {
	shared := newWorld(t)
	for _, c := range []struct {
		guard, shared string
		texts         []string
	}{
		{"opening", "great question", []string{"Great question! Use a map.", "great question, it depends", "🙂 GREAT QUESTION about locks"}},
		{"opening", "thanks", []string{"Thanks! Fixed.", "Thanks, that was it.", "@reader.test Thanks. Merged now."}},
		{"opening", "that's a", []string{"That's a bug.", "That’s a feature.", "that's a long story"}},
		{"closing", "hope that helps", []string{"Use a map. Hope that helps!", "It depends; hope that helps 🙂", "Lock it. Hope that helps. #go https://a.test"}},
		{"closing", "thoughts", []string{"Use a map. Thoughts?", "It depends. Thoughts?", "Lock it first\nthoughts"}},
		{"opening", "なるほど", []string{"なるほど、それは便利。", "なるほど！試してみます。", "なるほど。知らなかった。"}},
		{"opening", "ご質問の件", []string{"ご質問の件は調査中。", "ご質問の件ですが直りました。", "ご質問の件について答えます。"}},
		{"closing", "参考になれば幸いです", []string{"設定を変えます。参考になれば幸いです。", "再起動が必要。参考になれば幸いです！", "少しでも参考になれば幸いです"}},
		{"closing", "してみてください", []string{"再起動してみてください。", "設定を確認してみてください。", "一度更新してみてください。"}},
	} {
		t.Run(c.shared, func(t *testing.T) {
			w := shared.in(t)
			shared.wait(2 * time.Hour) // The loop guard counts the last hour's replies.
			items := w.replies(c.texts...)
			items[1] = items[1].WithLabel("reviewerMode", "subagent")
			assert.Contains(t, w.refuses(c.guard, items...).Message, `with "`+c.shared+`";`)
			w.sends(append(items, w.reply("One that differs lets them through"))...)
		})
	}
}

func TestOrdinaryLikenessPasses(t *testing.T) {
	w := newWorld(t)
	for name, texts := range map[string][]string{
		"a full stop":         {"Use a map.", "It depends.", "Lock it first."},
		"one word":            {"The map holds it", "The lock guards it", "The test found it"},
		"two of three":        {"Great question! Use a map.", "Great question! It depends.", "Lock it first."},
		"a mention and a tag": {"@reader.test use a map #go", "@reader.test it depends #go", "@reader.test lock first #go"},
		"a link and an emoji": {"Use a map 🙂 https://a.test", "It depends 🙂 https://a.test", "Lock first 🙂 https://a.test"},
		"versions and times":  {"Go 1.24 lands at 9:00", "Go 1.25 builds by 10:00", "Go 1.26 ships before 11:00"},
		"domains":             {"Try example.com", "See github.com", "Ask at stackoverflow.com"},
		"です":                  {"今日は晴れです。", "それは仕様です。", "原因は設定です。"},
		"しています":               {"原因を調査しています。", "毎日散歩しています。", "新作に期待しています。"},
		"ではありません":             {"それは不具合ではありません。", "有料ではありません。", "私の担当ではありません。"},
		"私は":                  {"私は猫が好き。", "私は行きません。", "私は賛成だ。"},
	} {
		t.Run(name, func(t *testing.T) { w.in(t).sends(w.replies(texts...)...) })
		w.wait(2 * time.Hour) // The loop guard counts the last hour's replies.
	}
	assert.Equal(t, w.stored(), w.coverage("opening").Measured)
	assert.Equal(t, w.stored(), w.coverage("closing").Measured)
}

func TestTextsWithoutWordsAbstain(t *testing.T) {
	w := newWorld(t)
	w.sends(w.replies("👍", "🎉", "https://a.test")...)
	assert.Equal(t, 3, w.coverage("opening").Abstained)
}

func TestOneStockAnswerToSeveralPeopleIsNoHabit(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Closing{Window: time.Hour}))
	for _, handle := range []string{"ann.test", "@bo-b.test", "cy.test", "di.test"} {
		w.sends(w.reply(handle + ", we have your question and will look into it. " + strings.Repeat("x", 120)))
	}
}

func TestTheSharedWordsAreMarked(t *testing.T) {
	w := newWorld(t)
	texts := []string{"İyi. Have a Nice Day!", "Rye, so have a nice day", "No… HAVE A NICE DAY."}
	v := w.refuses("closing", w.replies(texts...)...)
	require.Len(t, v.Marks, 3)
	for _, m := range v.Marks {
		assert.Equal(t, "have a nice day", strings.ToLower(texts[m.Item][m.Start:m.End]))
	}
}
