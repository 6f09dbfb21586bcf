package ledgerfile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestWhatIsBeingTriedAgainIsListedAndCanBeStopped(t *testing.T) {
	for state, fault := range map[ledgerfile.State]mockpds.Fault{
		ledgerfile.Failed:  mockpds.Fail(400, "InvalidRequest"),
		ledgerfile.Unknown: mockpds.Drop(),
	} {
		d := newDesk(t, guardedxrpc.RequireApproval(), guardedxrpc.WithRetries(0, 0))
		batch := d.send(guardedxrpc.ErrAwaitingApproval, batchctx.Post("Open at nine.")).Batch
		require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
		d.pds.Inject("com.atproto.repo.applyWrites", fault)
		require.Error(t, d.resume(batch))
		d.requireStates(batch, state)
		outbox, err := d.owner.Outbox(t.Context())
		require.NoError(t, err)
		require.Len(t, outbox, 1)

		stopped, err := d.owner.Stop(t.Context(), batch, "owner", "no longer wanted", 0)
		require.NoError(t, err)
		assert.Equal(t, []int{0}, stopped)
		assert.False(t, d.receipt(batch).Items[0].Draft.Outgoing)
		require.Error(t, d.resume(batch))
		_, _ = guardedxrpc.ResumeAll(t.Context(), d.client) // It may report the unknown item.
		assert.Empty(t, d.posted(), state)
	}
}

func TestWhatWentOutIsNotStopped(t *testing.T) {
	d := newDesk(t)
	batch := d.send(nil, batchctx.Post("Open at nine.")).Batch
	stopped, err := d.owner.Stop(t.Context(), batch, "owner", "too late", 0)
	require.NoError(t, err)
	assert.Empty(t, stopped)
	d.requireStates(batch, ledgerfile.Sent)
}
