package upkeep_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/batchctx/guards"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/ledger/upkeep"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

// A history is a seeded month of an agent's work.
type history struct {
	*shop
	random  *rand.Rand
	parents []string
	texts   []string
	sent    []string // the URIs of replies
}

func strict() []guardedxrpc.Option {
	return []guardedxrpc.Option{guardedxrpc.WithGuard(guards.OncePerParent{}), guardedxrpc.WithGuard(guards.Repeat{Window: 3 * day})}
}

func (h *history) step() {
	ctx, text := h.t.Context(), fmt.Sprintf("Answer %d, which is long enough to be a repeat %[1]d", len(h.texts))
	h.texts = append(h.texts, text)
	h.parents = append(h.parents, h.alice.Post("A question?").URI)
	reply := batchctx.Reply(h.parents[len(h.parents)-1], text)
	switch n := h.random.IntN(10); {
	case n == 0:
		h.lose(reply)
	case n == 1:
		h.draft(reply)
	case n == 2:
		require.NoError(h.t, h.ledger.Approve(ctx, h.draft(reply), "owner"))
	case n == 3:
		require.NoError(h.t, h.ledger.RecordSkip(ctx, ledgerfile.Skip{Target: "a post", Reason: text, Bot: ledgertest.DID(h.random.IntN(2))}))
	case n < 6 && len(h.sent) > 0:
		h.send(batchctx.Delete(h.sent[h.random.IntN(len(h.sent))]))
	default:
		h.sent = append(h.sent, h.send(reply).Items[0].URI.String())
	}
	_, _ = h.client(strict()...).Send(ctx, batchctx.Reply(h.parents[0], text+" again")) // It may be refused.
	h.wait(time.Duration(2+h.random.IntN(20)) * time.Hour)
}

// decisions returns what the guards and the engine would make of each next move.
func (h *history) decisions(l *ledgerfile.Ledger) (all []string) {
	ctx, c := h.t.Context(), ledgertest.Guard(h.agent.Client(), l, strict()...)
	for i, parent := range h.parents {
		checks, err := c.Check(ctx, batchctx.Reply(parent, "Something else"), batchctx.Post(h.texts[i]))
		all = append(all, fmt.Sprint(checks, err))
	}
	bots, botsErr := l.Bots(ctx)
	optOuts, optOutsErr := l.OptOuts(ctx)
	pause, pauseErr := l.Paused(ctx)
	_, points, pointsErr := l.PointsSpent(ctx, h.agent.DID)
	pending, pendingErr := l.Pending(ctx)
	unsettled, unsettledErr := l.Unsettled(ctx)
	approved, approvedErr := l.Approved(ctx, h.agent.DID)
	require.NoError(h.t, errors.Join(botsErr, optOutsErr, pauseErr, pointsErr, pendingErr, unsettledErr, approvedErr))
	all = append(all, fmt.Sprint(bots, optOuts, pause, points))
	for _, r := range slices.Concat(pending, unsettled, approved) {
		all = append(all, r.Batch)
	}
	return all
}

func TestCompactingChangesNoDecision(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		h, ctx := &history{shop: s, random: rand.New(rand.NewPCG(1, 2))}, t.Context()
		require.NoError(t, s.ledger.OptOut(ctx, s.bob.DID, "he asked"))
		for round := range 2 {
			for range 14 {
				h.step()
			}
			if round == 1 {
				require.NoError(t, s.ledger.Pause(ctx, "owner", "away"))
			}
			decisions, before := h.decisions(s.ledger), receipts(t, s.ledger)
			require.Contains(t, strings.Join(decisions, ""), "already")

			c := s.compact()
			assert.Equal(t, decisions, h.decisions(s.ledger), "for the agent that kept running")
			assert.Equal(t, decisions, h.decisions(s.open(s.location)), "for one that starts afterwards")
			assert.WithinDuration(t, s.now().Add(-3*day), c.Before, 2*time.Hour, "the longest window in force")

			rebuilt := ledgerfile.Memory()
			rebuilt.SetClock(s.now)
			ledgertest.Import(t, rebuilt, strings.Join(ledgertest.Rows(t, s.ledger), "\n"))
			assert.Equal(t, decisions, h.decisions(rebuilt), "for tables that are derived afresh")

			kept, moved := receipts(t, s.ledger), receipts(t, s.open(c.Archive))
			assert.Greater(t, c.Batches, 5)
			assert.Len(t, moved, c.Batches)
			assert.Len(t, before, len(kept)+len(moved))
			maps.Copy(kept, moved)
			assert.Equal(t, before, kept)
			assert.Zero(t, s.compact().Rows)
		}
	})
}

func TestABatchStaysWithThoseThatNeedIt(t *testing.T) {
	s, ctx := newShop(t, ledgertest.File(t)), t.Context()
	// A reply stays for the draft beside it, so its deletion must stay too.
	parent := s.alice.Post("Why?").URI
	half := s.draft(batchctx.Reply(parent, "Because."), batchctx.Post("This one waits."))
	require.NoError(t, s.ledger.Approve(ctx, half, "owner", 0))
	r, _ := s.client().Resume(ctx, half)
	deletion := s.send(batchctx.Delete(r.Items[0].URI.String())).Batch
	// A reply's claim is shared by a batch that stays.
	other := batchctx.Reply(s.bob.Post("How?").URI, "Like so.")
	claimed := s.lose(other)
	allowed := s.client(guardedxrpc.RequireApproval(), guardedxrpc.WithoutGuard("repeat", "to share a claim"))
	r, _ = allowed.Send(ctx, other, batchctx.Post("This waits too."))
	joined := r.Batch
	require.NoError(t, s.ledger.Approve(ctx, joined, "owner", 0))
	_, _ = s.client().Resume(ctx, joined)
	require.Equal(t, []ledgerfile.State{ledgerfile.Sent}, ledgertest.States(t, s.ledger, claimed))
	// An edit is judged beside the rest of the batch that it came from.
	edit, err := guardedxrpc.Edit(ctx, s.client(), s.draft(batchctx.Post("Helo."), batchctx.Post("So does this.")), 0, "owner", "Hello.")
	require.NoError(t, err)
	free := s.send(batchctx.Post("Nothing needs this.")).Batch

	s.wait(10 * day)
	c := s.compact()
	assert.Equal(t, 3, c.Kept.Unfinished)
	assert.Equal(t, 3, c.Kept.Linked)
	kept := receipts(t, s.ledger)
	assert.Contains(t, kept, deletion)
	assert.Contains(t, kept, claimed)
	assert.Contains(t, kept, edit.Batch)
	assert.NotContains(t, kept, free)
	_, err = s.client(strict()...).Send(ctx, batchctx.Reply(parent, "The first answer is gone."))
	assert.NoError(t, err)
}

func TestCompactingKeepsWhatArrivesMeanwhile(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		ledgertest.MarkBots(t, s.ledger, 0, 600, "several pages of rows")
		expired := s.draft(batchctx.Post("Approved twice."))
		require.NoError(t, s.ledger.Approve(t.Context(), expired, "owner"))
		s.send(batchctx.Post("Old."))
		s.wait(10 * day)

		var late string
		c := s.compact(func() {
			late = s.send(batchctx.Post("New.")).Batch
			require.NoError(t, s.ledger.Approve(t.Context(), expired, "owner"))
		})
		assert.Equal(t, 1, c.Batches)
		assert.Equal(t, []ledgerfile.State{ledgerfile.Sent}, ledgertest.States(t, s.ledger, late))
		assert.Equal(t, []ledgerfile.State{ledgerfile.Ready}, ledgertest.States(t, s.ledger, expired))
		assert.Equal(t, 600, ledgertest.Verdicts(t, s.ledger))
	})
}

func TestCompactingStopsForAnErasure(t *testing.T) {
	eachStore(t, func(t *testing.T, s *shop) {
		batch := s.send(batchctx.Reply(s.alice.Post("Well?").URI, "A zebra")).Batch
		s.wait(10 * day)
		archive := filepath.Join(t.TempDir(), "archive.db")
		_, err := upkeep.Compact(t.Context(), s.command(), s.now(), archive, s.atEndOfPass(1, []func(){func() { s.eraseAlice() }}))
		assert.ErrorIs(t, err, ledger.ErrRewriting)
		assert.NoFileExists(t, archive)
		assert.Contains(t, receipts(t, s.ledger), batch)
	})
}

func TestAnApprovalThatAPauseKeepsAliveIsNotArchived(t *testing.T) {
	s := newShop(t, ledgertest.File(t))
	require.NoError(t, s.ledger.Approve(t.Context(), s.draft(batchctx.Post("After the holiday.")), "owner"))
	require.NoError(t, s.ledger.Pause(t.Context(), "owner", "away"))
	s.wait(20 * day)
	assert.Equal(t, 1, s.compact().Kept.Unfinished)
}

func TestWhoeverWasWrittenToIsNoStrangerInACopyOfACompactedLedger(t *testing.T) {
	s, copied := newShop(t, ledgertest.File(t)), ledgerfile.Memory()
	s.send(batchctx.Message(s.agent.Convo(s.alice), "Hello."))
	s.wait(10 * day)
	require.Equal(t, 1, s.compact().Batches)
	_, err := ledgerfile.Copy(t.Context(), copied, s.ledger)
	require.NoError(t, err)
	require.NoError(t, (*ledger.Store)(copied).View(t.Context(), func(tx *ledger.Tx) error {
		isKnown, err := tx.HasWrittenTo(s.agent.DID, s.alice.DID)
		assert.True(t, isKnown)
		return err
	}))
}
