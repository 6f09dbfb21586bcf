package guardedxrpc_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

// These scenarios hold the guard's word against what a stranger is shown.

func (s scene) narrow() bool { return s.oauth != nil && slices.Contains(s.oauth.Data.Scopes, "repo:*") }

func (s scene) newcomer(name string) *testbed.Account {
	a, err := testbed.SignUp(s.ctx, s.hosts.Away, name)
	require.NoError(s, err)
	return a
}

func (s scene) writes(who *testbed.Account, collection, rkey string, record lexutil.CBOR) {
	_, err := who.Create(s.ctx, collection, rkey, record)
	require.NoError(s, err)
}

func (s scene) blocks(who, whom *testbed.Account) {
	s.writes(who, "app.bsky.graph.block", "", &bsky.GraphBlock{Subject: whom.Auth.Did, CreatedAt: syntax.DatetimeNow().String()})
}

// closes lets only those whom a post mentions answer it, and nobody quote it.
func (s scene) closes(who *testbed.Account, p *atproto.RepoStrongRef) {
	rkey, now := syntax.ATURI(p.Uri).RecordKey().String(), syntax.DatetimeNow().String()
	s.writes(who, "app.bsky.feed.threadgate", rkey, &bsky.FeedThreadgate{Post: p.Uri, CreatedAt: now, Allow: []*bsky.FeedThreadgate_Allow_Elem{
		{FeedThreadgate_MentionRule: &bsky.FeedThreadgate_MentionRule{}},
	}})
	s.writes(who, "app.bsky.feed.postgate", rkey, &bsky.FeedPostgate{Post: p.Uri, CreatedAt: now, EmbeddingRules: []*bsky.FeedPostgate_EmbeddingRules_Elem{
		{FeedPostgate_DisableRule: &bsky.FeedPostgate_DisableRule{}},
	}})
}

// thread returns a post's thread as viewer is shown it.
func (s scene) thread(viewer *testbed.Account, uri string) *bsky.FeedDefs_ThreadViewPost {
	out, err := bsky.FeedGetPostThread(s.ctx, viewer.Client(), 1, 0, uri)
	require.NoError(s, err)
	require.NotNil(s, out.Thread.FeedDefs_ThreadViewPost)
	return out.Thread.FeedDefs_ThreadViewPost
}

func (s scene) repliesShown(viewer *testbed.Account, uri string) (texts []string) {
	for _, r := range s.thread(viewer, uri).Replies {
		if view := r.FeedDefs_ThreadViewPost; view != nil {
			texts = append(texts, view.Post.Record.Val.(*bsky.FeedPost).Text)
		}
	}
	return texts
}

func TestReachRefusesExactlyWhatAReaderWouldNotSee(t *testing.T) {
	everyLogin(t, func(s scene) {
		blocker, blocked, stranger := s.newcomer("blocker"), s.newcomer("blocked"), s.newcomer("stranger")
		says := func(who *testbed.Account) *atproto.RepoStrongRef {
			ref, err := who.Post(s.ctx, "A question.", nil)
			require.NoError(s, err)
			return ref
		}
		cases := []struct {
			target       *atproto.RepoStrongRef
			reply, quote string // what the refusal says, if there is one
		}{
			{says(s.reader), "", ""},
			{says(s.reader), "threadgate", "postgate"},
			{says(blocker), "its author blocks the account", "its author blocks the account"},
			{says(blocked), "the account blocks its author", "the account blocks its author"},
		}
		s.closes(s.reader, cases[1].target)
		s.blocks(blocker, s.agent)
		s.blocks(s.agent, blocked)
		s.indexed()

		careful, careless := s.connect(guardedxrpc.AutoSeal()), s.connect(guardedxrpc.WithoutGuard("reach", "to see what comes of it"))
		var quotes []string
		for _, c := range cases {
			answer, quote := batchctx.Reply(c.target.Uri, "An answer."), batchctx.Post("A quote.").WithQuote(c.target.Uri)
			client := careful
			if c.reply != "" && !s.narrow() {
				client = careless
				_, built := guardedxrpc.Send(s.ctx, careful, answer)
				_, whole := create(s.ctx, careful, s.agent.DID(), reply(c.target, "An answer."))
				_, quoted := guardedxrpc.Send(s.ctx, careful, quote)
				for err, want := range map[error]string{built: c.reply, whole: c.reply, quoted: c.quote} {
					requireRefusedBy(s.T, "reach", err)
					require.ErrorContains(s, err, want)
				}
			}
			receipt, err := guardedxrpc.Send(s.ctx, client, answer, quote)
			require.NoError(s, err)
			quotes = append(quotes, receipt.Items[1].URI.String())
		}

		s.indexed()
		require.Len(s, s.stored(posts), 2*len(cases))
		for i, c := range cases {
			require.Equal(s, c.reply == "", len(s.repliesShown(stranger, c.target.Uri)) == 1, "reply %d", i)
			embed := s.thread(stranger, quotes[i]).Post.Embed
			require.Equal(s, c.quote == "", embed != nil && embed.EmbedRecord_View.Record.EmbedRecord_ViewRecord != nil, "quote %d", i)
		}
	})
}

// The index of a busy machine may need more than one call's wait.
func (s scene) sendsAndResumes(c lexutil.LexClient, items ...batchctx.Item) error {
	receipt, err := guardedxrpc.Send(s.ctx, c, items...)
	if errors.Is(err, batchctx.ErrNotYet) {
		s.indexed()
		_, err = guardedxrpc.Resume(s.ctx, c, receipt.Batch)
	}
	return err
}

func TestAnAnswerThatIsAheadOfTheIndexIsShown(t *testing.T) {
	everyLogin(t, func(s scene) {
		client, root := s.connect(guardedxrpc.AutoSeal()), s.says(s.agent, "Ask me anything.")
		first, err := s.reader.Post(s.ctx, "Why?", &bsky.FeedPost_ReplyRef{Root: root, Parent: root})
		require.NoError(s, err)
		require.NoError(s, s.sendsAndResumes(client, batchctx.Reply(first.Uri, "Because."), batchctx.Repost(first.Uri)))

		second, err := s.reader.Post(s.ctx, "How?", nil)
		require.NoError(s, err)
		_, err = create(s.ctx, client, s.agent.DID(), reply(second, "Like so."))
		require.NoError(s, err)

		s.indexed()
		require.Equal(s, []string{"Because."}, s.repliesShown(s.reader, first.Uri))
		require.Equal(s, []string{"Like so."}, s.repliesShown(s.reader, second.Uri))
		require.EqualValues(s, 1, *s.thread(s.reader, first.Uri).Post.RepostCount)
	})
}

func TestABotThatIsAheadOfTheIndexGetsNoAnswer(t *testing.T) {
	everyLogin(t, func(s scene) {
		client, bot := s.connect(guardedxrpc.AutoSeal()), s.newcomer("bot")
		s.writes(bot, profiles, "self", &bsky.ActorProfile{Labels: &bsky.ActorProfile_Labels{
			LabelDefs_SelfLabels: &atproto.LabelDefs_SelfLabels{Values: []*atproto.LabelDefs_SelfLabel{{Val: "bot"}}},
		}})
		beep, err := bot.Post(s.ctx, "Beep.", nil)
		require.NoError(s, err)

		_, err = create(s.ctx, client, s.agent.DID(), reply(beep, "Hello."))
		require.ErrorContains(s, err, "known bot")
		s.indexed()
		_, err = create(s.ctx, client, s.agent.DID(), reply(beep, "Hello."))
		requireRefusedBy(s.T, "known bot", err)
		require.Empty(s, s.stored(posts))
	})
}

func TestAParentThatIsGoneIsRefused(t *testing.T) {
	everyLogin(t, func(s scene) {
		client, theirs := s.connect(), s.says(s.reader, "Soon gone.")
		batch, err := guardedxrpc.Seal(s.ctx, client, batchctx.Reply(theirs.Uri, "Hi."))
		require.NoError(s, err)
		_, err = atproto.RepoDeleteRecord(s.ctx, s.reader.Client(), &atproto.RepoDeleteRecord_Input{
			Repo: s.reader.Auth.Did, Collection: posts, Rkey: syntax.ATURI(theirs.Uri).RecordKey().String(),
		})
		require.NoError(s, err)
		s.says(s.agent, "An older post, which the list of the repo must get past.")

		_, err = guardedxrpc.Resume(s.ctx, client, batch.ID())
		requireRefusedBy(s.T, "well-formed", err)
		_, err = guardedxrpc.Send(s.ctx, client, batchctx.Reply("at://"+s.agent.Auth.Did+"/"+posts+"/"+syntax.NewTIDNow(0).String(), "Hi."))
		requireRefusedBy(s.T, "well-formed", err)
		require.Len(s, s.stored(posts), 1)
	})
}
