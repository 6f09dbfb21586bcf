package guards_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func withImages(t *testing.T, n int) batchctx.Item {
	item := batchctx.Post("Today's loaves")
	for i := range n {
		item = item.WithImage(dot(t, i+1), "A loaf")
	}
	return item
}

func TestFiveToTenImagesAreAGallery(t *testing.T) {
	testbed.Each(t, func(t *testing.T, hosts testbed.Hosts) {
		account, err := testbed.SignUp(t.Context(), hosts.Home, "gallery")
		require.NoError(t, err)
		client := guardedxrpc.New(account.Client(), guardedxrpc.WithLedger(ledgerfile.Memory()))
		_, err = client.Send(t.Context(), withImages(t, 11))
		require.ErrorContains(t, err, "11 images and the limit is 10")
		_, err = client.Send(t.Context(), withImages(t, 4), withImages(t, 5), withImages(t, 10))
		require.NoError(t, err)

		stored, err := account.Records(t.Context(), posts)
		require.NoError(t, err)
		var counts [][2]int
		for _, record := range stored {
			var post struct {
				Embed struct{ Images, Items []object }
			}
			require.NoError(t, json.Unmarshal(record.Value, &post))
			counts = append(counts, [2]int{len(post.Embed.Images), len(post.Embed.Items)})
		}
		assert.Equal(t, [][2]int{{4, 0}, {0, 5}, {0, 10}}, counts)
	})
}

func TestAltTextOfAGalleryAndAVideo(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.AltText{}))
	assert.Contains(t, w.refuses("alt text", withImages(t, 5).WithImage(dot(t, 6), " ")).Message, "for image 6;")
	assert.Contains(t, w.refuses("alt text", post("Rye", video(""))).Message, "for its video")
	_, err := w.client.Check(t.Context(), post("Rye", video("A loaf rises")))
	require.NoError(t, err)
}
