package guardedxrpc_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestPauseStopsEveryWriteAndRefusesNone(t *testing.T) {
	w := newWorld(t)
	approved := w.draft(w.outbox(), post("Approved."))
	require.NoError(t, w.ledger.Approve(w.ctx, approved, "owner"))
	require.NoError(t, w.ledger.Pause(w.ctx, "owner", "it is talking nonsense"))

	r, sent := w.client().Send(w.ctx, batchctx.Post("Sealed."), batchctx.Message(w.agent.Convo(w.reader), "Psst."))
	_, auto := create(w.ctx, w.client(guardedxrpc.AutoSeal()), w.agent.DID, post("Runaway."))
	_, drafted := create(w.ctx, w.outbox(), w.agent.DID, post("Runaway draft."))
	_, all := w.client().ResumeAll(w.ctx)
	for _, err := range []error{sent, auto, drafted, all} {
		require.ErrorIs(t, err, guardedxrpc.ErrPaused)
		requireOnly(t, err, guardedxrpc.ErrUnavailable)
		require.ErrorContains(t, err, "it is talking nonsense")
	}
	require.Equal(t, each(ledgerfile.Ready, ledgerfile.Ready), statesOf(r))
	require.Empty(t, w.texts())
	require.Zero(t, w.count(sendMessage))

	require.NoError(t, w.ledger.Unpause(w.ctx, "owner"))
	_, err := w.client().ResumeAll(w.ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"Approved."}, w.texts(), "what was tried meanwhile is not released")
	_, err = w.client().Resume(w.ctx, r.Batch)
	require.NoError(t, err)
	require.Equal(t, []string{"Approved.", "Sealed."}, w.texts())
}

func TestPauseStopsTheRetryOfAWriteThatIsUnderWay(t *testing.T) {
	w := newWorld(t)
	w.pds.InjectFunc(func(r mockpds.Request) mockpds.Fault {
		if r.Method != applyWrites {
			return mockpds.Pass()
		}
		assert.NoError(t, w.ledger.Pause(w.ctx, "owner", "stop"))
		return mockpds.Drop()
	})
	_, err := w.client().Send(w.ctx, batchctx.Post("Hi."))
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, 1, w.count(applyWrites))
}
