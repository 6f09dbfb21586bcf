package gateway_test

import (
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const shopRules = `approval = "all"

[[rule]]
name = "complaints"
parent-words = ["lawyer"]
then = "ask"

[[rule]]
name = "small talk"
shorter-than = 60
then = "send"
`

func TestAModelAnswersUnderHouseRules(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		ctx := inTime(t)
		signUp := func(host, name string) *testbed.Account {
			account, err := testbed.SignUp(ctx, host, name)
			require.NoError(t, err)
			return account
		}
		account, bot := signUp(hosts.Home, "shop"), signUp(hosts.Away, "echo")
		label := &atproto.LabelDefs_SelfLabels{Values: []*atproto.LabelDefs_SelfLabel{{Val: "bot"}}}
		_, err := bot.Create(ctx, "app.bsky.actor.profile", "self", &bsky.ActorProfile{Labels: &bsky.ActorProfile_Labels{LabelDefs_SelfLabels: label}})
		require.NoError(t, err)
		mine, err := account.Post(ctx, "Ask us.", nil)
		require.NoError(t, err)
		require.NoError(t, hosts.Indexed(ctx)) // A reply that is indexed before its parent notifies nobody.
		answer := func(by *testbed.Account, text string) string {
			ref, err := by.Post(ctx, text, &bsky.FeedPost_ReplyRef{Root: mine, Parent: mine})
			require.NoError(t, err)
			return ref.Uri
		}
		glad, angry := answer(signUp(hosts.Away, "glad"), "Lovely tea."), answer(signUp(hosts.Away, "angry"), "My LAWYER will call.")
		echo := answer(bot, "Great post!")
		require.NoError(t, hosts.Indexed(ctx))

		s := &shop{t: t, Setup: testbed.Setup{
			Program: "bskyguard", Host: hosts.Home, Identifier: account.Auth.Handle, Password: account.Password, Ledger: ledgertest.File(t), Sessions: t.TempDir(),
		}}
		a, path := s.servePolicy(shopRules)
		m := a.tools()
		bots := map[string]bool{}
		for _, n := range m.works("notifications", nil).Notifications {
			bots[n.URI] = n.Author.KnownBot
		}
		assert.Equal(t, map[string]bool{glad: false, angry: false, echo: true}, bots)

		assert.Equal(t, 1, m.works("send", items(row{"kind": "reply", "parent": glad, "text": "Thanks!"})).Count(ledgerfile.Sent))
		assert.Equal(t, "complaints", m.works("send", items(row{"kind": "reply", "parent": angry, "text": "Sorry!"})).Items[0].Rule)

		// A rule that is added while two posts are scheduled holds the one that it matches.
		schedule := func(text string) string {
			return m.works("send", items(row{"kind": "post", "text": text, "replies": "nobody", "sendAt": time.Now().Add(time.Hour)})).Batch
		}
		sale, rye := schedule("A sale today."), schedule("Rye is back.")
		a.logsAfter(reloaded, write(path, shopRules+"[[rule]]\nname = 'sales'\nwords = ['sale']\nthen = 'ask'"))
		owner := s.owner()
		require.NoError(t, owner.ApproveAt(ctx, sale, "owner", time.Now()))
		require.NoError(t, owner.ApproveAt(ctx, rye, "owner", time.Now()))
		getsSent(t, owner, rye)
		eventually(t, "the new rule holds the sale", func() bool {
			r, err := owner.Receipt(ctx, sale)
			return err == nil && r.Items[0].State == ledgerfile.AwaitingApproval && r.Items[0].Rule == "sales"
		})
		for collection, want := range map[string]int{"app.bsky.feed.post": 3, "app.bsky.feed.threadgate": 1} {
			stored, err := account.Records(ctx, collection)
			require.NoError(t, err)
			assert.Len(t, stored, want, collection)
		}
	})
}
