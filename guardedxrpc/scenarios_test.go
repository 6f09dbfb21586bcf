package guardedxrpc_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/bluesky-social/indigo/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A scene is an agent, and a reader on another PDS. The scenarios in this file
// run against both the mock and the reference.
type scene struct {
	*testing.T
	ctx           context.Context
	agent, reader *testbed.Account
	ledger        *ledgerfile.Ledger
}

func scenario(t *testing.T, play func(s scene)) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s := scene{T: t, ctx: t.Context(), ledger: ledgerfile.Memory()}
		var err error
		s.agent, err = testbed.SignUp(s.ctx, hosts.Home, "agent")
		require.NoError(t, err)
		s.reader, err = testbed.SignUp(s.ctx, hosts.Away, "reader")
		require.NoError(t, err)
		play(s)
	})
}

func (s scene) guard(c *xrpc.Client, opts ...guardedxrpc.Option) *guardedxrpc.Client {
	return guardedxrpc.New(c, append(opts, guardedxrpc.WithLedger(s.ledger), guardedxrpc.WithRetries(3, time.Millisecond))...)
}

// says posts without the guard. A thread is given from its root down.
func (s scene) says(who *testbed.Account, text string, thread ...*atproto.RepoStrongRef) *atproto.RepoStrongRef {
	var reply *bsky.FeedPost_ReplyRef
	if len(thread) > 0 {
		reply = &bsky.FeedPost_ReplyRef{Root: thread[0], Parent: thread[len(thread)-1]}
	}
	ref, err := who.Post(s.ctx, text, reply)
	require.NoError(s, err)
	return ref
}

func (s scene) stored(collection string) []testbed.Record {
	records, err := s.agent.Records(s.ctx, collection)
	require.NoError(s, err)
	return records
}

func (s scene) posts() (all []bsky.FeedPost) {
	for _, r := range s.stored(posts) {
		var p bsky.FeedPost
		require.NoError(s, json.Unmarshal(r.Value, &p))
		all = append(all, p)
	}
	return all
}

// faulty returns a client whose writes meet the fault that choose picks for
// each, counting from 0.
func (s scene) faulty(choose func(n int) testbed.Fault) *xrpc.Client {
	var n atomic.Int64
	proxy, err := testbed.Proxy(s.agent.Host, func(r *http.Request) testbed.Fault {
		if r.Method != http.MethodPost {
			return testbed.Pass
		}
		return choose(int(n.Add(1) - 1))
	})
	require.NoError(s, err)
	s.Cleanup(proxy.Close)
	c := s.agent.Client()
	c.Host = proxy.URL
	return c
}

func TestScenarioUnsealedWriteIsRefused(t *testing.T) {
	scenario(t, func(s scene) {
		_, err := create(s.ctx, s.guard(s.agent.Client()), s.agent.DID(), post("Hello."))
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		require.ErrorContains(s, err, "guardedxrpc.Seal(")
		require.Empty(s, s.posts())
	})
}

func TestScenarioPaddedRepliesAreRefusedAndVariedOnesSentOnce(t *testing.T) {
	scenario(t, func(s scene) {
		client, question := s.guard(s.agent.Client()), s.says(s.reader, "Why Go?")
		seal := func(lengths ...int) (context.Context, error) {
			var items []batchctx.Item
			for _, n := range lengths {
				items = append(items, batchctx.Reply(question.Uri, prose(n)).WithLabel("reviewerMode", "subagent"))
			}
			batch, err := client.Seal(s.ctx, items...)
			return batchctx.NewContext(s.ctx, batch), err
		}

		ctx, err := seal(239, 269, 291)
		require.ErrorContains(s, err, "length spread: replies 1-3 are 239, 269 and 291 graphemes (ratio 1.22, need 2); shorten one to 150 or fewer")
		_, err = create(ctx, client, s.agent.DID(), reply(question, prose(239)))
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		require.Empty(s, s.posts())

		lengths := []int{69, 77, 78, 81, 275}
		ctx, err = seal(lengths...)
		require.NoError(s, err)
		for i, n := range append(lengths, lengths...) {
			out, err := create(ctx, client, s.agent.DID(), reply(question, prose(n)))
			require.NoError(s, err)
			require.Equal(s, s.stored(posts)[i%len(lengths)].URI, out.Uri)
		}
		require.Len(s, s.posts(), len(lengths))
	})
}

func TestScenarioOnlyADirectReplyIsReposted(t *testing.T) {
	scenario(t, func(s scene) {
		client := s.guard(s.agent.Client())
		ours, theirs := s.says(s.agent, "Ask me anything."), s.says(s.reader, "My own post.")
		direct := s.says(s.reader, "Why Go?", ours)
		invented := &atproto.RepoStrongRef{Uri: "at://" + s.agent.Auth.Did + "/" + posts + "/3kaaaaaaaaaa2", Cid: ours.Cid}
		for want, subject := range map[string]*atproto.RepoStrongRef{
			"is not a reply":           theirs,
			"a reply to someone else,": s.says(s.reader, "Me again.", theirs),
			"a reply to someone else":  s.says(s.reader, "And deeper.", ours, direct),
			"does not exist":           s.says(s.reader, "Forged.", invented),
		} {
			_, err := client.Repost(s.ctx, subject.Uri)
			require.ErrorIs(s, err, guardedxrpc.ErrRefused)
			require.ErrorContains(s, err, want)
		}

		doomed := s.says(s.reader, "Soon gone.", ours)
		batch, err := client.Seal(s.ctx, batchctx.Repost(doomed.Uri))
		require.NoError(s, err)
		_, err = atproto.RepoDeleteRecord(s.ctx, s.reader.Client(), &atproto.RepoDeleteRecord_Input{
			Repo: s.reader.Auth.Did, Collection: posts, Rkey: syntax.ATURI(doomed.Uri).RecordKey().String(),
		})
		require.NoError(s, err)
		_, err = create(batchctx.NewContext(s.ctx, batch), client, s.agent.DID(), repost(doomed))
		require.ErrorContains(s, err, "it was deleted")

		stale := &atproto.RepoStrongRef{Uri: direct.Uri, Cid: theirs.Cid}
		_, err = create(s.ctx, s.guard(s.agent.Client(), guardedxrpc.AutoSeal()), s.agent.DID(), repost(stale))
		require.ErrorContains(s, err, "its CID is now")
		require.Empty(s, s.stored(reposts))

		receipt, err := client.Repost(s.ctx, direct.Uri)
		require.NoError(s, err)
		require.Len(s, s.stored(reposts), 1)
		require.Equal(s, s.stored(reposts)[0].CID, receipt.Items[0].CID)
	})
}

func TestScenarioKnownBotIsNotAnswered(t *testing.T) {
	scenario(t, func(s scene) {
		client, bait := s.guard(s.agent.Client()), s.says(s.reader, "Great post!")
		batch, err := client.Seal(s.ctx, batchctx.Post("Innocent."), batchctx.Reply(bait.Uri, "Thanks."))
		require.NoError(s, err)
		for n := range 16 {
			require.NoError(s, s.ledger.MarkBot(s.ctx, s.reader.DID(), fmt.Sprint("sighting ", n+1)))
		}
		_, err = create(batchctx.NewContext(s.ctx, batch), client, s.agent.DID(), post("Innocent."))
		require.ErrorContains(s, err, `16 bot verdicts in the ledger (latest: "sighting 16")`)
		require.Empty(s, s.posts())

		_, err = client.Send(s.ctx, batchctx.Reply(bait.Uri, "Thanks.").AllowBot("the owner asked"))
		require.NoError(s, err)
		require.Len(s, s.posts(), 1)
	})
}

func TestScenarioSelfLabelledBotIsNotAnswered(t *testing.T) {
	scenario(t, func(s scene) {
		bait := s.says(s.reader, "Beep.")
		require.NoError(s, s.reader.Client().Do(s.ctx, xrpc.Procedure, "application/json", "com.atproto.repo.putRecord", nil, strings.NewReader(
			`{"repo":"`+s.reader.Auth.Did+`","collection":"app.bsky.actor.profile","rkey":"self","record":{"labels":{"$type":"com.atproto.label.defs#selfLabels","values":[{"val":"bot"}]}}}`), nil))
		client := s.guard(s.agent.Client())
		verdict, err := client.KnownBot(s.ctx, s.reader.Auth.Did)
		require.NoError(s, err)
		require.True(s, verdict.Bot)
		_, err = client.Send(s.ctx, batchctx.Reply(bait.Uri, "Hello."))
		require.ErrorContains(s, err, "labels itself a bot")
		require.Empty(s, s.posts())
	})
}

func TestScenarioSendFillsInAThread(t *testing.T) {
	scenario(t, func(s scene) {
		root := s.says(s.reader, "A")
		parent := s.says(s.reader, "B", root)
		text := "😀 #go https://go.dev/doc. @" + s.agent.Auth.Handle + " @nobody-here.test"
		items := append(batchctx.Thread(parent.Uri, text, "two", "three"),
			batchctx.Record(likes, &bsky.FeedLike{Subject: parent}))
		receipt, err := s.guard(s.agent.Client()).Send(s.ctx, items...)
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
	scenario(t, func(s scene) {
		old := s.says(s.agent, "A typo.")
		api, err := atclient.LoginWithPasswordHost(s.ctx, s.agent.Host, s.agent.Auth.Handle, s.agent.Password, "", nil)
		require.NoError(s, err)
		_, err = guardedxrpc.Send(s.ctx, guardedxrpc.WrapAPI(api, guardedxrpc.WithLedger(s.ledger)),
			batchctx.Delete(old.Uri), batchctx.Put(profiles, "self", &bsky.ActorProfile{DisplayName: new("Agent")}))
		require.NoError(s, err)
		require.Empty(s, s.posts())
		require.JSONEq(s, `{"$type":"app.bsky.actor.profile","displayName":"Agent"}`, string(s.stored(profiles)[0].Value))
	})
}

func TestScenarioTenPostsAreTenWhateverHappensToTheFirstAttempt(t *testing.T) {
	faults := map[string]testbed.Fault{"lost": testbed.LoseResponse, "502 after": testbed.FailAfter, "dropped": testbed.Drop, "503 before": testbed.Fail}
	clients := map[string]func() *http.Client{"default": func() *http.Client { return nil }, "robust": util.RobustHTTPClient}
	scenario(t, func(s scene) {
		var told []string
		for faultName, fault := range faults {
			for clientName, httpClient := range clients {
				var first atomic.Bool
				c := s.faulty(func(int) testbed.Fault {
					if first.Swap(false) {
						return fault
					}
					return testbed.Pass
				})
				c.Client = httpClient()
				client := s.guard(c, guardedxrpc.AutoSeal())
				for n := range 10 {
					first.Store(true)
					out, err := create(s.ctx, client, s.agent.DID(), post(fmt.Sprint(faultName, clientName, n)))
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
	scenario(t, func(s scene) {
		script := []testbed.Fault{testbed.Drop, testbed.LoseResponse, testbed.FailAfter}
		client := s.guard(s.faulty(func(n int) testbed.Fault { return script[n] }))
		items := append(batchctx.Thread("", "one", "two"), batchctx.Record(likes, &bsky.FeedLike{Subject: s.says(s.reader, "Nice.")}))
		receipt, err := client.Send(s.ctx, items...)
		require.NoError(s, err)
		for i, r := range append(s.stored(posts), s.stored(likes)...) {
			require.Equal(s, r.CID, receipt.Items[i].CID)
		}
		require.Len(s, s.posts(), 2)
		require.Len(s, s.stored(likes), 1)
	})
}
