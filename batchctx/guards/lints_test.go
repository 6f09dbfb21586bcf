package guards_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestLintsRecordAndNeverBlockOrEdit(t *testing.T) {
	for text, want := range map[string]string{
		strings.Repeat("あ", 270):           "near cap",
		strings.Repeat("あ", 269):           "",
		"Great question! Use a map.":       "stock opening",
		"@reader.test That’s a great idea": "stock opening",
		"おっしゃる通りです。":                       "stock opening",
		"Great questions need time.":       "",
		"It is a great question.":          "",
		"Use a map. Any thoughts? 🙂 #go":   "closing question",
		"どう思いますか？":                         "closing question",
		"Why? It is simple.":               "",
		"See https://a.test/?q=":           "",
	} {
		w := newWorld(t)
		w.sends(w.reply(text))
		assert.Equal(t, text, w.agent.Posts()[0].Text())
		for _, lint := range []batchctx.Guard{guards.NearCap{}, guards.StockOpening{}, guards.ClosingQuestion{}} {
			c := w.coverage(lint.Name())
			assert.Equal(t, 1, c.Measured)
			assert.Equal(t, lint.Name() == want, c.Flagged == 1, "%s: %s", lint.Name(), text)
		}
	}
}

func TestNearCapUsesAMessagesOwnLimit(t *testing.T) {
	w := newWorld(t)
	convo := w.convo(w.reader)
	w.sends(batchctx.Message(convo, w.text(899)), batchctx.Message(convo, w.text(900)))
	assert.Equal(t, 1, w.coverage("near cap").Flagged)
}

func TestOwnStockPhrases(t *testing.T) {
	w := newWorld(t, guardedxrpc.Observe(guards.StockOpening{Phrases: []string{"Bonne question", ""}}))
	w.sends(w.reply("Great question!"))
	assert.Zero(t, w.coverage("stock opening").Flagged)
	w.sends(w.reply("BONNE QUESTION !"))
	assert.Equal(t, 1, w.coverage("stock opening").Flagged)
}

func TestALintCanBeMadeToRefuse(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.ClosingQuestion{}))
	w.refuses("closing question", w.reply("Any thoughts?"))
}

func TestAGuardCanBeOnlyObserved(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithoutGuard(spread, "on trial"), guardedxrpc.Observe(guards.LengthSpread{}))
	w.sends(w.repliesOf(239, 269, 291)...)
	c := w.coverage(spread)
	assert.Equal(t, [2]int{3, 0}, [2]int{c.Flagged, c.Refused})
}
