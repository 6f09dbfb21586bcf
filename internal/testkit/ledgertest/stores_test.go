package ledgertest_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	for name, text := range map[string]string{"awkward": ledgertest.AwkwardText, "long": strings.Repeat("長い", 200_000)} {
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

// The counts lie on both sides of the size of a PostgreSQL page.
func TestAReaderCatchesUpWithAnyNumberOfRows(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		writer, reader, total := open(), open(), 0
		for _, n := range []int{1000, 1, 998, 999, 1000, 2001} {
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
