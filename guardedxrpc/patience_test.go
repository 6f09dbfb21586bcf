package guardedxrpc_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestMiddlewareBeneathTheGuardMayMakeRequestsWithTheWritesContext(t *testing.T) {
	w := newWorld(t)
	audit := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer audit.Close()
	side := func(write *http.Request, method, body string, header http.Header) {
		req, err := http.NewRequestWithContext(write.Context(), method, audit.URL, strings.NewReader(body))
		require.NoError(t, err)
		req.Header = header
		resp, err := audit.Client().Do(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
	}
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		side(r, http.MethodGet, "", r.Header.Clone())
		side(r, http.MethodPost, "before", http.Header{})
		defer side(r, http.MethodPost, "after", http.Header{})
		return http.DefaultTransport.RoundTrip(r)
	})}
	_, err := create(w.ctx, w.adopt(c, noRetries), w.agent.DID, post("Hi."))
	require.NoError(t, err)
	require.Equal(t, []string{"Hi."}, w.texts())
}

func TestAServerThatNeverAnswersLeavesTheWriteUnknownAfterThirtySeconds(t *testing.T) {
	w := newWorld(t)
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method == http.MethodPost {
			<-r.Context().Done()
			return nil, r.Context().Err()
		}
		return w.pds.RoundTrip(r)
	})}
	synctest.Test(t, func(t *testing.T) { // Its clock moves only while everything waits.
		start := time.Now()
		r, err := ledgertest.Guard(c, ledgerfile.Memory()).Send(t.Context(), batchctx.Post("Hi."))
		requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
		require.Equal(t, each(ledgerfile.Unknown), statesOf(r))
		require.Equal(t, 30*time.Second, time.Since(start))
	})
}

func TestAFirstWriteDoesNotOutwaitItsDeadlineForTheDefaultLedger(t *testing.T) {
	path := ledgertest.File(t)
	t.Setenv("BSKYGUARD_LEDGER", path)
	w := newWorld(t)
	release := ledgertest.Hold(t, ledgertest.Open(t, path))
	client := guardedxrpc.Wrap(w.agent.Client(), guardedxrpc.AutoSeal())

	ctx, cancel := context.WithTimeout(w.ctx, 300*time.Millisecond)
	defer cancel()
	_, err := create(ctx, client, w.agent.DID, post("Hi."))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.Empty(t, w.texts())

	require.NoError(t, release())
	_, err = create(w.ctx, client, w.agent.DID, post("Hi."))
	require.NoError(t, err)
	require.Equal(t, []string{"Hi."}, w.texts())
}
