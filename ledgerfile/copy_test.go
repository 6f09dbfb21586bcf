package ledgerfile_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bskyguard/bskyguard/batchctx"
	"github.com/bskyguard/bskyguard/guardedxrpc"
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
	src := ledgerfile.Memory()
	ledgertest.MarkBots(t, src, 0, 600, ledgertest.AwkwardText)
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		assert.Equal(t, 600, mustCopy(t, open(), src))
		assert.Equal(t, 600, ledgertest.Verdicts(t, open()))
		assert.Zero(t, mustCopy(t, open(), open()), "a ledger is a copy of itself")

		back := ledgertest.Open(t, ledgertest.File(t))
		assert.Equal(t, 600, mustCopy(t, back, open()))
		assert.Equal(t, ledgertest.Rows(t, src), ledgertest.Rows(t, back))
	})
}

func TestCopyBringsAnEarlierCopyUpToDate(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		s, src := ledgertest.NewStory(t), ledgerfile.Memory()
		batch := approved(t, s, src, batchctx.Post("Hello."))
		assert.Equal(t, 2, mustCopy(t, open(), src))
		assert.Equal(t, []ledgerfile.State{ledgerfile.AwaitingApproval}, ledgertest.States(t, open(), batch))

		_, err := s.Client(src).Resume(t.Context(), batch)
		require.NoError(t, err)
		assert.Equal(t, 2, mustCopy(t, open(), src))
		assert.Equal(t, []ledgerfile.State{ledgerfile.Sent}, ledgertest.States(t, open(), batch))
	})
}

// approved returns a batch of one item that the owner has approved.
func approved(t *testing.T, s ledgertest.Story, l *ledgerfile.Ledger, item batchctx.Item) string {
	t.Helper()
	r, err := s.Client(l, guardedxrpc.RequireApproval()).Send(t.Context(), item)
	require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	require.NoError(t, l.Approve(t.Context(), r.Batch, "owner"))
	return r.Batch
}

func TestACopyReadsTheSameBeforeAndAfterItsFirstWrite(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, src, dst, now := t.Context(), ledgertest.NewStory(t), ledgerfile.Memory(), open(), time.Now()
		src.SetClock(func() time.Time { return now })
		dst.SetClock(src.Now)
		approved(t, s, src, batchctx.Post("Approved."))
		_, err := s.Client(src).Seal(ctx, batchctx.Post("It needs no approval."))
		require.NoError(t, err)
		_, err = s.Client(src).Send(ctx, batchctx.Post("This has a time.").SendAt(now.Add(time.Hour)))
		require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		mustCopy(t, dst, src)

		read := func() []ledgerfile.Receipt {
			pending, err := dst.Pending(ctx)
			require.NoError(t, err)
			require.Len(t, pending, 3)
			var listed []ledgerfile.Receipt
			for r, err := range dst.Newest(ctx, ledgerfile.Filter{State: ledgerfile.AwaitingApproval}) {
				require.NoError(t, err)
				listed = append(listed, r)
			}
			assert.ElementsMatch(t, pending, listed)
			outbox, err := dst.Outbox(ctx)
			require.NoError(t, err)
			assert.Empty(t, outbox)
			counts, err := dst.Counts(ctx)
			require.NoError(t, err)
			assert.Equal(t, 3, counts.States[ledgerfile.AwaitingApproval])
			return pending
		}
		before := read()
		assert.Equal(t, ledgertest.Rows(t, src), ledgertest.Rows(t, dst), "reading a copy records nothing")
		ledgertest.MarkBots(t, dst, 0, 1, "the first write")
		assert.Equal(t, before, read())
	})
}

func TestARestoredCopySendsNothingThatWasDecidedSince(t *testing.T) {
	ledgertest.Each(t, func(t *testing.T, open ledgertest.Opener) {
		ctx, s, src := t.Context(), ledgertest.NewStory(t), ledgerfile.Memory()
		sent, undone, rejected := approved(t, s, src, batchctx.Post("A")), approved(t, s, src, batchctx.Post("B")), approved(t, s, src, batchctx.Post("C"))
		message := approved(t, s, src, batchctx.Message(s.Convo, "D"))
		sealed, err := s.Client(src).Seal(ctx, batchctx.Message(s.Convo, "E, which needs no approval"))
		require.NoError(t, err)
		later, err := s.Client(src).Send(ctx, batchctx.Post("F, which has a time").SendAt(time.Now().Add(time.Hour)))
		require.ErrorIs(t, err, guardedxrpc.ErrScheduled)
		mustCopy(t, open(), src)

		require.NoError(t, src.Reject(ctx, rejected, "owner", "no"))
		for _, batch := range []string{sent, undone, message, sealed.ID()} {
			_, err := s.Client(src).Resume(ctx, batch)
			require.NoError(t, err)
		}
		r, err := src.Receipt(ctx, undone)
		require.NoError(t, err)
		_, err = s.Client(src).Send(ctx, batchctx.Delete(r.Items[0].URI.String()))
		require.NoError(t, err)

		restored := open()
		_, _ = guardedxrpc.ResumeAll(ctx, s.Client(restored))
		for _, batch := range []string{sent, undone, rejected, message, sealed.ID(), later.Batch} {
			r, err := s.Client(restored).Resume(ctx, batch)
			require.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
			assert.Contains(t, r.Items[0].Reason, "this ledger is a copy")
		}
		assert.Len(t, s.Agent.Posts(), 1)
		assert.Len(t, s.Received(), 2)

		require.NoError(t, restored.Approve(ctx, rejected, "owner"))
		_, err = s.Client(open()).Resume(ctx, rejected)
		require.NoError(t, err, "the owner is asked only once")
		assert.Len(t, s.Agent.Posts(), 2)
	})
}

func TestACopyOfALedgerInUseIsWhole(t *testing.T) {
	ledgertest.EachShared(t, func(t *testing.T, location string) {
		s, agents := ledgertest.NewStory(t), ledgertest.Open(t, location)
		done := make(chan struct{})
		go func() {
			defer close(done)
			for n := range ledgertest.Size(6, 20) {
				_, err := s.Client(agents).Send(t.Context(), batchctx.Post(fmt.Sprint("Post ", n)))
				assert.NoError(t, err)
			}
		}()
		src, backup := ledgertest.Open(t, location), ledgertest.File(t)
		dst := ledgertest.Open(t, backup)
		for running := true; running; mustCopy(t, dst, src) {
			select {
			case <-done:
				running = false
			case <-time.After(5 * time.Millisecond):
			}
		}
		alone := writeLedgerFile(t, readLedgerFile(t, backup))
		assert.Equal(t, ledgertest.Rows(t, agents), ledgertest.Rows(t, ledgertest.Open(t, alone)), "the one file holds it all")
	})
}

func TestCopyRefusesAnotherHistory(t *testing.T) {
	for want, srcGains := range map[string]int{"entry 3 differs": 2, "more entries than the source": 0} {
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
	ledgertest.MarkBots(t, src, 0, 300, strings.Repeat("x", ledgertest.Size(100, 10_000)))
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

func TestCopyingAFileOntoItselfKeepsItsApprovals(t *testing.T) {
	s, path := ledgertest.NewStory(t), ledgertest.File(t)
	l := ledgertest.Open(t, path)
	batch := approved(t, s, l, batchctx.Post("Hello."))
	mustCopy(t, ledgertest.Open(t, path), l)
	_, err := s.Client(l).Resume(t.Context(), batch)
	assert.NoError(t, err)
}
