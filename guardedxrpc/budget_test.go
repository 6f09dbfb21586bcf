package guardedxrpc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

func TestBudgetDoesNotHoldABatchThatHasBegun(t *testing.T) {
	w := newWorld(t)
	client := w.client(guardedxrpc.WithWriteLimits(6, 1000)) // two posts an hour
	ctx, _ := w.seal(client, batchctx.Post("First."), batchctx.Post("Second."))
	_, err := create(ctx, client, w.agent.DID, post("First."))
	require.NoError(t, err)
	_, err = w.client().Send(w.ctx, batchctx.Post("Spends the rest.")) // It has Bluesky's limits.
	require.NoError(t, err)
	_, err = client.Send(w.ctx, batchctx.Post("Held."))
	require.ErrorAs(t, err, new(*guardedxrpc.HeldError))

	_, err = create(ctx, client, w.agent.DID, post("Second."))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"First.", "Spends the rest.", "Second."}, w.texts())
}
