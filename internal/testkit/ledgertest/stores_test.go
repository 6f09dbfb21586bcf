package ledgertest_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
	"github.com/bskyguard/bskyguard/internal/ledger"
	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func TestOthersSeeAWriteAtOnce(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		a, b := open(), open()
		ledgertest.MarkBots(t, a, 0, 2, "answers at once")
		assert.Equal(t, 2, ledgertest.Verdicts(t, b))

		require.NoError(t, b.ClearBot(t.Context(), ledgertest.DID(0), "a person after all"))
		assert.Equal(t, 1, ledgertest.Verdicts(t, a))
		assert.Equal(t, 1, ledgertest.Verdicts(t, open()))
	})
}

func TestAnyTextIsKept(t *testing.T) {
	for name, text := range map[string]string{"awkward": ledgertest.AwkwardText, "long": strings.Repeat("長い", ledgertest.Size(5_000, 200_000))} {
		t.Run(name, func(t *testing.T) {
			ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
				ledgertest.MarkBots(t, open(), 0, 2, text)
				bots, err := open().Bots(t.Context())
				require.NoError(t, err)
				require.Len(t, bots, 2)
				assert.Equal(t, text, bots[1].Reason)
			})
		})
	}
}

// The counts lie on both sides of the size of a page of entries.
func TestAReaderCatchesUpWithAnyNumberOfRows(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		writer, reader, total := open(), open(), 0
		for _, n := range []int{255, 1, 1, 255} {
			ledgertest.MarkBots(t, writer, total, total+n, "imported")
			total += n
			require.Equal(t, total, ledgertest.Verdicts(t, reader))
		}
		rows := ledgertest.Rows(t, open())
		require.Len(t, rows, total)
		for n, row := range rows {
			require.Contains(t, row, ledgertest.DID(n))
		}
	})
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		var wg sync.WaitGroup
		for range 4 {
			l := open()
			for range 3 {
				wg.Go(func() {
					for n := range 10 {
						assert.NoError(t, l.MarkBot(t.Context(), ledgertest.DID(n), "racing"))
					}
				})
			}
		}
		wg.Wait()
		assert.Equal(t, 4*3*10, ledgertest.Verdicts(t, open()))
	})
}

func TestWaitingForTheLockHonoursTheContext(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		holder, waiter := open(), open()
		finish := ledgertest.Hold(t, holder)
		for _, l := range []*ledgerfile.Ledger{holder, waiter} {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			assert.ErrorIs(t, l.MarkBot(ctx, ledgertest.DID(0), "too late"), context.DeadlineExceeded)
			cancel()
		}
		require.NoError(t, finish())
		assert.Equal(t, 1, ledgertest.Verdicts(t, waiter), "only the holder wrote")
	})
}

func TestAnErrorFreesTheLockAndWritesNothing(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		assert.ErrorIs(t, open().Approve(t.Context(), "3nosuchbatch2", "owner"), ledgerfile.ErrNoBatch)
		assert.Empty(t, ledgertest.Rows(t, open()))
	})
}

func TestAClosedLedgerRefuses(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		l := open()
		require.NoError(t, l.Close())
		assert.ErrorContains(t, l.MarkBot(t.Context(), ledgertest.DID(0), "too late"), "closed")
		assert.NoError(t, l.Close())
	})
}

func TestAnApprovalDoesNotExpireDuringAPause(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, l, now := t.Context(), ledgertest.NewStory(t), open(), time.Now().Add(-30*24*time.Hour)
		l.SetClock(func() time.Time { return now })
		c := s.Client(l, guardedxrpc.RequireApproval(), guardedxrpc.WithExpiry(time.Hour))
		approve := func(text string) string {
			r, err := c.Send(ctx, batchctx.Post(text))
			require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
			require.NoError(t, l.Approve(ctx, r.Batch, "owner"))
			return r.Batch
		}
		tooEarly := approve("It expired before the pause.")
		now = now.Add(40 * time.Minute)
		slow := approve("It has half an hour left.")
		now = now.Add(30 * time.Minute)
		before := approve("Approved before the pause.")
		require.NoError(t, l.Pause(ctx, "owner", "away"))
		now = now.Add(week)
		during := approve("Approved during the pause.")
		now = now.Add(week)
		assert.Equal(t, []ledgerfile.State{ledgerfile.Ready}, ledgertest.States(t, l, slow))
		require.NoError(t, l.Unpause(ctx, "owner"))
		now = now.Add(45 * time.Minute)

		_, _ = guardedxrpc.ResumeAll(ctx, c)
		assert.Len(t, s.Agent.Posts(), 2)
		for batch, want := range map[string]ledgerfile.State{tooEarly: ledgerfile.Expired, slow: ledgerfile.Expired, before: ledgerfile.Sent, during: ledgerfile.Sent} {
			assert.Equal(t, []ledgerfile.State{want}, ledgertest.States(t, l, batch))
		}
		require.NoError(t, (*ledger.Store)(l).View(ctx, func(tx *ledger.Tx) error {
			expired, err := tx.ExpiredApprovals(s.Agent.DID)
			require.Len(t, expired, 2)
			assert.Equal(t, []string{tooEarly, slow}, []string{expired[0].ID, expired[1].ID})
			return err
		}))
	})
}
