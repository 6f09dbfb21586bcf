package guardedxrpc_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestScenarioUnsealedWriteIsRefused(t *testing.T) {
	everyLogin(t, func(s scene) {
		_, err := create(s.ctx, s.connect(), s.agent.DID(), post("Hello."))
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		require.ErrorContains(s, err, "guardedxrpc.Seal(")
		require.Empty(s, s.posts())
	})
}

func TestScenarioPaddedRepliesAreRefusedAndVariedOnesSentOnce(t *testing.T) {
	everyLogin(t, func(s scene) {
		client, questions := s.connect(), map[int]*atproto.RepoStrongRef{}
		seal := func(lengths ...int) (context.Context, error) {
			var items []batchctx.Item
			for _, n := range lengths {
				questions[n] = s.says(s.reader, "Why Go?")
				items = append(items, batchctx.Reply(questions[n].Uri, prose(n)).WithLabel("reviewerMode", "subagent"))
			}
			batch, err := guardedxrpc.Seal(s.ctx, client, items...)
			return batchctx.NewContext(s.ctx, batch), err
		}

		ctx, err := seal(239, 269, 291)
		require.ErrorContains(s, err, "length spread: replies 1-3 are 239, 269 and 291 graphemes (ratio 1.22, need 2); shorten one to 150 or fewer")
		_, err = create(ctx, client, s.agent.DID(), reply(questions[239], prose(239)))
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		require.Empty(s, s.posts())

		lengths := []int{69, 77, 78, 81, 275}
		ctx, err = seal(lengths...)
		require.NoError(s, err)
		for i, n := range append(lengths, lengths...) {
			out, err := create(ctx, client, s.agent.DID(), reply(questions[n], prose(n)))
			require.NoError(s, err)
			require.Equal(s, s.stored(posts)[i%len(lengths)].URI, out.Uri)
		}
		require.Len(s, s.posts(), len(lengths))
	})
}

func TestScenarioOnlyADirectReplyIsReposted(t *testing.T) {
	everyLogin(t, func(s scene) {
		client := s.connect()
		ours, theirs := s.says(s.agent, "Ask me anything."), s.says(s.reader, "My own post.")
		direct := s.says(s.reader, "Why Go?", ours)
		invented := &atproto.RepoStrongRef{Uri: "at://" + s.agent.Auth.Did + "/" + posts + "/3kaaaaaaaaaa2", Cid: ours.Cid}
		for want, subject := range map[string]*atproto.RepoStrongRef{
			"is not a reply":           theirs,
			"a reply to someone else,": s.says(s.reader, "Me again.", theirs),
			"a reply to someone else":  s.says(s.reader, "And deeper.", ours, direct),
			"does not exist":           s.says(s.reader, "Forged.", invented),
		} {
			_, err := guardedxrpc.Send(s.ctx, client, batchctx.Repost(subject.Uri))
			require.ErrorIs(s, err, guardedxrpc.ErrRefused)
			require.ErrorContains(s, err, want)
		}

		doomed := s.says(s.reader, "Soon gone.", ours)
		batch, err := guardedxrpc.Seal(s.ctx, client, batchctx.Repost(doomed.Uri))
		require.NoError(s, err)
		_, err = atproto.RepoDeleteRecord(s.ctx, s.reader.Client(), &atproto.RepoDeleteRecord_Input{
			Repo: s.reader.Auth.Did, Collection: posts, Rkey: syntax.ATURI(doomed.Uri).RecordKey().String(),
		})
		require.NoError(s, err)
		s.indexed()
		_, err = create(batchctx.NewContext(s.ctx, batch), client, s.agent.DID(), repost(doomed))
		require.ErrorContains(s, err, "it was deleted")

		stale := &atproto.RepoStrongRef{Uri: direct.Uri, Cid: theirs.Cid}
		_, err = create(s.ctx, s.connect(guardedxrpc.AutoSeal()), s.agent.DID(), repost(stale))
		require.ErrorContains(s, err, "its CID is now")
		require.Empty(s, s.stored(reposts))

		receipt, err := guardedxrpc.Send(s.ctx, client, batchctx.Repost(direct.Uri))
		require.NoError(s, err)
		require.Len(s, s.stored(reposts), 1)
		require.Equal(s, s.stored(reposts)[0].CID, receipt.Items[0].CID)
	})
}

func TestScenarioKnownBotIsNotAnswered(t *testing.T) {
	everyLogin(t, func(s scene) {
		client, bait := s.connect(), s.says(s.reader, "Great post!")
		batch, err := guardedxrpc.Seal(s.ctx, client, batchctx.Post("Innocent."), batchctx.Reply(bait.Uri, "Thanks."))
		require.NoError(s, err)
		for n := range 16 {
			require.NoError(s, s.ledger.MarkBot(s.ctx, s.reader.DID(), fmt.Sprint("sighting ", n+1)))
		}
		_, err = create(batchctx.NewContext(s.ctx, batch), client, s.agent.DID(), post("Innocent."))
		require.ErrorContains(s, err, `16 bot verdicts in the ledger (latest: "sighting 16")`)
		require.Empty(s, s.posts())

		_, err = guardedxrpc.Send(s.ctx, client, batchctx.Reply(bait.Uri, "Thanks.").AllowBot("the owner asked"))
		require.NoError(s, err)
		require.Len(s, s.posts(), 1)
	})
}

func TestScenarioSelfLabelledBotIsNotAnswered(t *testing.T) {
	everyLogin(t, func(s scene) {
		bait := s.says(s.reader, "Beep.")
		require.NoError(s, s.reader.Client().Do(s.ctx, xrpc.Procedure, "application/json", "com.atproto.repo.putRecord", nil, strings.NewReader(
			`{"repo":"`+s.reader.Auth.Did+`","collection":"app.bsky.actor.profile","rkey":"self","record":{"labels":{"$type":"com.atproto.label.defs#selfLabels","values":[{"val":"bot"}]}}}`), nil))
		s.indexed()
		client := s.connect()
		verdict, err := guardedxrpc.KnownBot(s.ctx, client, s.reader.Auth.Did)
		require.NoError(s, err)
		require.True(s, verdict.Bot)
		_, err = guardedxrpc.Send(s.ctx, client, batchctx.Reply(bait.Uri, "Hello."))
		require.ErrorContains(s, err, "labels itself a bot")
		require.Empty(s, s.posts())
	})
}

func TestScenarioSendFillsInAThread(t *testing.T) {
	everyLogin(t, func(s scene) {
		root := s.says(s.reader, "A")
		parent := s.says(s.reader, "B", root)
		text := "😀 #go https://go.dev/doc. @" + s.agent.Auth.Handle + " @nobody-here.test"
		items := append(batchctx.Thread(parent.Uri, text, "two", "three"),
			batchctx.Record(likes, &bsky.FeedLike{Subject: parent}))
		receipt, err := guardedxrpc.Send(s.ctx, s.connect(), items...)
		require.NoError(s, err)
		require.Equal(s, 4, receipt.Count(ledgerfile.Sent))

		stored, thread := s.stored(posts), s.posts()
		require.Len(s, thread, 3)
		for i, p := range thread {
			require.Equal(s, *root, *p.Reply.Root)
			require.Equal(s, *parent, *p.Reply.Parent)
			require.Equal(s, stored[i].URI, receipt.Items[i].URI.String())
			parent = &atproto.RepoStrongRef{Uri: stored[i].URI, Cid: stored[i].CID}
		}
		facets := thread[0].Facets
		require.Len(s, facets, 3, "the mention of nobody stays plain text")
		require.Equal(s, bsky.RichtextFacet_ByteSlice{ByteStart: 5, ByteEnd: 8}, *facets[0].Index)
		require.Equal(s, "https://go.dev/doc", facets[1].Features[0].RichtextFacet_Link.Uri)
		require.Equal(s, s.agent.Auth.Did, facets[2].Features[0].RichtextFacet_Mention.Did)
		require.Len(s, s.stored(likes), 1)
	})
}

func TestScenarioPutAndDelete(t *testing.T) {
	everyLogin(t, func(s scene) {
		old := s.says(s.agent, "A typo.")
		client := s.connect()
		if s.oauth == nil {
			api, err := atclient.LoginWithPasswordHost(s.ctx, s.agent.Host, s.agent.Auth.Handle, s.agent.Password, "", nil)
			require.NoError(s, err)
			client = guardedxrpc.WrapAPI(api, guardedxrpc.WithLedger(s.ledger))
		}
		_, err := guardedxrpc.Send(s.ctx, client,
			batchctx.Delete(old.Uri), batchctx.Put(profiles, "self", &bsky.ActorProfile{DisplayName: new("Agent")}))
		require.NoError(s, err)
		require.Empty(s, s.posts())
		require.JSONEq(s, `{"$type":"app.bsky.actor.profile","displayName":"Agent"}`, string(s.stored(profiles)[0].Value))
	})
}

// connectWith is connectFaulty under AutoSeal, for an agent that brings its own
// http.Client. That may be nil, or one that retries.
func (s scene) connectWith(own *http.Client, choose func(n int) testbed.Fault) lexutil.LexClient {
	if s.oauth == nil {
		c := s.faulty(choose)
		c.Client = own
		return s.guard(c, guardedxrpc.AutoSeal())
	}
	c := s.oauth.APIClient()
	c.Client = testbed.Through(s.proxy(choose))
	if own != nil {
		own.Transport.(*retryablehttp.RoundTripper).Client.HTTPClient = c.Client
		c.Client = own
	}
	return guardedxrpc.WrapAPI(c, guardedxrpc.AutoSeal(), guardedxrpc.WithLedger(s.ledger))
}

func TestScenarioTenPostsAreTenWhateverHappensToTheFirstAttempt(t *testing.T) {
	faults := map[string]testbed.Fault{"lost": testbed.LoseResponse, "502 after": testbed.FailAfter, "dropped": testbed.Drop, "503 before": testbed.Fail}
	clients := map[string]func() *http.Client{"default": func() *http.Client { return nil }, "robust": util.RobustHTTPClient}
	everyLogin(t, func(s scene) {
		var told []string
		for faultName, fault := range faults {
			for clientName, httpClient := range clients {
				var first atomic.Bool
				client := s.connectWith(httpClient(), func(int) testbed.Fault {
					if first.Swap(false) {
						return fault
					}
					return testbed.Pass
				})
				for n := range 10 {
					first.Store(true)
					p := post(fmt.Sprint(faultName, clientName, n))
					out, err := create(s.ctx, client, s.agent.DID(), p)
					if s.mustRepeat(err) {
						out, err = create(s.ctx, client, s.agent.DID(), p)
					}
					require.NoError(s, err)
					told = append(told, out.Uri+" "+out.Cid)
				}
			}
		}
		var stored []string
		for _, r := range s.stored(posts) {
			stored = append(stored, r.URI+" "+r.CID)
		}
		require.ElementsMatch(s, told, stored)
	})
}

func TestScenarioAThreadWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	everyLogin(t, func(s scene) {
		script := []testbed.Fault{testbed.Drop, testbed.LoseResponse, testbed.FailAfter}
		client := s.connectFaulty(func(n int) testbed.Fault { return script[n] })
		items := append(batchctx.Thread("", "one", "two"), batchctx.Record(likes, &bsky.FeedLike{Subject: s.says(s.reader, "Nice.")}))
		receipt, err := guardedxrpc.Send(s.ctx, client, items...)
		if s.mustRepeat(err) {
			receipt, err = guardedxrpc.Resume(s.ctx, client, receipt.Batch)
		}
		require.NoError(s, err)
		for i, r := range append(s.stored(posts), s.stored(likes)...) {
			require.Equal(s, r.CID, receipt.Items[i].CID)
		}
		require.Len(s, s.posts(), 2)
		require.Len(s, s.stored(likes), 1)
	})
}

func TestScenarioAWholeReplyToAPostThatIsGoneIsRefused(t *testing.T) {
	everyLogin(t, func(s scene) {
		gone := s.says(s.reader, "Never mind.")
		// Its rkey says that it is far older than the AppView's lag.
		gone.Uri = "at://" + s.reader.Auth.Did + "/" + posts + "/" + syntax.NewTID(1, 0).String()
		_, err := create(s.ctx, s.connect(guardedxrpc.AutoSeal()), s.agent.DID(), reply(gone, "Too late."))
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		require.ErrorContains(s, err, "does not exist or was deleted")
		require.Empty(s, s.posts())
	})
}
