package gateway_test

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/atclient"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const posts = "app.bsky.feed.post"

// signUp is newShop for any PDS. The shop has no mock.
func signUp(t *testing.T, hosts testbed.Hosts) (*shop, *testbed.Account) {
	account, err := testbed.SignUp(t.Context(), hosts.Home, "shop")
	require.NoError(t, err)
	return &shop{t: t, Setup: testbed.Setup{
		Program: "bskyguard", Host: hosts.Home, Identifier: account.Auth.Handle, Password: account.Password,
		Ledger: ledgertest.File(t), Sessions: t.TempDir(),
	}}, account
}

func stored(t *testing.T, account *testbed.Account, collection string) []testbed.Record {
	records, err := account.Records(t.Context(), collection)
	require.NoError(t, err)
	return records
}

func smallPNG(t *testing.T) []byte {
	var picture bytes.Buffer
	require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 3, 2))))
	return picture.Bytes()
}

func TestPlainIndigo(t *testing.T) {
	t.Parallel()
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		s, account := signUp(t, hosts)
		a, ctx := s.serve(policy(t, `approval = "addressed"`)), t.Context()
		//bskyguard:unguarded the gateway is its guard
		c, err := atclient.LoginWithPasswordHost(ctx, a.URL, s.Identifier, testbed.AgentPassword, "", nil)
		require.NoError(t, err)
		require.NoError(t, c.Auth.(*atclient.PasswordAuth).Refresh(ctx, c.Client, ""))
		create := func(post bsky.FeedPost) error {
			post.CreatedAt = syntax.DatetimeNow().String()
			_, err := atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{Repo: a.did, Collection: posts, Record: &lexutil.LexiconTypeDecoder{Val: &post}})
			return err
		}
		require.NoError(t, create(bsky.FeedPost{Text: "Some oolong."}))
		require.ErrorContains(t, create(bsky.FeedPost{Text: strings.Repeat("oolong ", 50)}), "GuardRefused")
		_, err = atproto.ServerCreateAppPassword(ctx, c, &atproto.ServerCreateAppPassword_Input{Name: "mine"})
		require.ErrorContains(t, err, "GuardRefused")

		reader, err := testbed.SignUp(ctx, hosts.Away, "reader")
		require.NoError(t, err)
		question, err := reader.Post(ctx, "What is there?", nil)
		require.NoError(t, err)
		require.NoError(t, hosts.Indexed(ctx))
		seen, err := bsky.FeedGetPosts(ctx, c, []string{question.Uri})
		require.NoError(t, err)
		require.Len(t, seen.Posts, 1)

		// The PDS drops a blob that no record names, so the gateway must keep it
		// for as long as the draft waits.
		uploaded, err := atproto.RepoUploadBlob(ctx, c, bytes.NewReader(smallPNG(t)))
		require.NoError(t, err)
		require.ErrorContains(t, create(bsky.FeedPost{
			Text: "There is oolong.", Reply: &bsky.FeedPost_ReplyRef{Root: question, Parent: question},
			Embed: &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Alt: "A tin", Image: uploaded.Blob}}}},
		}), "AwaitingApproval")
		require.Len(t, stored(t, account, posts), 1)
		owner := s.owner()
		pending, err := owner.Pending(ctx)
		require.NoError(t, err)
		require.NoError(t, owner.Approve(ctx, pending[0].Batch, "owner"))
		getsSent(t, owner, pending[0].Batch)
		assert.Contains(t, string(stored(t, account, posts)[1].Value), uploaded.Blob.Ref.String())

		require.NoError(t, c.Auth.(*atclient.PasswordAuth).Logout(ctx, c.Client))
		require.Error(t, create(bsky.FeedPost{Text: "After the logout, oolong."}))
	})
}

func TestTheOfficialClient(t *testing.T) {
	t.Parallel()
	s, account := signUp(t, testbed.NeedReference(t))
	appView := os.Getenv("REFERENCE_APPVIEW_DID")
	a := s.serve(policy(t, `services = ["`+appView+`#bsky_appview"]`))
	script, err := os.ReadFile("testdata/official.mjs")
	require.NoError(t, err)
	node := testbed.Node(t, string(script), a.URL, s.Identifier, testbed.AgentPassword, appView)
	node.Stdin = bytes.NewReader(smallPNG(t))
	out, err := node.CombinedOutput()
	require.NoError(t, err, "%s", out)

	left := stored(t, account, posts)
	require.Len(t, left, 2)
	assert.Contains(t, string(left[0].Value), "A tin")
	assert.Len(t, stored(t, account, "app.bsky.feed.like"), 1)
	assert.Contains(t, string(stored(t, account, "app.bsky.actor.profile")[0].Value), "The Shop")
	report, err := s.owner().Report(t.Context(), ledgerfile.ReportOptions{})
	require.NoError(t, err)
	assert.Equal(t, 6, report.Total.States[ledgerfile.Sent], "every write went through the ledger")
}

func TestTheTypeScriptExample(t *testing.T) {
	t.Parallel()
	hosts, ctx := testbed.NeedReference(t), t.Context()
	s, account := signUp(t, hosts)
	a, owner := s.serve(policy(t, approveAll)), s.owner()
	mine, err := account.Post(ctx, "Ask us anything.", nil)
	require.NoError(t, err)
	// The AppView reads each PDS separately, and may send no notification for a reply
	// that it indexes before the parent is in its index.
	require.NoError(t, hosts.Indexed(ctx))
	// Until an account has looked once, only its newest notification is unread.
	require.NoError(t, bsky.NotificationUpdateSeen(ctx, account.Client(), &bsky.NotificationUpdateSeen_Input{SeenAt: syntax.DatetimeNow().String()}))
	for _, name := range []string{"reader", "bot"} {
		author, err := testbed.SignUp(ctx, hosts.Away, name)
		require.NoError(t, err)
		_, err = author.Post(ctx, "What is there?", &bsky.FeedPost_ReplyRef{Root: mine, Parent: mine})
		require.NoError(t, err)
		if name == "bot" {
			require.NoError(t, owner.MarkBot(ctx, author.DID(), "it answers within a second"))
		}
	}
	require.NoError(t, hosts.Indexed(ctx))

	source, err := os.ReadFile("../../../../examples/typescript/agent.ts")
	require.NoError(t, err)
	node := testbed.Node(t, `import './agent.mts'`)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(node.Args[1]), "agent.mts"), source, 0o600))
	node.Env = []string{"SERVICE=" + a.URL, "IDENTIFIER=" + s.Identifier, "PASSWORD=" + testbed.AgentPassword}
	out, err := node.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Regexp(t, `(?m)^bot\S+: refused: known bot`, string(out))
	assert.Regexp(t, `(?m)^reader\S+: waits for the owner`, string(out))

	pending, err := owner.Pending(ctx)
	require.NoError(t, err)
	require.Len(t, pending, 1)
	require.NoError(t, owner.Approve(ctx, pending[0].Batch, "owner"))
	getsSent(t, owner, pending[0].Batch)
	assert.Contains(t, string(stored(t, account, posts)[1].Value), "we have your question")
}

func TestTheOfficialClientUploadsAVideo(t *testing.T) {
	t.Parallel()
	s, account := signUp(t, testbed.NeedReference(t))
	script, err := os.ReadFile("testdata/video.mjs")
	require.NoError(t, err)
	out, err := testbed.Node(t, string(script), s.serve().URL, s.Identifier, testbed.AgentPassword, s.Host).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(stored(t, account, posts)[0].Value), "video/mp4")
}
