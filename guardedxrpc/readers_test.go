package guardedxrpc_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A readership is an agent that posts, and a reader on another PDS who sees
// those posts through the AppView.
type readership struct {
	*testing.T
	hosts         testbed.Hosts
	agent, reader *testbed.Account
}

func withReader(t *testing.T, play func(readership)) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		agent, err := testbed.SignUp(t.Context(), hosts.Home, "agent")
		require.NoError(t, err)
		reader, err := testbed.SignUp(t.Context(), hosts.Away, "reader")
		require.NoError(t, err)
		play(readership{t, hosts, agent, reader})
	})
}

// send returns the URI of each item, once the AppView has indexed them.
func (r readership) send(items ...batchctx.Item) (uris []string) {
	r.Helper()
	receipt, err := guardedxrpc.New(r.agent.Client(), guardedxrpc.WithLedger(ledgerfile.Memory())).Send(r.Context(), items...)
	require.NoError(r, err)
	require.NoError(r, r.hosts.Indexed(r.Context()))
	for _, item := range receipt.Items {
		uris = append(uris, item.URI.String())
	}
	return uris
}

func (r readership) read(uris ...string) []*bsky.FeedDefs_PostView {
	r.Helper()
	out, err := bsky.FeedGetPosts(r.Context(), r.reader.Client(), uris)
	require.NoError(r, err)
	require.Len(r, out.Posts, len(uris))
	return out.Posts
}

func sampleImage(t *testing.T, name string) []byte {
	data, err := os.ReadFile("../internal/picture/testdata/" + name)
	require.NoError(t, err)
	return data
}

func TestAReaderSeesImagesCardsAndQuotes(t *testing.T) {
	withReader(t, func(r readership) {
		theirs, err := r.reader.Post(r.Context(), "Is there rye?", nil)
		require.NoError(r, err)
		require.NoError(r, r.hosts.Indexed(r.Context()))
		photo := sampleImage(t, "sideways.jpg")
		posts := r.read(r.send(
			batchctx.Post("").WithImage(photo, "JPEG").WithImage(sampleImage(t, "sideways.png"), "PNG").
				WithImage(sampleImage(t, "sideways.webp"), "WebP").WithImage(sampleImage(t, "animated.png"), "APNG"),
			batchctx.Reply(theirs.Uri, "はい。").WithLangs("ja", "en-GB").WithCard("https://example.com/rye", "Rye", "Baked daily").WithThumbnail(photo),
			batchctx.Post("Asked:").WithQuote(theirs.Uri),
			batchctx.Post("Answered:").WithQuote(theirs.Uri).WithImage(photo, "Rye"),
			batchctx.Post("Sold:").WithQuote(theirs.Uri).WithCard("https://example.com/shop", "Shop", ""),
		)...)

		images := posts[0].Embed.EmbedImages_View.Images
		require.Len(r, images, 4)
		for i, alt := range []string{"JPEG", "PNG", "WebP"} {
			assert.Equal(r, alt, images[i].Alt)
			assert.Equal(r, [2]int64{16, 24}, [2]int64{images[i].AspectRatio.Width, images[i].AspectRatio.Height}, alt)
		}
		for _, image := range posts[0].Record.Val.(*bsky.FeedPost).Embed.EmbedImages.Images {
			file, err := atproto.SyncGetBlob(r.Context(), r.agent.Client(), image.Image.Ref.String(), r.agent.Auth.Did)
			require.NoError(r, err)
			assert.Len(r, file, int(image.Image.Size))
			assert.False(r, bytes.Contains(file, []byte("PRIVATE")), image.Alt)
		}

		card, reply := posts[1].Embed.EmbedExternal_View.External, posts[1].Record.Val.(*bsky.FeedPost)
		assert.Equal(r, []string{"https://example.com/rye", "Rye", "Baked daily"}, []string{card.Uri, card.Title, card.Description})
		assert.Equal(r, []string{"ja", "en-GB"}, reply.Langs)
		assert.Equal(r, theirs.Uri, reply.Reply.Parent.Uri)
		if thumbnail := reply.Embed.EmbedExternal.External.Thumb.Ref.String(); r.hosts.AppView != "" { // The mock shows none.
			assert.Contains(r, *card.Thumb, thumbnail)
		}

		withImage, withCard := posts[3].Embed.EmbedRecordWithMedia_View, posts[4].Embed.EmbedRecordWithMedia_View
		for _, quote := range []*bsky.EmbedRecord_View{posts[2].Embed.EmbedRecord_View, withImage.Record, withCard.Record} {
			assert.Equal(r, theirs.Cid, quote.Record.EmbedRecord_ViewRecord.Cid)
		}
		assert.Equal(r, "Rye", withImage.Media.EmbedImages_View.Images[0].Alt)
		assert.Equal(r, "Shop", withCard.Media.EmbedExternal_View.External.Title)
	})
}

func TestAReaderCanFollowALongTextAndItsLinks(t *testing.T) {
	withReader(t, func(r readership) {
		long := "https://example.com/" + strings.Repeat("a", 400)
		filler := strings.Repeat("吾輩は猫である。", 80)
		uris := r.send(batchctx.Post("See "+long+" and $abc. "+filler).
			WithShortLinks().WithLangs("ja").WithImage(sampleImage(t, "lossy.webp"), "A cat").Split()...)
		require.Len(r, uris, 3)

		thread, err := bsky.FeedGetPostThread(r.Context(), r.reader.Client(), 10, 0, uris[0])
		require.NoError(r, err)
		var text string
		var targets []string
		for node, n := thread.Thread.FeedDefs_ThreadViewPost, 0; ; node, n = node.Replies[0].FeedDefs_ThreadViewPost, n+1 {
			post := node.Post.Record.Val.(*bsky.FeedPost)
			assert.Equal(r, []string{"ja"}, post.Langs)
			assert.Equal(r, n == 0, node.Post.Embed != nil)
			for _, f := range post.Facets {
				targets = append(targets, post.Text[f.Index.ByteStart:f.Index.ByteEnd])
				if link := f.Features[0].RichtextFacet_Link; link != nil {
					targets = append(targets, link.Uri)
				}
			}
			if text += post.Text; len(node.Replies) == 0 {
				break
			}
		}
		assert.Equal(r, "See example.com/aaaaaaaaaaaa... and $abc. "+filler, text)
		assert.Equal(r, []string{"example.com/aaaaaaaaaaaa...", long, "$abc"}, targets)

		const address = "https://bücher.example/wiki/東京"
		post := r.read(r.send(batchctx.Post(address))...)[0].Record.Val.(*bsky.FeedPost)
		assert.Equal(r, address, post.Facets[0].Features[0].RichtextFacet_Link.Uri)
	})
}

func TestGatesAndAStatusMadeByRecordTakeEffect(t *testing.T) {
	withReader(t, func(r readership) {
		post := r.send(batchctx.Post("No answers, please."))[0]
		uris := r.send(
			batchctx.Record("app.bsky.feed.threadgate", map[string]any{"post": post, "allow": []any{}}),
			batchctx.Record("app.bsky.feed.postgate", map[string]any{"post": post, "embeddingRules": []any{map[string]string{"$type": "app.bsky.feed.postgate#disableRule"}}}),
			batchctx.Record("app.bsky.actor.status", &bsky.ActorStatus{Status: "app.bsky.actor.status#live"}),
		)
		viewer := r.read(post)[0].Viewer
		assert.Equal(r, new(true), viewer.ReplyDisabled)
		assert.Equal(r, new(true), viewer.EmbeddingDisabled)

		assert.Equal(r, "self", syntax.ATURI(uris[2]).RecordKey().String())
		status, err := r.agent.Records(r.Context(), "app.bsky.actor.status")
		require.NoError(r, err)
		assert.Regexp(r, `"createdAt":"\d{4}-`, string(status[0].Value))
	})
}

func TestScenarioAnImageIsUploadedUnderEveryLogin(t *testing.T) {
	everyLogin(t, func(s scene) {
		_, err := guardedxrpc.Send(s.ctx, s.connect(), batchctx.Post("Look.").WithImage(sampleImage(t, "sideways.jpg"), "Rye"))
		require.NoError(s, err)
		assert.Contains(s, string(s.stored(posts)[0].Value), `"mimeType":"image/jpeg"`)
	})
}
