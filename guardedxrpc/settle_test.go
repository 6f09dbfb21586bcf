package guardedxrpc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

// sendUnknownPost returns the batch of a post that is stored, but only after Send
// gave up looking for it.
func (w *world) sendUnknownPost() (batchID string) {
	w.Helper()
	release := make(chan struct{})
	defer close(release)
	w.pds.Inject(applyWrites, mockpds.CommitLate(release))
	receipt, err := w.client(guardedxrpc.WithRetries(0, 0)).Send(w.ctx, batchctx.Post("Late."))
	requireOnly(w, err, guardedxrpc.ErrOutcomeUnknown)
	return receipt.Batch
}

func TestSettleLeavesAnotherAccountsItemsAlone(t *testing.T) {
	w := newWorld(t)
	batch := w.sendUnknownPost()

	receipts, err := guardedxrpc.New(w.reader.Client(), guardedxrpc.WithLedger(w.ledger)).Settle(w.ctx)
	require.NoError(t, err)
	require.Empty(t, receipts)
	require.Equal(t, each(ledgerfile.Unknown), w.states(batch))

	_, err = w.client().Settle(w.ctx)
	require.NoError(t, err)
	require.Equal(t, each(ledgerfile.Sent), w.states(batch))
}

func TestSettleSaysWhenItCouldNotLook(t *testing.T) {
	w := newWorld(t)
	batch := w.sendUnknownPost()
	w.pds.Inject(getRecord, mockpds.Fail(503, "UpstreamFailure"))

	_, err := w.client(guardedxrpc.WithRetries(0, 0)).Settle(w.ctx)
	requireOnly(t, err, guardedxrpc.ErrUnavailable)
	require.ErrorContains(t, err, batch)
	require.Equal(t, each(ledgerfile.Unknown), w.states(batch))
}

func TestSettleTakesNoOtherMessageForTheOneThatWasLost(t *testing.T) {
	for name, meanwhile := range map[string]func(*world){
		"other words from the account":     func(w *world) { w.agent.Message(w.reader, "Bye.") },
		"the same words from someone else": func(w *world) { w.reader.Message(w.agent, "Hi.") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			convo := w.agent.Convo(w.reader)
			w.pds.Inject(sendMessage, mockpds.Drop())
			receipt, err := w.client().Send(w.ctx, batchctx.Message(convo, "Hi."))
			requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
			meanwhile(w)
			require.Len(t, w.pds.Messages(convo), 1)

			_, err = w.client().Settle(w.ctx)
			require.NoError(t, err)
			require.Equal(t, each(ledgerfile.Unknown), w.states(receipt.Batch))
		})
	}
}
