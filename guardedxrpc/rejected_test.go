package guardedxrpc_test

import (
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/bluesky-social/indigo/api/bsky"
	"github.com/bluesky-social/indigo/atproto/syntax"
	lexutil "github.com/bluesky-social/indigo/lex/util"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

const delayAll = `
[[rule]]
name = "time to object"
kinds = ["post", "follow"]
then = "delay"
after = "15m"
`

// rejectFirst sends item, which has to wait, and has the owner reject it.
func (w *world) rejectFirst(c *guardedxrpc.Client, item batchctx.Item) {
	w.Helper()
	r, _ := c.Send(w.ctx, item)
	require.NoError(w, w.ledger.Reject(w.ctx, r.Batch, "owner", "we are closed"))
}

func TestWhatTheOwnerRejectedNeedsTheirApprovalWhenItComesAgain(t *testing.T) {
	post := batchctx.Post("Rye is back.")
	for name, tc := range map[string]func(*world) (c *guardedxrpc.Client, first, again batchctx.Item){
		"under a delay": func(w *world) (*guardedxrpc.Client, batchctx.Item, batchctx.Item) {
			return w.client(w.ruledBy(delayAll)), post, batchctx.Post("rye is  BACK.")
		},
		"without its Ask": func(w *world) (*guardedxrpc.Client, batchctx.Item, batchctx.Item) {
			return w.client(), post.Ask("is it?"), post
		},
		"a follow": func(w *world) (*guardedxrpc.Client, batchctx.Item, batchctx.Item) {
			follow := batchctx.Record("app.bsky.graph.follow", &bsky.GraphFollow{Subject: w.reader.DID.String(), CreatedAt: syntax.DatetimeNow().String()})
			return w.client(w.ruledBy(delayAll)), follow, follow
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			c, first, again := tc(w)
			stored := func() int { return len(w.agent.Posts()) + len(w.agent.Records("app.bsky.graph.follow")) }
			w.rejectFirst(c, first)

			w.pass(23 * time.Hour)
			r, err := c.Send(w.ctx, again)
			require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
			assert.ErrorContains(t, err, "the owner turned down")
			assert.NotContains(t, err.Error(), "we are closed", "a copy of the reason would outlast an erase")
			w.pass(20 * time.Minute)
			w.sendWhatIsDue()
			require.Zero(t, stored())

			require.NoError(t, w.ledger.Approve(w.ctx, r.Batch, "owner"))
			w.sendWhatIsDue()
			assert.Equal(t, 1, stored())
		})
	}
}

func TestARejectedPostThatIsPutAtAnotherAddressWaitsForTheOwner(t *testing.T) {
	w := newWorld(t)
	c := w.client(w.ruledBy(delayAll), guardedxrpc.AutoSeal())
	put := func(n int64) *guardedxrpc.RefusedError {
		_, err := atproto.RepoPutRecord(w.ctx, c, &atproto.RepoPutRecord_Input{
			Repo: w.agent.DID.String(), Collection: "app.bsky.feed.post", Rkey: syntax.NewTID(n, 0).String(),
			Record: &lexutil.LexiconTypeDecoder{Val: &bsky.FeedPost{Text: "Rye is back.", CreatedAt: syntax.DatetimeNow().String()}},
		})
		var refusal *guardedxrpc.RefusedError
		require.ErrorAs(t, err, &refusal)
		return refusal
	}
	first := put(1)
	require.ErrorIs(t, first, guardedxrpc.ErrScheduled)
	require.NoError(t, w.ledger.Reject(w.ctx, first.Batch, "owner", "we are closed"))

	require.ErrorIs(t, put(2), guardedxrpc.ErrAwaitingApproval)
	w.pass(20 * time.Minute)
	w.sendWhatIsDue()
	assert.Empty(t, w.texts())
}

func TestARejectionHoldsNothingElse(t *testing.T) {
	w := newWorld(t)
	c := w.client()
	w.rejectFirst(c, batchctx.Post("Rye is back.").Ask("is it?"))
	_, err := c.Send(w.ctx, batchctx.Post("Spelt is back."))
	require.NoError(t, err)

	held, _ := c.Send(w.ctx, batchctx.Post("Rye is bak.").Ask("is it?"))
	edit, err := guardedxrpc.Edit(w.ctx, c, held.Batch, 0, "owner", "Rye is back.")
	require.NoError(t, err)
	require.Equal(t, each(ledgerfile.Ready), w.states(edit.Batch), "the owner's own words")
	require.NoError(t, w.ledger.Reject(w.ctx, edit.Batch, "owner", "not today"))

	w.pass(24 * time.Hour)
	_, err = c.Send(w.ctx, batchctx.Post("Rye is back."))
	require.NoError(t, err)
	assert.Equal(t, []string{"Spelt is back.", "Rye is back."}, w.texts())
}
