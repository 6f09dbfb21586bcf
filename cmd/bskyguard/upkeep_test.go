package main_test

import (
	"bytes"
	"image"
	"image/png"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/journal"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestErasingDropsTheImagesOfErasedDrafts(t *testing.T) {
	d := newDesk(t)
	reader, agent := d.pds.Account("reader.test"), ledgertest.Guard(d.agent.Client(), d.ledger, guardedxrpc.RequireApproval())
	for width, item := range []batchctx.Item{batchctx.Reply(reader.Post("Show me.").URI, "Here."), batchctx.Post("For all.")} {
		var picture bytes.Buffer
		require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, width+1, 1))))
		_, err := agent.Send(t.Context(), item.WithImage(picture.Bytes(), "A picture"))
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	}
	kept := func() []journal.BlobInfo {
		blobs, err := (*journal.Journal)(d.ledger).Blobs(t.Context())
		require.NoError(t, err)
		return blobs
	}
	require.Len(t, kept(), 2)
	d.run(0, "", "erase", reader.DID.String(), "--yes")
	assert.Len(t, kept(), 1)
}
