package guardedxrpc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
)

func TestStaleProfileIsFetchedAgainAfterFiveMinutes(t *testing.T) {
	w := newWorld(t)
	client := w.client()
	_, err := client.Send(w.ctx, batchctx.Reply(w.reader.Post("Why Go?").URI, "It is small."))
	require.NoError(t, err)

	w.reader.LabelBot()
	w.pass(5 * time.Minute)
	_, err = client.Send(w.ctx, batchctx.Reply(w.reader.Post("Why else?").URI, "Builds are quick."))
	requireRefusedBy(t, "known bot", err)
	require.Equal(t, []string{"It is small."}, w.texts())
}
