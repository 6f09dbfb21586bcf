package main_test

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
)

func TestErasingDropsTheImagesOfErasedDrafts(t *testing.T) {
	d := newDesk(t)
	reader, agent := d.pds.Account("reader.test"), ledgertest.Guard(d.agent.Client(), d.ledger, guardedxrpc.RequireApproval())
	var images []string
	for width, item := range []batchctx.Item{batchctx.Reply(reader.Post("Show me.").URI, "Here."), batchctx.Post("For all.")} {
		var picture bytes.Buffer
		require.NoError(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, width+1, 1))))
		r, err := agent.Send(t.Context(), item.WithImage(picture.Bytes(), "A picture"))
		require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
		images = append(images, r.Items[0].Draft.Blobs...)
	}
	kept := func() (cids []string) {
		for _, cid := range images {
			if _, err := d.ledger.Blob(t.Context(), cid); err == nil {
				cids = append(cids, cid)
			}
		}
		return cids
	}
	require.Len(t, kept(), 2)
	d.run(0, "", "erase", reader.DID.String(), "--yes")
	assert.Equal(t, images[1:], kept())
}

func TestACopySaysWhatNeedsANewApproval(t *testing.T) {
	d, moved := newDesk(t), ledgertest.File(t)
	r, err := ledgertest.Guard(d.agent.Client(), d.ledger, guardedxrpc.RequireApproval()).Send(t.Context(), batchctx.Post("Hello."))
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	d.run(0, "", "approve", r.Batch, "--by", "owner")
	assert.Contains(t, d.run(0, "", "copy", os.Getenv("BSKYGUARD_LEDGER"), moved), "1 draft will need a new approval")
	assert.Empty(t, d.run(0, "", "status", r.Batch))

	t.Setenv("BSKYGUARD_LEDGER", moved)
	for _, args := range [][]string{{"pending"}, {"status", r.Batch}, {"resume", "--all"}} {
		assert.Regexp(t, r.Batch+" needs a new approval.*this ledger is a copy", d.run(0, "", args...), args)
	}
	assert.Empty(t, d.agent.Posts())
	assert.Empty(t, d.run(0, "", "approve", r.Batch, "--by", "owner"))
	d.run(0, "", "resume", "--all")
	assert.Len(t, d.agent.Posts(), 1)
}
