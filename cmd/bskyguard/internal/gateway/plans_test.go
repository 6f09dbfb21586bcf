package gateway_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// The quickstart runs against the mock. This plays its story through MCP, on every network.
func TestTheQuickstartsMistakesAreRefusedAndItsGoodBatchIsSentOnce(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, account := signUp(t, hosts)
		ctx := inTime(t)
		mine, err := account.Post(ctx, "Ask me anything.", nil)
		require.NoError(t, err)
		toMine := &bsky.FeedPost_ReplyRef{Root: mine, Parent: mine}
		post := func(name, text string, reply *bsky.FeedPost_ReplyRef) string {
			author, err := testbed.SignUp(ctx, hosts.Away, name)
			require.NoError(t, err)
			ref, err := author.Post(ctx, text, reply)
			require.NoError(t, err)
			return ref.Uri
		}
		why, generics, tests := post("ann", "Why Go?", toMine), post("ben", "Generics?", toMine), post("cy", "How do you test?", toMine)
		advert, bait := post("stranger", "My course is half price today.", nil), post("bot", "Great post!", toMine)
		require.NoError(t, hosts.Indexed(ctx))
		require.NoError(t, s.owner().MarkBot(ctx, syntax.ATURI(bait).Authority().DID(), "answers every post within a second"))
		reply := func(parent, text string) row { return row{"kind": "reply", "parent": parent, "text": text} }

		m := s.serve().tools()
		padded := items(reply(why, strings.Repeat("small ", 40)), reply(generics, strings.Repeat("fine ", 54)), reply(tests, strings.Repeat("table ", 48)))
		assert.Contains(t, m.fails("send", padded), "length spread")
		assert.Contains(t, m.fails("send", items(row{"kind": "repost", "subject": advert})), "it is not a reply")
		assert.Contains(t, m.fails("send", items(reply(bait, "Thank you!"))), "known bot")
		good := items(
			reply(why, "It is small enough to read."), reply(generics, "For containers, yes. Elsewhere an interface is usually plainer."),
			reply(tests, "Tables, through the public API."), row{"kind": "repost", "subject": tests},
		)
		assert.Equal(t, 4, m.works("send", good).Count(ledgerfile.Sent))
		m.call("send", good)
		assert.Len(t, stored(t, account, posts), 4)
		assert.Len(t, stored(t, account, "app.bsky.feed.repost"), 1)
	})
}

func TestAPlanThatIsSentTwiceIsStoredOnce(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, account := signUp(t, hosts)
		plan := filepath.Join(t.TempDir(), "plan.jsonl")
		rows := `{"kind":"post","text":"We are open."}` + "\n" + `{"kind":"thread","texts":["The harvest is in.","Come and taste it."]}`
		require.NoError(t, write(plan, rows)())

		out, err := s.Command(inTime(t), "send", plan).CombinedOutput()
		require.NoError(t, err, "%s", out)
		out, err = s.Command(inTime(t), "send", plan).CombinedOutput()
		require.ErrorContains(t, err, "exit status 3", "%s", out)
		assert.Contains(t, string(out), "repeat")
		assert.Len(t, stored(t, account, posts), 3)
	})
}
