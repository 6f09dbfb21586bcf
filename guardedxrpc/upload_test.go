package guardedxrpc_test

import (
	"bytes"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/journal"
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
		post := func() error {
			embed := &bsky.FeedPost_Embed{EmbedImages: &bsky.EmbedImages{Images: []*bsky.EmbedImages_Image{{Image: out.Blob, Alt: "Grey"}}}}
			record := &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: "Rye.", CreatedAt: time.Now().UTC().Format(time.RFC3339), Embed: embed}}
			_, err := atproto.RepoCreateRecord(s.ctx, c, &atproto.RepoCreateRecord_Input{Repo: s.agent.Auth.Did, Collection: posts, Record: record})
			return err
		}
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

func TestAnUploadOverTheLimitPassesAndIsNotKept(t *testing.T) {
	const size = 100<<20 + 1
	w := newWorld(t)
	var received int64
	var log bytes.Buffer
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (_ *http.Response, err error) {
		received, err = io.Copy(io.Discard, r.Body)
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}"))}, err
	})}
	guardedxrpc.Wrap(c, guardedxrpc.RequireApproval(), guardedxrpc.WithLedger(w.ledger), guardedxrpc.WithLogger(slog.New(slog.NewTextHandler(&log, nil))))
	_, err := atproto.RepoUploadBlob(w.ctx, c, io.LimitReader(rand.NewChaCha8([32]byte{}), size))
	require.NoError(t, err)
	require.EqualValues(t, size, received)
	require.Contains(t, log.String(), "over the limit of 100 MiB")
	kept, err := (*journal.Journal)(w.ledger).Blobs(w.ctx)
	require.NoError(t, err)
	require.Empty(t, kept)
}
