package ledgerfile_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestRejectStopsAnItemThatFailedFromBeingResumed(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Post("Second thoughts."))
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	d.pds.Inject("com.atproto.repo.applyWrites", mockpds.Fail(400, "InvalidRequest"))
	require.Error(t, d.resume(batch))
	d.requireStates(batch, ledgerfile.Failed)

	require.NoError(t, d.owner.Reject(t.Context(), batch, "owner", "no longer true"))
	require.ErrorIs(t, d.resume(batch), guardedxrpc.ErrRefused)
	d.requireStates(batch, ledgerfile.Rejected)
	require.Empty(t, d.posted())
}

func TestAnItemThatExpiredIsSentOnlyIfItIsApprovedAgain(t *testing.T) {
	d := newDesk(t)
	batch := d.ask(batchctx.Post("Good morning."))
	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner"))
	d.wait(2 * time.Hour)

	require.ErrorIs(t, d.resume(batch), guardedxrpc.ErrRefused)
	d.requireStates(batch, ledgerfile.Expired)
	require.Empty(t, d.posted())

	require.NoError(t, d.owner.Approve(t.Context(), batch, "owner", 0))
	require.NoError(t, d.resume(batch))
	require.Equal(t, []string{"Good morning."}, d.posted())
}
