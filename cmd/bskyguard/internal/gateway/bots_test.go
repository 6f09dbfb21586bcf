package gateway_test

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
)

const accepting = "approval = 'all'\nwaiting = 'accept'\n"

func TestAnUnmodifiedBotCarriesOnUnderApproval(t *testing.T) {
	t.Parallel()
	for _, library := range []string{"official", "skyware"} {
		t.Run(library, func(t *testing.T) {
			hosts, ctx := testbed.NeedReference(t), inTime(t)
			if library == "skyware" && os.Getenv("REFERENCE_SKYWARE") == "" {
				t.Skip("scripts/referencenet/run installs @skyware/bot")
			}
			s, account := signUp(t, hosts)
			_, err := account.Create(ctx, "app.bsky.actor.profile", "self", &bsky.ActorProfile{DisplayName: new("The Shop")})
			require.NoError(t, err)
			reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
			require.NoError(t, err)
			question, err := reader.Post(ctx, "What is there?", nil)
			require.NoError(t, err)
			require.NoError(t, hosts.Indexed(ctx))

			a := s.serve("--policy", s.recommendedButAccepting())
			script, err := os.ReadFile("testdata/bots.mjs")
			require.NoError(t, err)
			out, err := node(t, string(script), library, a.URL, s.Identifier, testbed.AgentPassword, question.Uri, question.Cid).CombinedOutput()
			require.NoError(t, err, "%s", out)
			var given struct{ Thread, News string }
			require.NoError(t, json.Unmarshal(out, &given), "%s", out)
			require.Empty(t, stored(t, account, posts))

			a.Kill()
			s.serve("--policy", s.recommendedButAccepting())
			owner := s.owner()
			pending, err := owner.Pending(ctx)
			require.NoError(t, err)
			require.Len(t, pending, 4, "the like, the reply, the thread with its gate, and the post with its like and pin")
			for _, r := range pending {
				require.NoError(t, owner.Approve(ctx, r.Batch, "owner"))
				getsSent(t, owner, r.Batch)
			}
			assert.Len(t, stored(t, account, posts), 5)
			assert.Len(t, stored(t, account, "app.bsky.feed.like"), 2)

			require.NoError(t, hosts.Indexed(ctx))
			thread, err := bsky.FeedGetPostThread(ctx, reader.Client(), 6, 0, given.Thread)
			require.NoError(t, err)
			first := thread.Thread.FeedDefs_ThreadViewPost
			require.Len(t, first.Replies, 1)
			require.Len(t, first.Replies[0].FeedDefs_ThreadViewPost.Replies, 1)
			assert.Equal(t, new(true), first.Post.Viewer.ReplyDisabled)
			news, err := bsky.FeedGetPosts(ctx, reader.Client(), []string{given.News})
			require.NoError(t, err)
			assert.Equal(t, new(int64(1)), news.Posts[0].LikeCount)
			profile, err := bsky.ActorGetProfile(ctx, reader.Client(), account.Auth.Did)
			require.NoError(t, err)
			assert.Equal(t, new("The Shop"), profile.DisplayName)
			assert.Equal(t, news.Posts[0].Cid, profile.PinnedPost.Cid)
		})
	}
}

// recommendedButAccepting returns the path of the policy that init writes, with waiting = "accept".
func (s *shop) recommendedButAccepting() string {
	file := filepath.Join(s.t.TempDir(), "bskyguard.toml")
	require.NoError(s.t, s.Command(inTime(s.t), "init", file).Run())
	text, err := os.ReadFile(file)
	require.NoError(s.t, err)
	others := strings.Replace(string(text), `waiting = "error"`, "", 1)
	require.NoError(s.t, os.WriteFile(file, []byte("waiting = 'accept'\n"+others), 0o600))
	return file
}

func TestOnlyTheAgentReadsADraftAndOnlyWhileItWaits(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, accepting))
	var given struct {
		atproto.RepoStrongRef
		Guard struct{ Batch string } `json:"bskyguard"`
	}
	require.NoError(t, json.Unmarshal([]byte(a.say("Some oolong.").body), &given))
	read := func(token string) (*atproto.RepoGetRecord_Output, error) {
		c := &xrpc.Client{Host: a.URL}
		if token != "" {
			c.Auth = &xrpc.AuthInfo{AccessJwt: token}
		}
		return atproto.RepoGetRecord(inTime(t), c, "", posts, a.did, path.Base(given.Uri))
	}

	draft, err := read(a.token)
	require.NoError(t, err)
	assert.Equal(t, given.Cid, *draft.Cid)
	assert.Equal(t, "Some oolong.", draft.Value.Val.(*bsky.FeedPost).Text)
	_, err = read("")
	require.ErrorContains(t, err, "RecordNotFound")

	require.NoError(t, s.owner().Reject(inTime(t), given.Guard.Batch, "owner", "not today"))
	_, err = read(a.token)
	require.ErrorContains(t, err, "RecordNotFound")
	assert.Empty(t, s.texts())
}

func TestTwoChangesToAProfileThatWaitsAreOneDraft(t *testing.T) {
	s := newShop(t)
	a := s.serve(policy(t, accepting))
	c := &xrpc.Client{Host: a.URL, Auth: &xrpc.AuthInfo{AccessJwt: a.token}}
	const profiles = "app.bsky.actor.profile"
	put := func(profile *bsky.ActorProfile, swap *string) {
		_, err := atproto.RepoPutRecord(inTime(t), c, &atproto.RepoPutRecord_Input{
			Repo: a.did, Collection: profiles, Rkey: "self", SwapRecord: swap, Record: &lexutil.LexiconTypeDecoder{Val: profile},
		})
		require.NoError(t, err)
	}

	put(&bsky.ActorProfile{DisplayName: new("The shop")}, nil)
	draft, err := atproto.RepoGetRecord(inTime(t), c, "", profiles, a.did, "self")
	require.NoError(t, err)
	profile := draft.Value.Val.(*bsky.ActorProfile)
	profile.Description = new("Tea and bread.")
	put(profile, draft.Cid)

	owner := s.owner()
	pending, err := owner.Pending(inTime(t))
	require.NoError(t, err)
	require.Len(t, pending, 1)
	require.Empty(t, s.pds.Account("shop.test").Records(profiles))
	require.NoError(t, owner.Approve(inTime(t), pending[0].Batch, "owner"))
	getsSent(t, owner, pending[0].Batch)
	stored := s.pds.Account("shop.test").Records(profiles)
	require.Len(t, stored, 1)
	assert.JSONEq(t, `{"$type":"app.bsky.actor.profile","displayName":"The shop","description":"Tea and bread."}`, string(stored[0].Value))
}
