package guardedxrpc_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A proxy can answer 200 with a page of its own, and pass nothing on.
func TestAnswerThatCannotBeReadIsNotTakenForSuccess(t *testing.T) {
	w := newWorld(t)
	c := w.agent.Client()
	c.Client = &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		if r.Method != http.MethodPost {
			return w.pds.RoundTrip(r)
		}
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("<h1>Back soon</h1>"))}, r.Body.Close()
	})}

	receipt, err := guardedxrpc.Send(w.ctx, w.adopt(c, guardedxrpc.WithRetries(0, 0)), batchctx.Post("Hello."))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, each(ledgerfile.Unknown), statesOf(receipt))
	require.Empty(t, w.texts())

	_, err = w.client().Resume(w.ctx, receipt.Batch)
	require.NoError(t, err)
	require.Equal(t, []string{"Hello."}, w.texts())
}
