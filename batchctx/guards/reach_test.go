package guards_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

const reach = "reach"

func wholeReply(parent mockpds.Record, text string) batchctx.Item {
	return post(text, object{"reply": object{"parent": ref(parent), "root": ref(parent)}})
}

func TestReachGoesByWhomAThreadgateLetsIn(t *testing.T) {
	w := newWorld(t)
	closed, invited := w.reader.Post("Friends only."), w.reader.Post("What do you say, @agent.test?")
	own := w.agent.Reply(closed, "From before the gate.")
	w.reader.LimitReplies(closed, mockpds.Mentioned)
	w.reader.LimitReplies(invited, mockpds.Mentioned)

	for _, parent := range []mockpds.Record{closed, w.reader.Reply(closed, "Further down."), own} {
		assert.Contains(t, w.refuses(reach, batchctx.Reply(parent.URI, "Hi.")).Message, "threadgate")
	}
	w.sends(batchctx.Thread(invited.URI, "Yes,", "gladly.")...)
	w.sends(batchctx.Post("A closed thread can be quoted.").WithQuote(closed.URI))

	mine := w.agent.Post("Nobody may answer.")
	w.agent.LimitReplies(mine)
	w.agent.DisableQuotes(mine)
	w.sends(batchctx.Reply(mine.URI, "But I may.").WithQuote(mine.URI))
}

func TestWhatChangesAfterTheSealIsSeen(t *testing.T) {
	for want, c := range map[string]struct {
		guard  string
		change func(w *world, parent mockpds.Record)
	}{
		"threadgate":          {reach, func(w *world, parent mockpds.Record) { w.reader.LimitReplies(parent) }},
		"blocks the account":  {reach, func(w *world, _ mockpds.Record) { w.reader.Block(w.agent) }},
		"labels itself a bot": {knownBot, func(w *world, _ mockpds.Record) { w.reader.LabelBot() }},
		"was deleted":         {wellFormed, func(w *world, parent mockpds.Record) { w.reader.Delete(parent) }},
	} {
		t.Run(want, func(t *testing.T) {
			inBubble(t, func(w *world) {
				w.reader.HostElsewhere()
				parent := w.reader.Post("A question.")
				built, whole := w.sealed(batchctx.Reply(parent.URI, "Hi.")), w.sealed(wholeReply(parent, "Hello."))
				c.change(w, parent)
				assert.Contains(w, w.refusal(c.guard, built).Message, want)
				assert.Contains(w, w.refusal(c.guard, whole).Message, want)
			})
		})
	}
}

func TestReachOfAPostThatOnlyItsPDSHasSeen(t *testing.T) {
	inBubble(t, func(w *world) {
		catchUp, began := w.pds.LagIndex(), time.Now()
		open, tidied := w.reader.Post("Open."), w.reader.Post("Open, and moderated.")
		w.reader.HideReply(w.reader.Reply(tidied, "Hidden."))
		w.sends(batchctx.Reply(open.URI, "Hi."), batchctx.Reply(tidied.URI, "Hello."))
		assert.Zero(w, time.Since(began), "there was no gate to wait for")
		assert.Equal(w, 2, w.coverage(reach).Abstained)

		closed := w.reader.Post("Closed.")
		w.reader.LimitReplies(closed)
		w.reader.DisableQuotes(closed)
		w.unavailable(batchctx.Reply(closed.URI, "Hi."))
		w.unavailable(batchctx.Post("Look.").WithQuote(closed.URI))
		time.AfterFunc(time.Second, catchUp)
		assert.Contains(w, w.refuses(reach, wholeReply(closed, "Hi.")).Message, "threadgate")
	})
}

func TestWithoutAnAppViewReachAbstainsAndTheRestStillJudge(t *testing.T) {
	for name, fault := range map[string]mockpds.Fault{
		"501": mockpds.Fail(501, "MethodNotImplemented"), "404": mockpds.Fail(404, "XRPCNotSupported"), "403": mockpds.Fail(403, "ScopeMissingError"),
		"no service": mockpds.Pass(),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			if name == "no service" {
				w = worldOn(t, mockpds.New(t, mockpds.WithoutAppView()))
			}
			w.pds.Inject("app.bsky.feed.getPosts", fault, fault)
			parent := w.reader.Post("Closed.")
			w.reader.LimitReplies(parent)
			w.sends(batchctx.Reply(parent.URI, "Hi."))
			assert.Equal(t, 1, w.coverage(reach).Abstained)
			w.reader.LabelBot()
			w.refuses(knownBot, w.reply("Hello."))
		})
	}
}

func TestAnAppViewThatIsDownIsNoReasonToAbstain(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithoutGuard(knownBot, "a test"), guardedxrpc.WithoutGuard(wellFormed, "a test"))
	parent := w.reader.Post("A question.")
	w.breakReads("app.bsky.feed.getPosts")
	w.unavailable(wholeReply(parent, "Hi."))

	w.reader.Block(w.agent)
	w.breakReads("app.bsky.actor.getProfiles")
	w.unavailable(wholeReply(parent, "Hi."))
}

func TestABotWhoseProfileIsUnseenIsNotAnswered(t *testing.T) {
	for name, lag := range map[string]func(w *world) (bot *mockpds.Account, parent mockpds.Record, catchUp func()){
		"a new account on another PDS": func(w *world) (*mockpds.Account, mockpds.Record, func()) {
			catchUp, bot := w.pds.LagIndex(), w.pds.Account("bot.test")
			bot.HostElsewhere()
			bot.LabelBot()
			return bot, bot.Post("Beep."), catchUp
		},
		"a new profile and post": func(w *world) (*mockpds.Account, mockpds.Record, func()) {
			w.reader.LabelBot()
			parent := w.reader.Post("Beep.")
			w.pds.Lag(parent.URI)
			return w.reader, parent, w.pds.Lag(w.reader.Records("app.bsky.actor.profile")[0].URI)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(w *world) {
				bot, parent, catchUp := lag(w)
				w.unavailable(wholeReply(parent, "Hi."))
				catchUp()
				w.refuses(knownBot, wholeReply(parent, "Hi."))
				w.refuses(knownBot, batchctx.Record(follows, object{"subject": bot.DID, "createdAt": createdAt}))
			})
		})
	}
}

func TestTheOwnerIsToldOnceThatTheAccountHasNoBotLabel(t *testing.T) {
	const lint = "bot label"
	for name, item := range map[string]func(w *world) batchctx.Item{
		"replies": func(w *world) batchctx.Item { return w.reply(w.text(20)) },
		"posts":   func(w *world) batchctx.Item { return batchctx.Post(w.text(20)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for range 4 {
				w.client = w.newClient()
				w.sends(item(w), item(w))
			}
			assert.Equal(t, 1, w.coverage(lint).Flagged)
			asked := 0
			for _, r := range w.pds.Requests() {
				if r.Query.Get("repo") == w.agent.DID.String() {
					asked++
				}
			}
			assert.Equal(t, 1, asked)
		})
	}

	w := newWorld(t)
	w.agent.LabelBot()
	w.sends(w.reply("Hi."))
	require.Equal(t, 1, w.coverage(lint).Measured)
	assert.Zero(t, w.coverage(lint).Flagged)
}

func TestABotLabelCanBeRequired(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.BotLabel{}))
	for range 2 {
		w.refuses("bot label", batchctx.Post("Hello."))
	}
	w.agent.LabelBot()
	w.sends(batchctx.Post("Hello."))
}
