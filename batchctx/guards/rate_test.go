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
)

func like(subject object) batchctx.Item {
	return batchctx.Record(likes, object{"subject": subject, "createdAt": createdAt})
}

func TestRateEndsAnAgentThatAnswersItself(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Rate{}))
	last := w.agent.Post("Hello.").URI
	for i := range 6 {
		var texts []string
		for n := range 10 {
			texts = append(texts, fmt.Sprint("Answer ", i, n))
		}
		last = w.sends(batchctx.Thread(last, texts...)...).Items[9].URI.String()
		w.wait(10 * time.Second)
	}
	v := w.refuses("rate", batchctx.Reply(last, "One more."))
	assert.Equal(t, "reply 1 would pass the cap of 60 posts an hour, with 1 in this batch and 60 before it; send fewer, or wait: this clears at 2026-01-02T04:00:00Z", v.Message)
	w.sends(like(ref(w.reader.Post("Other kinds have their own caps."))))

	w.wait(time.Hour - time.Minute - 1)
	w.refuses("rate", batchctx.Reply(last, "One more."))
	w.wait(1)
	w.sends(batchctx.Reply(last, "One more."))
}

func TestRateCountsMentions(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Rate{}))
	mentions := "@agent.test @reader0.test"
	for i := range 10 {
		mentions += " @" + w.pds.Account(fmt.Sprintf("reader%d.test", i)).Handle
	}
	for i := range 6 {
		w.sends(batchctx.Post(fmt.Sprint(mentions, " ", i)))
	}
	assert.Contains(t, w.refuses("rate", batchctx.Post("Hi @reader.test")).Message, "60 mentions")
	w.sends(batchctx.Post("Nobody is mentioned."))
}

func TestRateCapsEachKind(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.Rate{Likes: 1, Follows: 1, Reposts: 1, Messages: 1, Deletes: 1}))
	for what, item := range map[string]func() batchctx.Item{
		"likes":    func() batchctx.Item { return like(ref(w.reader.Post("Like me."))) },
		"reposts":  func() batchctx.Item { return batchctx.Repost(w.reader.Reply(w.agent.Post("Hi."), "Hello.").URI) },
		"messages": func() batchctx.Item { return batchctx.Message(w.convo(w.reader), w.text(20)) },
		"deletes":  func() batchctx.Item { return batchctx.Delete(w.agent.Post("Oops.").URI) },
		"follows": func() batchctx.Item {
			return batchctx.Record(follows, object{"subject": w.pds.Account(strings.Fields(w.text(20))[0] + ".test").DID, "createdAt": createdAt})
		},
	} {
		v := w.refuses("rate", item(), item())
		assert.Equal(t, []int{1}, v.Items, what)
		assert.Zero(t, v.Clears, "waiting cannot help a batch that is over the cap by itself")
		_, err := w.client.Send(t.Context(), item())
		require.NoError(t, err)
		assert.Contains(t, w.refuses("rate", item()).Message, "1 "+what)
	}
}
