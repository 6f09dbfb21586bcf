package guardedxrpc_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestCheckRecordsNothing(t *testing.T) {
	w := newWorld(t)
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	ledger, err := ledgerfile.Open(path)
	require.NoError(t, err)
	client, parent := w.client(guardedxrpc.WithLedger(ledger)), w.reader.Post("Why?").URI

	_, err = client.Check(w.ctx, w.paddedReplies()...)
	require.ErrorContains(t, err, "length spread")
	results, err := client.Check(w.ctx, batchctx.Reply(parent, prose(239)))
	require.NoError(t, err)
	require.Equal(t, []int{0}, resultOf(results, "length spread").Abstained)

	require.Empty(t, ledgertest.Rows(t, ledger))
}

func resultOf(results []batchctx.Result, guard string) batchctx.Result {
	for _, r := range results {
		if r.Guard == guard {
			return r
		}
	}
	return batchctx.Result{}
}

func TestDryRunOfflineSaysWhatItCouldNotJudge(t *testing.T) {
	w := newWorld(t)
	parent, ledger := w.reader.Post("Why?").URI, guardedxrpc.WithLedger(w.ledger)
	items := []batchctx.Item{batchctx.Reply(parent, "Because."), batchctx.Repost(parent), batchctx.Post("Hi @reader.test"), batchctx.Message("c", "Hi.")}
	forecast, err := guardedxrpc.DryRunOffline(w.ctx, "", items, ledger)
	require.NoError(t, err)
	results := forecast.Results
	require.Len(t, resultOf(results, "repost").Undecided, 1)
	require.Len(t, resultOf(results, "known bot").Undecided, 4)

	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "instant replies"))
	_, err = guardedxrpc.DryRunOffline(w.ctx, w.agent.DID, items, ledger)
	require.ErrorContains(t, err, "instant replies")
	require.Empty(t, w.pds.Requests())
}

func TestKnownBotPutsTheLedgerBeforeTheLabel(t *testing.T) {
	w := newWorld(t)
	isBot := func(account string) bool {
		v, err := w.client().KnownBot(w.ctx, account)
		require.NoError(t, err)
		require.Equal(t, w.reader.DID, v.DID)
		return v.Bot
	}
	require.False(t, isBot("@Reader.Test"))
	w.reader.LabelBot()
	require.True(t, isBot("reader.test"))
	require.NoError(t, w.ledger.ClearBot(w.ctx, w.reader.DID, "a person runs it"))
	require.False(t, isBot(w.reader.DID.String()))

	_, err := w.client().KnownBot(w.ctx, "not an account")
	require.ErrorContains(t, err, "neither a DID nor a handle")
}

func TestReplayJudgesEachBatchAsTheLedgerThenStood(t *testing.T) {
	w := newWorld(t)
	parent := w.reader.Post("Why?").URI
	for _, text := range []string{"First.", "Second.", "Third."} {
		_, err := w.client().Send(w.ctx, batchctx.Reply(parent, text))
		require.NoError(t, err)
		w.pass(40 * time.Minute)
	}
	require.NoError(t, w.ledger.MarkBot(w.ctx, w.reader.DID, "only learned afterwards"))
	requests := len(w.pds.Requests())

	replay := func(opts ...guardedxrpc.Option) (refused []bool) {
		require.NoError(t, guardedxrpc.Replay(w.ctx, func(r guardedxrpc.Replayed) error {
			require.False(t, r.WasRefused)
			refused = append(refused, len(r.Violations()) > 0)
			return nil
		}, append(opts, guardedxrpc.WithLedger(w.ledger))...))
		return refused
	}
	require.Equal(t, []bool{false, false, false}, replay())
	require.Equal(t, []bool{false, true, true}, replay(guardedxrpc.WithGuard(guards.OncePerParent{})))
	require.Equal(t, []bool{false, false, false}, replay(guardedxrpc.WithGuard(guards.Loop{Max: 2})))
	require.Len(t, w.pds.Requests(), requests)

	stop := errors.New("enough")
	require.ErrorIs(t, guardedxrpc.Replay(w.ctx, func(guardedxrpc.Replayed) error { return stop }, guardedxrpc.WithLedger(w.ledger)), stop)
}

func TestReplayJudgesWhatJoinedAWaitingDraft(t *testing.T) {
	w := newWorld(t)
	c := w.client(guardedxrpc.RequireApproval())
	head, _ := c.Send(w.ctx, batchctx.Post("Rye is back."))
	for _, text := range []string{"You get a refund.", "Come early."} {
		r, _ := c.Send(w.ctx, batchctx.Reply(head.Items[0].FutureURI.String(), text))
		require.Equal(t, head.Batch, r.Batch)
	}

	var got []string
	require.NoError(t, guardedxrpc.Replay(w.ctx, func(r guardedxrpc.Replayed) error {
		got = append(got, fmt.Sprintf("%d %s: %s, was %s", r.Prospects[0].Index+1, r.Prospects[0].Text, r.Prospects[0], r.Were[0]))
		return nil
	}, guardedxrpc.WithLedger(w.ledger), w.ruledBy("[[rule]]\nname = 'money'\nwords = ['refund']\nthen = 'refuse'")))
	assert.Equal(t, []string{
		"1 Rye is back.: would send, was awaiting_approval",
		"2 You get a refund.: would refuse (money), was awaiting_approval",
		"3 Come early.: would send, was awaiting_approval",
	}, got)
}

// paddedReplies answers three posts, since replies to one would count as one text.
func (w *world) paddedReplies() (items []batchctx.Item) {
	for _, n := range []int{239, 269, 291} {
		items = append(items, batchctx.Reply(w.reader.Post("Why?").URI, prose(n)))
	}
	return items
}
