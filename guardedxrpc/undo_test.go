package guardedxrpc_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/bluesky-social/indigo/api/atproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/testbed"
	"github.com/bskyguard/bskyguard/ledgerfile"
	"github.com/bskyguard/bskyguard/mockpds"
)

func TestUndoDeletesOnlyWhatTheLedgerCreated(t *testing.T) {
	scenario(t, func(s scene) {
		start := time.Now()
		byHand := s.says(s.agent, "By hand.")
		answer := s.says(s.reader, "Nice.", byHand)
		record := func(format string, args ...any) json.RawMessage { return fmt.Appendf(nil, format, args...) }
		c := s.guard(s.agent.Client())
		r, err := c.Send(s.ctx,
			batchctx.Post("Deleted by hand."), batchctx.Post("Written over."), batchctx.Reply(answer.Uri, "Thanks."), batchctx.Repost(answer.Uri),
			batchctx.Record("app.bsky.feed.like", record(`{"subject":{"uri":%q,"cid":%q}}`, answer.Uri, answer.Cid)),
			batchctx.Record("app.bsky.graph.follow", record(`{"subject":%q}`, s.reader.DID())),
			batchctx.Record("com.example.note", record(`{"note":"kept"}`)),
			batchctx.Put(posts, "3kaaaaaaaaaa2", record(`{"text":"A put."}`)))
		require.NoError(s, err)
		outside, repo := s.agent.Client(), s.agent.DID().String()
		_, err = atproto.RepoDeleteRecord(s.ctx, outside, &atproto.RepoDeleteRecord_Input{Repo: repo, Collection: posts, Rkey: r.Items[0].URI.RecordKey().String()})
		require.NoError(s, err)
		require.NoError(s, outside.LexDo(s.ctx, "POST", "application/json", "com.atproto.repo.putRecord", nil, map[string]any{
			"repo": repo, "collection": posts, "rkey": r.Items[1].URI.RecordKey(), "record": record(`{"text":"The owner's.","createdAt":"2026-01-02T03:04:05Z"}`),
		}, nil))

		list, err := guardedxrpc.ListUndo(s.ctx, c, ledgerfile.UndoScope{Since: start})
		require.NoError(s, err)
		assert.Equal(s, []int{4, 3, 1}, []int{list.Count(ledgerfile.UndoToDelete), list.Count(ledgerfile.UndoKept), list.Count(ledgerfile.UndoGone)})
		_, err = c.Send(s.ctx, batchctx.Post("After the list."))
		require.NoError(s, err)

		// Neither a pause, nor approval, nor the rate guard holds an undo.
		require.NoError(s, s.ledger.Pause(s.ctx, "owner", "it ran away"))
		strict := s.guard(s.agent.Client(), guardedxrpc.RequireApproval(), guardedxrpc.WithGuard(guards.Rate{Deletes: 1}))
		var last [2]int
		list, err = guardedxrpc.Undo(s.ctx, strict, list.Scope, "owner", func(done, total int) { last = [2]int{done, total} })
		require.NoError(s, err)
		assert.Equal(s, [2]int{4, 4}, last)
		var texts []string
		for _, p := range s.posts() {
			texts = append(texts, p.Text)
		}
		assert.ElementsMatch(s, []string{"By hand.", "The owner's.", "A put.", "After the list."}, texts)
		for _, collection := range []string{"app.bsky.feed.like", "app.bsky.feed.repost", "app.bsky.graph.follow"} {
			assert.Empty(s, s.stored(collection), collection)
		}
		assert.Len(s, s.stored("com.example.note"), 1)

		again, err := guardedxrpc.Undo(s.ctx, strict, ledgerfile.UndoScope{Batch: r.Batch}, "owner", nil)
		require.NoError(s, err)
		assert.Equal(s, []int{0, 5}, []int{again.Count(ledgerfile.UndoDeleted), again.Count(ledgerfile.UndoGone)})

		_, err = c.Send(s.ctx, batchctx.Delete(byHand.Uri).WithLabel("undo", "true"))
		assert.ErrorIs(s, err, guardedxrpc.ErrPaused, "an agent's delete is no undo")
	})
}

func TestUndoSettlesFirst(t *testing.T) {
	pds, ledger := mockpds.New(t), ledgerfile.Memory()
	agent := pds.Account("agent.test")
	c := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithRetries(0, 0))
	unknown := func(text string, fault mockpds.Fault) {
		pds.Inject("com.atproto.repo.applyWrites", fault)
		pds.Inject("com.atproto.repo.getRecord", mockpds.Fail(503, "Unavailable"))
		_, err := c.Send(t.Context(), batchctx.Post(text))
		require.ErrorIs(t, err, guardedxrpc.ErrOutcomeUnknown)
	}
	ledger.SetClock(func() time.Time { return time.Now().Add(-2 * time.Hour) })
	unknown("Settled late, but sent before.", mockpds.LoseResponse())
	ledger.SetClock(nil)
	unknown("It arrived.", mockpds.LoseResponse())
	unknown("It did not.", mockpds.Drop())

	list, err := guardedxrpc.Undo(t.Context(), c, ledgerfile.UndoScope{Since: time.Now().Add(-time.Hour)}, "owner", nil)
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1}, []int{list.Count(ledgerfile.UndoDeleted), list.Count(ledgerfile.UndoUnknown)})
	require.Len(t, agent.Posts(), 1)
	assert.Equal(t, "Settled late, but sent before.", agent.Posts()[0].Text())
}

func TestUndoKeepsToTheWriteLimits(t *testing.T) {
	pds, ledger := mockpds.New(t), ledgerfile.Memory()
	agent := pds.Account("agent.test")
	c := guardedxrpc.New(agent.Client(), guardedxrpc.WithLedger(ledger), guardedxrpc.WithWriteLimits(3*130+25, 35_000))
	var items []batchctx.Item
	for n := range 130 {
		items = append(items, batchctx.Post(fmt.Sprint("Post ", n)))
	}
	r, err := c.Send(t.Context(), items...)
	require.NoError(t, err)
	scope := ledgerfile.UndoScope{Batch: r.Batch}

	list, err := guardedxrpc.Undo(t.Context(), c, scope, "owner", nil)
	held, ok := errors.AsType[*guardedxrpc.HeldError](err)
	require.True(t, ok, err)
	assert.Equal(t, 25, list.Count(ledgerfile.UndoDeleted))
	assert.Len(t, agent.Posts(), 105)

	ledger.SetClock(func() time.Time { return held.Until.Add(time.Minute) })
	_, err = guardedxrpc.Undo(t.Context(), c, scope, "owner", nil)
	require.NoError(t, err)
	assert.Empty(t, agent.Posts())
}

func TestUndoAfterADeleteWasLost(t *testing.T) {
	scenario(t, func(s scene) {
		r, err := s.guard(s.agent.Client()).Send(s.ctx, batchctx.Post("Oops."))
		require.NoError(s, err)
		scope := ledgerfile.UndoScope{Batch: r.Batch}
		_, err = guardedxrpc.Undo(s.ctx, s.guard(s.faulty(func(int) testbed.Fault { return testbed.Drop })), scope, "owner", nil)
		require.ErrorIs(s, err, guardedxrpc.ErrOutcomeUnknown)
		_, err = guardedxrpc.Undo(s.ctx, s.guard(s.agent.Client()), scope, "owner", nil)
		require.NoError(s, err)
		assert.Empty(s, s.posts())
	})
}

func TestUndoLeavesAReplyThatAnotherBatchMade(t *testing.T) {
	scenario(t, func(s scene) {
		c, reply := s.guard(s.agent.Client()), batchctx.Reply(s.says(s.reader, "Open?").Uri, "Yes.")
		first, err := c.Send(s.ctx, reply)
		require.NoError(s, err)
		second, err := c.Send(s.ctx, reply)
		require.NoError(s, err)
		list, err := guardedxrpc.Undo(s.ctx, c, ledgerfile.UndoScope{Batch: second.Batch}, "owner", nil)
		require.NoError(s, err)
		assert.Contains(s, list.Items[0].Reason, first.Batch)
		assert.Len(s, s.posts(), 1)
	})
}
