package guardedxrpc_test

import (
	"net/http"
	"testing"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/xrpc"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestWrapKeepsIndigosRetriesOfReads(t *testing.T) {
	w := newWorld(t)
	c := &xrpc.Client{Host: w.pds.URL()}
	for wraps := 1; wraps <= 2; wraps++ {
		w.adopt(c, guardedxrpc.WithRetries(1, 0))
		w.pds.Inject("com.atproto.identity.resolveHandle", mockpds.Fail(http.StatusBadGateway, "UpstreamFailure"))
		out, err := atproto.IdentityResolveHandle(w.ctx, c, w.reader.Handle)
		require.NoError(t, err, "wrapped %d times", wraps)
		require.Equal(t, w.reader.DID.String(), out.Did)
	}
}

func TestWrapAgainOverMiddlewareAllowsWhatTheNewGuardAllows(t *testing.T) {
	const report = "com.atproto.moderation.createReport"
	w := newWorld(t)
	c := w.adopt(w.agent.Client())
	addMiddleware(c)
	w.adopt(c, guardedxrpc.AllowProcedure(report))

	err := c.Do(w.ctx, xrpc.Procedure, "application/json", report, nil, struct{}{}, nil)
	require.NotErrorIs(t, err, guardedxrpc.ErrRefused)
	require.Equal(t, 1, w.count(report))
}
