package ledgertest_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"image"
	"image/png"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const week = 7 * 24 * time.Hour

func picture(t *testing.T, width int) []byte {
	var file bytes.Buffer
	require.NoError(t, png.Encode(&file, image.NewGray(image.Rect(0, 0, width, 2))))
	return file.Bytes()
}

func kept(t *testing.T, l *ledgerfile.Ledger) (ids []string) {
	all, err := (*ledger.Store)(l).Blobs(t.Context())
	require.NoError(t, err)
	for _, b := range all {
		ids = append(ids, b.CID)
	}
	return ids
}

// later sets l's clock ahead, and sweeps its blobs.
func later(t *testing.T, l *ledgerfile.Ledger, d time.Duration) *ledgerfile.Ledger {
	l.SetClock(func() time.Time { return time.Now().Add(d) })
	_, err := (*ledger.Store)(l).SweepBlobs(t.Context())
	require.NoError(t, err)
	return l
}

// requireShown asserts that a stored record names file, since only then does a PDS serve it.
func requireShown(t *testing.T, s ledgertest.Story, file []byte) {
	c := s.Agent.Client()
	got, err := atproto.SyncGetBlob(t.Context(), c, ledger.BlobCID(file), c.Auth.Did)
	require.NoError(t, err)
	require.Equal(t, file, got)
}

func uploads(s ledgertest.Story) (n int) {
	for _, r := range s.PDS.Requests() {
		if r.Method == "com.atproto.repo.uploadBlob" {
			n++
		}
	}
	return n
}

func waiting(t *testing.T, s ledgertest.Story, l *ledgerfile.Ledger, text string, file []byte) string {
	r, err := s.Client(l, guardedxrpc.RequireApproval()).Send(t.Context(), batchctx.Post(text).WithImage(file, "Grey"))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	return r.Batch
}

func postWith(ctx context.Context, c *guardedxrpc.Client, blob *lexutil.LexBlob) error {
	embed := &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Image: blob, Alt: "Grey"}}}}
	post := &bsky.FeedPost{Text: "Look.", CreatedAt: time.Now().UTC().Format(time.RFC3339), Embed: embed}
	_, err := atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{Repo: c.Auth.Did, Collection: "app.bsky.feed.post", Record: &lexutil.LexiconTypeDecoder{Val: post}})
	return err
}

func TestDraftsThatWaitForWeeksStillHaveTheirPicture(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, file := t.Context(), ledgertest.NewStory(t), picture(t, 3)
		first, second := waiting(t, s, open(), "Rye.", file), waiting(t, s, open(), "Spelt, too.", file)
		l := later(t, open(), week)
		require.NoError(t, l.Approve(ctx, first, "owner"))
		require.NoError(t, l.Approve(ctx, second, "owner"))
		require.Zero(t, uploads(s))

		r, err := s.Client(l).Resume(ctx, first)
		require.NoError(t, err)
		requireShown(t, s, file)
		require.Len(t, kept(t, l), 1, "the second batch names it too")
		plain := s.Agent.Client()
		_, err = atproto.RepoDeleteRecord(ctx, plain, &atproto.RepoDeleteRecord_Input{Repo: plain.Auth.Did, Collection: "app.bsky.feed.post", Rkey: r.Items[0].URI.RecordKey().String()})
		require.NoError(t, err)

		l = later(t, open(), 9*week)
		require.Equal(t, []ledgerfile.State{ledgerfile.Expired}, ledgertest.States(t, l, second))
		require.NoError(t, l.Approve(ctx, second, "owner"))
		_, err = guardedxrpc.ResumeAll(ctx, s.Client(l))
		require.NoError(t, err)
		requireShown(t, s, file)
		assert.Empty(t, kept(t, l))
	})
}

func TestOnlyABatchThatCanBeSentKeepsItsPicture(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, file, l := t.Context(), ledgertest.NewStory(t), picture(t, 3), open()
		_, err := guardedxrpc.Check(ctx, s.Client(l), batchctx.Post("Look.").WithImage(file, "Grey"))
		require.NoError(t, err)
		r, err := s.Client(l).Send(ctx, batchctx.Post(strings.Repeat("long ", 99)).WithImage(file, "Grey"))
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		require.NotEmpty(t, r.Batch)
		require.Empty(t, kept(t, l))

		_, err = s.Client(l).Seal(ctx, batchctx.Post("Never sent.").WithImage(file, "Grey"))
		require.NoError(t, err)
		require.NoError(t, l.Reject(ctx, waiting(t, s, l, "Rye.", picture(t, 4)), "owner", "no"))
		assert.Equal(t, []string{ledger.BlobCID(file)}, kept(t, later(t, l, week/2)))
		assert.Empty(t, kept(t, later(t, l, 2*week)))
		assert.Zero(t, uploads(s))
	})
}

func TestAClientsOwnUploadGoesAgainWithItsDraft(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, file, l := t.Context(), ledgertest.NewStory(t), picture(t, 3), open()
		_, err := atproto.RepoUploadBlob(ctx, s.Client(l, guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent()), bytes.NewReader(file))
		require.NoError(t, err)
		require.Empty(t, kept(t, l), "no approval applies")

		c := s.Client(l, guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval())
		_, err = atproto.RepoUploadBlob(ctx, c, bytes.NewReader(picture(t, 4)))
		require.NoError(t, err)
		out, err := atproto.RepoUploadBlob(ctx, c, bytes.NewReader(file))
		require.NoError(t, err)
		for range 2 {
			require.ErrorIs(t, postWith(ctx, c, out.Blob), guardedxrpc.ErrAwaitingApproval)
		}
		require.Equal(t, 3, uploads(s))

		s.PDS.DropUnusedBlobs()
		l = later(t, open(), week)
		require.Equal(t, []string{out.Blob.Ref.String()}, kept(t, l), "no draft names the other")
		pending, err := l.Pending(ctx)
		require.NoError(t, err)
		require.Len(t, pending, 1)
		require.NoError(t, l.Approve(ctx, pending[0].Batch, "owner"))
		require.NoError(t, postWith(ctx, s.Client(l, guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval()), out.Blob))
		requireShown(t, s, file)
		assert.Empty(t, kept(t, later(t, l, 2*week)))
	})
}

func TestAnEditKeepsThePicture(t *testing.T) {
	ctx, s, file, l := t.Context(), ledgertest.NewStory(t), picture(t, 3), ledgerfile.Memory()
	r, err := guardedxrpc.Edit(ctx, s.Client(l), waiting(t, s, l, "Rye.", file), 0, "owner", "Spelt.")
	require.NoError(t, err)
	require.NoError(t, later(t, l, 9*week).Approve(ctx, r.Batch, "owner"))
	_, err = s.Client(l).Resume(ctx, r.Batch)
	require.NoError(t, err)
	requireShown(t, s, file)
	assert.Empty(t, kept(t, l))
}

func TestACompressedUploadIsKeptAsThePDSStoresIt(t *testing.T) {
	s, l := ledgertest.NewStory(t), ledgerfile.Memory()
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err := zip.Write(picture(t, 3))
	require.NoError(t, err)
	require.NoError(t, zip.Close())
	c := s.Client(l, guardedxrpc.RequireApproval())
	c.Headers = map[string]string{"Content-Encoding": "gzip"}
	var out atproto.RepoUploadBlob_Output
	require.NoError(t, c.LexDo(t.Context(), http.MethodPost, "image/png", "com.atproto.repo.uploadBlob", nil, &packed, &out))
	assert.Equal(t, []string{out.Blob.Ref.String()}, kept(t, l))
}

func TestTheOldestOfTooManyUnclaimedBlobsGo(t *testing.T) {
	s, l, file := ledgertest.NewStory(t), ledgerfile.Memory(), picture(t, 3)
	waiting(t, s, l, "Rye.", file)
	for n := range 1001 {
		l.SetClock(func() time.Time { return time.Now().Add(time.Duration(n) * time.Second) })
		_, err := (*ledger.Store)(l).KeepBlob(t.Context(), s.Agent.DID, strings.NewReader(strconv.Itoa(n)), 0)
		require.NoError(t, err)
	}
	left := kept(t, later(t, l, time.Hour))
	assert.Len(t, left, 1000+1)
	assert.Contains(t, left, ledger.BlobCID(file))
	assert.NotContains(t, left, ledger.BlobCID([]byte("0")))
}

func TestAChangedOrMissingPictureStopsTheSend(t *testing.T) {
	ctx, s, file, database := t.Context(), ledgertest.NewStory(t), picture(t, 3), ledgertest.Postgres(t)
	l := ledgertest.Open(t, database)
	batch := waiting(t, s, l, "Rye.", file)
	require.NoError(t, l.Approve(ctx, batch, "owner"))

	require.NoError(t, ledgertest.Exec(database, `UPDATE guard_chunks SET data = set_byte(data, 20, 7)`))
	_, err := s.Client(l).Resume(ctx, batch)
	require.ErrorIs(t, err, guardedxrpc.ErrUnavailable)
	require.ErrorContains(t, err, "has been changed")
	require.NoError(t, ledgertest.Exec(database, `DELETE FROM guard_chunks`))
	_, err = s.Client(l).Resume(ctx, batch)
	require.ErrorContains(t, err, "not kept in the ledger")
	require.Zero(t, uploads(s))
	require.Empty(t, s.Agent.Posts())

	_, err = (*ledger.Store)(l).KeepBlob(ctx, s.Agent.DID, bytes.NewReader(file), 0)
	require.NoError(t, err)
	_, err = s.Client(l).Resume(ctx, batch)
	require.NoError(t, err)
	requireShown(t, s, file)
}

func TestACopyHasThePicturesOfItsDrafts(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, file, moved := t.Context(), ledgertest.NewStory(t), picture(t, 3), ledgertest.Open(t, ledgertest.File(t))
		original := ledgerfile.Memory()
		batch := waiting(t, s, original, "Rye.", file)
		_, err := ledgerfile.Copy(ctx, open(), original)
		require.NoError(t, err)
		_, err = ledgerfile.Copy(ctx, moved, open())
		require.NoError(t, err)
		require.NoError(t, moved.Approve(ctx, batch, "owner"))
		_, err = s.Client(moved).Resume(ctx, batch)
		require.NoError(t, err)
		requireShown(t, s, file)
	})
}
