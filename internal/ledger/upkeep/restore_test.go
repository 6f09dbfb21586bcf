package upkeep_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestAnUnknownItemOfACopySaysHowToSendIt(t *testing.T) {
	s, ctx := newShop(t, ledgertest.File(t)), t.Context()
	batch, original := s.lose(batchctx.Post("Never arrived.")), s.ledger
	s.ledger = s.open(ledgertest.File(t))
	_, err := ledgerfile.Copy(ctx, s.ledger, original)
	require.NoError(t, err)
	s.wait(time.Minute)

	_, err = s.client().Resume(ctx, batch)
	assert.ErrorContains(t, err, "resolve "+batch+" 1 --as failed")
	require.NoError(t, s.ledger.Resolve(ctx, batch, "owner", "it is not there", ledgerfile.Failed))
	require.NoError(t, s.ledger.Approve(ctx, batch, "owner"))
	_, err = s.client().Resume(ctx, batch)
	require.NoError(t, err)
	assert.Len(t, s.agent.Posts(), 1)
}
