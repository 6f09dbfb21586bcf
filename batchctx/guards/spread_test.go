package guards_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

const spread = "length spread"

func TestLengthSpread(t *testing.T) {
	for _, c := range []struct {
		guard   guards.LengthSpread
		lengths []int
		refusal string
	}{
		{lengths: []int{239, 269, 291}, refusal: "replies 1-3 are 239, 269 and 291 graphemes (ratio 1.22, need 2); shorten one to 150 or fewer"},
		{lengths: []int{69, 77, 78, 81, 275}},
		{lengths: []int{78, 100, 130}},
		{lengths: []int{150, 200, 290}},
		{lengths: []int{151, 200, 300}, refusal: "(ratio 1.99, need 2)"},
		{guard: guards.LengthSpread{Floor: 50}, lengths: []int{78, 100, 130}, refusal: "shorten one to 50 or fewer"},
		{guard: guards.LengthSpread{Floor: 50}, lengths: []int{78, 100, 156}},
		{guard: guards.LengthSpread{Floor: 239}, lengths: []int{239, 269, 291}},
		{guard: guards.LengthSpread{Ratio: 1.2}, lengths: []int{239, 269, 291}},
	} {
		t.Run(fmt.Sprint(c.guard, c.lengths), func(t *testing.T) {
			w := newWorld(t, guardedxrpc.WithGuard(c.guard))
			if c.refusal == "" {
				w.sends(w.repliesOf(c.lengths...)...)
			} else {
				v := w.refuses(spread, w.repliesOf(c.lengths...)...)
				assert.Contains(t, v.Message, c.refusal)
				assert.Equal(t, []int{0, 1, 2}, v.Items)
				assert.Zero(t, v.Clears, "waiting does not help")
			}
			assert.Equal(t, len(c.lengths), w.coverage(spread).Measured)
		})
	}
}

func TestNothingExcusesPadding(t *testing.T) {
	shared := newWorld(t)
	for name, dress := range map[string]func(batchctx.Item) batchctx.Item{
		"subagent":    func(i batchctx.Item) batchctx.Item { return i.WithLabel("reviewerMode", "subagent") },
		"self-review": func(i batchctx.Item) batchctx.Item { return i.WithLabel("reviewerMode", "self-review") },
		"AllowBot":    func(i batchctx.Item) batchctx.Item { return i.AllowBot("the owner asked") },
	} {
		t.Run(name, func(t *testing.T) {
			w := shared.in(t)
			items := w.repliesOf(239, 269, 291)
			w.refuses(spread, dress(items[0]), dress(items[1]), dress(items[2]))
		})
	}
}

func TestOnlyAddressedTextsAreMeasured(t *testing.T) {
	w := newWorld(t)
	own := w.agent.Post("A post of the agent's.")
	items := append(w.repliesOf(239, 269), batchctx.Post("Short."), batchctx.Reply(own.URI, "Short too."))
	items = append(items, batchctx.Thread(w.reader.Post("And?").URI, w.text(291), "A short tail.")...)
	assert.Equal(t, []int{0, 1, 4}, w.refuses(spread, items...).Items)

	w.sends(batchctx.Thread(w.reader.Post("Explain.").URI, w.text(280), w.text(285), w.text(290))...)
}

func TestMessagesAreMeasuredWithReplies(t *testing.T) {
	w := newWorld(t)
	convo := w.convo(w.reader)
	dm := func(n int) batchctx.Item { return batchctx.Message(convo, w.text(n)) }
	assert.Contains(t, w.refuses(spread, dm(400), dm(500), dm(799)).Message, "messages 1-3 are 400, 500 and 799 graphemes (ratio 1.99")
	assert.Contains(t, w.refuses(spread, append(w.repliesOf(239, 269), dm(291))...).Message, "items 1-3")
	w.sends(dm(400), dm(500), dm(800))
}

func TestLengthIsInGraphemes(t *testing.T) {
	w := newWorld(t)
	w.sends(w.replies(strings.Repeat("👍🏽", 150), strings.Repeat("漢", 200), strings.Repeat("字", 290))...)
	w.refuses(spread, w.replies(strings.Repeat("👍🏽", 151), strings.Repeat("漢", 200), strings.Repeat("字", 290))...)
}

func TestFewerThanThreeAbstains(t *testing.T) {
	w := newWorld(t)
	w.sends(w.repliesOf(239, 269)...)
	for _, guard := range []string{spread, "opening", "closing"} {
		c := w.coverage(guard)
		assert.Equal(t, [2]int{0, 2}, [2]int{c.Measured, c.Abstained}, guard)
	}
}

func TestSplittingABatchDoesNotDodgeLengthSpread(t *testing.T) {
	w := newWorld(t)
	w.sends(w.repliesOf(269)...)
	w.wait(10 * time.Minute)
	w.sends(w.repliesOf(239)...)
	w.wait(10 * time.Minute)

	w.client = w.newClient()
	third := w.repliesOf(291)
	v := w.refuses(spread, third...)
	assert.Equal(t, "reply 1 is 291 graphemes, after 269 and 239 in the last hour (ratio 1.22, need 2); "+
		"shorten it to 150 or fewer, or wait: this clears at 2026-01-02T04:00:00Z", v.Message)
	assert.Equal(t, start.Add(time.Hour), v.Clears.UTC())

	w.wait(40*time.Minute - time.Second)
	w.refuses(spread, third...)
	w.wait(time.Second)
	w.sends(third...)
}

func TestWhichEarlierBatchesCount(t *testing.T) {
	t.Run("a batch is added whole", func(t *testing.T) {
		w := newWorld(t)
		w.sends(w.repliesOf(60, 250, 260, 270)...)
		w.sends(w.repliesOf(280)...)
	})
	t.Run("only as many as make three", func(t *testing.T) {
		w := newWorld(t)
		for _, n := range []int{60, 250, 260} {
			w.sends(w.repliesOf(n)...)
		}
		w.refuses(spread, w.repliesOf(270)...)
		w.sends(w.repliesOf(150)...)
		w.sends(w.repliesOf(270)...)
	})
	t.Run("not a short draft that was never sent", func(t *testing.T) {
		w := newWorld(t)
		w.sends(w.repliesOf(239, 269)...)
		w.sealed(w.repliesOf(40)...)
		w.refuses(spread, w.repliesOf(291)...)
	})
	t.Run("not what failed", func(t *testing.T) {
		w := newWorld(t)
		w.pds.Inject("com.atproto.repo.applyWrites", mockpds.Fail(400, "InvalidRequest"))
		_, err := w.client.Send(t.Context(), w.repliesOf(239, 269)...)
		require.Error(t, err)
		w.sends(w.repliesOf(291)...)
	})
	t.Run("what went out after the seal", func(t *testing.T) {
		w := newWorld(t)
		send := w.sealed(w.repliesOf(291)...)
		w.sends(w.repliesOf(239, 269)...)
		w.refusal(spread, send)
	})
}

func TestANewsBotIsNeverRefused(t *testing.T) {
	w := newWorld(t)
	headline := func() string { return "Breaking news: " + w.text(240) + " Read more at https://news.test" }
	for range 4 {
		w.sends(batchctx.Post(headline()))
		w.sends(batchctx.Post(headline()), batchctx.Post(headline()), batchctx.Post(headline()))
		w.sends(batchctx.Thread("", headline(), headline(), headline(), headline())...)
		w.wait(30 * time.Minute)
	}
	assert.Equal(t, 4*8, w.coverage(spread).NotApplicable)
}

func TestBadThresholdsSendNothing(t *testing.T) {
	for field, guard := range map[string]batchctx.Guard{
		"Floor": guards.LengthSpread{Floor: -1}, "Ratio": guards.LengthSpread{Ratio: 1}, "Max": guards.Loop{Max: -1},
		"Window": guards.Repeat{Window: -1}, "must name a kind": guards.KnownBot{Kinds: []batchctx.Kind{}},
	} {
		w := newWorld(t, guardedxrpc.WithGuard(guard))
		_, err := w.client.Send(t.Context(), batchctx.Post("Hello."))
		assert.ErrorContains(t, err, field)
		assert.Zero(t, w.stored())
	}
}

func TestLengthSpreadCountsRepliesToOnePostAsOneText(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("A hard question.").URI
	for range 4 {
		w.sends(batchctx.Reply(parent, w.text(280)))
	}
	w.sends(w.repliesOf(280)...)
	w.sends(w.repliesOf(280)...) // Beside 280 and 1,120, it is no habit.

	w = newWorld(t)
	parent = w.reader.Post("A hard question.").URI
	split := append(w.repliesOf(280, 290), batchctx.Reply(parent, w.text(200)), batchctx.Reply(parent, w.text(100)))
	assert.Contains(t, w.refuses("length spread", split...).Message, "are 280, 290 and 300 graphemes, counting replies to one post as one text")
}
