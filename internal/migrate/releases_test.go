package migrate_test

import (
	"os"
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
	"github.com/bskyguard/bskyguard/ledgerfile/pgstore"
)

func TestAnOldReleasesLedgerOpensWholeAndFinishes(t *testing.T) {
	eachShop(t, func(s *shop) {
		ctx := s.Context()
		answered, unsent := s.tellStory()
		printed, stored := s.receipts(), s.stored()

		l := ledgertest.Open(s, s.location)
		requireReceipts(s, l, printed)

		c := ledgertest.Guard(s.agent.Client(), l)
		pending, err := l.Pending(ctx)
		require.NoError(s, err)
		for _, r := range pending {
			require.NoError(s, l.Approve(ctx, r.Batch, "owner"))
		}
		_, err = c.ResumeAll(ctx)
		require.NoError(s, err)
		unsettled, err := l.Unsettled(ctx)
		require.NoError(s, err)
		require.Len(s, unsettled, 3)
		for _, r := range unsettled {
			_, err := c.Resume(ctx, r.Batch)
			require.NoError(s, err)
		}
		require.ElementsMatch(s, append(stored, unsent...), s.stored())

		_, err = c.Send(ctx, batchctx.Reply(s.pds.Account("echo.test").Post("Boop.").URI, "To the bot again."))
		assert.ErrorContains(s, err, "it echoes")
		_, err = ledgertest.Guard(s.agent.Client(), l, guardedxrpc.WithGuard(guards.OncePerParent{})).Send(ctx, batchctx.Reply(answered.URI, "Again."))
		assert.ErrorContains(s, err, "once per parent")
		if s.release == "0.2" {
			_, err = c.Send(ctx, batchctx.Reply(s.pds.Account("leaver.test").Post("Hello?").URI, "Hello."))
			assert.ErrorContains(s, err, "asked by message")
		}
	})
}

func TestAnOldReleaseStopsAtAnUpgradedLedger(t *testing.T) {
	eachShop(t, func(s *shop) {
		ctx := s.Context()
		s.send(done, post("Before."))
		running := s.command(post("Meanwhile."), "send", "-", "--require-approval", "--wait", "2m")
		require.NoError(s, running.Start())
		require.Eventually(s, func() bool { return len(s.receipts()) == 2 }, time.Minute, 20*time.Millisecond)

		l := ledgertest.Open(s, s.location)
		pending, err := l.Pending(ctx)
		require.NoError(s, err)
		require.NoError(s, l.Approve(ctx, pending[0].Batch, "owner"))
		assert.Error(s, running.Wait())
		version, err := l.Version(ctx)
		require.NoError(s, err)

		for _, args := range [][]string{{"send", "-"}, {"resume", pending[0].Batch}, {"log"}, {"repair"}} {
			out, err := s.command(post("After."), args...).CombinedOutput()
			assert.Error(s, err, "%v: %s", args, out)
			if strings.Contains(s.location, "://") && args[0] != "repair" {
				assert.Contains(s, string(out), "upgrade bskyguard")
			}
		}
		assert.Equal(s, []string{"Before."}, s.stored())

		l = ledgertest.Open(s, s.location)
		after, err := l.Version(ctx)
		require.NoError(s, err)
		assert.Equal(s, version, after)
		_, err = ledgertest.Guard(s.agent.Client(), l).ResumeAll(ctx)
		require.NoError(s, err)
		assert.ElementsMatch(s, []string{"Before.", "Meanwhile."}, s.stored())
	})
}

func TestAnUpgradeLosesNothingThatAnOldReleaseRecordsMeanwhile(t *testing.T) {
	eachShop(t, func(s *shop) {
		mark := func(n int) error {
			return s.command("", "bots", "mark", ledgertest.DID(n).String(), "--reason", "it loops").Run()
		}
		require.NoError(s, mark(0))
		marked := make(chan int)
		go func() {
			n := 1
			for mark(n) == nil {
				n++
			}
			marked <- n
		}()
		time.Sleep(300 * time.Millisecond)
		l := ledgertest.Open(s, s.location)
		assert.Equal(s, <-marked, ledgertest.Verdicts(s, l))
	})
}

func TestAnOldReleaseGoesOnWithALedgerThatWasCopied(t *testing.T) {
	eachShop(t, func(s *shop) {
		ctx, backup, open := s.Context(), ledgerfile.Memory(), ledgerfile.OpenContext
		if strings.Contains(s.location, "://") {
			open = pgstore.Open
		}
		for _, text := range []string{"First.", "Second."} {
			s.send(done, post(text))
			src, err := open(ctx, s.location, ledgerfile.WithoutUpgrade())
			require.NoError(s, err)
			_, err = ledgerfile.Copy(ctx, backup, src)
			require.NoError(s, err)
			requireReceipts(s, backup, s.receipts())
			assert.ErrorContains(s, src.MarkBot(ctx, ledgertest.DID(0), "it loops"), "it can only be read")
			require.NoError(s, src.Close())
		}
	})
}

func TestAnOldBackupIsBroughtUpToDate(t *testing.T) {
	s := newShop(t, "0.2")
	backup := filepath.Join(s.dir, "backup.jsonl")
	s.decide("approve", s.draft(post("First.")))
	s.run(done, "", "copy", s.location, backup)
	s.send(done, post("Second."))

	copied, original := ledgertest.Open(t, backup), ledgertest.Open(t, s.location)
	_, err := ledgerfile.Copy(t.Context(), copied, original)
	require.NoError(t, err)
	assert.Equal(t, ledgertest.Rows(t, original), ledgertest.Rows(t, copied))
	_, err = os.Stat(backup + ".lock")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestAnOldBackupThatGainsNothingIsACopyToo(t *testing.T) {
	s := newShop(t, "0.2")
	backup, batch := filepath.Join(s.dir, "backup.jsonl"), s.draft(post("Rejected since."))
	s.decide("approve", batch)
	s.run(done, "", "copy", s.location, backup)

	copied := ledgertest.Open(t, backup)
	rows, err := ledgerfile.Copy(t.Context(), copied, ledgertest.Open(t, s.location))
	require.NoError(t, err)
	require.Zero(t, rows)
	_, err = ledgertest.Guard(s.agent.Client(), copied).Resume(t.Context(), batch)
	assert.ErrorIs(t, err, guardedxrpc.ErrAwaitingApproval)
	assert.Empty(t, s.stored())
}
