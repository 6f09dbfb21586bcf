package gateway_test

import (
	"bytes"
	"image"
	"image/png"
	"net/http"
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
	account, err := testbed.SignUp(inTime(t), hosts.Home, "shop")
	require.NoError(t, err)
	return &shop{t: t, Setup: testbed.Setup{
		Program: "bskyguard", Host: hosts.Home, Identifier: account.Auth.Handle, Password: account.Password,
		Ledger: ledgertest.File(t), Sessions: t.TempDir(),
	}}, account
}

func stored(t *testing.T, account *testbed.Account, collection string) []testbed.Record {
	records, err := account.Records(inTime(t), collection)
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
		a, ctx := s.serve(policy(t, `approval = "addressed"`)), inTime(t)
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
	cmd := node(t, string(script), a.URL, s.Identifier, testbed.AgentPassword, appView)
	cmd.Stdin = bytes.NewReader(smallPNG(t))
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)

	left := stored(t, account, posts)
	require.Len(t, left, 2)
	assert.Contains(t, string(left[0].Value), "A tin")
	assert.Len(t, stored(t, account, "app.bsky.feed.like"), 1)
	assert.Contains(t, string(stored(t, account, "app.bsky.actor.profile")[0].Value), "The Shop")
	report, err := s.owner().Report(inTime(t), ledgerfile.ReportOptions{})
	require.NoError(t, err)
	assert.Equal(t, 6, report.Total.States[ledgerfile.Sent], "every write went through the ledger")
}

// runExample runs the TypeScript example against a gateway, and returns what it printed.
func (s *shop) runExample(a *agent) (string, error) {
	source, err := os.ReadFile("../../../../examples/typescript/agent.ts")
	require.NoError(s.t, err)
	cmd := node(s.t, `import './agent.mts'`)
	require.NoError(s.t, os.WriteFile(filepath.Join(filepath.Dir(cmd.Args[1]), "agent.mts"), source, 0o600))
	cmd.Env = []string{"SERVICE=" + a.URL, "IDENTIFIER=" + s.Identifier, "PASSWORD=" + testbed.AgentPassword}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// mention has a new account of each name mention the shop, in that order.
func mention(t *testing.T, hosts testbed.Hosts, shop *testbed.Account, names ...string) (authors []*testbed.Account) {
	for _, name := range names {
		author, err := testbed.SignUp(inTime(t), hosts.Away, name)
		require.NoError(t, err)
		_, err = author.Create(inTime(t), posts, "", &bsky.FeedPost{
			Text: "@" + shop.Auth.Handle + " what is there?", CreatedAt: syntax.DatetimeNow().String(),
			Facets: []*bsky.RichtextFacet{{
				Index:    &bsky.RichtextFacet_ByteSlice{ByteEnd: int64(1 + len(shop.Auth.Handle))},
				Features: []*bsky.RichtextFacet_Features_Elem{{RichtextFacet_Mention: &bsky.RichtextFacet_Mention{Did: shop.Auth.Did}}},
			}},
		})
		require.NoError(t, err)
		authors = append(authors, author)
	}
	require.NoError(t, hosts.Indexed(inTime(t)))
	return authors
}

func unreadOf(t *testing.T, account *testbed.Account) int {
	var out struct{ Count int }
	require.NoError(t, account.Client().LexDo(inTime(t), http.MethodGet, "", unreadCount, nil, nil, &out))
	return out.Count
}

func TestTheTypeScriptExampleDraftsAnAnswerToEachMention(t *testing.T) {
	t.Parallel()
	hosts, ctx := testbed.NeedReference(t), inTime(t)
	s, account := signUp(t, hosts)
	recommended := filepath.Join(t.TempDir(), "bskyguard.toml")
	require.NoError(t, s.Command(ctx, "init", recommended).Run())
	a, owner := s.serve("--policy", recommended), s.owner()
	authors := mention(t, hosts, account, "ann", "ben", "bot", "cy", "di", "ed")
	require.NoError(t, owner.MarkBot(ctx, authors[2].DID(), "it answers within a second"))

	out, err := s.runExample(a)
	require.NoError(t, err, out)
	assert.Regexp(t, `(?m)^bot\S+: refused: known bot`, out)
	pending, err := owner.Pending(ctx)
	require.NoError(t, err)
	require.Len(t, pending, 5, out)
	assert.Zero(t, unreadOf(t, account))

	for _, draft := range pending {
		require.NoError(t, owner.Approve(ctx, draft.Batch, "owner"))
		getsSent(t, owner, draft.Batch)
	}
	answers := stored(t, account, posts)
	require.Len(t, answers, 5)
	assert.Contains(t, string(answers[0].Value), "we have your question")
}

func TestTheTypeScriptExampleLeavesUnreadWhatItFailedToAnswer(t *testing.T) {
	t.Parallel()
	hosts := testbed.NeedReference(t)
	s, account := signUp(t, hosts)
	mention(t, hosts, account, "ann", "ben", "cy")

	limited := s.serve(policy(t, "[guards.rate]\nmode = \"refuse\"\nposts = 1"))
	out, err := s.runExample(limited)
	require.Error(t, err, out)
	assert.Len(t, stored(t, account, posts), 1, out)
	assert.Equal(t, 2, unreadOf(t, account))
	limited.Kill()

	out, err = s.runExample(s.serve(policy(t, `approval = "none"`)))
	require.NoError(t, err, out)
	assert.Len(t, stored(t, account, posts), 3, out)
	assert.Zero(t, unreadOf(t, account))
}

func TestTheOfficialClientUploadsAVideo(t *testing.T) {
	t.Parallel()
	s, account := signUp(t, testbed.NeedReference(t))
	script, err := os.ReadFile("testdata/video.mjs")
	require.NoError(t, err)
	out, err := node(t, string(script), s.serve().URL, s.Identifier, testbed.AgentPassword, s.Host).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(stored(t, account, posts)[0].Value), "video/mp4")
}
