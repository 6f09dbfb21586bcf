package guards_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
)

const once = "once per parent"

func TestOncePerParent(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("Why Go?").URI
	first := w.sends(batchctx.Reply(parent, "It is simple."))
	second := w.sends(batchctx.Reply(parent, "The guard only observes by default."))

	w.wait(72 * time.Hour)
	w.client = w.newClient(guardedxrpc.WithGuard(guards.OncePerParent{}))
	again := batchctx.Reply(parent, "In new words.")
	for _, earlier := range []string{first.Items[0].URI.String(), second.Items[0].URI.String()} {
		assert.Contains(t, w.refuses(once, again).Message, "reply to the account's own reply, at://")
		_, err := w.client.Send(t.Context(), batchctx.Delete(earlier))
		require.NoError(t, err)
	}
	w.sends(again)
}

func TestOncePerParentWithinAndBetweenBatches(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.OncePerParent{}))
	parent := w.reader.Post("Why Go?").URI
	assert.Equal(t, []int{0, 1}, w.refuses(once, batchctx.Reply(parent, "One."), batchctx.Reply(parent, "Two.")).Items)

	late := w.sealed(batchctx.Reply(parent, "Sealed first."))
	w.sends(append(batchctx.Thread(parent, "A thread", "answers once."), batchctx.Message(w.convo(w.reader), "So does its batch."))...)
	w.refusal(once, late)
}

func TestOncePerParentRefusesBeforeTheOwnerIsAsked(t *testing.T) {
	w := newWorld(t, guardedxrpc.WithGuard(guards.OncePerParent{}), guardedxrpc.RequireApproval())
	parent := w.reader.Post("Why Go?").URI
	waiting := w.drafts(batchctx.Reply(parent, "It is simple."))
	for _, reworded := range []string{"Because it is small.", "For its tools."} {
		assert.Contains(t, w.refuses(once, batchctx.Reply(parent, reworded)).Message, "waiting in batch "+waiting)
	}
	edited, err := guardedxrpc.Edit(t.Context(), w.client, waiting, 0, "owner", "It is plain.")
	require.NoError(t, err)
	w.resumes(edited.Batch)
}
