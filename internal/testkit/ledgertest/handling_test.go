package ledgertest_test

import (
	"path/filepath"
	"strings"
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

func unanswered(t *testing.T, l *ledgerfile.Ledger) (targets []string) {
	all, err := l.Unanswered(t.Context())
	require.NoError(t, err)
	for _, u := range all {
		targets = append(targets, u.Target)
	}
	return targets
}

func TestWhatBecameOfAPostOutlastsUpkeep(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		s, l, ctx := ledgertest.NewStory(t), ledgertest.Open(t, location), t.Context()
		agent, account := s.Client(l, guardedxrpc.RequireApproval()), s.Agent.DID
		left, skipped, asked, edited := s.Reader.Post("One?").URI, s.Reader.Post("Two?").URI, s.Reader.Post("Three?").URI, s.Reader.Post("Four?").URI
		r, _ := agent.Send(ctx, batchctx.Reply(left, "Go away."), batchctx.Reply(edited, "Nope."), batchctx.Post("We are open."))
		require.ErrorContains(t, l.RejectAndLeave(ctx, r.Batch, "owner", "no", 2), "only reject it")
		require.NoError(t, l.RejectAndLeave(ctx, r.Batch, "owner", "private: a troll", 0))
		_, err := guardedxrpc.EditWithReason(ctx, agent, r.Batch, 1, "owner", "Sadly not.", "private: be kind")
		require.NoError(t, err)
		_, err = agent.ResumeAll(ctx)
		require.NoError(t, err)
		require.NoError(t, l.RecordSkip(ctx, ledgerfile.Skip{Target: skipped, Reason: "private: spam"}))
		require.NoError(t, l.RecordSkip(ctx, ledgerfile.Skip{Account: account, Target: asked, Reason: "private: a refund", Ask: true}))

		decisions, err := l.Decisions(ctx, account, time.Time{}, 10)
		require.NoError(t, err)
		require.Len(t, decisions, 2)
		assert.Equal(t, ledgerfile.Decision{
			At: decisions[0].At, Status: ledgerfile.StatusEdited, Batch: r.Batch, Item: 1, Kind: batchctx.KindReply, Target: edited,
			Draft: "Nope.", Final: "Sadly not.", Reason: "private: be kind",
		}, decisions[0])
		assert.True(t, decisions[1].Left)
		others, err := l.Decisions(ctx, s.Reader.DID, time.Time{}, 10)
		require.NoError(t, err)
		assert.Empty(t, others)
		require.NoError(t, l.Reject(ctx, r.Batch, "owner", "not today", 2))

		holds := func(l *ledgerfile.Ledger) {
			t.Helper()
			for _, target := range []string{left, skipped, asked, edited} {
				h, err := l.Handling(ctx, account, target, time.Time{})
				require.NoError(t, err)
				assert.False(t, h.IsOpen(), "%+v", h)
			}
			assert.Equal(t, []string{asked}, unanswered(t, l))
			_, err := s.Client(l).Send(ctx, batchctx.Reply(left, "Hello after all."))
			assert.ErrorContains(t, err, "the owner chose to leave")
			assert.Len(t, s.Agent.Posts(), 1)
		}
		holds(l)
		l.SetClock(func() time.Time { return time.Now().Add(week) })
		archive := filepath.Join(t.TempDir(), "archive")
		moved, err := l.Compact(ctx, l.Now(), archive, ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		require.Equal(t, 3, moved.Batches)
		holds(l)
		_, err = l.Erase(ctx, s.Reader.DID, nil, ledgerfile.UpkeepOptions{})
		require.NoError(t, err)
		assert.NotContains(t, strings.Join(ledgertest.Rows(t, l), "")+ledgertest.Bytes(t, archive), "private")
		holds(l)
		copied := ledgerfile.Memory()
		_, err = ledgerfile.Copy(ctx, copied, l)
		require.NoError(t, err)
		holds(copied)
	})
}

func TestWhatNeedsAPersonStaysUntilTheOwnerActs(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		s, l, ctx := ledgertest.NewStory(t), ledgertest.Open(t, location), t.Context()
		c, account := s.Client(l, guardedxrpc.WithGuard(guards.OncePerParent{})), s.Agent.DID
		send := func(want error, post, text string) {
			t.Helper()
			_, err := c.Send(ctx, batchctx.Reply(post, text))
			require.ErrorIs(t, err, want)
		}
		asked, dropped, redrafted := s.Reader.Post("One?").URI, s.Reader.Post("Two?").URI, s.Reader.Post("Three?").URI
		require.NoError(t, l.RecordSkip(ctx, ledgerfile.Skip{Account: account, Target: asked, Reason: "a refund", Ask: true}))
		send(nil, asked, "A colleague will answer.")
		send(guardedxrpc.ErrRefused, dropped, "NO_REPLY")
		send(guardedxrpc.ErrRefused, redrafted, "NO_REPLY")
		send(nil, redrafted, "Yes.")
		send(guardedxrpc.ErrRefused, redrafted, "NO_REPLY")
		bot := s.PDS.Account("echo.test")
		bot.LabelBot()
		send(guardedxrpc.ErrRefused, bot.Post("Great post!").URI, "Thanks.")

		assert.Equal(t, []string{asked}, unanswered(t, l), "the agent may yet redraft")
		l.SetClock(func() time.Time { return time.Now().Add(11 * time.Minute) })
		assert.Equal(t, []string{asked, dropped}, unanswered(t, l))

		_, err := guardedxrpc.Answer(ctx, c, asked, "owner", strings.Repeat("long ", 70))
		require.ErrorIs(t, err, guardedxrpc.ErrRefused)
		assert.Len(t, unanswered(t, l), 2, "a refused answer changes nothing")
		_, err = guardedxrpc.Answer(ctx, c, asked, "owner", "It is refunded.")
		require.NoError(t, err)
		require.NoError(t, l.Leave(ctx, account, dropped, "owner", "it needs none"))
		assert.Empty(t, unanswered(t, l))
		_, err = c.ResumeAll(ctx)
		require.NoError(t, err)
		require.Len(t, s.Agent.Posts(), 3)
		assert.Equal(t, "It is refunded.", s.Agent.Posts()[2].Text())
		assert.Contains(t, string(s.Agent.Posts()[2].Value), asked)
	})
}

func TestLeavingStopsWhatWasSealedBeforeUnlessTheOwnerApprovesIt(t *testing.T) {
	s, l, ctx := ledgertest.NewStory(t), ledgerfile.Memory(), t.Context()
	c, question := s.Client(l), s.Reader.Post("Is it any good?").URI
	sealed, err := c.Seal(ctx, batchctx.Reply(question, "It is."))
	require.NoError(t, err)
	waiting, _ := c.Send(ctx, batchctx.Reply(question, "We think so.").Ask("unsure"))
	require.NoError(t, l.Leave(ctx, s.Agent.DID, question, "owner", "a troll"))

	_, err = c.Resume(ctx, sealed.ID())
	require.ErrorContains(t, err, "the owner chose to leave")
	require.NoError(t, l.Approve(ctx, waiting.Batch, "owner"))
	_, err = c.ResumeAll(ctx)
	require.NoError(t, err)
	require.Len(t, s.Agent.Posts(), 1)
	assert.Equal(t, "We think so.", s.Agent.Posts()[0].Text())
}
