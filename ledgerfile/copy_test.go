package ledgerfile_test

import (
	"context"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/internal/testkit/ledgertest"
	"github.com/bskyguard/bskyguard/ledgerfile"
)

func mustCopy(t *testing.T, dst, src *ledgerfile.Ledger) int {
	t.Helper()
	rows, err := ledgerfile.Copy(t.Context(), dst, src)
	require.NoError(t, err)
	return int(rows)
}

func TestCopyThereAndBackChangesNoByte(t *testing.T) {
	from := ledgertest.File(t)
	// A row that this release would spell differently, with a field that it lacks.
	odd := `{"type":"skip", "v":1,"at":"2026-01-02T03:04:05.000+09:00","reason":"\u0041","later":[1.50]}` + "\n"
	require.NoError(t, os.WriteFile(from, []byte(odd), 0o600))
	src := ledgertest.Open(t, from)
	ledgertest.MarkBots(t, src, 0, 2500, strings.Repeat(ledgertest.AwkwardText, 5))

	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		assert.Equal(t, 2501, mustCopy(t, open(), src))
		assert.Equal(t, 2500, ledgertest.Verdicts(t, open()))

		back := ledgertest.File(t)
		assert.Equal(t, 2501, mustCopy(t, ledgertest.Open(t, back), open()))
		assert.True(t, readLedgerFile(t, from) == readLedgerFile(t, back), "the files differ")
	})
}

// countdownContext is cancelled once its Err has been asked for often enough.
type countdownContext struct {
	context.Context
	left atomic.Int64
}

func (c *countdownContext) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

func TestCopyFinishesAnInterruptedCopy(t *testing.T) {
	src := ledgerfile.Memory()
	ledgertest.MarkBots(t, src, 0, 300, strings.Repeat("x", 10_000))
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx := &countdownContext{Context: context.Background()}
		ctx.left.Store(200)
		first, err := ledgerfile.Copy(ctx, open(), src)
		require.ErrorIs(t, err, context.Canceled)
		require.Positive(t, first, "rows are written as they are read")
		require.Len(t, ledgertest.Rows(t, open()), int(first))

		assert.Equal(t, 300-int(first), mustCopy(t, open(), src))
		assert.Zero(t, mustCopy(t, open(), src))
		assert.Zero(t, mustCopy(t, open(), open()), "a ledger is a copy of itself")
		assert.Equal(t, ledgertest.Rows(t, src), ledgertest.Rows(t, open()))
	})
}

func TestCopyRefusesAnotherHistory(t *testing.T) {
	for want, srcGains := range map[string]int{"entry 3 differs": 2, "more entries than the source's 2": 0} {
		t.Run(want, func(t *testing.T) {
			ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
				src, dst := ledgerfile.Memory(), open()
				ledgertest.MarkBots(t, src, 0, 2, "shared")
				mustCopy(t, dst, src)
				ledgertest.MarkBots(t, src, 2, 2+srcGains, "only in the source")
				ledgertest.MarkBots(t, dst, 2, 3, "only in the destination")
				before := ledgertest.Rows(t, dst)

				rows, err := ledgerfile.Copy(t.Context(), dst, src)
				assert.ErrorContains(t, err, want)
				assert.Zero(t, rows)
				assert.Equal(t, before, ledgertest.Rows(t, dst))
			})
		})
	}
}

func TestCopiesThatRaceWriteEachRowOnce(t *testing.T) {
	src := ledgerfile.Memory()
	ledgertest.MarkBots(t, src, 0, 300, strings.Repeat("x", 10_000))
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		errs := make(chan error)
		for _, dst := range []*ledgerfile.Ledger{open(), open(), open()} {
			go func() {
				_, err := ledgerfile.Copy(t.Context(), dst, src)
				errs <- err
			}()
		}
		for range 3 {
			if err := <-errs; err != nil {
				assert.ErrorContains(t, err, "something else is writing")
			}
		}
		assert.Equal(t, 300, ledgertest.Verdicts(t, open()))
	})
}

func TestCopyIgnoresWhatAnEditorAdded(t *testing.T) {
	clean := ledgerfile.Memory()
	ledgertest.MarkBots(t, clean, 0, 3, "kept")
	rows := ledgertest.Rows(t, clean)
	edited := func(rows []string) *ledgerfile.Ledger {
		return ledgertest.Open(t, writeLedgerFile(t, "\ufeff"+strings.Join(rows, "\r\n\r\n")+"\r\n"))
	}
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		assert.Equal(t, 3, mustCopy(t, open(), edited(rows)))
		assert.Equal(t, rows, ledgertest.Rows(t, open()))
		assert.Equal(t, 1, mustCopy(t, edited(rows[:2]), open()))
	})
}

func TestCopyNeedsTwoOpenLedgers(t *testing.T) {
	closed, full := ledgerfile.Memory(), ledgerfile.Memory()
	require.NoError(t, closed.Close())
	ledgertest.MarkBots(t, full, 0, 1, "kept")
	for _, bad := range []*ledgerfile.Ledger{nil, {}, closed} {
		for _, good := range []*ledgerfile.Ledger{ledgerfile.Memory(), full} {
			_, err := ledgerfile.Copy(t.Context(), bad, good)
			assert.Error(t, err)
			_, err = ledgerfile.Copy(t.Context(), good, bad)
			assert.Error(t, err)
		}
	}
}
