package guardedxrpc_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/picture"
)

func TestApprovedImagesAreUploadedWithEveryLogin(t *testing.T) {
	everyLogin(t, func(s scene) {
		var uploads atomic.Int64
		counting := &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
			resp, err := http.DefaultTransport.RoundTrip(r)
			if err == nil && resp.StatusCode == http.StatusOK && strings.HasSuffix(r.URL.Path, "uploadBlob") {
				uploads.Add(1)
			}
			return resp, err
		})}
		opts := []guardedxrpc.Option{guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval(), guardedxrpc.WithLedger(s.ledger)}
		plain := s.agent.Client()
		plain.Client = counting
		var c lexutil.LexClient = guardedxrpc.New(plain, opts...)
		if s.oauth != nil {
			api := s.oauth.APIClient()
			api.Client = counting
			c = guardedxrpc.WrapAPI(api, opts...)
		}

		own, sealed := rawPNG(s.T, 3, 2), rawPNG(s.T, 4, 2)
		var out atproto.RepoUploadBlob_Output
		require.NoError(s, c.LexDo(s.ctx, http.MethodPost, "image/png", "com.atproto.repo.uploadBlob", nil, bytes.NewReader(own), &out))
		post := func() error { return postImage(s.ctx, c, s.agent.Auth.Did, "Rye.", out.Blob) }
		require.ErrorIs(s, post(), guardedxrpc.ErrAwaitingApproval)
		_, err := guardedxrpc.Send(s.ctx, c, batchctx.Post("Spelt, too.").WithImage(sealed, "Grey"))
		require.ErrorIs(s, err, guardedxrpc.ErrAwaitingApproval)
		pending, err := s.ledger.Pending(s.ctx)
		require.NoError(s, err)
		for _, r := range pending {
			require.NoError(s, s.ledger.Approve(s.ctx, r.Batch, "owner"))
		}
		require.EqualValues(s, 1, uploads.Load())

		require.NoError(s, post())
		require.EqualValues(s, 2, uploads.Load())
		_, err = guardedxrpc.ResumeAll(s.ctx, c)
		require.NoError(s, err)
		require.EqualValues(s, 3, uploads.Load())
		var shown [][]byte
		for _, p := range s.posts() {
			file, err := atproto.SyncGetBlob(s.ctx, s.agent.Client(), p.Embed.EmbedImages.Images[0].Image.Ref.String(), s.agent.Auth.Did)
			require.NoError(s, err)
			shown = append(shown, file)
		}
		require.ElementsMatch(s, [][]byte{own, sealed}, shown)
	})
}

func sampleFile(t *testing.T, name string) []byte {
	file, err := os.ReadFile("../internal/picture/testdata/" + name)
	require.NoError(t, err)
	return file
}

func uploadAs(ctx context.Context, c lexutil.LexClient, contentType string, file io.Reader) (*lexutil.LexBlob, error) {
	var out atproto.RepoUploadBlob_Output
	err := c.LexDo(ctx, http.MethodPost, contentType, "com.atproto.repo.uploadBlob", nil, file, &out)
	return out.Blob, err
}

func postImage(ctx context.Context, c lexutil.LexClient, repo, text string, blob *lexutil.LexBlob) error {
	embed := &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Image: blob, Alt: "A pattern"}}}}
	record := &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: text, CreatedAt: time.Now().UTC().Format(time.RFC3339), Embed: embed}}
	_, err := atproto.RepoCreateRecord(ctx, c, &atproto.RepoCreateRecord_Input{Repo: repo, Collection: posts, Record: record})
	return err
}

func TestAnUploadedPhotoIsPublishedWithoutItsPosition(t *testing.T) {
	everyLogin(t, func(s scene) {
		c := s.connect(guardedxrpc.AutoSeal())
		for name, contentType := range map[string]string{"sideways.jpg": "image/jpeg", "sideways.png": "application/octet-stream", "sideways.webp": "text/html"} {
			photo := sampleFile(s.T, name)
			require.Contains(s, string(photo), "PRIVATE place")
			blob, err := uploadAs(s.ctx, c, contentType, bytes.NewReader(photo))
			require.NoError(s, err)
			require.NoError(s, postImage(s.ctx, c, s.agent.Auth.Did, name, blob))

			published, err := atproto.SyncGetBlob(s.ctx, s.agent.Client(), blob.Ref.String(), s.agent.Auth.Did)
			require.NoError(s, err)
			want, err := picture.Prepare(photo, picture.MaxBytes)
			require.NoError(s, err)
			require.Equal(s, want.Data, published, name)
		}

		_, err := uploadAs(s.ctx, c, "image/avif", bytes.NewReader(sampleFile(s.T, "located.avif")))
		require.ErrorIs(s, err, guardedxrpc.ErrRefused)
		require.ErrorContains(s, err, "GPS position")
	})
}

func TestACompressedUploadIsCleanedToo(t *testing.T) {
	w := newWorld(t)
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	_, err := zip.Write(sampleFile(t, "sideways.jpg"))
	require.NoError(t, errors.Join(err, zip.Close()))
	c := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.WithLedger(w.ledger))

	c.Headers = map[string]string{"Content-Encoding": "br"}
	_, err = atproto.RepoUploadBlob(w.ctx, c, bytes.NewReader(compressed.Bytes()))
	require.ErrorContains(t, err, "send it uncompressed")
	require.Empty(t, w.pds.Requests())

	c.Headers["Content-Encoding"] = "gzip"
	out, err := atproto.RepoUploadBlob(w.ctx, c, &compressed)
	require.NoError(t, err)
	want, err := picture.Prepare(sampleFile(t, "sideways.jpg"), picture.MaxBytes)
	require.NoError(t, err)
	require.Equal(t, want.CID, out.Blob.Ref.String())
}

func TestACallerThatWorksOutTheCIDItselfIsToldBeforeTheOwnerIsAsked(t *testing.T) {
	w := newWorld(t)
	photo := sampleFile(t, "sideways.jpg")
	asItIs := w.client(guardedxrpc.AllowProcedure("com.atproto.repo.uploadBlob"))
	original, err := uploadAs(w.ctx, asItIs, "image/jpeg", bytes.NewReader(photo))
	require.NoError(t, err)
	require.Equal(t, ledger.BlobCID(photo), original.Ref.String())

	c := w.client(guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval())
	cleaned, err := uploadAs(w.ctx, c, "image/jpeg", bytes.NewReader(photo))
	require.NoError(t, err)
	require.ErrorContains(t, postImage(w.ctx, c, w.agent.Handle, "Ours.", original), "use the blob that uploadBlob returned")
	require.ErrorIs(t, postImage(w.ctx, c, w.agent.Handle, "Ours.", cleaned), guardedxrpc.ErrAwaitingApproval)

	kept, err := w.ledger.Blob(w.ctx, cleaned.Ref.String())
	require.NoError(t, err)
	require.NotContains(t, string(kept), "PRIVATE")
}

func TestAnUploadThatNoDraftNamesMakesWayAfterTenMinutes(t *testing.T) {
	w := newWorld(t)
	c := w.client(guardedxrpc.AutoSeal(), guardedxrpc.RequireApproval())
	named, err := uploadAs(w.ctx, c, "image/png", bytes.NewReader(rawPNG(t, 3, 2)))
	require.NoError(t, err)
	require.ErrorIs(t, postImage(w.ctx, c, w.agent.Handle, "Ours.", named), guardedxrpc.ErrAwaitingApproval)
	unnamed, err := uploadAs(w.ctx, c, "image/png", bytes.NewReader(rawPNG(t, 4, 2)))
	require.NoError(t, err)

	// It claims to be just small enough to fit beside the first, and then breaks off.
	uploadLarge := func() error {
		plain := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.RequireApproval(), guardedxrpc.WithLedger(w.ledger))
		body := io.MultiReader(bytes.NewReader(make([]byte, 100)), iotest.ErrReader(io.ErrClosedPipe))
		req, err := http.NewRequestWithContext(w.ctx, http.MethodPost, plain.Host+"/xrpc/com.atproto.repo.uploadBlob", body)
		require.NoError(t, err)
		req.ContentLength = 512<<20 - named.Size
		req.Header.Set("Authorization", "Bearer "+plain.Auth.AccessJwt)
		_, err = plain.Client.Do(req) //nolint:bodyclose // It always fails.
		return err
	}
	require.ErrorIs(t, uploadLarge(), guardedxrpc.ErrTooManyWaiting)
	w.pass(11 * time.Minute)
	require.ErrorIs(t, uploadLarge(), io.ErrClosedPipe)

	_, err = w.ledger.Blob(w.ctx, named.Ref.String())
	require.NoError(t, err)
	_, err = w.ledger.Blob(w.ctx, unnamed.Ref.String())
	require.Error(t, err)
}

func imagePost(blob *lexutil.LexBlob, text string) batchctx.Item {
	embed := &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Image: blob, Alt: "A pattern"}}}}
	return batchctx.Record(posts, &bsky.FeedPost{Text: text, Embed: embed})
}

func TestAnItemThatChoosesToWaitKeepsTheAgentsUpload(t *testing.T) {
	for name, wait := range map[string]func(batchctx.Item) batchctx.Item{
		"SendAt": func(it batchctx.Item) batchctx.Item { return it.SendAt(time.Now().Add(48 * time.Hour)) },
		"Ask":    func(it batchctx.Item) batchctx.Item { return it.Ask("Is this ours?") },
	} {
		t.Run(name, func(t *testing.T) {
			w, file := newWorld(t), rawPNG(t, 3, 2)
			client := w.client(guardedxrpc.AutoSeal()) // Its policy holds nothing back.
			blob, err := uploadAs(w.ctx, client, "image/png", bytes.NewReader(file))
			require.NoError(t, err)
			r, err := client.Send(w.ctx, wait(imagePost(blob, "Rye.")))
			require.ErrorContains(t, err, "NOT SENT")

			w.pds.DropUnusedBlobs()
			w.pass(48*time.Hour + time.Minute)
			if name == "Ask" {
				require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))
			}
			_, err = w.client().ResumeAll(w.ctx)
			require.NoError(t, err)
			published, err := atproto.SyncGetBlob(w.ctx, w.agent.Client(), blob.Ref.String(), w.agent.DID.String())
			require.NoError(t, err)
			require.Equal(t, file, published)
		})
	}
}

func TestAnUploadThatWasNotKeptMayWaitOnlyOnceARecordNamesIt(t *testing.T) {
	everyLogin(t, func(s scene) {
		c := s.connect(guardedxrpc.AutoSeal(), guardedxrpc.RemoteAgent())
		blob, err := uploadAs(s.ctx, c, "image/png", bytes.NewReader(rawPNG(s.T, 3, 2)))
		require.NoError(s, err)
		later := imagePost(blob, "Rye again.").SendAt(time.Now().Add(time.Hour))
		_, err = guardedxrpc.Send(s.ctx, c, later)
		require.ErrorContains(s, err, "may delete before the item is due")
		_, err = guardedxrpc.Send(s.ctx, c, imagePost(blob, "Rye again.").Ask("Is this ours?"))
		require.ErrorContains(s, err, "may delete before the item is due")

		require.NoError(s, postImage(s.ctx, c, s.agent.Auth.Did, "Rye.", blob))
		_, err = guardedxrpc.Send(s.ctx, c, later)
		require.ErrorIs(s, err, guardedxrpc.ErrScheduled)
	})
}

func TestARecordThatIsHeldOnlyAfterItsSealKeepsTheAgentsUpload(t *testing.T) {
	w := newWorld(t)
	blob, err := uploadAs(w.ctx, w.client(), "image/png", bytes.NewReader(rawPNG(t, 3, 2)))
	require.NoError(t, err)
	_, batch := w.seal(w.client(), imagePost(blob, "Rye."))
	_, err = w.client(guardedxrpc.RequireApproval()).Resume(w.ctx, batch)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)

	w.pds.DropUnusedBlobs()
	require.NoError(t, w.ledger.Approve(w.ctx, batch, "owner"))
	_, err = w.client().ResumeAll(w.ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"Rye."}, w.texts())
}

func TestAnUploadWithAnExpiredTokenGivesIndigosOwnError(t *testing.T) {
	w := newWorld(t)
	c := w.client()
	_, id := w.seal(c, batchctx.Post("Rye.").WithImage(rawPNG(t, 2, 2), "A loaf"))
	w.pds.ExpireTokens()
	_, err := c.Resume(w.ctx, id)
	var answer *xrpc.XRPCError
	require.ErrorAs(t, err, &answer)
	assert.Equal(t, "ExpiredToken", answer.ErrStr)
	require.NotErrorIs(t, err, guardedxrpc.ErrUnavailable)
	assert.Empty(t, w.texts())
}
