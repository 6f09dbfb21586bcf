package mockpds_test

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

func TestProfiles(t *testing.T) {
	pds := mockpds.NewServer()
	agent, bot := pds.Account("agent.test"), pds.Account("bot.test")
	bot.LabelBot()
	bot.Post("beep")
	follow := mustWrite(t, agent, follows, &bsky.GraphFollow{Subject: bot.DID.String(), CreatedAt: when})

	got, err := bsky.ActorGetProfile(t.Context(), agent.Client(), bot.Handle)
	require.NoError(t, err)
	require.Len(t, got.Labels, 1)
	assert.Equal(t, "bot", got.Labels[0].Val)
	assert.Equal(t, bot.DID.String(), got.Labels[0].Src)
	assert.Equal(t, []int64{1, 1, 0}, []int64{*got.PostsCount, *got.FollowersCount, *got.FollowsCount})
	assert.Equal(t, follow.URI, *got.Viewer.Following)
	assert.Equal(t, invalid, outcomeOf(bsky.ActorGetProfile(t.Context(), agent.Client(), "gone.test")))

	anonymous := &xrpc.Client{Host: pds.URL(), Client: &http.Client{Transport: pds}}
	assert.Equal(t, "401 AuthMissing", outcomeOf(bsky.ActorGetProfile(t.Context(), anonymous, bot.Handle)))
	anonymous.Host = "https://public.api.bsky.app"
	several, err := bsky.ActorGetProfiles(t.Context(), anonymous, []string{"gone.test", agent.DID.String(), bot.Handle})
	require.NoError(t, err)
	assert.Len(t, several.Profiles, 2)
}

func TestThread(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	root := agent.Post("root")
	middle := reader.Reply(root, "middle")
	last := agent.Reply(middle, "last")
	mustWrite(t, agent, posts, &bsky.FeedPost{Text: "wrong root", CreatedAt: when, Reply: &bsky.FeedPost_ReplyRef{Root: strong(middle), Parent: strong(middle)}})
	thread := func(depth int64, r mockpds.Record) *bsky.FeedDefs_ThreadViewPost {
		out, err := bsky.FeedGetPostThread(t.Context(), agent.Client(), depth, 0, r.URI)
		require.NoError(t, err)
		return out.Thread.FeedDefs_ThreadViewPost
	}

	got := thread(6, middle)
	assert.Equal(t, root.URI, got.Parent.FeedDefs_ThreadViewPost.Post.Uri)
	require.Len(t, got.Replies, 1)
	assert.Equal(t, last.URI, got.Replies[0].FeedDefs_ThreadViewPost.Post.Uri)
	assert.Empty(t, thread(1, root).Replies[0].FeedDefs_ThreadViewPost.Replies)

	agent.Delete(root)
	assert.Equal(t, root.URI, thread(6, middle).Parent.FeedDefs_NotFoundPost.Uri)
	assert.Equal(t, "400 NotFound", outcomeOf(bsky.FeedGetPostThread(t.Context(), agent.Client(), 0, 0, root.URI)))
}

func TestPostViewAndFeed(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	client, theirs := agent.Client(), reader.Post("theirs")
	uploaded, err := atproto.RepoUploadBlob(t.Context(), client, strings.NewReader(gif))
	require.NoError(t, err)
	quote := mustWrite(t, agent, posts, &bsky.FeedPost{CreatedAt: when, Embed: &bsky.FeedPost_Embed{EmbedRecordWithMedia: &bsky.EmbedRecordWithMedia{
		Record: &bsky.EmbedRecord{LexiconTypeID: "app.bsky.embed.record", Record: strong(theirs)},
		Media:  &bsky.EmbedRecordWithMedia_Media{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Alt: "a dot", Image: uploaded.Blob}}}},
	}}})
	reply := agent.Reply(theirs, "reply")
	like := mustWrite(t, agent, likes, &bsky.FeedLike{Subject: strong(theirs), CreatedAt: when})
	mustWrite(t, agent, reposts, &bsky.FeedRepost{Subject: strong(theirs), CreatedAt: when})

	out, err := bsky.FeedGetPosts(t.Context(), client, []string{theirs.URI, theirs.URI + "gone", quote.URI})
	require.NoError(t, err)
	require.Len(t, out.Posts, 2)
	view, embed := out.Posts[0], out.Posts[1].Embed.EmbedRecordWithMedia_View
	assert.Equal(t, []int64{1, 1, 1, 1}, []int64{*view.ReplyCount, *view.LikeCount, *view.RepostCount, *view.QuoteCount})
	assert.Equal(t, like.URI, *view.Viewer.Like)
	assert.Equal(t, theirs.CID, embed.Record.Record.EmbedRecord_ViewRecord.Cid)
	picture, err := client.Client.Get(embed.Media.EmbedImages_View.Images[0].Fullsize)
	require.NoError(t, err)
	defer picture.Body.Close()
	assert.Equal(t, "image/gif", picture.Header.Get("Content-Type"))

	for filter, want := range map[string][]string{
		"":                         {theirs.URI, reply.URI, quote.URI},
		"posts_no_replies":         {theirs.URI, quote.URI},
		"posts_and_author_threads": {theirs.URI, quote.URI},
		"posts_with_media":         {quote.URI},
		"posts_with_video":         nil,
	} {
		var got []string
		for cursor := new(""); cursor != nil; {
			page, err := bsky.FeedGetAuthorFeed(t.Context(), client, agent.Handle, *cursor, filter, false, 2)
			require.NoError(t, err)
			for _, item := range page.Feed {
				got = append(got, item.Post.Uri)
				assert.Equal(t, item.Post.Uri == theirs.URI, item.Reason != nil)
				assert.Equal(t, item.Post.Uri == reply.URI, item.Reply != nil)
			}
			cursor = page.Cursor
		}
		assert.Equal(t, want, got, filter)
	}
}

func TestNotifications(t *testing.T) {
	pds := mockpds.NewServer(mockpds.WithClock(new(clock).now))
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	ours := agent.Post("ours, @agent.test")
	reader.Post("unrelated")
	reader.Reply(ours, "@agent.test a reply")
	mustWrite(t, reader, likes, &bsky.FeedLike{Subject: strong(ours), CreatedAt: when})
	mustWrite(t, reader, reposts, &bsky.FeedRepost{Subject: strong(ours), CreatedAt: when})
	mustWrite(t, reader, follows, &bsky.GraphFollow{Subject: agent.DID.String(), CreatedAt: when})
	mustWrite(t, reader, posts, &bsky.FeedPost{CreatedAt: when, Embed: &bsky.FeedPost_Embed{EmbedRecord: &bsky.EmbedRecord{Record: strong(ours)}}})
	require.NoError(t, bsky.NotificationUpdateSeen(t.Context(), agent.Client(), &bsky.NotificationUpdateSeen_Input{SeenAt: when}))
	reader.Post("@agent.test a mention")
	reasons := func(only ...string) (all []string) {
		out, err := bsky.NotificationListNotifications(t.Context(), agent.Client(), "", 50, false, only, "")
		require.NoError(t, err)
		for _, n := range out.Notifications {
			all = append(all, n.Reason)
			assert.Equal(t, n.Reason != "mention", n.IsRead, n.Reason)
		}
		return all
	}

	assert.Equal(t, []string{"mention", "quote", "follow", "repost", "like", "reply"}, reasons())
	assert.Equal(t, []string{"mention", "reply"}, reasons("reply", "mention"))
}

func TestLag(t *testing.T) {
	pds := mockpds.NewServer()
	agent, reader := pds.Account("agent.test"), pds.Account("reader.test")
	reply := reader.Reply(agent.Post("root"), "reply")
	seen := func() (record string, notifications int) {
		out, err := bsky.NotificationListNotifications(t.Context(), agent.Client(), "", 50, false, nil, "")
		require.NoError(t, err)
		return outcomeOf(atproto.RepoGetRecord(t.Context(), agent.Client(), "", posts, reader.Handle, path.Base(reply.URI))), len(out.Notifications)
	}

	catchUp := pds.Lag(reply.URI)
	record, notifications := seen()
	assert.Equal(t, notFound, record)
	assert.Zero(t, notifications)
	assert.Len(t, reader.Posts(), 1)

	catchUp()
	catchUp()
	record, notifications = seen()
	assert.Equal(t, ok, record)
	assert.Equal(t, 1, notifications)
}

func TestTheViewsOfMediaLeadToTheirBlobs(t *testing.T) {
	pds := mockpds.NewServer()
	agent := pds.Account("agent.test")
	client := agent.Client()
	uploaded, err := atproto.RepoUploadBlob(t.Context(), client, strings.NewReader(gif))
	require.NoError(t, err)
	for _, embed := range []map[string]any{
		{"$type": "app.bsky.embed.external", "external": map[string]any{"uri": "https://shop.test", "thumb": uploaded.Blob}},
		{"$type": "app.bsky.embed.gallery", "items": []any{map[string]any{"image": uploaded.Blob}}},
		{"$type": "app.bsky.embed.video", "video": uploaded.Blob},
	} {
		var created struct{ URI string }
		in := map[string]any{"repo": agent.Handle, "collection": posts, "validate": false, "record": map[string]any{"embed": embed}}
		require.NoError(t, client.LexDo(t.Context(), "POST", "application/json", "com.atproto.repo.createRecord", nil, in, &created))
		var out struct {
			Posts []struct{ Embed map[string]any }
		}
		require.NoError(t, client.LexDo(t.Context(), "GET", "", "app.bsky.feed.getPosts", map[string]any{"uris": created.URI}, nil, &out))
		assert.Contains(t, fmt.Sprint(out.Posts[0].Embed), "getBlob?did="+agent.DID.String()+"&cid="+uploaded.Blob.Ref.String(), embed["$type"])
	}
}
