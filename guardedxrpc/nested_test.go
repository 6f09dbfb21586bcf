package guardedxrpc_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
)

// betweenTwoGuards returns a client with two guards, and between them middleware
// that changes each POST. The inner guard refuses any write that it has to judge,
// since it has no AutoSeal.
func (w *world) betweenTwoGuards(change func(*http.Request)) *xrpc.Client {
	c := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.WithLedger(w.ledger))
	inner := c.Client.Transport
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			r = r.Clone(r.Context())
			change(r)
		}
		return inner.RoundTrip(r)
	})}
	return w.adopt(c, guardedxrpc.WithRetries(0, 0))
}

func TestInnerGuardLetsByOnlyTheBodyThatTheOuterOneChecked(t *testing.T) {
	w := newWorld(t)
	c := w.betweenTwoGuards(func(r *http.Request) {
		body, err := io.ReadAll(r.Body)
		require.NoError(t, err)
		// The length stays the same, so only the bytes tell the two apart.
		r.Body = io.NopCloser(bytes.NewReader(bytes.ReplaceAll(body, []byte("Tuesday"), []byte("Someday"))))
	})
	_, err := create(w.ctx, c, w.agent.DID, post("See you on Monday."))
	require.NoError(t, err)

	_, err = create(w.ctx, c, w.agent.DID, post("See you on Tuesday."))
	require.Equal(t, []string{"See you on Monday."}, w.texts())
	require.ErrorContains(t, err, "belongs to no sealed batch")
	require.Equal(t, 1, w.count(createRecord))
}

func TestInnerGuardLetsByOnlyTheProcedureThatTheOuterOnePassed(t *testing.T) {
	const upload, importRepo = "com.atproto.repo.uploadBlob", "com.atproto.repo.importRepo"
	w := newWorld(t)
	c := w.betweenTwoGuards(func(r *http.Request) { r.URL.Path = strings.Replace(r.URL.Path, upload, importRepo, 1) })

	_, err := atproto.RepoUploadBlob(w.ctx, c, strings.NewReader("some bytes"))
	requireOnly(t, err, guardedxrpc.ErrRefused)
	require.ErrorContains(t, err, importRepo)
	require.Zero(t, w.count(importRepo))
}
