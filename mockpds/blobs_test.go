package mockpds_test

import (
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/mockpds"
)

func TestDropUnusedBlobs(t *testing.T) {
	pds := mockpds.NewServer()
	client := pds.Account("agent.test").Client()
	upload := func(data string) *lexutil.LexBlob {
		out, err := atproto.RepoUploadBlob(t.Context(), client, strings.NewReader(gif+data))
		require.NoError(t, err)
		return out.Blob
	}
	show := func(picture *lexutil.LexBlob) string {
		embed := &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Image: picture}}}}
		return outcomeOf(write(t.Context(), client, posts, &bsky.FeedPost{CreatedAt: when, Embed: embed}))
	}
	used, unused := upload("used"), upload("unused")
	require.Equal(t, ok, show(used))

	pds.DropUnusedBlobs()
	assert.Equal(t, ok, show(used))
	assert.Equal(t, "400 BlobNotFound", show(unused))
	assert.Equal(t, ok, show(upload("unused")))
}
