package guardedxrpc_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestOutageEndsASendOnlyAfterTwoFailuresInARow(t *testing.T) {
	w := newWorld(t)
	convo := w.agent.Convo(w.reader)
	var items []batchctx.Item
	for n := range 5 {
		items = append(items, batchctx.Message(convo, prose(20+n)))
	}
	down := mockpds.Fail(503, "UpstreamFailure")
	w.pds.Inject(sendMessage, down, mockpds.Pass(), down, down)

	receipt, err := w.client().Send(w.ctx, items...)
	requireOnly(t, err, guardedxrpc.ErrOutcomeUnknown)
	require.Equal(t, each(ledgerfile.Unknown, ledgerfile.Sent, ledgerfile.Unknown, ledgerfile.Unknown, ledgerfile.Ready), statesOf(receipt))
	require.Equal(t, []string{prose(21)}, w.messageTexts(convo))
}
